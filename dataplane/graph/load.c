// SPDX-License-Identifier: BSD-3-Clause
// Implements gale/load.h.
#include "dataplane/graph/node.h"

#include <stdio.h>

#include <gale/load.h>

#include "dataplane/base/memory.h"

gale_account gale_node_account(const gale_node *node)
{
	return (gale_account){ .limit = node->topology->graph.budget };
}

void gale_node_warn(const gale_node *node, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	fprintf(stderr, "gale: %s: %s\n", gale_node_name(node), message);
}

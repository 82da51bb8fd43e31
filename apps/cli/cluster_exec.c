// SPDX-License-Identifier: BSD-3-Clause
// Passes a command for a cluster on to gale-cluster, which keeps this process's id and streams.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "apps/cli/cluster.h"
#include "apps/cli/internal.h"

int cli_cluster_run(const cli_call *call)
{
	const char *program = cli_cluster_program();
	execv(program, call->argv);
	return cli_fail(call, "a cluster needs the program %s, which is installed with Gale: %s",
			program, strerror(errno));
}

int cli_cluster_connect(const cli_call *call, struct client **client)
{
	(void)client;
	return cli_cluster_run(call);
}

// SPDX-License-Identifier: BSD-3-Clause
// Chooses one of several ports for each frame, so that both directions of a flow get the same port.
// The choice is the same in every task and every run.
#pragma once

#include <gale/declare.h>
#include <gale/fragments.h>

struct transmit_spread {
	const gale_field
		*ends[2][2]; // the input's address and port for each end, where it has them
	gale_fragments *fragments; // if it has no addresses, and so the frames are decoded
	unsigned ports;
};

// Declares that the fields of the flow are read.
void spread_declare(gale_node *node, unsigned input);

void spread_open(struct transmit_spread *spread, gale_task *task, unsigned input, unsigned ports);
void spread_close(struct transmit_spread *spread);

unsigned spread_choose(struct transmit_spread *spread, const void *row, const gale_frame *frame);

static inline const gale_field *field_of_kind(const gale_schema *schema, const char *name,
					      gale_kind kind)
{
	const gale_field *field = gale_schema_find(schema, name);
	return field && field->kind == kind ? field : NULL;
}

// SPDX-License-Identifier: BSD-3-Clause
// A spout whose fields have every possible byte in their padding, as those on a stack may.
#include <gale/gale.h>

enum { FIELDS = 256 };

static bool declare(gale_node *node, void *options)
{
	(void)options;
	gale_declare_stream(node, "default", NULL);
	for (int i = 0; i < FIELDS; i++) {
		gale_field field;
		memset(&field, i, sizeof field);
		field.name = gale_node_sprintf(node, "f%d", i);
		field.kind = GALE_BOOL;
		field.help = NULL;
		field.event_time = field.unused = false;
		field.period = 0;
		if (!gale_declare_field(node, 0, field))
			return false;
	}
	return true;
}

static gale_step next(gale_task *task)
{
	gale_out out = gale_out_begin(task, 0);
	memset(gale_emit(&out, GALE_UNANCHORED), 0, out.row_size);
	gale_out_end(&out);
	return GALE_DONE;
}

GALE_SPOUT(padding, .declare = declare, .next = next);
GALE_EXPORT(padding_spout)

// SPDX-License-Identifier: BSD-3-Clause
// A first stage that passes on each key's rows in order of time, and of their values on a tie.
#include "sort.h"

#include "keyed.h"

struct sort_task {
	struct keyed keyed;
	struct keyed_options options;
};

static bool declare(gale_node *node, void *owner_options)
{
	const gale_list *key = owner_options;
	keyed_declare_input(node, LEFT);
	gale_declare_passthrough(node, "default");
	gale_declare_parallelism(node, key->count ? gale_offered_tasks(node) : 1);
	if (gale_offered_inputs(node) > 1)
		gale_declare_traits(node, GALE_ALIGNS);
	return gale_declare_key(node, "by", *key);
}

static bool visit(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	(void)entry;
	keyed_emit(self, 0, row, keyed_anchor(self, row, NULL), row->header.marks);
	return true;
}

static const struct keyed_ops ops = { .advice = "let fewer rows reach it at one time",
				      .visit = visit,
				      .keep = keyed_keep_nothing,
				      .deadline = keyed_forgets_at };

static bool prepare(gale_task *task)
{
	struct sort_task *sort = gale_state(task);
	sort->options = (struct keyed_options){ .by[LEFT] = *(const gale_list *)gale_options(task),
						.order = ORDER_TIME,
						.sides = 1,
						.meaning = "rows that wait for their turn" };
	keyed_prepare(task, &sort->options, &ops, 1);
	keyed_start(&sort->keyed);
	return true;
}

GALE_BOLT(sort, .traits = GALE_UNORDERED | GALE_REORDERS, .state_size = sizeof(struct sort_task),
	  .declare = declare, .prepare = prepare, .cleanup = keyed_cleanup, KEYED_CALLBACKS);

bool sort_declare_before(gale_node *node, gale_list key)
{
	return !gale_schema_event_time(gale_offered(node, 0)) ||
	       gale_offered_key_order(node, key) || gale_declare_stage(node, "sorted", &sort_bolt);
}

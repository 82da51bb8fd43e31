// SPDX-License-Identifier: BSD-3-Clause
// dedupe: passes on the first row of each key, and no other for a time.
#include "keyed.h"

enum { PASSED, DUPLICATES };

struct dedupe_task {
	struct keyed keyed;
	gale_counter *duplicates;
	bool watches; // the rows that it passes on may belong to trees
};

static bool declare(gale_node *node, void *options)
{
	static const char *const streams[] = { "default", "duplicates" };
	return keyed_declare_single(node, options, true,
				    (gale_list){ streams, .count = GALE_COUNT(streams) });
}

// The replay of a row that fails downstream must not be taken for a duplicate, so its key is then
// forgotten. If the key has expired meanwhile, its memory is still the table's, and at worst
// another key lets a duplicate pass.
static void fail(gale_task *task, uint64_t id, gale_failure why)
{
	(void)task;
	(void)why;
	((struct keyed_entry *)(uintptr_t)id)->remembered = false;
}

static gale_anchor watch(struct keyed *self, struct keyed_entry *entry, const struct kept_row *row)
{
	if (row == self->incoming)
		return gale_anchor_row_watched(self->task, self->incoming_anchor, (uintptr_t)entry);
	return self->tracked ? gale_anchor_watched(self->task, row->hold, (uintptr_t)entry)
			     : GALE_UNANCHORED;
}

static bool visit(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	if (entry && keyed_remembers(self, entry, row)) {
		gale_count(((struct dedupe_task *)self)->duplicates, 1);
		if (self->streams > DUPLICATES)
			keyed_emit(self, DUPLICATES, row, keyed_anchor(self, row, NULL),
				   row->header.marks);
		return true;
	}
	if (entry) {
		entry->remembered = true;
		entry->last = row->header.at;
	}
	keyed_emit(self, PASSED, row,
		   entry && ((struct dedupe_task *)self)->watches ? watch(self, entry, row)
								  : keyed_anchor(self, row, NULL),
		   row->header.marks);
	return true;
}

static void expire(struct keyed *self, struct keyed_entry *entry)
{
	(void)self;
	entry->remembered = false;
}

static const struct keyed_ops ops = { .marks_apart =
					      MARK(GALE_MARK_OVERFLOW) | MARK(GALE_MARK_LATE),
				      .advice = "set a shorter \"within\"",
				      .visit = visit,
				      .keep = keyed_keep_nothing,
				      .deadline = keyed_forgets_at,
				      .expire = expire };

static bool prepare(gale_task *task)
{
	struct dedupe_task *dedupe = gale_state(task);
	keyed_prepare(task, gale_options(task), &ops, 1 + gale_subscribed(task, DUPLICATES));
	keyed_start(&dedupe->keyed);
	dedupe->watches = gale_is_tracked(task) || gale_takes_checkpoints(task);
	dedupe->duplicates = gale_counter_new(task, "duplicates");
	return true;
}

static const gale_option options[] = {
	GALE_OPTION(struct keyed_options, by, LIST, "the fields that make two rows the same",
		    .required = true),
	GALE_OPTION(struct keyed_options, within, DURATION,
		    "for how long after a row that passed; without it, for the whole input"),
	GALE_OPTION(struct keyed_options, order, CHOICE,
		    "which row is the first; by default the first to arrive, if the rows are in "
		    "the order of one source",
		    .choices = ORDER_CHOICES),
};

GALE_BOLT(
	dedupe,
	.help = "Passes on the first row of each key; the others go on the stream \"duplicates\".",
	.traits = GALE_REPLICATED, .options = GALE_OPTIONS(struct keyed_options, options),
	.state_size = sizeof(struct dedupe_task), .declare = declare, .prepare = prepare,
	.cleanup = keyed_cleanup, .fail = fail, KEYED_CALLBACKS);
GALE_EXPORT(dedupe_bolt)

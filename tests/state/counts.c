// SPDX-License-Identifier: BSD-3-Clause
// Bolts that keep their state in tables and know nothing of checkpoints, as a user's plugin would.
#include <gale/gale.h>
#include <gale/table.h>

struct counts_options {
	bool by_other, lazy;
};

struct counts_input {
	gale_text word, other;
};

struct counts_total {
	gale_text word;
	uint64_t count;
};

struct counts_state {
	gale_table *table;
	gale_table_cursor flushed;
};

static void make_table(gale_task *task)
{
	struct counts_state *state = gale_state(task);
	state->table = state->table ?: gale_table_new(task, GALE_TEXT_KEY, sizeof(uint64_t));
}

static bool prepare(gale_task *task)
{
	if (!((const struct counts_options *)gale_options(task))->lazy)
		make_table(task);
	return true;
}

static void cleanup(gale_task *task)
{
	gale_table_free(((struct counts_state *)gale_state(task))->table);
}

static unsigned execute(gale_task *task, const void *untyped, unsigned count)
{
	const struct counts_options *options = gale_options(task);
	const struct counts_state *state = gale_state(task);
	const struct counts_input *rows = untyped;
	void *counts[GALE_BATCH_MAX];
	make_table(task);
	if (!gale_table_add(state->table, options->by_other ? &rows->other : &rows->word,
			    sizeof *rows, count, counts))
		return gale_abort_over_budget(task, "count fewer words");
	for (unsigned i = 0; i < count; i++)
		++*(uint64_t *)counts[i];
	return count;
}

static gale_step flush(gale_task *task)
{
	struct counts_state *state = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	const uint64_t *count = NULL;
	while (state->table && !gale_out_blocked(&out) &&
	       (count = gale_table_next(state->table, &state->flushed)))
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct counts_total){ gale_table_text(state->table, count), *count });
	gale_out_end(&out);
	return count ? GALE_BUSY : GALE_DONE;
}

static const gale_option options[] = {
	GALE_OPTION(struct counts_options, by_other, BOOL,
		    "count by a field that it is not grouped by"),
	GALE_OPTION(struct counts_options, lazy, BOOL, "make the table only when rows come"),
};

GALE_BOLT(counts, .help = "Counts words", .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct counts_options, options),
	  .input = GALE_FIELDS(struct counts_input, word, other),
	  .output = GALE_FIELDS(struct counts_total, word, count),
	  .state_size = sizeof(struct counts_state), .prepare = prepare, .cleanup = cleanup,
	  .execute = execute, .flush = flush);
GALE_EXPORT(counts_bolt)

// SPDX-License-Identifier: BSD-3-Clause
// A bolt as a user's plugin would have it. Unless it is `stored`, it knows nothing of checkpoints.
#include <gale/gale.h>
#include <gale/state.h>

struct counts_options {
	bool by_other, lazy, stored;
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
	gale_table_cursor cursor;
};

static void make_table(gale_task *task)
{
	struct counts_state *state = gale_state(task);
	state->table = state->table ?: gale_table_new(task, GALE_TEXT_KEY, sizeof(uint64_t));
}

static gale_step emit_totals(gale_task *task, gale_out *out, void *argument)
{
	struct counts_state *state = gale_state(task);
	(void)argument;
	for (const uint64_t *count;
	     state->table && (count = gale_table_next(state->table, &state->cursor));) {
		GALE_EMIT(out, GALE_UNANCHORED,
			  (struct counts_total){ gale_table_text(state->table, count), *count });
		if (gale_out_blocked(out))
			return GALE_BUSY;
	}
	state->cursor = (gale_table_cursor){ 0 };
	return GALE_DONE;
}

static bool load(gale_task *task, const void *untyped, unsigned count, void *argument)
{
	const struct counts_state *state = gale_state(task);
	const struct counts_total *rows = untyped;
	void *counts[GALE_BATCH_MAX];
	(void)argument;
	if (!gale_table_add(state->table, &rows->word, sizeof *rows, count, counts))
		return gale_abort_over_budget(task, "count fewer words");
	for (unsigned i = 0; i < count; i++)
		*(uint64_t *)counts[i] = rows[i].count;
	return true;
}

// The store's description is overwritten, since the engine promises to copy it.
static void keep_totals(gale_task *task)
{
	static char name[sizeof "word"];
	const char *key[] = { strcpy(name, "word") };
	gale_keep(task,
		  (gale_store){ name, name, GALE_FIELDS(struct counts_total, word, count),
				.key = { key, .count = 1 }, .save = emit_totals, .load = load });
	name[0] = '\0';
}

static bool prepare(gale_task *task)
{
	const struct counts_options *options = gale_options(task);
	if (!options->lazy)
		make_table(task);
	if (options->stored)
		keep_totals(task);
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
	gale_out out = gale_out_begin(task, 0);
	const gale_step step = emit_totals(task, &out, NULL);
	gale_out_end(&out);
	return step;
}

static const gale_option options[] = {
	GALE_OPTION(struct counts_options, by_other, BOOL,
		    "count by a field that it is not grouped by"),
	GALE_OPTION(struct counts_options, lazy, BOOL, "make the table only when rows come"),
	GALE_OPTION(struct counts_options, stored, BOOL, "save the counts in a store of its own"),
};

GALE_BOLT(counts, .help = "Counts words", .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct counts_options, options),
	  .input = GALE_FIELDS(struct counts_input, word, other),
	  .output = GALE_FIELDS(struct counts_total, word, count),
	  .state_size = sizeof(struct counts_state), .prepare = prepare, .cleanup = cleanup,
	  .execute = execute, .flush = flush);
GALE_EXPORT(counts_bolt)

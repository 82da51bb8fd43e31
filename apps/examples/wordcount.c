// SPDX-License-Identifier: BSD-3-Clause
// wordcount FILE...: counts words on every core.
//
// Each core counts its own part of the text, and the totals are merged by word, so that only
// distinct words cross between cores.
#include <gale/gale.h>
#include <gale/table.h>

struct one_word {
	gale_text word;
};

struct total {
	gale_text word;
	uint64_t count;
};

struct word_counts {
	gale_table *table;
	gale_table_cursor flushed;
};

static bool prepare(gale_task *task)
{
	struct word_counts *counter = gale_state(task);
	counter->table = gale_table_new(task, GALE_TEXT_KEY, sizeof(uint64_t));
	return true;
}

// Serves both bolts: it adds 1 for a word and `count` for a total. Both rows begin with the word.
static unsigned add(gale_task *task, const void *rows, unsigned count)
{
	const struct word_counts *counter = gale_state(task);
	const size_t row_size = gale_input(task)->size;
	void *counts[GALE_BATCH_MAX];
	if (!gale_table_add(counter->table, rows, row_size, count, counts))
		return gale_abort(task, "more words than fit in memory");

	const struct total *totals = row_size == sizeof(struct total) ? rows : NULL;
	for (unsigned i = 0; i < count; i++)
		*(uint64_t *)counts[i] += totals ? totals[i].count : 1;
	return count;
}

// Emits one batch of totals a call, so that the lcore's other tasks keep running.
static gale_step flush(gale_task *task)
{
	struct word_counts *counter = gale_state(task);
	void *counts[GALE_BATCH_MAX];
	const unsigned found =
		gale_table_walk(counter->table, &counter->flushed, counts, GALE_BATCH_MAX);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < found; i++)
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct total){ gale_table_text(counter->table, counts[i]),
					  *(uint64_t *)counts[i] });
	gale_out_end(&out);
	return found ? GALE_BUSY : GALE_DONE;
}

static void cleanup(gale_task *task)
{
	gale_table_free(((struct word_counts *)gale_state(task))->table);
}

GALE_BOLT(count, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .input = GALE_FIELDS(struct one_word, word),
	  .output = GALE_FIELDS(struct total, word, count),
	  .state_size = sizeof(struct word_counts), .prepare = prepare, .execute = add,
	  .flush = flush, .cleanup = cleanup);

int main(int argc, char **argv)
{
	gale_type merge_bolt = count_bolt;
	merge_bolt.input = count_bolt.output;
	merge_bolt.traits |= GALE_REORDERS;

	gale_topology *topology = gale_topology_new("wordcount");
	gale_node *lines = gale_add_named(topology, "lines", "lines");
	for (int i = 1; i < argc; i++)
		gale_set(lines, "input", argv[i]);
	GALE_FROM(gale_add_named(topology, "split", "split"), "lines");
	GALE_FROM(gale_add(topology, "count", &count_bolt), "split");
	GALE_FROM(gale_add(topology, "merge", &merge_bolt), "count", .fields = "word");
	GALE_FROM(gale_add_named(topology, "print", "print"), "merge");
	return gale_run(topology);
}

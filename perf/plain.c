// SPDX-License-Identifier: BSD-3-Clause
// Components with no tuning at all, which show what a user's first attempt gets
// (docs/guides/fast.md).
#include <gale/gale.h>
#include <gale/table.h>

struct plain_pair {
	uint64_t key, value;
};

struct plain_options {
	int64_t tuples;
	bool tracked;
};

static bool declare_numbers(gale_node *node, void *options)
{
	gale_declare_traits(node, ((struct plain_options *)options)->tracked ? GALE_TRACKED : 0);
	return true;
}

// One tuple a call, as in Storm.
static gale_step next_number(gale_task *task)
{
	const struct plain_options *options = gale_options(task);
	uint64_t *emitted = gale_state(task);
	if (*emitted == (uint64_t)options->tuples)
		return GALE_DONE;
	const uint64_t number = (*emitted)++;
	gale_out out = gale_out_begin(task, 0);
	GALE_EMIT(&out, options->tracked ? gale_track(task, number) : GALE_UNANCHORED,
		  (struct plain_pair){ number, number });
	gale_out_end(&out);
	return GALE_BUSY;
}

static void ignore_ack(gale_task *task, uint64_t number)
{
	(void)task, (void)number;
}

static const gale_option number_options[] = {
	GALE_OPTION(struct plain_options, tuples, INTEGER, "how many to emit", .required = true),
	GALE_OPTION(struct plain_options, tracked, BOOL, "give each a message id"),
};

GALE_SPOUT(plain_numbers, .options = GALE_OPTIONS(struct plain_options, number_options),
	   .output = GALE_FIELDS(struct plain_pair, key, value), .state_size = sizeof(uint64_t),
	   .declare = declare_numbers, .next = next_number, .ack = ignore_ack);
GALE_EXPORT(plain_numbers_spout)

struct plain_line {
	gale_text text;
};

struct plain_word {
	gale_text word;
};

struct plain_count {
	gale_text word;
	uint64_t count;
};

struct plain_counter {
	gale_table *table;
	gale_table_cursor cursor;
};

static unsigned split_bytewise(gale_task *task, const void *rows, unsigned count)
{
	gale_out out = gale_out_begin(task, 0);
	for (unsigned row = 0; row < count; row++) {
		const gale_text line = ((const struct plain_line *)rows)[row].text;
		for (size_t start = 0, at = 0; at <= line.size; at++) {
			if (at < line.size && line.data[at] != ' ')
				continue;
			if (at > start)
				GALE_EMIT(&out, row,
					  (struct plain_word){ { line.data + start, at - start } });
			start = at + 1;
		}
	}
	gale_out_end(&out);
	return count;
}

GALE_BOLT(plain_split, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .input = GALE_FIELDS(struct plain_line, text),
	  .output = GALE_FIELDS(struct plain_word, word), .execute = split_bytewise);
GALE_EXPORT(plain_split_bolt)

static bool make_table(gale_task *task)
{
	struct plain_counter *counter = gale_state(task);
	counter->table = gale_table_new(task, GALE_TEXT_KEY, sizeof(uint64_t));
	return true;
}

static void free_table(gale_task *task)
{
	gale_table_free(((struct plain_counter *)gale_state(task))->table);
}

static unsigned add_words(gale_task *task, const void *rows, unsigned count)
{
	const struct plain_counter *counter = gale_state(task);
	void *counts[GALE_BATCH_MAX];
	if (!gale_table_add(counter->table, rows, sizeof(struct plain_word), count, counts))
		return gale_abort_over_budget(task, "count fewer words");
	for (unsigned i = 0; i < count; i++)
		++*(uint64_t *)counts[i];
	return count;
}

static gale_step emit_counts(gale_task *task)
{
	struct plain_counter *counter = gale_state(task);
	void *counts[GALE_BATCH_MAX];
	const unsigned found =
		gale_table_walk(counter->table, &counter->cursor, counts, GALE_BATCH_MAX);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < found; i++)
		GALE_EMIT(&out, GALE_UNANCHORED,
			  (struct plain_count){ gale_table_text(counter->table, counts[i]),
						*(uint64_t *)counts[i] });
	gale_out_end(&out);
	return found ? GALE_BUSY : GALE_DONE;
}

GALE_BOLT(plain_count, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .input = GALE_FIELDS(struct plain_word, word),
	  .output = GALE_FIELDS(struct plain_count, word, count),
	  .state_size = sizeof(struct plain_counter), .prepare = make_table, .cleanup = free_table,
	  .execute = add_words, .flush = emit_counts);
GALE_EXPORT(plain_count_bolt)

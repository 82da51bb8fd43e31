// SPDX-License-Identifier: BSD-3-Clause
// Components with no tuning at all, which show what a user's first attempt gets
// (docs/guides/fast.md).
#include <gale/gale.h>

// The example's counter is as plain as can be. Only its topology is tuned, and that is not used.
#include "../apps/examples/wordcount.c" // NOLINT(bugprone-suspicious-include)
GALE_EXPORT(count_bolt)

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
					  (struct one_word){ { line.data + start, at - start } });
			start = at + 1;
		}
	}
	gale_out_end(&out);
	return count;
}

GALE_BOLT(plain_split, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .input = GALE_FIELDS(struct plain_line, text),
	  .output = GALE_FIELDS(struct one_word, word), .execute = split_bytewise);
GALE_EXPORT(plain_split_bolt)

// SPDX-License-Identifier: BSD-3-Clause
// lines: the lines of text files or standard input.
#include <stdlib.h>

#include <gale/lines.h>

#include "reader.h"

// Few enough that their text is still in the first-level cache when the next bolt reads it.
enum { LINES_A_TURN = 256 };

struct options {
	gale_list input;
	int64_t loop, max_line;
};

struct line {
	gale_text text;
};

struct state {
	gale_io *io;
	struct block *block;
};

static bool declare(gale_node *node, void *untyped)
{
	const struct options *options = untyped;
	unsigned stdins = 0;
	for (size_t i = 0; i < options->input.count; i++)
		stdins += strcmp(options->input.items[i], "-") == 0;
	if (!options->input.count)
		return gale_refuse(node, "input", "name a file, or - for standard input");
	return stdins < 2 || gale_refuse(node, "input", "standard input can be read only once");
}

static bool setup(gale_task *task)
{
	const struct options *options = gale_options(task);
	struct reading *reading = gale_shared(task);
	reading->loops = (uint64_t)options->loop;
	reading->max_line = (size_t)options->max_line;
	return reading_plan(reading, task, options->input, !gale_order_matters(task));
}

static void teardown(gale_task *task)
{
	free(((struct reading *)gale_shared(task))->files);
}

static bool open_task(gale_task *task)
{
	struct state *state = gale_state(task);
	if (gale_task_index(task) > 0 && gale_order_matters(task))
		return true;
	state->io = gale_io_start(task, BLOCKS, reading_run, gale_shared(task));
	return state->io != NULL;
}

static void close_task(gale_task *task)
{
	struct state *state = gale_state(task);
	gale_io_stop(state->io, block_free);
	block_free(state->block);
}

static struct block *current_block(struct state *state)
{
	if (!state->block)
		state->block = gale_io_receive(state->io);
	return state->block;
}

// Returns whether the block is used up.
static bool emit_some(gale_task *task, struct block *block)
{
	gale_out out = gale_out_begin(task, 0);
	unsigned room;
	gale_text *lines = gale_out_rows(&out, &room);
	unsigned count =
		gale_cut_lines(&block->lines, lines, room < LINES_A_TURN ? room : LINES_A_TURN);
	gale_out_commit(&out, GALE_UNANCHORED, count);
	gale_out_end(&out);
	return !block->lines.size;
}

static gale_step next(gale_task *task)
{
	struct state *state = gale_state(task);
	if (state->io && !current_block(state))
		return GALE_WAITING;
	if (!state->io || state->block->last)
		return GALE_DONE;
	if (emit_some(task, state->block)) {
		gale_io_send(state->io, state->block);
		state->block = NULL;
	}
	return GALE_BUSY;
}

// At a stop, what was taken from a pipe still counts. The blocks are not sent back for more.
static gale_step flush(gale_task *task)
{
	struct state *state = gale_state(task);
	if (!state->io || !current_block(state) || state->block->last || !state->block->piped)
		return GALE_DONE;
	if (emit_some(task, state->block)) {
		block_free(state->block);
		state->block = NULL;
	}
	return GALE_BUSY;
}

static const gale_option options[] = {
	GALE_OPTION(struct options, input, LIST, "files, or - for standard input", .required = true,
		    .reads = true),
	GALE_OPTION(struct options, loop, INTEGER, "how many times to read them", .fallback = "1",
		    .min = 1),
	GALE_OPTION(struct options, max_line, SIZE, "a longer line stops the run",
		    .fallback = "16MiB", .min = 1, .max = 1 << 30),
};

static const gale_field fields[] = {
	GALE_FIELD(struct line, text, .help = "a line, without its LF or CRLF"),
};

GALE_SPOUT(lines, .help = "Reads text files or standard input, a line at a time",
	   .traits = GALE_REPLICATED | GALE_TOGETHER | GALE_PADDED,
	   .options = GALE_OPTIONS(struct options, options),
	   .output = GALE_SCHEMA(struct line, fields), .state_size = sizeof(struct state),
	   .shared_size = sizeof(struct reading), .declare = declare, .setup = setup,
	   .teardown = teardown, .open = open_task, .close = close_task, .next = next,
	   .flush = flush);
GALE_EXPORT(lines_spout)

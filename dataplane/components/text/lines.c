// SPDX-License-Identifier: BSD-3-Clause
// lines: the lines of text files or standard input.
#include <stdlib.h>
#include <sys/stat.h>

#include <gale/deal.h>
#include <gale/lines.h>

#include "reader.h"

// The text of this many lines is still in the first-level cache when the next bolt reads it. Lines
// in order come in whole batches instead, which a bolt can share with idle lcores.
enum { LINES_A_TURN = 256 };

struct lines_row {
	gale_text text;
};

static const gale_field fields[] = {
	GALE_FIELD(struct lines_row, text, .help = "a line, without its LF or CRLF"),
};

// Several files have an origin too. The engine lays such rows out, and leaves out what is not read.
static bool declare_stream(gale_node *node, size_t files)
{
	static const gale_schema alone = GALE_SCHEMA(struct lines_row, fields);
	const gale_field origin = { "_file", GALE_TEXT, .role = GALE_ROLE_ORIGIN, .hidden = true };
	const unsigned stream = gale_declare_stream(node, NULL, files > 1 ? NULL : &alone);
	return files <= 1 || (gale_declare_field(node, stream, fields[0]) &&
			      gale_declare_field(node, stream, origin));
}

static bool declare(gale_node *node, void *untyped)
{
	const struct lines_options *options = untyped;
	unsigned stdins = 0;
	bool stored = true;
	for (size_t i = 0; i < options->input.count; i++) {
		const bool is_stdin = strcmp(options->input.items[i], "-") == 0;
		struct stat status;
		stdins += is_stdin;
		stored &= stat(is_stdin ? "/dev/stdin" : options->input.items[i], &status) == 0 &&
			  S_ISREG(status.st_mode);
	}
	gale_declare_traits(node, stored ? GALE_STORED : 0);
	gale_declare_files(node, options->input, options->loop);
	if (!options->input.count)
		return gale_refuse(node, "input", "name a file, or - for standard input");
	if (stdins > 1)
		return gale_refuse(node, "input", "standard input can be read only once");
	return declare_stream(node, options->input.count);
}

static void teardown(gale_task *task)
{
	const struct lines_plan *plan = gale_shared(task);
	for (size_t i = 0; plan->files != NULL && i < plan->options->input.count; i++) {
		free((void *)plan->files[i].origin.data);
		free(plan->files[i].skipped.items);
		free(plan->files[i].emitted.items);
	}
	free(plan->files);
}

static unsigned decode(gale_task *task, gale_parcel *block, unsigned first, void *rows,
		       unsigned room)
{
	if (!first && block->lines.size && gale_takes_checkpoints(task))
		lines_note_block(task, block);
	const gale_schema *schema = gale_output(task, 0);
	const gale_field *text = &schema->fields[0];
	if (room > LINES_A_TURN && !gale_order_matters(task))
		room = LINES_A_TURN;
	if (schema->count == 1 || (schema->size == sizeof(struct lines_row) && !text->unused))
		return gale_cut_lines(&block->lines, rows, room);

	const gale_field *origin = gale_schema_role(schema, GALE_ROLE_ORIGIN);
	const struct lines_file *file = block->owner;
	gale_text lines[GALE_BATCH_MAX];
	const unsigned count = gale_cut_lines(&block->lines, lines, room);
	for (size_t i = 0; i < count; i++) {
		char *row = (char *)rows + i * schema->size;
		if (!text->unused)
			*(gale_text *)(row + text->offset) = lines[i];
		if (!origin->unused)
			*(gale_text *)(row + origin->offset) = file->origin;
	}
	return count;
}

static bool start_reading(gale_task *task)
{
	static const gale_feed_format format = { .decode = decode, .pool_size = READ_AHEAD_BLOCKS };
	struct lines_plan *plan = gale_shared(task);
	gale_feed **feed = gale_state(task);
	if (gale_task_index(task) > 0 && gale_order_matters(task))
		return true;
	const gale_feed_settings settings = { lines_read, plan, .fleeting = plan->has_pipe };
	*feed = gale_feed_open_with(task, settings, &format);
	return *feed;
}

static bool open_task(gale_task *task)
{
	if (gale_takes_checkpoints(task))
		lines_keep_progress(task, start_reading);
	return gale_is_restored(task) || start_reading(task);
}

static void close_task(gale_task *task)
{
	struct lines_task *self = gale_state(task);
	gale_feed_close(self->feed);
	free(self->blocks);
}

static const gale_option options[] = {
	GALE_OPTION(struct lines_options, input, LIST, "files, or - for standard input",
		    .required = true, .reads = true),
	GALE_OPTION(struct lines_options, loop, INTEGER, "how many times to read them",
		    .fallback = "1", .min = 1),
	GALE_OPTION(struct lines_options, max_line, SIZE, "a longer line stops the run",
		    .fallback = "16MiB", .min = 1, .max = 1 << 30),
};

GALE_SPOUT(lines, .help = "Reads text files or standard input, a line at a time",
	   .traits = GALE_REPLICATED | GALE_TOGETHER | GALE_PADDED,
	   .options = GALE_OPTIONS(struct lines_options, options),
	   .state_size = sizeof(struct lines_task), .shared_size = sizeof(struct lines_plan),
	   .declare = declare, .setup = lines_make_plan, .teardown = teardown, .open = open_task,
	   .close = close_task, .next = gale_feed_next, .flush = gale_feed_flush);
GALE_EXPORT(lines_spout)

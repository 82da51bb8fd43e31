// SPDX-License-Identifier: BSD-3-Clause
// summary: gathers the results of several aggregates, and prints them as one page at the end of the
// input (docs/reference/summary.md).
#include "summary.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/gale.h>
#include <gale/value.h>

#include "../stores.h"

enum { MOST_ROWS = 1000, DEFAULT_WIDTH = 100, LEAST_WIDTH = 80 };

struct summary_output {
	gale_writer *writer;
};

const char *summary_entry(gale_list map, const char *key)
{
	for (size_t i = 0; i < map.count; i++)
		if (strcmp(map.keys[i], key) == 0)
			return map.items[i];
	return NULL;
}

bool summary_begins_section(const struct summary *summary, const struct summary_input *input)
{
	for (const struct summary_input *earlier = summary->inputs;
	     input->section && earlier < input; earlier++)
		if (summary_is_in(earlier, input->section))
			return false;
	return input->section && input->rows.count;
}

// Returns the nth count among the results of a timeline's input, or NULL.
static const gale_field *find_count(const gale_schema *schema, unsigned nth)
{
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++)
		if (field->kind == GALE_U64 && !field->role && !field->hidden && nth-- == 0)
			return field;
	return NULL;
}

static bool is_timeline(const gale_schema *schema)
{
	const gale_field *window = gale_schema_role(schema, GALE_ROLE_WINDOW),
			 *first = gale_schema_find(schema, "first"),
			 *last = gale_schema_find(schema, "last");
	return window && window->meaning != GALE_SLIDING_WINDOW && timeline_takes(window->period) &&
	       first && first->kind == GALE_TIME && last && last->kind == GALE_TIME &&
	       find_count(schema, 1);
}

static bool declare(gale_node *node, void *untyped)
{
	struct summary_options *options = untyped;
	unsigned windowed = 0, timelines = 0;
	for (unsigned i = 0; i < gale_offered_inputs(node); i++) {
		windowed += gale_schema_role(gale_offered(node, i), GALE_ROLE_WINDOW) != NULL;
		timelines += is_timeline(gale_offered(node, i));
	}
	if (windowed != 1 || timelines != 1)
		return gale_refuse(
			node, NULL,
			"exactly one input must have windows, of 1ms, 10ms, 100ms, 1s, 10s "
			"or 1m, with the times first and last, a count of packets and a "
			"count of bytes");
	if (!gale_option_given(node, "format"))
		options->format = isatty(STDOUT_FILENO) ? SUMMARY_TABLE : SUMMARY_JSON;
	const char *problem;
	options->zone = gale_calendar_new(GALE_DAYS, 1, options->time_zone, &problem);
	gale_use_all(node);
	return (options->zone || gale_refuse(node, "time_zone", "time zone \"%s\": %s",
					     options->time_zone, problem)) &&
	       gale_declare_key(node, NULL, (gale_list){ 0 });
}

static void release(void *options)
{
	gale_calendar_free(((struct summary_options *)options)->zone);
}

static bool setup(gale_task *task)
{
	struct summary_output *output = gale_shared(task);
	output->writer = gale_writer_open(task, (gale_writer_settings){ 0 });
	return output->writer;
}

static void teardown(gale_task *task)
{
	gale_writer_close(((struct summary_output *)gale_shared(task))->writer, task);
}

static void open_input(struct summary *summary, struct summary_input *input, const gale_link *link)
{
	const gale_schema *schema = link->schema;
	gale_field *fields = gale_alloc(schema->count + 1, sizeof *fields);
	*input = (struct summary_input){
		.name = link->source,
		.section = summary_entry(summary->options->facts, link->source),
		.columns = { fields, 0, schema->size },
		.order = { schema, schema, .has_views = true },
		.rows = { &input->order, &summary->arena, MOST_ROWS },
	};
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++)
		if (!field->unused && !(input->section && gale_field_is_mark(field)))
			fields[input->columns.count++] = *field;
	if (!is_timeline(schema))
		return;
	summary->timeline_input = input - summary->inputs;
	summary->window = gale_schema_role(schema, GALE_ROLE_WINDOW);
	summary->first = gale_schema_find(schema, "first");
	summary->last = gale_schema_find(schema, "last");
	summary->packets = find_count(schema, 0);
	summary->bytes = find_count(schema, 1);
}

// The other inputs send their rows only at the end, so the timeline is all that needs saving.
struct saved_slot {
	int64_t length, start, first, last;
	uint64_t packets, bytes;
};

static gale_step save_timeline(gale_task *task, gale_out *out, void *argument)
{
	const struct summary_timeline *timeline = argument;
	(void)task;
	for (const struct timeline_slot *slot = timeline->slots;
	     slot < timeline->slots + timeline->count; slot++)
		GALE_EMIT(out, GALE_UNANCHORED,
			  (struct saved_slot){ timeline->slot_length, slot->start, slot->first,
					       slot->last, slot->packets, slot->bytes });
	return GALE_DONE;
}

static bool load_timeline(gale_task *task, const void *rows, unsigned count, void *timeline)
{
	for (const struct saved_slot *saved = rows; count--; saved++) {
		if (!timeline_takes(saved->length))
			return gale_abort(task, "the saved timeline is damaged");
		timeline_add(timeline,
			     (struct timeline_slot){ saved->start, saved->first, saved->last,
						     saved->packets, saved->bytes },
			     saved->length);
	}
	return true;
}

static gale_write_result write_batch(gale_io *io, gale_sink_batch *batch, void *writer)
{
	return gale_writer_write(writer, io, &batch->data);
}

static bool prepare(gale_task *task)
{
	struct summary *summary = gale_state(task);
	const struct summary_output *output = gale_shared(task);
	summary->options = gale_options(task);
	summary->account = (gale_account){ task, .overdraw = true };
	summary->arena = (gale_arena){ &summary->account };
	while (gale_input_link(task, summary->input_count))
		summary->input_count++;
	summary->inputs = gale_alloc(summary->input_count, sizeof *summary->inputs);
	for (unsigned i = 0; i < summary->input_count; i++)
		open_input(summary, &summary->inputs[i], gale_input_link(task, i));
	gale_keep(task, (gale_store){ "timeline", "traffic over time",
				      GALE_FIELDS(struct saved_slot, length, start, first, last,
						  packets, bytes),
				      .save = save_timeline, .load = load_timeline,
				      .argument = &summary->timeline });
	summary->sink = gale_sink_open(task, (gale_sink_settings){ .write = write_batch,
								   .argument = output->writer,
								   .queue = 1 });
	return summary->sink;
}

static void cleanup(gale_task *task)
{
	struct summary *summary = gale_state(task);
	gale_sink_close(summary->sink);
	gale_arena_clear(&summary->arena);
	for (unsigned i = 0; i < summary->input_count; i++)
		free((void *)summary->inputs[i].columns.fields);
	free(summary->inputs);
}

static int64_t word_in(const void *row, const gale_field *field)
{
	return *(const int64_t *)gale_field_in(row, field);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct summary *summary = gale_state(task);
	const unsigned index = gale_current_input(task);
	struct summary_input *input = &summary->inputs[index];
	for (size_t i = 0; i < count; i++) {
		const char *row = (const char *)rows + i * input->columns.size;
		if (index != summary->timeline_input) {
			ranking_append(&input->rows, row);
			continue;
		}
		const struct timeline_slot window = {
			word_in(row, summary->window), word_in(row, summary->first),
			word_in(row, summary->last),   word_in(row, summary->packets),
			word_in(row, summary->bytes),
		};
		timeline_add(&summary->timeline, window, summary->window->period);
	}
	return count;
}

// It is measured when the page is written, since the window may be resized during a long run.
static struct summary_screen measure_screen(const struct summary_options *options)
{
	struct winsize terminal;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) != 0 || !terminal.ws_col)
		return (struct summary_screen){ DEFAULT_WIDTH };
	return (struct summary_screen){ MAX(terminal.ws_col, LEAST_WIDTH),
					options->fit ? terminal.ws_row : 0 };
}

static gale_step flush(gale_task *task)
{
	struct summary *summary = gale_state(task);
	if (!summary->written && gale_flush_reason(task) != GALE_FLUSH_TREES) {
		struct chart chart;
		timeline_chart(&summary->timeline, &chart);
		if (summary->options->format == SUMMARY_JSON)
			summary_write_json(summary, &chart, gale_sink_buffer(summary->sink));
		else
			summary_write_page(summary, &chart, measure_screen(summary->options),
					   gale_sink_buffer(summary->sink));
		summary->written = true;
	}
	return gale_sink_flush(task);
}

#define OPTION(...) GALE_OPTION(struct summary_options, __VA_ARGS__)

static const char *const formats[] = { "table", "json", NULL };

static const gale_option options[] = {
	OPTION(format, CHOICE, "a page of tables on a terminal, else one JSON object, unless given",
	       .choices = formats),
	OPTION(facts, MAP, "INPUT: SECTION, for inputs of one row; other inputs are tables"),
	OPTION(say, MAP,
	       "FIELD: the words after that fact's value, or before that key's in a list"),
	OPTION(rows, INTEGER, "the most rows of a table on the page", .fallback = "8", .min = 1,
	       .max = MOST_ROWS),
	OPTION(fit, BOOL, "on a terminal, make the page dense enough for one screen",
	       .fallback = "true"),
	OPTION(time_zone, TEXT,
	       "the page shows times in this zone, such as local; UTC unless given"),
};

GALE_BOLT(summary, .help = "Prints the results of several aggregates as one page",
	  .traits = GALE_MIXED_INPUTS | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct summary_options, options),
	  .state_size = sizeof(struct summary), .shared_size = sizeof(struct summary_output),
	  .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	  .prepare = prepare, .cleanup = cleanup, .execute = execute, .resume = gale_sink_resume,
	  .flush = flush);
GALE_EXPORT(summary_bolt)

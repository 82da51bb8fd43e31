// SPDX-License-Identifier: BSD-3-Clause
// parse: typed fields from JSON objects, or from the named groups of a PCRE2 pattern.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>
#include <gale/loss.h>
#include <gale/state.h>
#include <gale/value.h>

#include "../copies.h"
#include "origins.h"
#include "parse.h"
#include "scan_ahead.h"

// On live input, a time further ahead of the clock is refused. This allows for any time zone.
#define MOST_AHEAD (86400 * GALE_SECOND)
#define IDLE_TICK (100 * GALE_MILLISECOND)

struct parse_task {
	const struct parse_options *options;
	struct text_carry carry;
	const gale_field **outputs;
	struct line_scanner scanner;
	struct scan_ahead *ahead;
	bool keeps_lines; // it may return from execute before it has parsed all that it took
	bool has_executed; // and kept lines, since the last resume
	uint16_t time_fields[GALE_MAX_FIELDS]; // the indexes of those of kind time
	size_t time_count;
	gale_counter *unparsed;

	const gale_field *time, *behind; // NULL without the option time
	const gale_field *origin; // in the input; NULL if it has none, or order does not matter
	const gale_field *next; // in the input; NULL unless its origins are partitions
	struct parse_origins origins;
	int64_t latest_plausible;
	int64_t heard_at; // the gale_clock of the last line, or of the start
};

static bool prepare(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	const struct parse_options *options = gale_options(task);
	parser->options = options;
	carry_prepare(&parser->carry, task, &options->carry);
	parser->outputs = gale_alloc(options->fields.count, sizeof *parser->outputs);
	for (size_t i = 0; i < options->fields.count; i++) {
		const struct parsed_field *field = &options->parsed[i];
		if (field->kind == GALE_TIME)
			parser->time_fields[parser->time_count++] = (uint16_t)i;
		parser->outputs[i] =
			gale_schema_find(gale_output(task, PARSED_STREAM), field->name);
		if (options->time && strcmp(options->time, field->name) == 0)
			parser->time = parser->outputs[i];
	}
	parser->behind = gale_schema_role(gale_output(task, PARSED_STREAM), GALE_ROLE_BEHIND);
	if (options->by_origin)
		parser->origin = gale_schema_role(gale_input(task), GALE_ROLE_ORIGIN);
	if (options->partitioned)
		parser->next = gale_schema_role(gale_input(task), GALE_ROLE_NEXT);
	origins_prepare(&parser->origins, task, parser->origin != NULL);
	if (options->ordered)
		gale_hook_state(task, (gale_state_hooks){ .fixed = PARSE_IS_ONE_TASK });
	const bool loses =
		options->unparsed != UNPARSED_SKIP && !gale_subscribed(task, UNPARSED_STREAM);
	parser->unparsed = loses ? gale_loss_new(task, "unparsed", "line", "could not be parsed")
				 : gale_counter_new(task, "unparsed");
	parser->heard_at = gale_clock();
	if (options->idle || options->partitioned)
		gale_tick_every(task, MIN(options->idle ?: IDLE_TICK, IDLE_TICK));
	scanner_init(&parser->scanner, options, parser->outputs);
	parser->ahead = scan_ahead_new(task, &parser->scanner, &parser->carry, parser->time_count);
	parser->keeps_lines =
		options->bare_lines && !gale_is_tracked(task) && !gale_takes_checkpoints(task);
	return parser->ahead != NULL || gale_abort(task, "out of memory");
}

static void cleanup(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	scan_ahead_free(parser->ahead);
	scanner_free(&parser->scanner);
	free(parser->outputs);
	origins_free(&parser->origins);
}

static bool finish_times(struct parse_task *parser, const struct scanned_time *scanned, char *row,
			 gale_time *time)
{
	for (size_t n = 0; n < parser->time_count; n++, scanned++) {
		const size_t i = parser->time_fields[n];
		const gale_field *output = parser->outputs[i];
		gale_time value = scanned->value;
		const char *expected =
			scanned->text.data
				? gale_finish_time(&parser->origins.current->times[i],
						   scanned->text, scanned->parsed, &value)
				: NULL;
		if (expected != NULL)
			return scanner_refuse(&parser->scanner, &parser->options->parsed[i],
					      expected, scanned->text);
		if (!output->unused)
			*(gale_time *)(row + output->offset) = value;
		if (output == parser->time)
			*time = value;
	}
	// A live log cannot be from the future, however many of its lines say so.
	if (time->ns > parser->latest_plausible) {
		gale_buffer_printf(&parser->scanner.error, "%s is over a day ahead of the clock",
				   parser->time->name);
		return false;
	}
	return true;
}

// Writes a line's fields to an output row, or else sets the scanner's error.
static bool read_line(gale_task *task, const struct scan_line *line, char *row, size_t row_size,
		      gale_time *time)
{
	struct parse_task *parser = gale_state(task);
	struct scanned_time own_times[GALE_MAX_FIELDS];
	const gale_text text = line->text;
	if (line->row != NULL)
		copy_short(row, line->row, row_size);
	else if (!scanner_scan(
			 &parser->scanner, text,
			 gale_scratch(task, scanner_scratch_size(&parser->scanner, text.size)), row,
			 own_times))
		return false;
	return finish_times(parser, line->row != NULL ? line->times : own_times, row, time);
}

static void reject(gale_task *task, struct parse_task *parser, gale_text text, gale_anchor anchor)
{
	gale_buffer *error = &parser->scanner.error;
	gale_count(parser->unparsed, 1);
	if (gale_subscribed(task, UNPARSED_STREAM)) {
		gale_out out = gale_out_begin(task, UNPARSED_STREAM);
		GALE_EMIT(&out, anchor,
			  (struct parse_unparsed){ text, { error->data, error->size } });
		gale_out_end(&out);
	} else if (parser->options->unparsed != UNPARSED_SKIP) {
		gale_buffer_add_string(error, " in ");
		scanner_add_excerpt(error, text);
		if (parser->options->unparsed == UNPARSED_FAIL &&
		    gale_counter_get(parser->unparsed) == 1)
			gale_fault(task, "%s; to pass over such lines, set unparsed: skip",
				   gale_buffer_string(error));
		else
			gale_warn(task, "%s", gale_buffer_string(error));
	}
	error->size = 0;
}

// Shows the clock the stamp of a row that is not yet committed, and returns where that row now is.
static char *stamp(gale_task *task, gale_out *out, char *row, gale_time time)
{
	struct parse_task *parser = gale_state(task);
	if (!gale_event_clock_see(&parser->origins.current->clock, time)) {
		gale_out_end(out);
		origins_step(&parser->origins, task, time);
		row = memmove(out->rows, row, out->row_size);
	}
	if (!parser->behind->unused) {
		const int64_t watermark = origins_watermark(&parser->origins).ns;
		*(uint64_t *)(row + parser->behind->offset) =
			time.ns < watermark ? (uint64_t)watermark - (uint64_t)time.ns : 0;
	}
	return row;
}

// The rows of one read share the view of their origin's name.
static bool has_origin(const struct parse_task *parser, const char *input, const void *view)
{
	return memcmp(input + parser->origin->offset, view, sizeof(gale_text)) == 0;
}

static void follow_origin(struct parse_task *parser, const char *input, gale_text *selected)
{
	if (!has_origin(parser, input, selected)) {
		*selected = *(const gale_text *)(input + parser->origin->offset);
		origins_select(&parser->origins, *selected);
	}
	if (parser->next != NULL) {
		struct parse_origin *partition = parser->origins.current;
		partition->heard_at = parser->origins.heard_at;
		partition->next = *(const gale_time *)(input + parser->next->offset);
	}
}

// How many rows have to be parsed now. The others have the origin of the last of those.
static unsigned count_urgent(const struct parse_task *parser, const void *rows, unsigned count)
{
	if (!parser->keeps_lines || count == 0)
		return count;
	if (parser->origin == NULL)
		return 0;
	const char *last = carry_row(&parser->carry, rows, count - 1) + parser->origin->offset;
	while (count > 1 && has_origin(parser, carry_row(&parser->carry, rows, count - 2), last))
		count--;
	return count;
}

// Parses the lines that were kept, and then these. Returns how many of these it took.
static unsigned parse_lines(gale_task *task, const void *rows, unsigned count)
{
	struct parse_task *parser = gale_state(task);
	gale_out out = gale_out_begin(task, PARSED_STREAM);
	gale_text selected = { .size = SIZE_MAX };
	scan_ahead_begin(parser->ahead, rows, count, count_urgent(parser, rows, count));
	for (struct scan_line line; scan_ahead_next(parser->ahead, &out, &line);) {
		const bool was_kept = line.index < 0;
		const gale_anchor anchor = was_kept ? GALE_UNANCHORED : (gale_anchor)line.index;
		const char *input = was_kept ? NULL : carry_row(&parser->carry, rows, anchor);
		if (parser->origin != NULL && !was_kept)
			follow_origin(parser, input, &selected);
		// The text of a line that was scanned ahead is in another core's cache.
		if (line.row == NULL && scanner_is_blank(line.text))
			continue;
		unsigned room;
		char *row = gale_out_rows(&out, &room);
		gale_time time = { 0 };
		if (!read_line(task, &line, row, out.row_size, &time)) {
			reject(task, parser, line.text, anchor);
			continue;
		}
		if (parser->time)
			row = stamp(task, &out, row, time);
		if (!was_kept)
			carry_copy(&parser->carry, input, row);
		gale_out_commit(&out, anchor, 1);
	}
	const unsigned taken = scan_ahead_end(parser->ahead);
	gale_out_end(&out);
	if (parser->time)
		origins_publish(&parser->origins, task);
	return taken;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct parse_task *parser = gale_state(task);
	parser->latest_plausible =
		parser->time && parser->options->live ? gale_now().ns + MOST_AHEAD : INT64_MAX;
	if (parser->next != NULL)
		origins_hear(&parser->origins, gale_clock());
	const unsigned taken = parse_lines(task, rows, count);
	if (parser->options->idle)
		parser->heard_at = gale_clock();
	if ((parser->has_executed = scan_ahead_keeps_lines(parser->ahead)))
		gale_wake(task);
	return taken;
}

// Lines that wait behind a blocked output, or for paused spouts, are no silence.
static void tick(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	const struct parse_options *options = parser->options;
	gale_out out = gale_out_begin(task, PARSED_STREAM);
	gale_out_end(&out);
	if (gale_out_blocked(&out) || !gale_is_active(task))
		parser->heard_at = gale_clock();
	if (options->partitioned)
		origins_publish(&parser->origins, task);
	if (!options->idle || gale_clock() - parser->heard_at < options->idle)
		return;
	const int64_t time = gale_now().ns - gale_after(options->idle, options->lateness);
	origins_advance(&parser->origins, task, (gale_time){ time });
}

// Kept lines wait only for as long as each round brings a batch. A rebalance waits for them in
// turn, since this is busy. Restored clocks have a watermark before the first new line.
static gale_step resume(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	if (parser->has_executed) {
		parser->has_executed = false;
		return GALE_BUSY;
	}
	parse_lines(task, NULL, 0);
	return GALE_WAITING;
}

static gale_step flush(gale_task *task)
{
	const struct parse_task *parser = gale_state(task);
	if (scan_ahead_keeps_lines(parser->ahead))
		parse_lines(task, NULL, 0);
	if (parser->time && gale_flush_reason(task) == GALE_FLUSH_END)
		origins_finish(&parser->origins, task);
	return GALE_DONE;
}

#define OPTION(...) GALE_OPTION(struct parse_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(fields, MAP, "the fields to emit, and the kind of each", .required = true),
	OPTION(pattern, TEXT, "a PCRE2 pattern with a named group for each field; else JSON"),
	OPTION(keys, MAP, "a field's JSON key (a.b when nested) or group, if that is not its name"),
	OPTION(defaults, MAP, "a field's value when it is absent, null or empty"),
	OPTION(time, TEXT, "the field that windows go by"),
	OPTION(time_format, TEXT,
	       "how times are written: a strptime format with %f for a fraction; or seconds, "
	       "milliseconds, microseconds, nanoseconds or spreadsheet"),
	OPTION(time_zone, TEXT,
	       "the zone of times that name none, such as Europe/Berlin; else UTC"),
	OPTION(time_year, INTEGER, "the year of the first line, if times have none", .min = 1678,
	       .max = 2261),
	OPTION(lateness, DURATION, "how far out of order that time may be", .fallback = "1s"),
	OPTION(idle, DURATION, "once no line has come for this long, that time follows the clock",
	       .min = GALE_MILLISECOND),
	OPTION(unparsed, CHOICE, "for a bad line: warn on live input, else fail at the end",
	       .choices = GALE_CHOICES("fail", "warn", "skip")),
	CARRY_OPTIONS(struct parse_options),
};

GALE_BOLT(parse, .help = "Turns JSON lines, or text that matches a pattern, into typed fields",
	  .traits = GALE_PADDED, .options = GALE_OPTIONS(struct parse_options, options),
	  .state_size = sizeof(struct parse_task), .declare = parse_declare,
	  .release = parse_release, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .resume = resume, .tick = tick, .flush = flush);
GALE_EXPORT(parse_bolt)

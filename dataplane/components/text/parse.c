// SPDX-License-Identifier: BSD-3-Clause
// parse: typed fields from JSON objects, or from the named groups of a PCRE2 pattern.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>
#include <gale/value.h>

#include "json_pick.h"
#include "origins.h"
#include "parse.h"

// On live input, a time further ahead of the clock is refused. This allows for any time zone.
#define MOST_AHEAD (86400 * GALE_SECOND)
#define IDLE_TICK (100 * GALE_MILLISECOND)

enum {
	EXCERPT_MAX = 80,
	MATCH_LIMIT = 1000000, // steps of backtracking, some milliseconds
	JIT_STACK_MAX = 8 << 20,
	ROWS_BETWEEN_CLOCKS = 16,
};

struct parse_task {
	const struct parse_options *options;
	struct text_carry carry;
	struct json_pick *picks; // for a pattern too
	const gale_field **outputs;
	pcre2_match_data *match;
	pcre2_match_context *limits;
	pcre2_jit_stack *stack;
	gale_buffer error;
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
	parser->picks = gale_alloc(options->fields.count, sizeof *parser->picks);
	parser->outputs = gale_alloc(options->fields.count, sizeof *parser->outputs);
	for (size_t i = 0; i < options->fields.count; i++) {
		const struct parsed_field *field = &options->parsed[i];
		parser->picks[i].path = (gale_text){ field->key, strlen(field->key) };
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
	parser->unparsed = gale_counter_new(task, "unparsed");
	parser->heard_at = gale_clock();
	if (options->idle || options->partitioned)
		gale_tick_every(task, MIN(options->idle ?: IDLE_TICK, IDLE_TICK));
	if (options->code) {
		parser->match = pcre2_match_data_create_from_pattern(options->code, NULL);
		parser->limits = pcre2_match_context_create(NULL);
		parser->stack = pcre2_jit_stack_create(JIT_STACK_MAX / 256, JIT_STACK_MAX, NULL);
		pcre2_jit_stack_assign(parser->limits, NULL, parser->stack);
		pcre2_set_match_limit(parser->limits, MATCH_LIMIT);
	}
	return true;
}

static void cleanup(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	pcre2_match_data_free(parser->match);
	pcre2_match_context_free(parser->limits);
	pcre2_jit_stack_free(parser->stack);
	gale_buffer_free(&parser->error);
	free(parser->picks);
	free(parser->outputs);
	origins_free(&parser->origins);
}

static bool is_ascii(gale_text text)
{
	unsigned char bits = 0;
	for (size_t i = 0; i < text.size; i++)
		bits |= (unsigned char)text.data[i];
	return bits < 0x80;
}

// PCRE2 checks UTF-8 a byte at a time, which takes as long as the match. is_ascii is vectorised.
static int match(const struct parse_task *parser, const pcre2_code *code, gale_text text)
{
	return pcre2_match(code, (PCRE2_SPTR)text.data, text.size, 0,
			   is_ascii(text) ? PCRE2_NO_UTF_CHECK : 0, parser->match, parser->limits);
}

static bool is_utf8_error(int result)
{
	return result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21;
}

static bool pick_groups(struct parse_task *parser, gale_text text)
{
	const struct parse_options *options = parser->options;
	int result = match(parser, options->code, text);
	if (is_utf8_error(result) && options->byte_code)
		result = match(parser, options->byte_code, text);
	if (result < 0) {
		bool mismatch = result == PCRE2_ERROR_NOMATCH || is_utf8_error(result);
		gale_buffer_add_string(&parser->error, mismatch
							       ? "the pattern does not match"
							       : "the pattern backtracks too much");
		return false;
	}
	const size_t *bounds = pcre2_get_ovector_pointer(parser->match);
	for (size_t i = 0; i < options->fields.count; i++) {
		const size_t *group = bounds + 2 * options->parsed[i].group;
		parser->picks[i].value =
			group[0] == PCRE2_UNSET
				? (gale_text){ 0 }
				: (gale_text){ text.data + group[0], group[1] - group[0] };
	}
	return true;
}

static bool pick_members(gale_task *task, struct parse_task *parser, gale_text text)
{
	return json_pick(text, parser->picks, parser->options->fields.count,
			 gale_scratch(task, 2 * text.size), &parser->error);
}

static void add_excerpt(gale_buffer *out, gale_text text)
{
	gale_buffer_add_char(out, '"');
	gale_format_printable(out, text.data, text.size < EXCERPT_MAX ? text.size : EXCERPT_MAX);
	gale_buffer_add_string(out, text.size > EXCERPT_MAX ? "...\"" : "\"");
}

// Fields that nobody reads are checked too, so that the same lines count whoever subscribes.
static bool convert(struct parse_task *parser, char *row, gale_time *time)
{
	for (size_t i = 0; i < parser->options->fields.count; i++) {
		const struct parsed_field *field = &parser->options->parsed[i];
		const gale_field *output = parser->outputs[i];
		gale_text text = parser->picks[i].value, unread;
		bool absent = !text.data || (!text.size && !gale_kind_is_view(field->kind));
		if (absent && !field->fallback) {
			gale_buffer_printf(&parser->error, "%s is missing", field->key);
			return false;
		}
		if (absent)
			text = (gale_text){ field->fallback, strlen(field->fallback) };
		void *value = output->unused ? (void *)&unread : row + output->offset;
		const char *expected = NULL;
		if (field->kind == GALE_TIME && !absent)
			expected = gale_read_time(&parser->origins.current->times[i], text, value);
		else if (!gale_parse_value(field->kind, text.data, text.size, value))
			expected = gale_kind_expects(field->kind);
		if (expected != NULL) {
			gale_buffer_printf(&parser->error, "%s should be %s, not ", field->key,
					   expected);
			add_excerpt(&parser->error, text);
			return false;
		}
		if (output == parser->time)
			*time = *(const gale_time *)value;
	}
	// A live log cannot be from the future, however many of its lines say so.
	if (time->ns > parser->latest_plausible) {
		gale_buffer_printf(&parser->error, "%s is over a day ahead of the clock",
				   parser->time->name);
		return false;
	}
	return true;
}

static void reject(gale_task *task, struct parse_task *parser, gale_text text, gale_anchor anchor)
{
	gale_buffer *error = &parser->error;
	gale_count(parser->unparsed, 1);
	if (gale_subscribed(task, UNPARSED_STREAM)) {
		gale_out out = gale_out_begin(task, UNPARSED_STREAM);
		GALE_EMIT(&out, anchor,
			  (struct parse_unparsed){ text, { error->data, error->size } });
		gale_out_end(&out);
	} else if (parser->options->unparsed != UNPARSED_SKIP) {
		gale_buffer_add_string(error, " in ");
		add_excerpt(error, text);
		if (parser->options->unparsed == UNPARSED_FAIL &&
		    gale_counter_get(parser->unparsed) == 1)
			gale_fault(task, "%s; to pass over such lines, set unparsed: skip",
				   gale_buffer_string(error));
		else
			gale_warn(task, "%s", gale_buffer_string(error));
	}
	error->size = 0;
}

static bool is_blank(gale_text text)
{
	while (text.size && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
		text.size--;
	return !text.size;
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

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct parse_task *parser = gale_state(task);
	gale_out out = gale_out_begin(task, PARSED_STREAM);
	parser->latest_plausible =
		parser->time && parser->options->live ? gale_now().ns + MOST_AHEAD : INT64_MAX;
	const gale_field *origin = parser->origin;
	gale_text selected = { .size = SIZE_MAX };
	unsigned i = 0;
	if (parser->next != NULL)
		origins_hear(&parser->origins, gale_clock());
	while (i < count && !gale_out_blocked(&out)) {
		const char *input = carry_row(&parser->carry, rows, i);
		gale_text text = carry_text(&parser->carry, input);
		// The rows of one read share the view of their origin's name.
		if (origin != NULL &&
		    memcmp(input + origin->offset, &selected, sizeof selected) != 0) {
			selected = *(const gale_text *)(input + origin->offset);
			origins_select(&parser->origins, selected);
		}
		if (parser->next != NULL) {
			struct parse_origin *partition = parser->origins.current;
			partition->heard_at = parser->origins.heard_at;
			partition->next = *(const gale_time *)(input + parser->next->offset);
		}
		unsigned room;
		char *row = gale_out_rows(&out, &room);
		gale_time time = { 0 };
		if (is_blank(text)) {
			// Nothing to report.
		} else if ((parser->match ? pick_groups(parser, text)
					  : pick_members(task, parser, text)) &&
			   convert(parser, row, &time)) {
			if (parser->time)
				row = stamp(task, &out, row, time);
			carry_copy(&parser->carry, input, row);
			gale_out_commit(&out, i, 1);
		} else {
			reject(task, parser, text, i);
		}
		if (++i % ROWS_BETWEEN_CLOCKS == 0 && gale_should_yield(task))
			break;
	}
	gale_out_end(&out);
	if (parser->time)
		origins_publish(&parser->origins, task);
	if (parser->options->idle)
		parser->heard_at = gale_clock();
	return i;
}

// Lines that wait behind a blocked output are no silence.
static void tick(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	const struct parse_options *options = parser->options;
	gale_out out = gale_out_begin(task, PARSED_STREAM);
	gale_out_end(&out);
	if (gale_out_blocked(&out))
		parser->heard_at = gale_clock();
	if (options->partitioned)
		origins_publish(&parser->origins, task);
	if (!options->idle || gale_clock() - parser->heard_at < options->idle)
		return;
	const int64_t time = gale_now().ns - gale_after(options->idle, options->lateness);
	origins_advance(&parser->origins, task, (gale_time){ time });
}

// Restored clocks have a watermark before the first new line.
static gale_step resume(gale_task *task)
{
	struct parse_task *parser = gale_state(task);
	if (parser->time)
		origins_publish(&parser->origins, task);
	return GALE_WAITING;
}

static gale_step flush(gale_task *task)
{
	const struct parse_task *parser = gale_state(task);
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

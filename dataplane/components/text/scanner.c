// SPDX-License-Identifier: BSD-3-Clause
// Finds the text of each field, by JSON's keys or a PCRE2 pattern's groups, and converts it.
#include "scanner.h"

#include <gale/value.h>

enum {
	EXCERPT_MAX = 80,
	MATCH_LIMIT = 1000000, // steps of backtracking, some milliseconds
	JIT_STACK_MAX = 8 << 20,
	SPARE_PICKS = 2, // keep the picks of two lcores out of one cache line
};

void scanner_init(struct line_scanner *scanner, const struct parse_options *options,
		  const gale_field *const *outputs)
{
	*scanner = (struct line_scanner){ options, outputs };
	scanner->picks = gale_alloc(options->fields.count + SPARE_PICKS, sizeof *scanner->picks);
	for (size_t i = 0; i < options->fields.count; i++)
		scanner->picks[i].path =
			(gale_text){ options->parsed[i].key, strlen(options->parsed[i].key) };
	if (!options->code)
		return;
	scanner->match = pcre2_match_data_create_from_pattern(options->code, NULL);
	scanner->limits = pcre2_match_context_create(NULL);
	scanner->stack = pcre2_jit_stack_create(JIT_STACK_MAX / 256, JIT_STACK_MAX, NULL);
	pcre2_jit_stack_assign(scanner->limits, NULL, scanner->stack);
	pcre2_set_match_limit(scanner->limits, MATCH_LIMIT);
}

void scanner_free(struct line_scanner *scanner)
{
	pcre2_match_data_free(scanner->match);
	pcre2_match_context_free(scanner->limits);
	pcre2_jit_stack_free(scanner->stack);
	gale_buffer_free(&scanner->error);
	free(scanner->picks);
}

static bool is_ascii(gale_text text)
{
	unsigned char bits = 0;
	for (size_t i = 0; i < text.size; i++)
		bits |= (unsigned char)text.data[i];
	return bits < 0x80;
}

// PCRE2 checks UTF-8 a byte at a time, which takes as long as the match. is_ascii is vectorised.
static int match(const struct line_scanner *scanner, const pcre2_code *code, gale_text text)
{
	return pcre2_match(code, (PCRE2_SPTR)text.data, text.size, 0,
			   is_ascii(text) ? PCRE2_NO_UTF_CHECK : 0, scanner->match,
			   scanner->limits);
}

static bool is_utf8_error(int result)
{
	return result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21;
}

static bool pick_groups(struct line_scanner *scanner, gale_text text)
{
	const struct parse_options *options = scanner->options;
	int result = match(scanner, options->code, text);
	if (is_utf8_error(result) && options->byte_code)
		result = match(scanner, options->byte_code, text);
	if (result < 0) {
		bool mismatch = result == PCRE2_ERROR_NOMATCH || is_utf8_error(result);
		gale_buffer_add_string(&scanner->error,
				       mismatch ? "the pattern does not match"
						: "the pattern backtracks too much");
		return false;
	}
	const size_t *bounds = pcre2_get_ovector_pointer(scanner->match);
	for (size_t i = 0; i < options->fields.count; i++) {
		const size_t *group = bounds + 2 * options->parsed[i].group;
		scanner->picks[i].value =
			group[0] == PCRE2_UNSET
				? (gale_text){ 0 }
				: (gale_text){ text.data + group[0], group[1] - group[0] };
	}
	return true;
}

void scanner_add_excerpt(gale_buffer *out, gale_text text)
{
	gale_buffer_add_char(out, '"');
	gale_format_printable(out, text.data, text.size < EXCERPT_MAX ? text.size : EXCERPT_MAX);
	gale_buffer_add_string(out, text.size > EXCERPT_MAX ? "...\"" : "\"");
}

bool scanner_refuse(struct line_scanner *scanner, const struct parsed_field *field,
		    const char *expected, gale_text text)
{
	scanner->error.size = 0;
	gale_buffer_printf(&scanner->error, "%s should be %s, not ", field->key, expected);
	scanner_add_excerpt(&scanner->error, text);
	return false;
}

// Fields that nobody reads are checked too, so that the same lines count whoever subscribes.
static bool convert(struct line_scanner *scanner, char *row, struct scanned_time *time)
{
	for (size_t i = 0; i < scanner->options->fields.count; i++) {
		const struct parsed_field *field = &scanner->options->parsed[i];
		const gale_field *output = scanner->outputs[i];
		gale_text text = scanner->picks[i].value, unread;
		bool absent = !text.data || (!text.size && !gale_kind_is_view(field->kind));
		if (absent && !field->fallback) {
			gale_buffer_printf(&scanner->error, "%s is missing", field->key);
			return false;
		}
		if (absent)
			text = (gale_text){ field->fallback, strlen(field->fallback) };
		void *value = output->unused ? (void *)&unread : row + output->offset;
		if (field->kind == GALE_TIME) {
			time->text = absent ? (gale_text){ 0 } : text;
			time->parsed =
				gale_parse_value(GALE_TIME, text.data, text.size, &time->value);
			time++;
		} else if (!gale_parse_value(field->kind, text.data, text.size, value)) {
			return scanner_refuse(scanner, field, gale_kind_expects(field->kind), text);
		}
	}
	return true;
}

bool scanner_scan(struct line_scanner *scanner, gale_text text, char *scratch, char *row,
		  struct scanned_time *times)
{
	scanner->error.size = 0;
	return (scanner->match ? pick_groups(scanner, text)
			       : json_pick(text, scanner->picks, scanner->options->fields.count,
					   scratch, &scanner->error)) &&
	       convert(scanner, row, times);
}

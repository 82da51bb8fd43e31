// SPDX-License-Identifier: BSD-3-Clause
// Writes a summary as one JSON object, with exact numbers.
#include <gale/value.h>

#include "summary.h"

static void add_separator(gale_buffer *out)
{
	if (!strchr("{[", out->data[out->size - 1]))
		gale_buffer_add_char(out, ',');
}

static void add_key(gale_buffer *out, const char *key)
{
	add_separator(out);
	gale_format_json_string(out, key, strlen(key));
	gale_buffer_add_char(out, ':');
}

// A value of NULL is written as null.
static void add_member(gale_buffer *out, const char *key, gale_kind kind, const void *value)
{
	add_key(out, key);
	if (value)
		gale_format_json(out, kind, value);
	else
		gale_buffer_add_string(out, "null");
}

static void add_fields(gale_buffer *out, const struct summary_input *input, size_t index)
{
	const void *row = ranking_appended(&input->rows, index);
	for (uint32_t i = 0; i < input->columns.count; i++) {
		const gale_field *field = &input->columns.fields[i];
		if (!gale_field_is_mark(field) || *(const bool *)gale_field_in(row, field))
			add_member(out, field->name, field->kind, gale_field_in(row, field));
	}
}

static void add_table(gale_buffer *out, const struct summary_input *input)
{
	add_key(out, input->name);
	gale_buffer_add_char(out, '[');
	for (size_t i = 0; i < input->rows.count; i++) {
		gale_buffer_add_string(out, i ? ",{" : "{");
		add_fields(out, input, i);
		gale_buffer_add_char(out, '}');
	}
	gale_buffer_add_char(out, ']');
}

static void add_section(gale_buffer *out, const struct summary *summary, const char *section)
{
	add_key(out, section);
	gale_buffer_add_char(out, '{');
	for (unsigned i = 0; i < summary->input_count; i++)
		if (summary_is_in(&summary->inputs[i], section))
			add_fields(out, &summary->inputs[i], 0);
	gale_buffer_add_char(out, '}');
}

static void add_span(gale_buffer *out, const struct timeline_slot *span)
{
	add_member(out, "first", GALE_TIME, span->packets ? &span->first : NULL);
	add_member(out, "last", GALE_TIME, span->packets ? &span->last : NULL);
	add_member(out, "seconds", GALE_DOUBLE,
		   &(double){ (double)(span->last - span->first) / GALE_SECOND });
}

static void add_chart(gale_buffer *out, const struct summary *summary, const struct chart *chart)
{
	add_key(out, "chart");
	gale_buffer_add_char(out, '{');
	add_span(out, &chart->shown);
	add_member(out, "left_out", GALE_U64,
		   &(uint64_t){ chart->all.packets - chart->shown.packets });
	add_member(out, "step_seconds", GALE_DOUBLE,
		   &(double){ (double)chart->step / GALE_SECOND });
	add_key(out, "steps");
	gale_buffer_add_char(out, '[');
	for (size_t i = 0; i < chart->count; i++) {
		const struct timeline_slot *column = &chart->columns[i];
		gale_buffer_add_string(out, i ? ",{" : "{");
		add_member(out, "time", GALE_TIME, &column->start);
		add_member(out, summary->packets->name, GALE_U64, &column->packets);
		add_member(out, summary->bytes->name, GALE_U64, &column->bytes);
		gale_buffer_add_char(out, '}');
	}
	gale_buffer_add_string(out, "]}");
}

void summary_write_json(const struct summary *summary, const struct chart *chart, gale_buffer *out)
{
	gale_buffer_add_char(out, '{');
	add_span(out, &chart->all);
	for (unsigned i = 0; i < summary->input_count; i++) {
		const struct summary_input *input = &summary->inputs[i];
		if (summary_is_table(summary, input))
			add_table(out, input);
		else if (summary_begins_section(summary, input))
			add_section(out, summary, input->section);
	}
	add_chart(out, summary, chart);
	gale_buffer_add_string(out, "}\n");
}

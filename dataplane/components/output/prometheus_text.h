// SPDX-License-Identifier: BSD-3-Clause
// Writes Prometheus's text format, for the prometheus sink and for Gale's own statistics.
#pragma once

#include <math.h>

#include <gale/value.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

static inline void prometheus_add_heading(gale_buffer *out, const char *name, const char *type,
					  const char *help)
{
	gale_buffer_printf(out, "# HELP %s ", name);
	// Unlike a label's value, a help text keeps its quotation marks as they are.
	for (; *help; help++)
		if (*help == '\n' || *help == '\\')
			gale_format_prometheus(out, help, 1);
		else
			gale_buffer_add_char(out, *help);
	gale_buffer_printf(out, "\n# TYPE %s %s\n", name, type);
}

// Appends name="value" to a buffer that holds only the labels of one series.
static inline void prometheus_add_label(gale_buffer *labels, const char *name, gale_kind kind,
					const void *value)
{
	const gale_text *text = value;
	if (labels->size)
		gale_buffer_add_char(labels, ',');
	gale_buffer_add_string(labels, name);
	gale_buffer_add_string(labels, "=\"");
	if (kind == GALE_TEXT)
		gale_format_prometheus(labels, text->data, text->size);
	else
		gale_format_text(labels, kind, value);
	gale_buffer_add_char(labels, '"');
}

// `suffix` follows the name, as _sum does in a summary.
static inline void prometheus_add_sample(gale_buffer *out, const char *name, const char *suffix,
					 gale_text labels, gale_kind kind, const void *value)
{
	gale_buffer_add_string(out, name);
	gale_buffer_add_string(out, suffix);
	if (labels.size) {
		gale_buffer_add_char(out, '{');
		gale_buffer_add(out, labels.data, labels.size);
		gale_buffer_add_char(out, '}');
	}
	gale_buffer_add_char(out, ' ');
	if (kind == GALE_DOUBLE && isnan(*(const double *)value))
		gale_buffer_add_string(out, "NaN");
	else
		gale_format_text(out, kind, value);
	gale_buffer_add_char(out, '\n');
}

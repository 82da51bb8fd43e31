// SPDX-License-Identifier: BSD-3-Clause
// What the `summary` sink has gathered by the end of its input, and the two ways to write that.
#pragma once

#include <gale/calendar.h>
#include <gale/sink.h>

#include "../aggregate/ranking.h"
#include "timeline.h"

// The facts of the first section are what shares are taken of. Those of the second are shown only
// if they are not zero.
#define SUMMARY_TOTALS "totals"
#define SUMMARY_ODD "odd"

enum summary_format { SUMMARY_TABLE, SUMMARY_JSON };

struct summary_options {
	int format;
	const char *time_zone;
	gale_list facts, say;
	int64_t rows;
	bool fit;

	gale_calendar *zone; // made by declare
};

struct summary_input {
	const char *name; // of its source
	const char *section; // if its one row holds facts; NULL for a table
	gale_schema columns;
	struct rank_order order;
	struct ranking rows;
};

struct summary {
	gale_sink *sink;
	const struct summary_options *options;
	struct summary_input *inputs; // that of the timeline has no rows
	unsigned input_count, timeline_input;
	gale_account account;
	gale_arena arena;
	bool written;

	const gale_field *window, *first, *last, *packets, *bytes; // of the timeline's input
	struct summary_timeline timeline;
};

// Returns the value of a key in an option that is a map, or NULL.
const char *summary_entry(gale_list map, const char *key);
// Whether an input is the first of those that have its section of facts.
bool summary_begins_section(const struct summary *summary, const struct summary_input *input);

static inline bool summary_is_in(const struct summary_input *input, const char *section)
{
	return input->section && input->rows.count && strcmp(input->section, section) == 0;
}

static inline bool summary_is_table(const struct summary *summary,
				    const struct summary_input *input)
{
	return !input->section && input != &summary->inputs[summary->timeline_input];
}

struct summary_screen {
	size_t width, height; // a height of 0 is no limit
};

void summary_write_page(const struct summary *summary, const struct chart *chart,
			struct summary_screen screen, gale_buffer *out);
void summary_write_json(const struct summary *summary, const struct chart *chart, gale_buffer *out);

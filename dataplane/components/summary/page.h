// SPDX-License-Identifier: BSD-3-Clause
// A summary's page while it is being written. page.c chooses its layout, and tables.c writes its
// tables.
#pragma once

#include "../output/grid.h"
#include "summary.h"

// Each layout takes fewer lines than the one before.
enum page_layout {
	PAGE_FULL,
	PAGE_TIGHT, // no empty lines, and a low chart
	PAGE_LISTS, // each table is a list of its keys, with their last numbers and shares
	PAGE_BRIEF, // lists have only the shares, and what is odd is not explained
};

struct summary_page {
	const struct summary *summary;
	const struct chart *chart;
	size_t width;
	gale_buffer *out;
	struct grid cells; // formats single values
	enum page_layout layout;
	unsigned list_lines; // these are dealt out to the lists, each of which gets at least one
};

// Text that has been through gale_format_printable can still have wide characters.
size_t page_width_of(const char *text, size_t size);
void page_add_label(const struct summary_page *page, const char *label, size_t width);
void page_add_tables(struct summary_page *page);

// SPDX-License-Identifier: BSD-3-Clause
// Has idle lcores scan lines ahead of the task that parses them in order. The task copies the lines
// into jobs, since a helper that loses its CPU may finish after the batch is gone. It never waits:
// it scans a line itself if that line's job is not ready.
//
// The last jobs of a batch may be kept until the next callback. Otherwise the helpers have nothing
// to do from the end of one batch to the start of the next, which is a quarter of the time.
#pragma once

#include "scanner.h"

struct scan_ahead;

struct scan_line {
	gale_text text;
	int index; // in the batch; negative for a line that was kept from an earlier one
	// What scanner_scan wrote for it. The row is NULL if the task has to scan the line.
	const char *row;
	const struct scanned_time *times;
};

// From prepare and cleanup. A full heap gives NULL, which scan_ahead_free accepts.
struct scan_ahead *scan_ahead_new(gale_task *task, const struct line_scanner *model,
				  const struct text_carry *carry, size_t time_count);
void scan_ahead_free(struct scan_ahead *ahead);

// Lines may be kept once `least_given` of this batch have been given out. Pass a count of 0 to get
// only those that were kept before.
void scan_ahead_begin(struct scan_ahead *ahead, const void *rows, unsigned count,
		      unsigned least_given);

// Gives the next line, or returns false if the callback should end. Rows in `out` may point into
// the lines that it has given, so it sends them before it uses that memory again.
bool scan_ahead_next(struct scan_ahead *ahead, gale_out *out, struct scan_line *line);

// Returns how many rows of the batch were given out or are kept.
unsigned scan_ahead_end(struct scan_ahead *ahead);
bool scan_ahead_keeps_lines(const struct scan_ahead *ahead);

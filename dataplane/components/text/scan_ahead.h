// SPDX-License-Identifier: BSD-3-Clause
// Has idle lcores scan the lines of a batch ahead of the task that parses them in order. The task
// copies the lines into jobs, since a helper that loses its CPU may finish after the batch is gone.
// It never waits: it scans a line itself if that line's job is not ready.
#pragma once

#include "scanner.h"

struct scan_ahead;

// From prepare and cleanup. A full heap gives NULL, for which scan_ahead_begin returns false.
struct scan_ahead *scan_ahead_new(gale_task *task, const struct line_scanner *model,
				  const struct text_carry *carry, size_t time_count);
void scan_ahead_free(struct scan_ahead *ahead);

// In execute. Returns false if the batch is small or no lcore is idle. Otherwise call
// scan_ahead_row for rising indexes, and then scan_ahead_end.
bool scan_ahead_begin(struct scan_ahead *ahead, const void *rows, unsigned count);

// Returns a line's output row and times as scanner_scan wrote them, or NULL if the task has to scan
// the line. They last until the end of the callback.
const char *scan_ahead_row(struct scan_ahead *ahead, unsigned index,
			   const struct scanned_time **times);
bool scan_ahead_should_yield(const struct scan_ahead *ahead); // instead of gale_should_yield
void scan_ahead_end(struct scan_ahead *ahead);

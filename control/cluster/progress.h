// SPDX-License-Identifier: BSD-3-Clause
// How far event time has come on an edge between two workers. When one of them goes, that tells the
// other which stretch of time to report as a gap (gale/time.h).
#pragma once

#include "dataplane/runtime/edge.h"

struct edge_progress {
	gale_time watermark; // INT64_MIN without one, as after a step back
	int64_t latest; // of the watermark and the rows' times
	bool has_rows;
	ptrdiff_t time_offset; // of a row's event time, or -1
};

struct edge_progress progress_new(const struct edge *edge);
// Takes note of a batch. Its watermark is raised to the last one, since a task that has restarted
// may send an older one, which must not move time back.
void progress_see(struct edge_progress *progress, const struct edge *edge, struct batch *batch);
// Returns the latest time that has crossed the edge. Without event time that is now, which is what
// windows by the clock go by.
int64_t progress_last(const struct edge_progress *progress);
int64_t progress_end(const struct edge_progress *progress); // just after that

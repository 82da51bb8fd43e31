// SPDX-License-Identifier: BSD-3-Clause
// Follows event time through the batches of an edge.
#include "control/cluster/progress.h"

#include <sys/param.h>

#include <gale/task.h>

#include "control/cluster/frame.h"
#include "dataplane/base/clock.h"

struct edge_progress progress_new(const struct edge *edge)
{
	const gale_field *field = gale_schema_event_time(&edge->subscription->delivered);
	const ptrdiff_t context = frame_context_offset(edge->subscription);
	struct edge_progress progress = { { INT64_MIN }, INT64_MIN, .time_offset = -1 };
	if (field != NULL && !field->unused)
		progress.time_offset = field->offset;
	else if (context >= 0)
		progress.time_offset = context + (ptrdiff_t)offsetof(struct row_context, time);
	return progress;
}

// Rows are close to the order of their times, so the last of a batch stands for all of them.
static void see_rows(struct edge_progress *progress, const struct edge *edge,
		     const struct batch *batch)
{
	progress->has_rows = true;
	if (progress->time_offset < 0)
		return;
	const size_t last = (size_t)(batch->count - 1) * edge->subscription->delivered.size;
	int64_t time;
	memcpy(&time, batch->rows + last + progress->time_offset, sizeof(time));
	// A row that is far ahead of the watermark may have a wild stamp, and is not believed.
	if (time <= gale_after(progress->watermark.ns, GALE_FAR_STAMP))
		progress->latest = MAX(progress->latest, time);
}

void progress_see(struct edge_progress *progress, const struct edge *edge, struct batch *batch)
{
	if (batch->markers & MARKER_WATERMARK) {
		progress->watermark.ns = MAX(progress->watermark.ns, batch->watermark.ns);
		progress->latest = MAX(progress->latest, progress->watermark.ns);
	}
	batch->watermark = progress->watermark;
	if (batch->count > 0)
		see_rows(progress, edge, batch);
	if (batch->markers & MARKER_STEP)
		progress->watermark.ns = progress->latest = INT64_MIN;
}

int64_t progress_last(const struct edge_progress *progress)
{
	return progress->watermark.ns != INT64_MIN ? progress->latest : gale_now().ns;
}

int64_t progress_end(const struct edge_progress *progress)
{
	return gale_after(progress_last(progress), 1);
}

// SPDX-License-Identifier: BSD-3-Clause
// Implements spread.h. The flows of a batch go through time together, since an aggregate is fastest
// on a run of rows of one window.
#include "spread.h"

#include <sys/param.h>

#include <gale/memory.h>
#include <gale/task.h>

// The longest usual active timeout. A flow is moved by no more, which bounds the open windows.
#define LONGEST_SHIFT (1800 * GALE_SECOND)

struct unfinished_flow {
	struct flow_row *flow;
	int64_t shift;
	int64_t next; // when its next part begins
	uint64_t units, bytes; // what has been emitted
};

// A row may be shorter than the struct. The rest is then overwritten by the next row.
static inline struct flow_row *emit_copy(gale_out *out, const struct flow_row *flow)
{
	void *row = gale_emit(out, GALE_UNANCHORED);
	return out->row_size == FLOW_CORE ? memcpy(row, flow, FLOW_CORE)
					  : memcpy(row, flow, sizeof *flow);
}

static bool emit_whole(struct spreader *spreader, gale_out *out, struct flow_row *flows,
		       size_t count)
{
	const size_t end = MIN(count, spreader->emitted + GALE_BATCH_MAX);
	for (size_t i = spreader->emitted; i < end; i++)
		emit_copy(out, &flows[i]);
	spreader->emitted = end;
	return end == count;
}

// Emits what a flow has before `end`. Returns true if that was all of it. Each part is the
// difference between two running sums, so rounding loses nothing.
static bool emit_part(gale_out *out, struct unfinished_flow *at, int64_t end)
{
	const struct flow_row *flow = at->flow;
	const int64_t first = flow->first.ns + at->shift, last = flow->last.ns + at->shift;
	// A firewall may count only bytes.
	const uint64_t total = flow->packets ?: flow->bytes;
	const bool ends = last <= end && first < end;
	if ((ends && !at->units) || total == 1) {
		emit_copy(out, flow);
		return true;
	}
	const double spacing = (double)(last - first) / (double)(total - 1);
	const uint64_t units =
		ends ? total : MIN(1 + (uint64_t)((double)(end - 1 - first) / spacing), total - 1);
	const int64_t time = at->next;
	at->next = MIN(MAX(first + (int64_t)((double)units * spacing), end), MAX(last - 1, end));
	if (units <= at->units)
		return false;
	const double share = (double)units / (double)total;
	const uint64_t bytes = ends ? flow->bytes : (uint64_t)((double)flow->bytes * share + 0.5);
	struct flow_row *part = emit_copy(out, flow);
	const int64_t part_first =
		at->units ? MIN(time - at->shift, flow->last.ns) : flow->first.ns;
	part->time.ns = time;
	part->packets = flow->packets ? units - at->units : 0;
	part->bytes = bytes - at->bytes;
	part->records = !at->units;
	part->first.ns = part_first;
	if (!ends)
		part->last.ns =
			MAX(flow->first.ns + (int64_t)((double)(units - 1) * spacing), part_first);
	at->units = units;
	at->bytes = bytes;
	return ends;
}

static void begin(struct spreader *spreader, struct flow_row *flows, size_t count,
		  struct flow_span span)
{
	const int64_t period = spreader->period;
	spreader->emitted = 0;
	spreader->whole =
		!period || !count ||
		(span.first / period == span.last / period && !(spreader->shifts && span.overdue));
	if (count)
		spreader->latest = MAX(spreader->latest, span.last);
	if (spreader->whole)
		return;
	if (spreader->capacity < count) {
		spreader->capacity = 2 * count;
		spreader->unfinished = gale_resize(spreader->unfinished, spreader->capacity,
						   sizeof *spreader->unfinished);
	}
	spreader->unfinished_count = count;
	spreader->next = INT64_MAX;
	for (size_t i = 0; i < count; i++) {
		struct flow_row *flow = &flows[i];
		const int64_t overdue = flow->time.ns - flow->first.ns;
		const int64_t shift = spreader->shifts ? MIN(overdue, LONGEST_SHIFT) : 0;
		spreader->unfinished[i] = (struct unfinished_flow){ flow, shift, flow->time.ns };
		spreader->next = MIN(spreader->next, flow->time.ns);
		spreader->latest = MAX(spreader->latest, flow->last.ns + shift);
	}
}

// Emits the parts of the earliest period that has any. Returns true if no flow is left.
static bool emit_period(struct spreader *spreader, gale_out *out)
{
	const int64_t end = spreader->next - spreader->next % spreader->period + spreader->period;
	struct unfinished_flow *kept = spreader->unfinished;
	int64_t next = INT64_MAX;
	for (struct unfinished_flow *at = kept, *stop = at + spreader->unfinished_count; at < stop;
	     at++) {
		if (at->next < end && emit_part(out, at, end))
			continue;
		next = MIN(next, at->next);
		*kept++ = *at;
	}
	spreader->next = next;
	spreader->unfinished_count = kept - spreader->unfinished;
	return !spreader->unfinished_count;
}

bool spread_flows(struct spreader *spreader, gale_task *task, struct flow_row *flows, size_t count,
		  struct flow_span span)
{
	if (!spreader->begun)
		begin(spreader, flows, count, span);
	gale_out out = gale_out_begin(task, 0);
	bool done;
	do
		done = spreader->whole ? emit_whole(spreader, &out, flows, count)
				       : emit_period(spreader, &out);
	while (!done && !gale_out_blocked(&out) && !gale_should_yield(task));
	gale_out_end(&out);
	spreader->begun = !done;
	spreader->blocked = gale_out_blocked(&out);
	return done;
}

void spreader_free(struct spreader *spreader)
{
	free(spreader->unfinished);
}

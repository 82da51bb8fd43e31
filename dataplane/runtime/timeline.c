// SPDX-License-Identifier: BSD-3-Clause
// Watermarks, gaps and steps back, as a task records and sends them.
#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/stores.h"

// Beyond this many gaps of one kind, the oldest two are joined.
enum { MAX_GAPS = 4096 };

// Returns false if the list covered the gap already.
static bool record_gap(struct gap_list *list, struct gap gap)
{
	size_t end = list->count;
	while (end && list->gaps[end - 1].from > gap.to)
		end--;
	size_t first = end;
	for (; first && list->gaps[first - 1].to >= gap.from; first--) {
		const struct gap *old = &list->gaps[first - 1];
		if (first == end && old->from <= gap.from && old->to >= gap.to)
			return false;
		gap.from = MIN(gap.from, old->from);
		gap.to = MAX(gap.to, old->to);
	}
	list->gaps = gale_resize(list->gaps, list->count + 1, sizeof gap);
	memmove(list->gaps + first + 1, list->gaps + end, (list->count - end) * sizeof gap);
	list->gaps[first] = gap;
	list->count += 1 - (end - first);
	if (list->count > MAX_GAPS) {
		list->gaps[1].from = list->gaps[0].from;
		memmove(list->gaps, list->gaps + 1, --list->count * sizeof gap);
	}
	return true;
}

void timeline_init(struct timeline *timeline)
{
	timeline->resumed_at = timeline->greatest_input = INT64_MIN;
}

void timeline_leave_inputs(struct timeline *timeline, uint64_t inputs, int64_t watermark)
{
	if (inputs && (!timeline->left_inputs || watermark > timeline->left_watermark))
		timeline->left_watermark = watermark;
	timeline->left_inputs |= inputs;
}

bool timeline_record(gale_task *task, struct gap gap)
{
	struct gap_list *lists = task->timeline.lists;
	bool is_new = gap.kind != GALE_GAP_PARTLY_UNSEEN && record_gap(&lists[gap.kind], gap);
	if (!gap_is_unseen(gap))
		return is_new;
	gap.kind = GALE_GAP_PARTLY_UNSEEN;
	is_new |= gap.to != INT64_MAX && record_gap(&lists[TIMELINE_BOUNDED_UNSEEN], gap);
	return record_gap(&lists[gap.kind], gap) || is_new;
}

// Many senders pass on the same gap, and only the first copy goes further.
static void spread_gap(gale_task *task, struct gap gap)
{
	if (gap_is_unseen(gap) && gap.from == INT64_MIN)
		gap.from = task->timeline.resumed_at;
	if (gap.from >= gap.to || stores_stay_ended(task) || !timeline_record(task, gap))
		return;
	for (unsigned i = 0; i < task->output_count; i++)
		if (!task->outputs[i]->subscription->system)
			edge_mark_gap(task->outputs[i], gap);
}

void gale_report_gap(gale_task *task, gale_gap_kind kind, gale_time from, gale_time to)
{
	if (kind > GALE_GAP_PARTLY_UNSEEN) {
		gale_abort(task, "reported a gap of no known kind");
		return;
	}
	task->timeline.start_reported |= kind == GALE_GAP_UNSEEN && from.ns == INT64_MIN;
	task->timeline.stop_reported |= kind == GALE_GAP_UNSEEN && to.ns == INT64_MAX;
	spread_gap(task, (struct gap){ kind, from.ns, to.ns });
}

// The time on the wall clock from which the task's input has been read.
static int64_t start_of_input(const gale_task *task)
{
	const int64_t since = task->timeline.read_since;
	if (is_spout(task->component) && !since)
		return gale_now().ns; // this is its first turn
	return gale_now().ns - (gale_clock() - MAX(since, task->engine->started_at));
}

// Each task of a live source has input of its own, and reports its own gaps. Those of a file share
// theirs, so there one gap speaks for all.
static bool has_live_input(const struct edge *input)
{
	const bool never_began = edge_has_finished(input) && input->watermark.ns == INT64_MIN &&
				 !gap_list_is_open_ended(&input->unseen);
	return input->subscription->source->live && !never_began;
}

// Reports the parts of a stretch of time that none of the inputs from `first` on has seen.
static void spread_common_parts(gale_task *task, unsigned first, int64_t from, int64_t to)
{
	if (from >= to)
		return;
	while (first < task->input_count && !has_live_input(task->inputs[first]))
		first++;
	if (first == task->input_count) {
		spread_gap(task, (struct gap){ GALE_GAP_UNSEEN, from, to });
		return;
	}
	const struct gap_list *list = &task->inputs[first]->unseen;
	for (size_t i = list->count; i-- && list->gaps[i].to > from;)
		spread_common_parts(task, first + 1, MAX(from, list->gaps[i].from),
				    MIN(to, list->gaps[i].to));
}

static void spread_unseen(gale_task *task, int64_t from, int64_t to)
{
	spread_common_parts(task, 0, from, to);
	spread_gap(task, (struct gap){ GALE_GAP_PARTLY_UNSEEN, from, to });
}

// Each part that this reports lies within a gap of the list, which therefore stays as it is.
void timeline_take_ending(gale_task *task)
{
	const struct gap_list *list = &task->timeline.lists[GALE_GAP_PARTLY_UNSEEN];
	for (size_t i = 0; !task->component->sets_time && i < list->count; i++)
		spread_common_parts(task, 0, list->gaps[i].from, list->gaps[i].to);
}

// A source may begin later than the task that it feeds, as when it is on another worker.
static void follow_start_of_source(gale_task *task, int64_t start)
{
	struct timeline *timeline = &task->timeline;
	const int64_t believed = start_of_input(task), now = gale_now().ns;
	start = MIN(start, now); // another machine's clock may be ahead
	if (start <= believed)
		return;
	timeline->read_since = gale_clock() - (now - start);
	if (timeline->has_rows || timeline->start_reported)
		spread_unseen(task, believed, start);
}

void timeline_take_strays(gale_task *task, int64_t from)
{
	struct timeline *timeline = &task->timeline;
	timeline->stray_from = timeline->takes_strays ? MAX(timeline->stray_from, from) : from;
	timeline->takes_strays = true;
}

static void take_unseen(struct edge *input, struct gap gap)
{
	gale_task *task = input->consumer;
	const bool cuts_start = gap.from == INT64_MIN, cuts_stop = gap.to == INT64_MAX;
	const bool live = input->subscription->source->live;
	if (gap.kind == GALE_GAP_UNSEEN && live)
		record_gap(&input->unseen, gap);
	if (!task->component->sets_time) {
		if (live)
			spread_unseen(task, gap.from, gap.to);
		else
			spread_gap(task, gap);
		return;
	}
	task->timeline.start_cut |= cuts_start;
	task->timeline.stop_cut |= cuts_stop;
	if (cuts_start)
		follow_start_of_source(task, gap.to);
	else if (!cuts_stop) // the source may yet bring what it missed, from a file or a queue
		spread_gap(task, (struct gap){ GALE_GAP_PARTLY_UNSEEN, gap.from, gap.to });
}

// The times of a gap mean nothing to a task that sets its own, except that input which is lost or
// missed in the middle of a run is missing now.
void timeline_take_gap(struct edge *input, struct gap gap)
{
	gale_task *task = input->consumer;
	const struct component *component = task->component;
	if (gap_is_unseen(gap))
		take_unseen(input, gap);
	else if (gap.kind == GALE_GAP_STRAY && !component->sets_time && component->input_count > 1)
		timeline_take_strays(task, gap.from);
	else if (!component->sets_time || gap.kind == GALE_GAP_LOST)
		spread_gap(task, gap);
}

// `first` is the time of the first row, or of a watermark before it, or NULL.
static void report_start(gale_task *task, const gale_time *first)
{
	struct timeline *timeline = &task->timeline;
	const bool live_spout = is_spout(task->component) && task->component->live;
	if (timeline->has_rows || timeline->start_reported || !(timeline->start_cut || live_spout))
		return;
	// Nothing was missed between the start of the input and a first row that came later.
	const int64_t start = start_of_input(task);
	timeline->start_reported = !first || first->ns >= start;
	spread_gap(task, (struct gap){ GALE_GAP_UNSEEN, INT64_MIN,
				       timeline->start_reported ? start : first->ns });
}

void timeline_see_rows(gale_task *task, const gale_time *first, const gale_time *last)
{
	struct timeline *timeline = &task->timeline;
	report_start(task, first);
	if (last && (!timeline->has_rows || last->ns >= task->promised.ns))
		timeline->last_time = last->ns;
	else if (!last && !timeline->has_rows)
		timeline->last_time = NEVER;
	timeline->has_rows = true;
}

// A spout without event time need not wait for a row to know where its gap ends. Windows downstream
// may close by the clock before there is one.
void timeline_begin_spout(gale_task *task)
{
	const struct component *component = task->component;
	bool timed = false;
	for (unsigned i = 0; i < component->output_count; i++)
		timed |= component->outputs[i].time_offset >= 0;
	task->timeline.read_since = gale_clock();
	if (component->live && !timed)
		timeline_see_rows(task, NULL, NULL);
}

// A stamp in whole seconds stands for all of that second, and likewise for finer units.
static int64_t resolution_of(int64_t stamp)
{
	int64_t unit = GALE_SECOND;
	while (stamp % unit)
		unit /= 1000;
	return unit;
}

void timeline_report_stop(gale_task *task)
{
	const struct timeline *timeline = &task->timeline;
	if (!timeline->stop_cut || timeline->stop_reported || !timeline->has_rows)
		return;
	const int64_t last = timeline->last_time == NEVER ? gale_now().ns : timeline->last_time;
	// More rows may come with the last stamp, so its final nanosecond stays unseen.
	gale_report_gap(task, GALE_GAP_UNSEEN,
			(gale_time){ gale_after(last, MAX(1, resolution_of(last) - 1)) },
			(gale_time){ INT64_MAX });
}

// A source that reported no stray gap may have rows up to a little beyond the watermark.
void timeline_report_strays(gale_task *task)
{
	const struct timeline *timeline = &task->timeline;
	const int64_t least =
		timeline->takes_strays ? gale_after(task->watermark.ns, GALE_FAR_STAMP) : INT64_MIN;
	if (timeline->has_clock || timeline->takes_strays)
		spread_gap(task, (struct gap){ GALE_GAP_STRAY, MAX(timeline->stray_from, least),
					       INT64_MAX });
}

// The end of the last gap of one kind that overlaps a stretch of time, or INT64_MIN.
static int64_t last_gap_end(const gale_task *task, unsigned kind, gale_time from, gale_time to)
{
	const struct gap_list *list = &task->timeline.lists[kind];
	for (size_t i = list->count; i-- && list->gaps[i].to > from.ns;)
		if (list->gaps[i].from < to.ns)
			return list->gaps[i].to;
	return INT64_MIN;
}

// How much of a stretch of time lies in the gaps of one kind.
static uint64_t overlap(const gale_task *task, gale_gap_kind kind, gale_time from, gale_time to)
{
	const struct gap_list *list = &task->timeline.lists[kind];
	uint64_t total = 0;
	for (size_t i = list->count; i-- && list->gaps[i].to > from.ns;)
		if (list->gaps[i].from < to.ns)
			total += (uint64_t)MIN(list->gaps[i].to, to.ns) -
				 (uint64_t)MAX(list->gaps[i].from, from.ns);
	return total;
}

gale_coverage gale_coverage_of(const gale_task *task, gale_time from, gale_time to)
{
	if (from.ns >= to.ns)
		return (gale_coverage){ 0 };
	const uint64_t length = (uint64_t)to.ns - (uint64_t)from.ns;
	const int64_t unseen_until = last_gap_end(task, GALE_GAP_PARTLY_UNSEEN, from, to),
		      repeated_until = last_gap_end(task, GALE_GAP_REPEATED, from, to);
	return (gale_coverage){
		.covered = length - overlap(task, GALE_GAP_UNSEEN, from, to),
		.whole = length - overlap(task, GALE_GAP_PARTLY_UNSEEN, from, to),
		.partial = unseen_until != INT64_MIN || repeated_until != INT64_MIN,
		.lossy = overlap(task, GALE_GAP_LOST, from, to) ||
			 (from.ns == INT64_MIN && task->timeline.lost_earlier),
		.stray = overlap(task, GALE_GAP_STRAY, from, (gale_time){ from.ns + 1 }),
		.partial_until = { MAX(unseen_until, repeated_until) },
	};
}

// One input can stop before another has started. With that stop's gap, all time would be unseen.
gale_time gale_timeline_start(const gale_task *task)
{
	return (gale_time){ last_gap_end(task, TIMELINE_BOUNDED_UNSEEN, (gale_time){ INT64_MIN },
					 (gale_time){ INT64_MIN + 1 }) };
}

gale_time gale_input_watermark(const gale_task *task)
{
	return task->watermark;
}

void gale_advance(gale_task *task, gale_time time)
{
	if (time.ns > task->promised.ns && !stores_stay_ended(task)) {
		// A window that an earlier run left open, in a checkpoint or on another worker,
		// must not close before the gap behind it is known.
		report_start(task, &time);
		task->promised = time;
		task_mark(task, MARKER_WATERMARK);
	}
}

void gale_step_back(gale_task *task)
{
	struct timeline *timeline = &task->timeline;
	task_mark(task, MARKER_STEP);
	task->promised.ns = INT64_MIN;
	timeline->steps++;
	timeline_init(timeline);
	timeline->lost_earlier |= timeline->lists[GALE_GAP_LOST].count > 0;
	timeline->stop_reported = timeline->takes_strays = false;
	for (size_t kind = 0; kind < GALE_COUNT(timeline->lists); kind++)
		timeline->lists[kind].count = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		task->inputs[i]->unseen.count = 0;
}

void timeline_copy(gale_task *to, const gale_task *from)
{
	const struct timeline *timeline = &from->timeline;
	for (size_t kind = 0; kind < GALE_COUNT(timeline->lists); kind++)
		for (size_t i = 0; i < timeline->lists[kind].count; i++)
			record_gap(&to->timeline.lists[kind], timeline->lists[kind].gaps[i]);
	struct timeline copy = *timeline;
	memcpy(copy.lists, to->timeline.lists, sizeof copy.lists);
	copy.lost_earlier |= to->timeline.lost_earlier;
	copy.has_clock = false; // the component starts a new one
	copy.steps = from->component->sets_time ? 0 : timeline->steps;
	to->timeline = copy;
}

void timeline_free(struct timeline *timeline)
{
	for (size_t kind = 0; kind < GALE_COUNT(timeline->lists); kind++)
		free(timeline->lists[kind].gaps);
}

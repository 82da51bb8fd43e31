// SPDX-License-Identifier: BSD-3-Clause
// A step or an ending takes effect once all inputs have reached it. The bolt is then flushed if it
// needs to be, finishes the rows that it is still working on, and passes the marker on.
#include "dataplane/runtime/markers.h"

#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"

// The tasks of one source all step together, but another source may never step. An input that has
// stepped is paused until the others do, or until they have been silent for the first of these
// times. Files are silent only while they are slow, so they get the second. A live input waits no
// longer than the third in all.
#define STEP_SILENCE (2 * GALE_SECOND)
#define STORED_STEP_SILENCE (30 * GALE_SECOND)
#define LIVE_STEP_WAIT (500 * GALE_MILLISECOND)

gale_flush_kind gale_flush_reason(const gale_task *task)
{
	return task->flush_reason;
}

// The rows that a bolt is still working on may have results, which the watermark must not overtake.
static void forward_watermark(gale_task *task)
{
	if (!task->component->sets_time)
		gale_advance(task,
			     task->trees && !task->sink ? holds_watermark(task) : task->watermark);
}

// Whether a step that other inputs have reached must wait for this one. Replays can make time step
// back after a drain marker, and the inputs that have their time from one component then still
// take that step together.
static bool may_yet_step(const gale_task *task, const struct edge *edge)
{
	if (edge->paused || edge->ending == MARKER_END || (edge->held && task->ignores_barrier))
		return false;
	bool awaited = !edge_has_finished(edge);
	for (unsigned i = 0; !awaited && i < task->input_count; i++)
		awaited = task->inputs[i]->paused &&
			  task->inputs[i]->subscription->source->time_source ==
				  edge->subscription->source->time_source;
	return awaited;
}

// The watermark is the least of those of the inputs that have not been flushed. Once all have, or
// have reached a step, it is the greatest, so that it does not depend on which came last.
static void update_watermark(gale_task *task)
{
	int64_t least = INT64_MAX, greatest = task->timeline.greatest_input;
	bool open = false, paused = false, running = false;
	for (unsigned i = 0; i < task->input_count; i++) {
		const struct edge *edge = task->inputs[i];
		greatest = MAX(greatest, edge->watermark.ns);
		if (edge->ending < MARKER_FLUSH && !edge->paused) {
			least = MIN(least, edge->watermark.ns);
			open = true;
		}
		paused |= edge->paused;
		running |= may_yet_step(task, edge);
	}
	const int64_t time = (paused ? running : open) ? least : greatest;
	// Windows that a stop has saved stay open.
	if (time <= task->watermark.ns || task->stores->saved_at_stop)
		return;

	task->watermark.ns = time;
	if (task->type->watermark) {
		struct call call = call_begin(task);
		task->type->watermark(task, task->watermark);
		call_end(task, &call, false);
	} else {
		forward_watermark(task);
	}
}

// Inputs from the 64th on share a bit, which any of them clears by stepping.
static uint64_t input_bit(const struct edge *edge)
{
	return UINT64_C(1) << MIN(edge->subscription->input, 63);
}

// Whether a restored input repeats a watermark from before a step back that it had no part in.
static bool is_left_behind(const struct edge *edge, gale_time watermark)
{
	const struct timeline *timeline = &edge->consumer->timeline;
	return (timeline->left_inputs & input_bit(edge)) &&
	       watermark.ns <= timeline->left_watermark;
}

int64_t markers_watermark_in(const struct edge *edge, const struct batch *batch)
{
	return batch->markers & MARKER_WATERMARK && !is_left_behind(edge, batch->watermark)
		       ? batch->watermark.ns
		       : INT64_MIN;
}

void markers_take_watermark(struct edge *edge, gale_time watermark)
{
	task_unwait(edge->consumer);
	if (is_left_behind(edge, watermark))
		return;
	edge->consumer->watermark_at = task_lcore(edge->consumer)->now;
	edge->watermark.ns = MAX(edge->watermark.ns, watermark.ns);
	update_watermark(edge->consumer);
}

void markers_take(struct edge *edge, const struct batch *batch)
{
	gale_task *task = edge->consumer;
	if (batch->markers & MARKER_GAP)
		timeline_take_gap(edge, batch->gap);
	if (batch->markers & MARKER_WATERMARK)
		markers_take_watermark(edge, batch->watermark);
	if (batch->markers & MARKER_BARRIER)
		barrier_take(edge);
	if (!(batch->markers & (MARKER_STEP | MARKERS_OF_ENDING)))
		return;

	task_unwait(task);
	if (batch->markers & MARKERS_OF_ENDING) {
		// Of several stages, the last counts.
		edge->ending = 1U << (31 - __builtin_clz(batch->markers & MARKERS_OF_ENDING));
		timeline_take_ending(task);
	} else if (task->component->sets_time) {
		task->timeline.stop_cut = false; // the gap before the step was no stop
		return;
	} else {
		edge->paused = true;
	}
	task->markers_pending = true;
	update_watermark(task);
}

// Returns true once the bolt has waited this long since waiting_since was last cleared.
static bool has_waited(gale_task *task, int64_t since, int64_t ns)
{
	struct lcore *lcore = task_lcore(task);
	task->waiting_since = task->waiting_since ?: lcore->now;
	const int64_t deadline = gale_after(MAX(task->waiting_since, since), ns);
	lcore_wake_at(lcore, deadline);
	return lcore->now >= deadline;
}

static void begin_flush(gale_task *task, gale_flush_kind reason, bool wanted)
{
	task->flush_reason = reason;
	task->flush = task->type->flush && wanted ? GALE_BUSY : GALE_DONE;
	task->phase = TASK_FLUSHING;
	task->waiting_since = 0;
}

static bool has_waited_for_step(gale_task *task)
{
	const struct component *component = task->component;
	if (component->live)
		return has_waited(task, 0, LIVE_STEP_WAIT);
	return has_waited(task,
			  MAX(task->watermark_at, (int64_t)gale_counter_get(&task->stats->last_at)),
			  component->stored ? STORED_STEP_SILENCE : STEP_SILENCE);
}

static void begin_step(gale_task *task, bool aligned)
{
	if (!aligned && !has_waited_for_step(task))
		return;
	// The open windows of the inputs that have not stepped are cut too.
	if (!aligned)
		gale_report_gap(task, GALE_GAP_REPEATED, task->watermark, (gale_time){ INT64_MAX });
	begin_flush(task, GALE_FLUSH_STEP, task->type->watermark && !task->stores->saved_at_stop);
}

static void leave_finished_inputs(gale_task *task)
{
	uint64_t stepped = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		stepped |= task->inputs[i]->paused ? input_bit(task->inputs[i]) : 0;
	task->timeline.left_inputs &= ~stepped;
	for (unsigned i = 0; i < task->input_count; i++) {
		const struct edge *edge = task->inputs[i];
		if (edge->ending)
			timeline_leave_inputs(&task->timeline, input_bit(edge) & ~stepped,
					      edge->watermark.ns);
	}
}

static void finish_step(gale_task *task)
{
	leave_finished_inputs(task);
	gale_step_back(task);
	task->watermark.ns = INT64_MIN;
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		if (!edge->paused && !edge->ending && edge->watermark.ns != INT64_MIN)
			gale_report_gap(
				task, GALE_GAP_REPEATED, edge->watermark,
				(gale_time){ gale_after(edge->watermark.ns, STEP_SILENCE) });
		if (edge->paused || edge->ending)
			edge->watermark.ns = edge->merged_time = INT64_MIN;
		edge->paused = false;
	}
	task->markers_pending = true; // an input may have ended meanwhile
	task_lcore(task)->worked = true;
}

// Rows that were emitted unanchored keep no tree. Windows of only those must be flushed with the
// others all the same, or a later bolt that has had rows of both kinds would emit its totals twice.
static bool keeps_trees_or_windows(const gale_task *task)
{
	return holds_keep_trees(task) ||
	       (task->trees->holds.was_patient && task->type->watermark && !task->sink);
}

// Before the end, a flush serves to release trees, so a bolt that holds neither trees nor windows
// is not called for it, and one that holds patiently only once nothing else is on its way. A bolt
// that prints its totals thus does so once, however many replays there were.
static void begin_ending(gale_task *task)
{
	const bool holds =
		task->trees && (task->ending == MARKER_FLUSH ? keeps_trees_or_windows(task)
							     : holds_are_working(task));
	task->markers_pending = false;
	task->ending_sent = 0;
	if (task->ending >= MARKER_FLUSH)
		timeline_report_strays(task);
	if (task->ending != MARKER_END)
		begin_flush(task, GALE_FLUSH_TREES, holds);
	else
		begin_flush(task, task->stores->saved_at_stop ? GALE_FLUSH_SAVED : GALE_FLUSH_END,
			    !stores_stay_ended(task));
}

// A bolt that answers rows later, as a multilang bolt does, must have done so before a marker may
// tell the next bolt that no more will come.
static bool is_still_working(gale_task *task)
{
	return task->trees && !task->sink && holds_are_working(task) &&
	       !has_waited(task, 0, holds_patience(task));
}

// A merge or a step downstream stops waiting for an input at its drain marker, so rows with event
// time must go first. The bolt takes input meanwhile, since it may need a replay to finish.
static void pass_ending_on(gale_task *task)
{
	if (task->ending == MARKER_DRAIN && task->watermark.ns != INT64_MIN &&
	    is_still_working(task))
		return;
	task->waiting_since = 0;
	task_mark(task, task->ending);
}

static void follow_inputs(gale_task *task)
{
	unsigned ending = MARKER_END, paused = 0, running = 0;
	for (unsigned i = 0; i < task->input_count; i++) {
		const struct edge *edge = task->inputs[i];
		ending = MIN(ending, edge->ending);
		paused += edge->paused;
		running += may_yet_step(task, edge);
	}
	task->ending = paused ? 0 : ending;
	if (paused)
		begin_step(task, !running);
	else if (ending && task->markers_pending)
		begin_ending(task);
	else if (ending)
		pass_ending_on(task);
	else
		task->markers_pending = false;
}

void markers_poll(gale_task *task)
{
	if (task->trees && !task->type->watermark && task->promised.ns < task->watermark.ns &&
	    task->trees->holds.changed)
		forward_watermark(task);
	// If the bolt has emitted rows since it passed an ending on, it must send another after
	// them.
	if (task->phase == TASK_RUNNING &&
	    (task->markers_pending || task->ending > task->ending_sent))
		follow_inputs(task);
	if (task->phase != TASK_FLUSHING || !task_step(task, &task->flush, task->type->flush))
		return;
	if ((task->flush_reason == GALE_FLUSH_STEP || task->ending == MARKER_FLUSH) &&
	    is_still_working(task))
		return;

	task->phase = TASK_RUNNING;
	task->waiting_since = 0;
	if (task->flush_reason == GALE_FLUSH_STEP)
		finish_step(task);
	else if (task->ending == MARKER_END)
		task_end(task);
	else if (task->ending == MARKER_FLUSH)
		task_mark(task, MARKER_FLUSH);
	else
		pass_ending_on(task);
}

// SPDX-License-Identifier: BSD-3-Clause
// Saves the batches that a sink has yet to write, so that a checkpoint need not wait for an output
// that is down. A restore queues them before any new rows.
#include <sys/param.h>

#include "dataplane/io/sink/sink.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"

struct sink_saved_batch {
	gale_bytes data;
	uint32_t rows;
};

bool sink_awaits_barrier(const gale_sink *sink)
{
	return sink->kept && barrier_is_due(sink->task->engine->barriers, sink->task);
}

// New rows would go into totals and windows that the output already has in full. This comes before
// any row is written or saved, so the state stays as it was.
static bool refuses_input(gale_sink *sink)
{
	gale_task *task = sink->task;
	if (!task->stores->delivered_before || !sink_has_had_input(task))
		return false;
	return !gale_abort(
		task,
		"the input has grown, but the last run has sent the totals and windows that were "
		"open at its end, so they would count twice; to send them again, give --forget %s",
		gale_component_name(task));
}

// A saved batch is written again after a crash, so an output that works gets time to finish. At the
// end of input there is no hurry, and no next run may follow.
gale_step gale_sink_settle(gale_task *task)
{
	gale_sink *sink = *(gale_sink **)gale_state(task);
	if (refuses_input(sink))
		return GALE_IDLE;
	gale_sink_submit(sink);
	const int64_t now = gale_clock(), since = task->stores->settling_since;
	if (!sink->sent_count)
		return GALE_DONE;
	if (!atomic_load(&task->engine->barriers->last))
		return sink_is_stalled(sink) ? GALE_DONE : GALE_IDLE;
	const int64_t deadline =
		MIN(MAX(sink->progress_at, since) + STOP_GRACE, since + STOP_PATIENCE);
	return gale_stop_requested(task) && now > deadline ? GALE_DONE : GALE_IDLE;
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	gale_sink *sink = argument;
	const struct sink_batches *lists[] = { &sink->failed, &sink->sent, &sink->backlog,
					       &sink->withholding.batches };
	atomic_store(&sink->withholding.saved, sink->batch_count);
	for (; sink->saving_list < GALE_COUNT(lists); sink->saving_list++) {
		while ((sink->saving = sink->saving ? STAILQ_NEXT(sink->saving, link)
						    : STAILQ_FIRST(lists[sink->saving_list]))) {
			const gale_sink_batch *batch = &sink->saving->content;
			if (!batch->data.size || sink->saving->written)
				continue;
			GALE_EMIT(out, GALE_UNANCHORED,
				  (struct sink_saved_batch){
					  { (const uint8_t *)batch->data.data, batch->data.size },
					  batch->rows });
			sink->left_to_next_run = gale_is_saved(task);
			if (gale_out_blocked(out) || gale_should_yield(task))
				return GALE_BUSY;
		}
	}
	sink->saving_list = 0;
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	gale_sink *sink = argument;
	for (const struct sink_saved_batch *saved = rows; count--; saved++) {
		struct sink_batch *batch = gale_alloc(1, sizeof *batch);
		batch->content.number = ++sink->batch_count;
		batch->content.rows = saved->rows;
		gale_buffer_add(&batch->content.data, saved->data.data, saved->data.size);
		sink_queue(sink, batch);
	}
	gale_set_in_flight(task, true);
	return true;
}

static const gale_store store = {
	"backlog",
	.schema = GALE_FIELDS(struct sink_saved_batch, data, rows),
	.routing = GALE_TO_ANY,
	.save = save,
	.load = load,
};

void gale_sink_keep(gale_sink *sink)
{
	if (!sink || !gale_takes_checkpoints(sink->task))
		return;
	gale_store own = store;
	own.argument = sink;
	gale_keep(sink->task, own);
	sink->kept = true;
}

static void decide_on_totals(gale_sink *sink)
{
	gale_task *task = sink->task;
	if (task->stores->delivered_before) {
		sink->totals = TOTALS_SKIPPED;
		gale_warn(task,
			  "the input has nothing new, so the last results are not sent again; "
			  "--forget %s would send them",
			  gale_component_name(task));
	} else if (gale_stop_requested(task)) {
		sink->totals = TOTALS_SKIPPED;
		gale_warn(task, "totals so far are not sent at a stop, since the checkpoint has "
				"them; give them a window");
	} else {
		sink->totals = TOTALS_SENT;
	}
}

bool gale_sink_skips_totals(gale_sink *sink)
{
	if (sink->totals == TOTALS_NONE && refuses_input(sink))
		return true;
	if (sink->totals == TOTALS_NONE && gale_is_saved(sink->task))
		decide_on_totals(sink);
	return sink->totals == TOTALS_SKIPPED;
}

bool gale_sink_input_replays(const gale_sink *sink)
{
	return sink->position.input_replays;
}

bool gale_sink_is_tracked(const gale_sink_batch *batch)
{
	return ((const struct sink_batch *)batch)->tracked;
}

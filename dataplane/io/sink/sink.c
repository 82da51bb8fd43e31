// SPDX-License-Identifier: BSD-3-Clause
// A sink's batches go to its I/O thread, and come back to have their rows acked and be used again.
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/net.h>
#include <gale/state.h>
#include <gale/task.h>
#include <gale/value.h>

#include "dataplane/io/sink/sink.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/stores/stores.h"
#include "dataplane/runtime/trees/trees.h"

// An output counts as stalled while its oldest batch has waited this long.
#define STALL (250 * GALE_MILLISECOND)

#define NAP (100 * GALE_MICROSECOND)

// The backlogs of a component that must not slow its source may take this much memory, or this
// fraction of the budget if that is less.
enum { BACKLOG_BYTES = 64 << 20, BACKLOG_FRACTION = 16 };

// The queues of a component's tasks share this fraction of the budget, but at least these bytes.
enum { QUEUES_FRACTION = 16, LEAST_QUEUES_BYTES = 4 << 20, LEAST_BATCH_BYTES = 16 << 10 };

static bool write_batch(const gale_sink *sink, gale_io *io, gale_sink_batch *batch)
{
	const gale_sink_settings *settings = &sink->settings;
	while (!gale_io_stopping(io) && !atomic_load(&sink->skipping)) {
		batch->retry_after = 0;
		const gale_write_result result = settings->write(io, batch, settings->argument);
		if (result != GALE_WRITE_RETRY)
			return result == GALE_WRITE_DONE;
		const int64_t backoff = gale_backoff(++batch->retries, settings->first_backoff,
						     settings->max_backoff);
		gale_io_wait(io, -1, 0, MAX(backoff, batch->retry_after));
	}
	return false;
}

// Waking the thread can take the lcore a third as long as filling a batch. So while full batches
// come in quick succession the thread naps instead, provided that the queue can hold what comes
// meanwhile.
static bool should_nap(const gale_sink_settings *settings, const gale_sink_batch *batch,
		       int64_t interval)
{
	return batch->data.size >= settings->batch_bytes && interval < NAP &&
	       interval * settings->queue > 2 * NAP;
}

static struct sink_batch *take_batch(gale_io *io, bool naps)
{
	struct sink_batch *batch = gale_io_try_take(io);
	if (!batch && naps)
		gale_io_wait(io, -1, 0, NAP);
	return batch ?: gale_io_take(io);
}

static void run_thread(gale_io *io, void *argument)
{
	const gale_sink *sink = argument;
	const gale_sink_settings *settings = &sink->settings;
	if (settings->start)
		settings->start(io, settings->argument);
	int64_t previous = 0;
	bool naps = false;
	for (struct sink_batch *batch; (batch = take_batch(io, naps));) {
		naps = should_nap(settings, &batch->content, batch->submitted_at - previous);
		previous = batch->submitted_at;
		batch->written = write_batch(sink, io, &batch->content);
		batch->written_at = gale_clock();
		gale_io_try_put(io, batch); // the ring has room for all that the task may send
	}
	if (settings->stop)
		settings->stop(io, settings->argument);
}

bool gale_sink_lock(gale_io *io, pthread_mutex_t *mutex)
{
	do {
		const struct timespec deadline = gale_timespec(gale_now().ns + GALE_SECOND / 10);
		if (pthread_mutex_timedlock(mutex, &deadline) == 0)
			return true;
	} while (!gale_io_stopping(io));
	return false;
}

// Beside those in the queue, a task has a batch that waits and one that it fills.
static size_t fitting_batch_bytes(const gale_task *task, unsigned queue)
{
	const size_t all = MAX(gale_budget(task) / QUEUES_FRACTION, (size_t)LEAST_QUEUES_BYTES);
	return MAX(all / gale_local_task_count(task) / (queue + 2), (size_t)LEAST_BATCH_BYTES);
}

gale_sink *gale_sink_open(gale_task *task, gale_sink_settings settings)
{
	gale_sink *sink = gale_alloc(1, sizeof *sink);
	settings.batch_rows = settings.batch_rows ?: UINT_MAX;
	settings.queue = settings.queue ?: 1;
	settings.batch_bytes =
		MIN(settings.batch_bytes, fitting_batch_bytes(task, settings.queue)) ?: SIZE_MAX;
	*sink = (gale_sink){
		.settings = settings,
		.task = task,
		.position = sink_position_of(task),
		.account = { task, .overdraw = true },
		.backlog_limit = MIN(gale_budget(task) / BACKLOG_FRACTION, (size_t)BACKLOG_BYTES) /
				 gale_local_task_count(task),
		.withholding.account = { task, .overdraw = true },
		.undelivered = gale_counter_new(task, "undelivered"),
	};
	// Beside a write for each row, a tree for each costs little, and saves repeated writes.
	if (settings.batch_rows == 1 && sink->position.rows_can_return)
		sink_split_trees(task);
	task->writes_later = true;
	STAILQ_INIT(&sink->sent);
	STAILQ_INIT(&sink->backlog);
	STAILQ_INIT(&sink->spare);
	STAILQ_INIT(&sink->failed);
	STAILQ_INIT(&sink->withholding.batches);
	sink->io = gale_io_start(task, settings.queue, run_thread, sink);
	if (sink->io)
		return sink;
	free(sink);
	return NULL;
}

static struct sink_batch *take_first(struct sink_batches *list)
{
	struct sink_batch *batch = STAILQ_FIRST(list);
	if (batch)
		STAILQ_REMOVE_HEAD(list, link);
	return batch;
}

static void free_batch(gale_sink *sink, struct sink_batch *batch)
{
	gale_refund(&sink->account, batch->charged);
	budget_remove_buffer(sink->task->engine, batch->counted);
	gale_buffer_free(&batch->content.data);
	free(batch->kept);
	free(batch->arrivals.others);
	free(batch);
}

static void count_undelivered(gale_sink *sink, const gale_sink_batch *batch)
{
	uint64_t lines = 0;
	for (size_t i = 0; sink->settings.lines && i < batch->data.size; i++)
		lines += batch->data.data[i] == '\n';
	gale_count(sink->undelivered, sink->settings.lines ? lines : batch->rows);
	sink->lost |= sink->abandoned && batch->data.size;
}

static void report_loss(gale_sink *sink)
{
	const uint64_t rows = gale_counter_get(sink->undelivered);
	GALE_AUTO_FREE char *count = rows ? gale_sprintf("%" PRIu64 " ", rows) : NULL;
	// The next run writes what the last checkpoint has saved, and repeats all that came after
	// it.
	const bool left = sink->position.rows_can_return ||
			  (sink->kept && gale_is_saved(sink->task) && !sink->dropped);
	if (sink->lost || (sink->skipping && rows))
		gale_warn(sink->task, "%srows were not delivered%s", count ?: "",
			  left ? ", and are left for the next run, which may repeat others" : "");
	if (sink->lost && !left)
		gale_fault(sink->task, "rows were not delivered: the output was down or too slow");
}

void gale_sink_close(gale_sink *sink)
{
	if (!sink)
		return;
	gale_io_stop(sink->io, NULL);
	sink_release(sink, UINT64_MAX);
	STAILQ_CONCAT(&sink->sent, &sink->failed);
	STAILQ_CONCAT(&sink->sent, &sink->backlog);
	if (sink->current)
		STAILQ_INSERT_TAIL(&sink->sent, sink->current, link);
	for (struct sink_batch *batch; (batch = take_first(&sink->sent)); free_batch(sink, batch))
		if (!batch->written)
			count_undelivered(sink, &batch->content);
	while (!STAILQ_EMPTY(&sink->spare))
		free_batch(sink, take_first(&sink->spare));
	report_loss(sink);
	free(sink);
}

// Acks or fails a batch's rows, unless that was done already.
static void settle(gale_sink *sink, struct sink_batch *batch, bool written)
{
	void (*release)(gale_task *, gale_hold) = written ? gale_ack : gale_fail;
	release(sink->task, batch->hold);
	for (size_t i = 0; i < batch->kept_count; i++)
		release(sink->task, batch->kept[i]);
	batch->hold = (gale_hold){ 0 };
	batch->kept_count = 0;
}

// A batch is kept for reuse, unless it was part of a long backlog or the budget is used up.
static void retire(gale_sink *sink, struct sink_batch *batch)
{
	settle(sink, batch, batch->written);
	gale_count(sink->undelivered, batch->content.left_out);
	if (batch->written)
		arrival_record(sink->task, &batch->arrivals, batch->written_at);
	else
		count_undelivered(sink, &batch->content);
	if (batch->charged || budget_is_exceeded(sink->task->engine)) {
		free_batch(sink, batch);
		return;
	}
	free(batch->kept);
	free(batch->arrivals.others);
	*batch = (struct sink_batch){ .content.data = batch->content.data,
				      .counted = batch->counted };
	batch->content.data.size = 0;
	STAILQ_INSERT_HEAD(&sink->spare, batch, link);
}

// The thread may be in the middle of a write, which only closing can interrupt. So the task fails
// the rows now, and counts them when it knows which were written after all.
static void abandon(gale_sink *sink)
{
	sink->abandoned = true;
	atomic_store(&sink->skipping, true);
	struct sink_batch *batch;
	STAILQ_FOREACH(batch, &sink->sent, link)
		settle(sink, batch, false);
	while (!STAILQ_EMPTY(&sink->backlog))
		retire(sink, take_first(&sink->backlog));
	gale_wake(sink->task);
}

// What a pipe has given cannot be read again, so that is given up only if the output never worked.
static bool has_lost_patience(gale_sink *sink)
{
	gale_task *task = sink->task;
	const bool repeatable = task->component->stored || gale_is_tracked(task);
	if (!sink->settings.patience || sink->gave_up || gale_is_live(task) ||
	    (sink->has_written && !repeatable))
		return false;
	gale_wake_after(task, STALL);
	return gale_clock() - sink->progress_at > sink->settings.patience;
}

// A stop leaves the rows to the next run, if they are saved or tracked. Otherwise there is no next
// run to wait for, and the other outputs are better finished.
static void give_up(gale_sink *sink)
{
	const gale_shown waited = gale_human_duration((double)sink->settings.patience);
	sink->gave_up = true;
	gale_fault(sink->task, "gave up on its server, which took no rows for %s", waited.text);
	if (sink->kept || gale_is_tracked(sink->task))
		gale_request_stop(sink->task);
	else
		abandon(sink);
}

// Called while the thread has batches. Nothing wakes the task when an output stalls or a stop is
// requested, so it looks from time to time.
static void watch_output(gale_sink *sink)
{
	const struct sink_position *position = &sink->position;
	const bool stops_promptly = position->shares_source || position->after_port ||
				    position->rows_can_return || sink->settings.remote ||
				    sink->kept;
	if (has_lost_patience(sink))
		give_up(sink);
	if (sink->left_to_next_run && !sink->abandoned)
		abandon(sink);
	if (sink->abandoned || !stops_promptly || (sink->kept && !gale_is_saved(sink->task)))
		return;
	gale_wake_after(sink->task, STALL);
	if (position->drain_given || !gale_stop_requested(sink->task))
		return;
	const int64_t now = gale_clock();
	sink->stopped_at = sink->stopped_at ?: now;
	if (sink->gave_up ||
	    now > MAX(sink->progress_at + STOP_PATIENCE, sink->stopped_at + STOP_GRACE))
		abandon(sink);
	// A queue's messages need not be worked off, since they can stay in the queue. But a
	// tree of many records has to be finished, or those that were written would come again.
	else if (now > sink->stopped_at + STOP_PATIENCE && position->rows_can_return &&
		 !sink->skipping && !sink_shares_trees(sink->task))
		sink->skipping = true;
}

// Like an edge's ring, the queue takes only one batch while the budget is used up. A queue of rows
// keeps its length, which its user chose.
static bool queue_has_room(const gale_sink *sink)
{
	return sink->sent_count < sink->settings.queue &&
	       (!sink->sent_count || sink->settings.batch_bytes == SIZE_MAX ||
		!budget_is_exceeded(sink->task->engine));
}

// Retires the batches that are back from the thread, and sends it as many as it has room for.
static void exchange(gale_sink *sink)
{
	sink_release(sink,
		     sink_withholds(sink) ? atomic_load(&sink->withholding.durable) : UINT64_MAX);
	bool progress = !sink->sent_count && !STAILQ_EMPTY(&sink->backlog);
	for (; gale_io_receive(sink->io); sink->sent_count--) {
		struct sink_batch *batch = take_first(&sink->sent);
		sink->has_written |= batch->written;
		progress |= batch->written || sink->skipping;
		if (!batch->written && (batch->hold.handle || batch->kept_count) &&
		    sink_awaits_barrier(sink))
			STAILQ_INSERT_TAIL(&sink->failed, batch, link);
		else
			retire(sink, batch);
	}
	while (!STAILQ_EMPTY(&sink->failed) && !sink_awaits_barrier(sink))
		retire(sink, take_first(&sink->failed));
	if (progress)
		sink->progress_at = gale_clock();
	while (!STAILQ_EMPTY(&sink->backlog) && queue_has_room(sink)) {
		struct sink_batch *batch = take_first(&sink->backlog);
		STAILQ_INSERT_TAIL(&sink->sent, batch, link);
		sink->sent_count++;
		gale_io_send(sink->io, batch);
	}
	if (sink->sent_count)
		watch_output(sink);
	gale_set_in_flight(sink->task, sink->sent_count || sink->current);
}

bool sink_is_stalled(const gale_sink *sink)
{
	return sink->sent_count && gale_clock() - STAILQ_FIRST(&sink->sent)->submitted_at > STALL;
}

// Slowing a port loses packets for every output, so it is better to lose the rows of this one.
static bool may_drop(const gale_sink *sink)
{
	return sink->position.shares_source && sink->position.after_port &&
	       !gale_stop_requested(sink->task) && sink_is_stalled(sink);
}

static bool backlog_reaches(gale_sink *sink, size_t limit)
{
	return sink->account.used >= limit || gale_is_overdrawn(&sink->account);
}

// A barrier waits behind the rows in the sink's edges. At a stop no others follow them.
static bool makes_way_for_barrier(const gale_sink *sink)
{
	if (!sink->kept || gale_is_saved(sink->task) || !sink_is_stalled(sink))
		return false;
	return gale_stop_requested(sink->task) ||
	       (sink_awaits_barrier(sink) && sink->account.used < sink->backlog_limit);
}

// A batch of one row would otherwise wait in a buffer several times its size.
static void trim(gale_buffer *data)
{
	if (data->capacity / 2 <= data->size)
		return;
	gale_buffer trimmed = { 0 };
	gale_buffer_add(&trimmed, data->data, data->size);
	gale_buffer_free(data);
	*data = trimmed;
}

void sink_queue(gale_sink *sink, struct sink_batch *batch)
{
	if (!STAILQ_EMPTY(&sink->backlog)) {
		trim(&batch->content.data);
		batch->charged = sizeof *batch + batch->content.data.capacity;
		gale_charge(&sink->account, batch->charged);
	} else if (batch->content.data.size > batch->counted) {
		budget_add_buffer(sink->task->engine, batch->content.data.size - batch->counted);
		batch->counted = batch->content.data.size;
	}
	sink->submitted_at = batch->submitted_at = gale_clock();
	STAILQ_INSERT_TAIL(&sink->backlog, batch, link);
}

bool gale_sink_full(gale_sink *sink)
{
	exchange(sink);
	if (sink_withholds_too_much(sink))
		return true;
	if (STAILQ_EMPTY(&sink->backlog) || makes_way_for_barrier(sink))
		return false;
	// A checkpoint releases many batches at once, which does not mean that the output is slow.
	if (sink_withholds(sink) && !backlog_reaches(sink, sink->backlog_limit))
		return false;
	if (!sink->position.shares_source)
		return true;
	if (backlog_reaches(sink, sink->backlog_limit))
		return !may_drop(sink);
	return !sink->position.after_port && !sink_is_stalled(sink);
}

// Queues the current batch, or drops it if that is allowed and the backlog has reached `limit`.
static void submit(gale_sink *sink, size_t limit)
{
	struct sink_batch *batch = sink->current;
	sink->current = NULL;
	if (batch && batch->content.data.size)
		arrival_add_kept(sink->task, &batch->arrivals);
	if (batch && sink->abandoned) {
		retire(sink, batch);
	} else if (batch && backlog_reaches(sink, limit) && may_drop(sink)) {
		if (!sink->lost && batch->content.data.size)
			gale_warn(sink->task, "the output is down or too slow; dropping its rows");
		sink->dropped |= batch->content.data.size > 0;
		sink->lost |= sink->dropped;
		retire(sink, batch);
	} else if (batch && sink_withholds(sink)) {
		sink_withhold(sink, batch);
	} else if (batch) {
		sink_release(sink, UINT64_MAX);
		sink_queue(sink, batch);
	}
	exchange(sink);
}

void gale_sink_submit(gale_sink *sink)
{
	submit(sink, 2 * sink->backlog_limit);
}

static bool has_full_batch(const gale_sink *sink)
{
	return sink->current && (sink->current->content.data.size >= sink->settings.batch_bytes ||
				 sink->current->content.rows >= sink->settings.batch_rows);
}

static void submit_all(gale_sink *sink)
{
	gale_sink_submit(sink);
	sink_release(sink, UINT64_MAX);
	exchange(sink);
}

// While the thread is busy no timer is needed, since it wakes the task when it returns a batch.
static void submit_if_due(gale_sink *sink)
{
	exchange(sink);
	if (has_full_batch(sink) || sink->abandoned) {
		submit(sink, sink->backlog_limit);
	} else if (sink_withholds(sink)) {
		if (sink_withholds_too_long(sink))
			submit_all(sink);
	} else if (sink->current && !sink->sent_count) {
		const int64_t wait = sink->submitted_at + sink->settings.delay - gale_clock();
		if (wait > 0)
			gale_wake_after(sink->task, wait);
		else
			gale_sink_submit(sink);
	}
}

static struct sink_batch *current_batch(gale_sink *sink)
{
	if (!sink->current) {
		sink->current = take_first(&sink->spare) ?: gale_alloc(1, sizeof *sink->current);
		sink->current->content.number = ++sink->batch_count;
		sink->current->begun_at = gale_clock();
	}
	return sink->current;
}

gale_buffer *gale_sink_buffer(gale_sink *sink)
{
	if (has_full_batch(sink))
		submit(sink, sink->backlog_limit);
	return &current_batch(sink)->content.data;
}

// Rows in the queue will be written, so a replay after a timeout would only repeat them. They count
// against max_pending, except where a checkpoint may have to come before their ack.
static void hold_until_written(gale_task *task, gale_hold hold)
{
	if (task->engine->graph->max_pending && !gale_takes_checkpoints(task))
		holds_suspend_timeout(task, hold, false);
	else
		gale_hold_patiently(task, hold);
}

void gale_sink_commit(gale_sink *sink, unsigned first, unsigned count)
{
	struct sink_batch *batch = current_batch(sink);
	batch->content.rows += count;
	arrival_add_input(sink->task, &batch->arrivals, count);
	gale_hold_rows(sink->task, &batch->hold, first, count);
	batch->tracked |= gale_hold_is_tracked(sink->task, batch->hold);
	hold_until_written(sink->task, batch->hold);
	submit_if_due(sink);
}

void gale_sink_commit_hold(gale_sink *sink, gale_hold hold)
{
	struct sink_batch *batch = current_batch(sink);
	if (hold.handle)
		GALE_APPEND(batch->kept, batch->kept_count, hold);
	batch->tracked |= gale_hold_is_tracked(sink->task, hold);
	hold_until_written(sink->task, hold);
	submit_if_due(sink);
}

gale_step gale_sink_resume(gale_task *task)
{
	submit_if_due(*(gale_sink **)gale_state(task));
	return GALE_WAITING;
}

gale_step gale_sink_flush(gale_task *task)
{
	gale_sink *sink = *(gale_sink **)gale_state(task);
	submit_all(sink);
	if (sink->sent_count && !sink->abandoned)
		return GALE_WAITING;
	if (sink->totals == TOTALS_SENT)
		atomic_store(&task->stores->delivered, !sink->abandoned && !sink->skipping);
	return GALE_DONE;
}

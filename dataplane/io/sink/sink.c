// SPDX-License-Identifier: BSD-3-Clause
// A sink's batches go to its I/O thread, and come back to have their rows acked and be used again.
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <gale/memory.h>
#include <gale/net.h>
#include <gale/sink.h>
#include <gale/task.h>

struct sink_batch {
	gale_sink_batch content;
	gale_hold hold; // from gale_sink_commit
	gale_hold *kept; // from gale_sink_commit_hold
	size_t kept_count;
	bool written;
	STAILQ_ENTRY(sink_batch) link;
};

STAILQ_HEAD(sink_batches, sink_batch);

// The thread reads `settings`. All the rest belongs to the task.
struct gale_sink {
	gale_sink_settings settings;
	gale_task *task;
	gale_io *io;
	struct sink_batch *current; // being filled, or NULL
	struct sink_batches backlog; // submitted while the thread's ring was full
	struct sink_batches spare;
	unsigned sent; // to the thread, and not back yet
	uint64_t batch_count;
	int64_t submitted_at;
};

static bool write_batch(const gale_sink_settings *settings, gale_io *io, gale_sink_batch *batch)
{
	while (!gale_io_stopping(io)) {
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

static void run_thread(gale_io *io, void *argument)
{
	const gale_sink_settings *settings = argument;
	if (settings->start)
		settings->start(io, settings->argument);
	for (struct sink_batch *batch; (batch = gale_io_take(io));) {
		batch->written = write_batch(settings, io, &batch->content);
		gale_io_try_put(io, batch); // the ring has room for all that the task may send
	}
	if (settings->stop)
		settings->stop(io, settings->argument);
}

gale_sink *gale_sink_open(gale_task *task, gale_sink_settings settings)
{
	gale_sink *sink = gale_alloc(1, sizeof *sink);
	settings.batch_bytes = settings.batch_bytes ?: SIZE_MAX;
	settings.batch_rows = settings.batch_rows ?: UINT_MAX;
	settings.queue = settings.queue ?: 1;
	*sink = (gale_sink){ .settings = settings, .task = task };
	STAILQ_INIT(&sink->backlog);
	STAILQ_INIT(&sink->spare);
	sink->io = gale_io_start(task, settings.queue, run_thread, &sink->settings);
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

static void free_batch(void *message)
{
	struct sink_batch *batch = message;
	gale_buffer_free(&batch->content.data);
	free(batch->kept);
	free(batch);
}

void gale_sink_close(gale_sink *sink)
{
	if (!sink)
		return;
	gale_io_stop(sink->io, free_batch);
	if (sink->current)
		free_batch(sink->current);
	STAILQ_CONCAT(&sink->spare, &sink->backlog);
	while (!STAILQ_EMPTY(&sink->spare))
		free_batch(take_first(&sink->spare));
	free(sink);
}

// Settles the batches that are back from the thread, and sends it as many as it has room for.
static void exchange(gale_sink *sink)
{
	for (struct sink_batch *batch; (batch = gale_io_receive(sink->io)); sink->sent--) {
		void (*settle)(gale_task *, gale_hold) = batch->written ? gale_ack : gale_fail;
		settle(sink->task, batch->hold);
		for (size_t i = 0; i < batch->kept_count; i++)
			settle(sink->task, batch->kept[i]);
		free(batch->kept);
		*batch = (struct sink_batch){ .content.data = batch->content.data };
		batch->content.data.size = 0;
		STAILQ_INSERT_HEAD(&sink->spare, batch, link);
	}
	for (; sink->sent < sink->settings.queue && !STAILQ_EMPTY(&sink->backlog); sink->sent++)
		gale_io_send(sink->io, take_first(&sink->backlog));
	gale_set_in_flight(sink->task, sink->sent || sink->current);
}

bool gale_sink_full(gale_sink *sink)
{
	exchange(sink);
	return !STAILQ_EMPTY(&sink->backlog);
}

void gale_sink_submit(gale_sink *sink)
{
	if (sink->current) {
		STAILQ_INSERT_TAIL(&sink->backlog, sink->current, link);
		sink->current = NULL;
		sink->submitted_at = gale_clock();
	}
	exchange(sink);
}

static bool has_full_batch(const gale_sink *sink)
{
	return sink->current && (sink->current->content.data.size >= sink->settings.batch_bytes ||
				 sink->current->content.rows >= sink->settings.batch_rows);
}

// While the thread is busy no timer is needed, since it wakes the task when it returns a batch.
static void submit_if_due(gale_sink *sink)
{
	exchange(sink);
	if (has_full_batch(sink)) {
		gale_sink_submit(sink);
	} else if (sink->current && !sink->sent) {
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
	}
	return sink->current;
}

gale_buffer *gale_sink_buffer(gale_sink *sink)
{
	if (has_full_batch(sink))
		gale_sink_submit(sink);
	return &current_batch(sink)->content.data;
}

void gale_sink_commit(gale_sink *sink, unsigned first, unsigned count)
{
	struct sink_batch *batch = current_batch(sink);
	batch->content.rows += count;
	gale_hold_rows(sink->task, &batch->hold, first, count);
	// Rows in the queue will be written, so a replay after a timeout would only repeat them.
	gale_hold_patiently(sink->task, batch->hold);
	submit_if_due(sink);
}

void gale_sink_commit_hold(gale_sink *sink, gale_hold hold)
{
	struct sink_batch *batch = current_batch(sink);
	if (hold.handle)
		GALE_APPEND(batch->kept, batch->kept_count, hold);
	gale_hold_patiently(sink->task, hold);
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
	gale_sink_submit(sink);
	return sink->sent ? GALE_WAITING : GALE_DONE;
}

// SPDX-License-Identifier: BSD-3-Clause
// Polls one task's queues, keeps its watermark, and chooses how long it may sleep.
#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/base/memory.h"
#include "dataplane/port/ports.h"
#include "dataplane/port/uses.h"
#include "dataplane/runtime/arrival.h"
#include "dataplane/runtime/engine.h"

// The kernel ends a sleep about this late.
#define TIMER_SLACK (60 * GALE_MICROSECOND)

struct port_reader {
	gale_task *task; // set at its first poll
	struct port_queue **queues;
	unsigned queue_count, next_queue;
	struct port_queue *held; // the queue whose burst has not been released yet, or NULL
	unsigned held_count; // the frames of that burst
	int64_t now, last_frame_at;
	int64_t silence; // the last time without frames in which the task was idle
	bool was_idle; // since its last frame
	int64_t stopped_at; // when the monitor took its final sample; 0 before that
	int64_t covered_until; // that time, or the end of the frames that were drained after it
	struct port_timeline timeline;
	gale_frame frames[GALE_BURST_MAX];
} OWN_CACHE_LINE;

// Queues are assigned round-robin. If two ports each have a queue for every task, a task gets the
// same queue of both, so the two directions of a tapped connection meet in one task.
void port_readers_open(gale_ports *ports)
{
	const gale_task *task = ports->items->task;
	const gale_task_range tasks = task->peers;
	ports->readers = alloc_lines(tasks.count * sizeof(*ports->readers));
	unsigned turn = 0;
	for (struct port *port = ports->items; port < ports->items + ports->count; port++) {
		port_gauge(port, "arrival_stamps", port->stamps_arrival);
		for (unsigned i = 0; i < port->queue_count; i++) {
			// With `one_per_machine`, some of the tasks are in other workers.
			while (engine_task(task->engine, tasks.first + turn % tasks.count)->remote)
				turn++;
			struct port_reader *reader = &ports->readers[turn++ % tasks.count];
			port->queues[i].to_drain = port->backlog;
			GALE_APPEND(reader->queues, reader->queue_count, &port->queues[i]);
		}
	}
	for (unsigned i = 0; i < tasks.count; i++) {
		port_timeline_init(&ports->readers[i].timeline, ports->offset);
		if (!engine_task(task->engine, tasks.first + i)->remote)
			GALE_APPEND(ports->timelines, ports->timeline_count,
				    &ports->readers[i].timeline);
	}
}

static void release_burst(struct port_reader *reader)
{
	if (reader->held && !reader->held->deferred.count)
		reader->held->port->driver->release(reader->held);
	reader->held = NULL;
}

void port_readers_close(gale_ports *ports)
{
	for (unsigned i = 0; ports->readers && i < gale_task_count(ports->items->task); i++) {
		release_burst(&ports->readers[i]);
		free(ports->readers[i].queues);
		port_timeline_release(&ports->readers[i].timeline);
	}
	free(ports->timelines);
	free(ports->readers);
}

static void shift_stamps(gale_frame *frames, unsigned count, int64_t shift)
{
	for (unsigned i = 0; shift && i < count; i++)
		frames[i].time += shift;
}

static unsigned take_frames(const gale_ports *ports, struct port_reader *reader,
			    struct port_queue *queue)
{
	const struct port *port = queue->port;
	gale_frame *frames = reader->frames;
	unsigned count = queue->deferred.count;
	if (count) {
		queue->deferred.count = 0;
		memcpy(frames, queue->deferred.frames, count * sizeof(*frames));
		return count;
	}
	count = port->driver->read(queue, frames, reader->now);
	for (unsigned i = 0; port->driver != &port_ethdev && i < count; i++) {
		frames[i].port = port->index;
		frames[i].queue = queue->index;
	}
	// The interfaces of `any` are numbered after the ports. Their indexes begin at 1.
	for (unsigned i = 0; port->is_any && i < count; i++)
		frames[i].port = frames[i].ifindex + ports->count - 1;
	shift_stamps(frames, count, queue->skew);
	gale_count(&queue->received, count);
	return count;
}

// For frames that the kernel has stamped: returns how many of them belong to the task's timeline,
// and defers the rest.
static unsigned check_stamps(struct port_reader *reader, struct port_queue *queue, unsigned count)
{
	struct port_timeline *timeline = &reader->timeline;
	gale_frame *frames = reader->frames;
	unsigned kept = count;
	if (timeline->stepping) {
		kept = port_timeline_split(timeline, queue, frames, count, reader->now);
		queue->past_step = kept < count;
	} else if (llabs(gale_now().ns - reader->now) > PORT_MIN_STEP) {
		// The monitor will announce a step, unless it has ended or the task was only
		// preempted.
		kept = reader->stopped_at ? count : 0;
	} else if (queue->skew != timeline->stepped_by &&
		   port_timeline_missed_step(timeline, frames[count - 1].time, reader->now)) {
		// Only this process's clock has stepped, as under libfaketime, and not the
		// kernel's.
		shift_stamps(frames, count, timeline->stepped_by - queue->skew);
		queue->skew = timeline->stepped_by;
	}
	if (kept < count) {
		if (!queue->deferred.frames)
			queue->deferred.frames = gale_alloc(GALE_BURST_MAX, sizeof(*frames));
		queue->deferred.count = count - kept;
		memcpy(queue->deferred.frames, frames + kept, (count - kept) * sizeof(*frames));
	}
	return kept;
}

static unsigned read_queue(const gale_ports *ports, struct port_reader *reader,
			   struct port_queue *queue)
{
	unsigned count = take_frames(ports, reader, queue);
	if (count && queue->port->kernel_stamps)
		count = check_stamps(reader, queue, count);

	const bool empty = count == 0 && !queue->pending && !queue->deferred.count;
	const int64_t reached = count ? reader->frames[count - 1].time : empty ? reader->now : 0;
	queue->watermark = MAX(queue->watermark, MIN(reached, reader->now) - PORT_DISORDER);
	queue->past_step |= empty && reader->timeline.stepping;
	if (reader->stopped_at) {
		queue->to_drain -= count;
		if (count)
			reader->covered_until = MAX(reader->covered_until, reached + 1);
		if (empty || (queue->port->stamps_arrival && reached > reader->stopped_at))
			queue->to_drain = 0;
	}
	return count;
}

static unsigned kernel_queues(const struct port_reader *reader)
{
	unsigned count = 0;
	for (unsigned i = 0; i < reader->queue_count; i++)
		count += reader->queues[i]->port->kernel_stamps;
	return count;
}

// Takes the monitor's news, and any step for which the queues are ready. Returns true after a step
// back.
static bool follow_monitor(struct port_reader *reader, gale_task *task)
{
	struct port_timeline *timeline = &reader->timeline;
	port_timeline_follow(timeline, task);
	if (!timeline->stepping)
		return false;
	for (unsigned i = 0; i < reader->queue_count; i++) {
		const struct port_queue *queue = reader->queues[i];
		if (queue->port->kernel_stamps && !queue->past_step && queue->to_drain > 0)
			return false;
	}
	// The frames of other ports get their times from this task's, which has been the old one
	// until now.
	if (kernel_queues(reader) == 0)
		timeline->ends = port_monotonic() + timeline->offset;
	const int64_t step = timeline->step.step;
	port_timeline_step(timeline, task);
	for (unsigned i = 0; i < reader->queue_count; i++) {
		reader->queues[i]->past_step = false;
		reader->queues[i]->watermark = timeline->sampled_at - PORT_DISORDER;
	}
	reader->last_frame_at += step;
	if (reader->stopped_at)
		reader->covered_until = reader->stopped_at += step;
	return step < 0;
}

// A packet socket's ring has been filling since it was opened, with frames that keep their time.
static void begin(gale_ports *ports, struct port_reader *reader, gale_task *task)
{
	reader->task = task;
	port_monitor_task_ready(ports);
	const int64_t now = port_monotonic() + reader->timeline.offset;
	const int64_t all = kernel_queues(reader) < reader->queue_count ? now : ports->opened_at;
	const int64_t any = kernel_queues(reader) ? MIN(ports->first_opened_at, all) : all;
	port_timeline_begin(&reader->timeline, task, any);
	gale_report_gap_ns(task, GALE_GAP_PARTLY_UNSEEN, any, all);
}

// The task sleeps longer the longer no frame has come, but never so long that a ring could fill.
//
// On a pollable port a frame ends the sleep. Waking costs far more than a frame does, and the host
// pays for it too. So while frames keep coming, the task instead takes them in bursts, by a timer.
static gale_step idle(struct port_reader *reader, gale_task *task)
{
	if (gale_busy_polls(task))
		return GALE_IDLE;
	const int64_t silence = reader->now - reader->last_frame_at;
	int64_t sleep_ns = PORT_DISORDER;
	gale_step step = GALE_WAITING;
	reader->was_idle = true;
	for (unsigned i = 0; i < reader->queue_count; i++) {
		const struct port_queue *queue = reader->queues[i];
		const struct port *port = queue->port;
		sleep_ns = MIN(sleep_ns, __atomic_load_n(&port->max_sleep, __ATOMIC_RELAXED));
		if (!port->pollable) {
			sleep_ns = MIN(sleep_ns, MAX(silence / 2, port->min_sleep));
			continue;
		}
		const bool just_read = silence < port->min_sleep / 2;
		const bool leaves_frames =
			queue->to_drain <= 0 || queue->past_step || queue->deferred.count;
		task_lcore(task)->resting |= just_read;
		if ((just_read && reader->silence < 2 * port->min_sleep) || leaves_frames) {
			sleep_ns = MIN(sleep_ns, port->min_sleep);
		} else {
			lcore_wait_for(task, queue->fd);
			step = GALE_IDLE;
		}
	}
	gale_wake_after(task, MAX(sleep_ns - TIMER_SLACK, 0));
	return step;
}

// Only the thread of the task's lcore uses this slot.
static struct port_reader **last_reader(const gale_task *task)
{
	return &port_uses_of(task)->readers[task_lcore(task) - task->engine->lcores];
}

// The reader may since have moved to another lcore, and then belongs to that one's thread.
struct port_mbufs port_current_mbufs(const gale_task *task)
{
	const struct port_reader *reader = *last_reader(task);
	if (!reader || task_lcore(reader->task) != task_lcore(task) || !reader->task->in_callback ||
	    !reader->held || !reader->held->mbufs)
		return (struct port_mbufs){ 0 };
	return (struct port_mbufs){ reader->frames, reader->held->mbufs, reader->held_count,
				    reader->held->offers_mbufs };
}

gale_step gale_ports_receive(gale_ports *ports, gale_task *task, bool stopping, gale_burst *burst)
{
	struct port_reader *reader = &ports->readers[gale_task_index(task)];
	struct port_timeline *timeline = &reader->timeline;
	release_burst(reader);
	if (reader->now == 0)
		begin(ports, reader, task);
	const bool just_stopped = stopping && !reader->stopped_at && port_monitor_finish(ports);
	const bool stepped_back = atomic_load(&timeline->has_news) && follow_monitor(reader, task);
	reader->now = port_monotonic() + timeline->offset;
	if (just_stopped)
		reader->covered_until = reader->stopped_at = reader->now;

	*burst =
		(gale_burst){ .frames = reader->frames,
			      .stepped_back = stepped_back,
			      .watermark = MIN(reader->now - PORT_DISORDER, timeline->sampled_at) };
	for (unsigned i = 0; i < reader->queue_count && !reader->held; i++) {
		struct port_queue *queue = reader->queues[reader->next_queue++];
		if (reader->next_queue == reader->queue_count)
			reader->next_queue = 0;
		if (queue->to_drain > 0 && !queue->past_step &&
		    (burst->count = read_queue(ports, reader, queue)))
			reader->held = queue;
	}
	bool drained = reader->stopped_at && !atomic_load(&timeline->has_news);
	for (unsigned i = 0; i < reader->queue_count; i++) {
		burst->watermark = MIN(burst->watermark, reader->queues[i]->watermark);
		drained &= reader->queues[i]->to_drain <= 0;
	}
	if (reader->held) {
		const struct port *port = reader->held->port;
		if (port->stamps_arrival)
			arrival_begin_stamped(task, port->name->label, burst->frames, burst->count,
					      port_monotonic() + timeline->offset);
		else
			arrival_begin_unstamped(task);
		reader->held_count = burst->count;
		if (port->forwarding_queues && *last_reader(task) != reader)
			*last_reader(task) = reader;
		if (reader->was_idle)
			reader->silence = reader->now - reader->last_frame_at;
		reader->was_idle = false;
		reader->last_frame_at = reader->now;
		return GALE_BUSY;
	}
	if (!drained)
		return idle(reader, task);
	port_timeline_end(task, reader->covered_until);
	return GALE_DONE;
}

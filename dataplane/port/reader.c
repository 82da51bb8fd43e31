// SPDX-License-Identifier: BSD-3-Clause
// Polls one task's queues, keeps its watermark, and chooses how long it may sleep.
#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/base/memory.h"
#include "dataplane/port/ports.h"
#include "dataplane/runtime/engine.h"

// Frames that several CPUs have stamped reach a ring out of order, by up to this much.
#define DISORDER (100 * GALE_MILLISECOND)
// The kernel ends a sleep about this late.
#define TIMER_SLACK (60 * GALE_MICROSECOND)

struct port_reader {
	struct port_queue **queues;
	unsigned queue_count, next_queue;
	struct port_queue *held; // the queue whose burst has not been released yet, or NULL
	int64_t now, last_frame_at;
	int64_t stopped_at; // when the monitor took its final sample; 0 before that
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
		for (unsigned i = 0; i < port->queue_count; i++) {
			// With `one_per_machine`, some of the tasks are in other workers.
			while (engine_task(task->engine, tasks.first + turn % tasks.count)->remote)
				turn++;
			struct port_reader *reader = &ports->readers[turn++ % tasks.count];
			port->queues[i].to_drain = port->backlog;
			GALE_APPEND(reader->queues, reader->queue_count, &port->queues[i]);
		}
	}
}

static void release_burst(struct port_reader *reader)
{
	if (reader->held)
		reader->held->port->driver->release(reader->held);
	reader->held = NULL;
}

void port_readers_close(gale_ports *ports)
{
	for (unsigned i = 0; ports->readers && i < gale_task_count(ports->items->task); i++) {
		release_burst(&ports->readers[i]);
		free(ports->readers[i].queues);
	}
	free(ports->readers);
}

static unsigned read_queue(struct port_reader *reader, struct port_queue *queue)
{
	const struct port *port = queue->port;
	unsigned count = port->driver->read(queue, reader->frames, reader->now);
	for (unsigned i = 0; i < count; i++) {
		reader->frames[i].port = port->index;
		reader->frames[i].queue = queue->index;
	}
	gale_count(&queue->received, count);

	bool empty = count == 0 && !queue->pending;
	int64_t reached = count ? reader->frames[count - 1].time : empty ? reader->now : 0;
	queue->watermark = MAX(queue->watermark, reached - DISORDER);
	if (reader->stopped_at) {
		queue->to_drain -= count;
		if (empty || (port->stamps_arrival && reached > reader->stopped_at))
			queue->to_drain = 0;
	}
	return count;
}

// The task sleeps longer the longer no frame has come, but never so long that a ring could fill.
static gale_step idle(const struct port_reader *reader, gale_task *task)
{
	if (gale_busy_polls(task))
		return GALE_IDLE;
	int64_t silence = reader->now - reader->last_frame_at, sleep_ns = DISORDER;
	for (unsigned i = 0; i < reader->queue_count; i++) {
		const struct port *port = reader->queues[i]->port;
		sleep_ns = MIN(sleep_ns, MAX(silence / 2, port->min_sleep));
		sleep_ns = MIN(sleep_ns, __atomic_load_n(&port->max_sleep, __ATOMIC_RELAXED));
	}
	gale_wake_after(task, MAX(sleep_ns - TIMER_SLACK, 0));
	return GALE_WAITING;
}

gale_step gale_ports_receive(gale_ports *ports, gale_task *task, bool stopping, gale_burst *burst)
{
	struct port_reader *reader = &ports->readers[gale_task_index(task)];
	release_burst(reader);
	if (reader->now == 0)
		port_monitor_task_ready(ports);
	const bool just_stopped = stopping && !reader->stopped_at && port_monitor_finish(ports);
	reader->now = gale_now().ns;
	if (just_stopped)
		reader->stopped_at = reader->now;

	*burst = (gale_burst){ reader->frames, 0, reader->now - DISORDER };
	for (unsigned i = 0; i < reader->queue_count && !reader->held; i++) {
		struct port_queue *queue = reader->queues[reader->next_queue++];
		if (reader->next_queue == reader->queue_count)
			reader->next_queue = 0;
		if (queue->to_drain > 0 && (burst->count = read_queue(reader, queue)))
			reader->held = queue;
	}
	bool drained = stopping;
	for (unsigned i = 0; i < reader->queue_count; i++) {
		burst->watermark = MIN(burst->watermark, reader->queues[i]->watermark);
		drained &= reader->queues[i]->to_drain <= 0;
	}
	if (!reader->held)
		return drained ? GALE_DONE : idle(reader, task);
	reader->last_frame_at = reader->now;
	return GALE_BUSY;
}

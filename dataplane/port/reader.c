// SPDX-License-Identifier: BSD-3-Clause
// Polls one task's queues, keeps its watermark, and chooses how long it may sleep.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/port/set.h"

// Frames that several CPUs stamped reach a ring a little out of order.
#define DISORDER (100 * GALE_MILLISECOND)
// The kernel ends a sleep about this late.
#define TIMER_SLACK (60 * GALE_MICROSECOND)

enum { BURSTS_A_TURN = 4 };

struct lane {
	struct port_queue *queue;
	int64_t horizon; // no earlier frame is expected
	int64_t to_drain; // at most this many more frames arrived before the stop
};

struct port_reader {
	gale_task *task;
	struct port_set *set;
	struct lane *lanes;
	unsigned lane_count, turn;
	int64_t now, last_frame_at;
	int64_t stopped_at; // when the losses were settled; 0 before
	struct frame frames[PORT_BURST];
};

// Queues are dealt in turn. Two ports with a queue for each reader thus stay in step, and the two
// halves of a tapped conversation meet in one task.
struct port_reader *port_reader_open(struct port_set *set, gale_task *task)
{
	struct port_reader *reader = gale_alloc(1, sizeof(*reader));
	reader->task = task;
	reader->set = set;
	unsigned self = set->readers_opened++, first = 0;
	for (struct port *port = set->ports; port < set->ports + set->count; port++) {
		for (unsigned i = 0; i < port->queue_count; i++)
			if ((first + i) % set->readers == self)
				GALE_APPEND(reader->lanes, reader->lane_count,
					    (struct lane){ &port->queues[i], 0, port->backlog });
		first += port->queue_count;
	}
	return reader;
}

void port_reader_close(struct port_reader *reader)
{
	if (reader)
		free(reader->lanes);
	free(reader);
}

static unsigned read_lane(struct port_reader *reader, struct lane *lane)
{
	struct port_queue *queue = lane->queue;
	const struct port *port = queue->port;
	unsigned count = port->driver->read(queue, reader->frames, reader->now);
	for (unsigned i = 0; i < count; i++) {
		reader->frames[i].port = port->index;
		reader->frames[i].queue = queue->index;
	}
	gale_count(&queue->received, count);

	bool empty = count == 0 && !queue->pending;
	int64_t reached = count ? reader->frames[count - 1].time : empty ? reader->now : 0;
	lane->horizon = MAX(lane->horizon, reached - DISORDER);
	if (reader->stopped_at) {
		lane->to_drain -= count;
		if (empty || (port->stamps_arrival && reached > reader->stopped_at))
			lane->to_drain = 0;
	}
	return count;
}

// Sleeps longer as the silence lasts, but never so long that a ring could fill.
static gale_step rest(const struct port_reader *reader)
{
	if (gale_busy_polls(reader->task))
		return GALE_IDLE;
	int64_t silence = reader->now - reader->last_frame_at, nap = DISORDER;
	for (unsigned i = 0; i < reader->lane_count; i++) {
		const struct port *port = reader->lanes[i].queue->port;
		nap = MIN(nap, MAX(silence / 2, port->shortest_nap));
		nap = MIN(nap, __atomic_load_n(&port->longest_nap, __ATOMIC_RELAXED));
	}
	gale_wake_after(reader->task, MAX(nap - TIMER_SLACK, 0));
	return GALE_WAITING;
}

gale_step port_reader_poll(struct port_reader *reader, port_take *take, void *argument)
{
	if (reader->now == 0)
		port_monitor_greet(reader->set->monitor);
	unsigned bursts = 0, silent = 0;
	bool wanted = true;
	do {
		reader->now = gale_now().ns;
		if (reader->lane_count == 0)
			break;
		struct lane *lane = &reader->lanes[reader->turn];
		reader->turn = reader->turn + 1 < reader->lane_count ? reader->turn + 1 : 0;
		unsigned count = lane->to_drain > 0 ? read_lane(reader, lane) : 0;
		silent = count < PORT_BURST ? silent + 1 : 0;
		if (count) {
			wanted = take(argument, reader->frames, count);
			lane->queue->port->driver->release(lane->queue);
			reader->last_frame_at = reader->now;
			bursts++;
		}
	} while (wanted && silent < reader->lane_count && bursts < BURSTS_A_TURN);
	return bursts ? GALE_BUSY : rest(reader);
}

gale_step port_reader_drain(struct port_reader *reader, port_take *take, void *argument)
{
	if (!reader->stopped_at && port_monitor_settle(reader->set->monitor))
		reader->stopped_at = gale_now().ns;
	gale_step step = port_reader_poll(reader, take, argument);
	for (unsigned i = 0; i < reader->lane_count; i++)
		if (reader->lanes[i].to_drain > 0)
			return step;
	return GALE_DONE;
}

int64_t port_reader_watermark(const struct port_reader *reader)
{
	int64_t watermark = reader->now - DISORDER;
	for (unsigned i = 0; i < reader->lane_count; i++)
		watermark = MIN(watermark, reader->lanes[i].horizon);
	return watermark;
}

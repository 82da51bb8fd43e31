// SPDX-License-Identifier: BSD-3-Clause
// What a task does to send: it checks each frame, finds its mbuf, and hands it to the driver.
#include "dataplane/port/sender.h"

#include <net/ethernet.h>
#include <sched.h>
#include <sys/param.h>

#include <rte_branch_prediction.h>

#include "dataplane/port/ports.h"

// How long a task waits for a port that makes no progress, once the run is stopping.
#define STOP_PATIENCE GALE_SECOND

enum { TAG_SIZE = 4 };

// The cause for which a frame cannot be sent, or else TX_TAKEN.
static inline enum tx_count check_frame(const gale_frame *frame, uint32_t longest_untagged)
{
	if (likely(frame->link == GALE_LINK_ETHERNET && frame->captured >= frame->wire &&
		   frame->captured - ETH_HLEN <= longest_untagged - ETH_HLEN))
		return TX_TAKEN;
	if (frame->link != GALE_LINK_ETHERNET)
		return TX_LINK_TYPE;
	if (frame->captured < frame->wire)
		return TX_CUT;
	if (frame->captured < ETH_HLEN)
		return TX_TOO_SHORT;
	const uint16_t type =
		gale_load_be16(frame->data + offsetof(struct ether_header, ether_type));
	const bool tagged = type == ETH_P_8021Q || type == ETH_P_8021AD;
	return tagged && frame->captured <= longest_untagged + TAG_SIZE ? TX_TAKEN : TX_TOO_LONG;
}

// Rows keep the order of their burst, so each search goes on from the last match. After a miss
// there are no more searches.
static inline struct rte_mbuf **find_mbuf(struct port_mbufs *burst, const gale_frame *frame)
{
	for (; burst->count; burst->count--, burst->frames++, burst->mbufs++)
		if (likely(burst->frames->data == frame->data)) {
			burst->count--;
			burst->frames++;
			return burst->mbufs++;
		}
	return NULL;
}

static struct port_tx_queue *take_queue(const gale_tx *tx, const gale_task *task, unsigned index,
					const struct port *port)
{
	const unsigned sender = tx->list->first_sender[index] + gale_task_index(task);
	struct port_tx_queue *queue = &port->tx_queues[sender % port->tx_queue_count];
	// The holder needs only microseconds, but may be an lcore that shares this CPU.
	while (port->tx_queue_count < port->senders &&
	       __atomic_test_and_set(&queue->locked, __ATOMIC_ACQUIRE))
		sched_yield();
	queue->patient = tx->settings.wait;
	return queue;
}

// Moves what the driver has counted meanwhile to the task's own counts.
static void return_queue(struct port_tx_queue *queue, struct tx_lane *lane)
{
	gale_count(&lane->counts[TX_REFUSED], gale_counter_get(&queue->refused));
	gale_count(&lane->counts[TX_ZERO_COPY], gale_counter_get(&queue->zero_copy));
	gale_counter_set(&queue->refused, 0);
	gale_counter_set(&queue->zero_copy, 0);
	lane->pending = queue->pending;
	__atomic_clear(&queue->locked, __ATOMIC_RELEASE);
}

static enum port_link link_of(const struct port *port)
{
	return __atomic_load_n(&port->link, __ATOMIC_RELAXED);
}

static bool has_waited_too_long(struct tx_lane *lane)
{
	const int64_t now = gale_clock();
	lane->waiting_since = lane->waiting_since ?: now;
	return now - lane->waiting_since > STOP_PATIENCE;
}

static bool keeps_waiting(const gale_tx *tx, const gale_task *task, struct tx_lane *lane,
			  const struct port *port)
{
	return tx->settings.wait && link_of(port) != PORT_GONE &&
	       !(gale_stop_requested(task) && has_waited_too_long(lane));
}

// Sends frames that have been checked. Returns how many were sent or counted.
static unsigned send_run(const gale_tx *tx, gale_task *task, unsigned index,
			 const struct port_tx_frame *frames, unsigned count)
{
	const struct port *port = tx->list->ports.uses[index]->port;
	struct tx_lane *lane = tx_lane(tx, gale_task_index(task), index);
	const bool up = link_of(port) == PORT_UP;
	unsigned taken = 0;
	if (up) {
		struct port_tx_queue *queue = take_queue(tx, task, index, port);
		taken = port->driver->send(queue, frames, count);
		return_queue(queue, lane);
	}
	uint64_t bytes = 0;
	for (unsigned i = 0; i < taken; i++)
		bytes += frames[i].size;
	gale_count(&lane->counts[TX_TAKEN], taken);
	gale_count(&lane->counts[TX_BYTES], bytes);
	if (taken)
		lane->waiting_since = 0;
	if (lane->pending)
		gale_wake_after(task, 0);
	if (taken == count || keeps_waiting(tx, task, lane, port))
		return taken;
	gale_count(&lane->counts[up ? TX_QUEUE_FULL : TX_LINK_DOWN], count - taken);
	return count;
}

unsigned gale_tx_send(gale_tx *tx, gale_task *task, unsigned port, const gale_frame *frames,
		      unsigned count)
{
	const struct port *to = tx->list->ports.uses[port]->port;
	const uint32_t longest = __atomic_load_n(&to->tx_mtu, __ATOMIC_RELAXED) + ETH_HLEN;
	struct port_mbufs burst =
		to->driver == &port_ethdev ? port_current_mbufs(task) : (struct port_mbufs){ 0 };
	struct port_tx_frame run[GALE_BURST_MAX];
	unsigned done = 0;
	while (done < count) {
		const unsigned most = MIN(count - done, (unsigned)GALE_BURST_MAX);
		const gale_frame *frame = frames + done;
		enum tx_count verdict = TX_TAKEN;
		unsigned length = 0;
		for (; length < most && (verdict = check_frame(frame, longest)) == TX_TAKEN;
		     frame++)
			run[length++] =
				(struct port_tx_frame){ frame->data, frame->captured,
							burst.may_keep, find_mbuf(&burst, frame) };
		const unsigned taken = length ? send_run(tx, task, port, run, length) : 0;
		done += taken;
		if (taken < length)
			break;
		if (verdict != TX_TAKEN) {
			gale_count(&tx_lane(tx, gale_task_index(task), port)->counts[verdict], 1);
			done++;
		}
	}
	return done;
}

static bool drain(const gale_tx *tx, const gale_task *task, unsigned index)
{
	const struct port *port = tx->list->ports.uses[index]->port;
	struct tx_lane *lane = tx_lane(tx, gale_task_index(task), index);
	if (!port->driver->drain || link_of(port) != PORT_UP)
		return !lane->pending;
	struct port_tx_queue *queue = take_queue(tx, task, index, port);
	const bool drained = port->driver->drain(queue);
	return_queue(queue, lane);
	return drained;
}

gale_step gale_tx_resume(gale_tx *tx, gale_task *task)
{
	gale_step step = GALE_WAITING;
	for (unsigned i = 0; i < tx->list->ports.count; i++)
		if (tx_lane(tx, gale_task_index(task), i)->pending && !drain(tx, task, i))
			step = GALE_IDLE;
	return step;
}

gale_step gale_tx_flush(gale_tx *tx, gale_task *task)
{
	gale_step step = GALE_DONE;
	for (unsigned i = 0; i < tx->list->ports.count; i++) {
		struct tx_lane *lane = tx_lane(tx, gale_task_index(task), i);
		if (drain(tx, task, i))
			lane->waiting_since = 0;
		else if (((lane->pending &&
			   keeps_waiting(tx, task, lane, tx->list->ports.uses[i]->port)) ||
			  !has_waited_too_long(lane)))
			step = GALE_IDLE;
	}
	return step;
}

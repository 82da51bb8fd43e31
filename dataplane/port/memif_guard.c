// SPDX-License-Identifier: BSD-3-Clause
// Keeps EAL's interrupt thread and the lcores that use memif ports apart.
#define ALLOW_EXPERIMENTAL_API // interrupt handles, until DPDK 23.11

#include "dataplane/port/memif_guard.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include <gale/memory.h>

// If DPDK has other ports, their events wait for at most MAX_PERIODS.
enum { PERIOD_US = 10000, MAX_PERIODS = 10 };

struct memif_guard {
	LIST_ENTRY(memif_guard) entry;
	uint16_t port_id;
	struct poll_gate *gate;
	atomic_bool
		busy; // the reader sets it when it finds frames, and the interrupt thread clears it

	// These belong to the reader while it is inside the gate, and to the interrupt thread while
	// the gate is closed.
	bool started; // the reader has polled
	unsigned first, count; // of the saved frames
	struct rte_mbuf *saved[MEMIF_GUARD_FRAMES];
};

// There is one interrupt thread in a process.
static struct {
	pthread_mutex_t mutex; // protects all of this
	pthread_cond_t became_held;
	LIST_HEAD(, memif_guard) guards;
	struct rte_intr_handle *handle;
	int event_fd; // counts the guards; while it is readable, EAL repeats the callback
	bool held; // the thread is in the callback, and the gates are open
	bool shared; // DPDK has several ports
} holder = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

// Moves the ring's frames into the guard. Returns true if that left the ring empty.
static bool save_frames(struct memif_guard *guard)
{
	enum { BURST = 32 };
	memmove(guard->saved, guard->saved + guard->first,
		guard->count * sizeof(struct rte_mbuf *));
	guard->first = 0;
	while (guard->count + BURST <= MEMIF_GUARD_FRAMES) {
		const unsigned got =
			rte_eth_rx_burst(guard->port_id, 0, guard->saved + guard->count, BURST);
		guard->count += got;
		if (got < BURST)
			return true;
	}
	return false;
}

// While frames keep coming their peer is there, so only another port could need the thread.
static bool may_be_needed(void)
{
	struct memif_guard *only = LIST_FIRST(&holder.guards);
	return holder.shared || !only ||
	       !atomic_exchange_explicit(&only->busy, false, memory_order_relaxed);
}

static void open_gates(void)
{
	struct memif_guard *guard;
	LIST_FOREACH(guard, &holder.guards, entry)
		poll_gate_open(guard->gate);
	holder.held = true;
	pthread_cond_broadcast(&holder.became_held);
}

// Returns true if every port's rings may now be unmapped without loss.
static bool close_gates(void)
{
	bool lossless = true;
	struct memif_guard *guard;
	holder.held = false;
	LIST_FOREACH(guard, &holder.guards, entry)
		poll_gate_close(guard->gate);
	LIST_FOREACH(guard, &holder.guards, entry)
		lossless &= !guard->started || save_frames(guard);
	return lossless;
}

static void hold_interrupt_thread(void *unused)
{
	(void)unused;
	unsigned periods = 0;
	pthread_mutex_lock(&holder.mutex);
	for (bool release = false; !release;) {
		open_gates();
		pthread_mutex_unlock(&holder.mutex);
		usleep(PERIOD_US);
		pthread_mutex_lock(&holder.mutex);
		if (may_be_needed())
			release = close_gates() || (holder.shared && ++periods == MAX_PERIODS);
	}
	pthread_mutex_unlock(&holder.mutex);
}

static bool register_callback(void)
{
	holder.event_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (holder.event_fd < 0)
		return false;
	struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	if (!handle || rte_intr_fd_set(handle, holder.event_fd) != 0 ||
	    rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0 ||
	    rte_intr_callback_register(handle, hold_interrupt_thread, NULL) != 0) {
		rte_intr_instance_free(handle);
		close(holder.event_fd);
		return false;
	}
	holder.handle = handle;
	return true;
}

struct memif_guard *memif_guard_new(uint16_t port_id, struct poll_gate *gate)
{
	struct memif_guard *guard = NULL;
	pthread_mutex_lock(&holder.mutex);
	if ((holder.handle || register_callback()) && eventfd_write(holder.event_fd, 1) == 0) {
		guard = gale_alloc(1, sizeof(*guard));
		guard->port_id = port_id;
		holder.shared = rte_eth_dev_count_avail() > 1;
		guard->gate = gate;
		if (!holder.held) // the callback opens it
			poll_gate_close(gate);
		LIST_INSERT_HEAD(&holder.guards, guard, entry);
	}
	pthread_mutex_unlock(&holder.mutex);
	return guard;
}

unsigned memif_guard_take(struct memif_guard *guard, struct rte_mbuf **mbufs, unsigned most)
{
	const unsigned count = RTE_MIN(guard->count, most);
	guard->started = true;
	memcpy(mbufs, guard->saved + guard->first, count * sizeof(struct rte_mbuf *));
	guard->first += count;
	guard->count -= count;
	return count;
}

void memif_guard_saw_frames(struct memif_guard *guard)
{
	atomic_store_explicit(&guard->busy, true, memory_order_relaxed);
}

void memif_guard_close(struct memif_guard *guard, bool close_port)
{
	pthread_mutex_lock(&holder.mutex);
	while (!holder.held)
		pthread_cond_wait(&holder.became_held, &holder.mutex);
	rte_pktmbuf_free_bulk(guard->saved + guard->first, guard->count);
	rte_eth_dev_stop(guard->port_id);
	if (close_port)
		rte_eth_dev_close(guard->port_id);
	LIST_REMOVE(guard, entry);
	if (eventfd_read(holder.event_fd, &(eventfd_t){ 0 }) != 0)
		perror("gale: cannot release DPDK's interrupt thread");
	pthread_mutex_unlock(&holder.mutex);
	free(guard);
}

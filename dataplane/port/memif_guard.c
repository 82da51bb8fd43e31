// SPDX-License-Identifier: BSD-3-Clause
// Keeps EAL's interrupt thread and the readers of memif ports apart.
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

enum { PERIOD_US = 20000, MAX_BUSY_PERIODS = 25 };

struct memif_guard {
	LIST_ENTRY(memif_guard) entry;
	uint16_t port_id;
	bool locked_out;

	pthread_mutex_t rings; // held by the reader or the interrupt thread; it protects the rest
	struct rte_mbuf *first; // the frame that the thread received to test for an empty ring
	bool started; // the reader has polled
	unsigned busy_periods; // since the thread was last released
	bool busy; // the reader found frames in this period
};

// There is one interrupt thread in a process.
static struct {
	pthread_mutex_t mutex; // protects all of this, and each guard's locked_out
	pthread_cond_t became_held;
	LIST_HEAD(, memif_guard) guards;
	struct rte_intr_handle *handle;
	int event_fd; // counts the guards; while it is readable, EAL repeats the callback
	bool held; // the thread is in the callback, and the readers may run
	bool shared; // DPDK has several ports
} gate = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

// The only way to learn from the driver whether a ring is empty is to receive from it.
static bool may_be_unmapped(struct memif_guard *guard)
{
	const bool busy = guard->busy;
	guard->busy = false;
	if (busy) // its peer is there, but another port may need the thread
		return gate.shared && ++guard->busy_periods >= MAX_BUSY_PERIODS;
	return !guard->started ||
	       (!guard->first && rte_eth_rx_burst(guard->port_id, 0, &guard->first, 1) == 0);
}

static bool may_release_thread(void)
{
	bool may = true;
	struct memif_guard *guard;
	LIST_FOREACH(guard, &gate.guards, entry)
		may &= may_be_unmapped(guard);
	LIST_FOREACH(guard, &gate.guards, entry)
		guard->busy_periods *= !may;
	return may;
}

static void lock_readers_out(bool out)
{
	struct memif_guard *guard;
	LIST_FOREACH(guard, &gate.guards, entry) {
		if (guard->locked_out != out)
			(out ? pthread_mutex_lock : pthread_mutex_unlock)(&guard->rings);
		guard->locked_out = out;
	}
	gate.held = !out;
}

static void hold_interrupt_thread(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&gate.mutex);
	do {
		lock_readers_out(false);
		pthread_cond_broadcast(&gate.became_held);
		pthread_mutex_unlock(&gate.mutex);
		usleep(PERIOD_US);
		pthread_mutex_lock(&gate.mutex);
		lock_readers_out(true);
	} while (!may_release_thread());
	pthread_mutex_unlock(&gate.mutex);
}

static bool register_callback(void)
{
	gate.event_fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (gate.event_fd < 0)
		return false;
	struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	if (!handle || rte_intr_fd_set(handle, gate.event_fd) != 0 ||
	    rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0 ||
	    rte_intr_callback_register(handle, hold_interrupt_thread, NULL) != 0) {
		rte_intr_instance_free(handle);
		close(gate.event_fd);
		return false;
	}
	gate.handle = handle;
	return true;
}

struct memif_guard *memif_guard_new(uint16_t port_id)
{
	struct memif_guard *guard = NULL;
	pthread_mutex_lock(&gate.mutex);
	if ((gate.handle || register_callback()) && eventfd_write(gate.event_fd, 1) == 0) {
		guard = gale_alloc(1, sizeof(*guard));
		guard->port_id = port_id;
		gate.shared = rte_eth_dev_count_avail() > 1;
		pthread_mutex_init(&guard->rings, NULL);
		LIST_INSERT_HEAD(&gate.guards, guard, entry);
	}
	pthread_mutex_unlock(&gate.mutex);
	return guard;
}

bool memif_guard_enter(struct memif_guard *guard, struct rte_mbuf **first)
{
	if (pthread_mutex_trylock(&guard->rings) != 0)
		return false;
	*first = guard->first;
	guard->first = NULL;
	guard->started = true;
	return true;
}

void memif_guard_leave(struct memif_guard *guard, bool found_frames)
{
	guard->busy |= found_frames;
	pthread_mutex_unlock(&guard->rings);
}

void memif_guard_close(struct memif_guard *guard, bool close_port)
{
	pthread_mutex_lock(&gate.mutex);
	while (!gate.held)
		pthread_cond_wait(&gate.became_held, &gate.mutex);
	rte_pktmbuf_free(guard->first);
	rte_eth_dev_stop(guard->port_id);
	if (close_port)
		rte_eth_dev_close(guard->port_id);
	LIST_REMOVE(guard, entry);
	if (eventfd_read(gate.event_fd, &(eventfd_t){ 0 }) != 0)
		perror("gale: cannot release DPDK's interrupt thread");
	pthread_mutex_unlock(&gate.mutex);
	pthread_mutex_destroy(&guard->rings);
	free(guard);
}

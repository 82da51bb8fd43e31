// SPDX-License-Identifier: BSD-3-Clause
// Keeps EAL's interrupt thread and the readers of memif ports apart.
#define ALLOW_EXPERIMENTAL_API // interrupt handles, until DPDK 23.11

#include "dataplane/port/memif_guard.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include <gale/memory.h>

enum { PERIOD_US = 20000, MOST_PERIODS = 25 };

// What a reader has found in this period.
enum activity { NEVER_POLLED, NOT_POLLED, ONLY_SILENCE, FRAMES };

struct memif_guard {
	LIST_ENTRY(memif_guard) entry;
	pthread_mutex_t rings; // held by the reader, or by the interrupt thread while it is let out
	_Atomic enum activity activity;
	bool locked_out;
};

// There is one interrupt thread in a process.
static struct {
	pthread_mutex_t mutex; // for all of this, and each guard's locked_out
	pthread_cond_t came_back;
	LIST_HEAD(, memif_guard) guards;
	struct rte_intr_handle *handle;
	int summons; // an eventfd that stays readable, so the callback comes again at once
	bool waiting;
} gate = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static bool end_period(void)
{
	bool silent = true;
	struct memif_guard *guard;
	LIST_FOREACH(guard, &gate.guards, entry)
		if (guard->activity != NEVER_POLLED)
			silent &= atomic_exchange(&guard->activity, NOT_POLLED) == ONLY_SILENCE;
	return silent;
}

static void lock_readers_out(bool out)
{
	struct memif_guard *guard;
	LIST_FOREACH(guard, &gate.guards, entry) {
		if (guard->locked_out != out)
			(out ? pthread_mutex_lock : pthread_mutex_unlock)(&guard->rings);
		guard->locked_out = out;
	}
	gate.waiting = !out;
}

// Periods are counted, not timed: a process that was stopped gets to read its rings first.
static void keep_waiting(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&gate.mutex);
	lock_readers_out(false);
	pthread_cond_broadcast(&gate.came_back);
	for (int period = 0; period < MOST_PERIODS; period++) {
		pthread_mutex_unlock(&gate.mutex);
		usleep(PERIOD_US);
		pthread_mutex_lock(&gate.mutex);
		if (end_period())
			break;
	}
	lock_readers_out(true);
	pthread_mutex_unlock(&gate.mutex);
}

static bool register_callback(void)
{
	gate.summons = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	if (gate.summons < 0 || !handle || rte_intr_fd_set(handle, gate.summons) != 0 ||
	    rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0 ||
	    rte_intr_callback_register(handle, keep_waiting, NULL) != 0) {
		rte_intr_instance_free(handle);
		close(gate.summons);
		return false;
	}
	gate.handle = handle;
	return true;
}

struct memif_guard *memif_guard_new(void)
{
	struct memif_guard *guard = NULL;
	pthread_mutex_lock(&gate.mutex);
	if (gate.handle || register_callback()) {
		guard = gale_alloc(1, sizeof(*guard));
		pthread_mutex_init(&guard->rings, NULL);
		LIST_INSERT_HEAD(&gate.guards, guard, entry);
		eventfd_write(gate.summons, 1);
	}
	pthread_mutex_unlock(&gate.mutex);
	return guard;
}

bool memif_guard_enter(struct memif_guard *guard)
{
	return pthread_mutex_trylock(&guard->rings) == 0;
}

void memif_guard_leave(struct memif_guard *guard, bool found_frames)
{
	// Only a hint of when to let the thread out: the mutex is what makes that safe.
	enum activity seen = atomic_load_explicit(&guard->activity, memory_order_relaxed);
	if (seen != FRAMES)
		atomic_store_explicit(&guard->activity, found_frames ? FRAMES : ONLY_SILENCE,
				      memory_order_relaxed);
	pthread_mutex_unlock(&guard->rings);
}

void memif_guard_free(struct memif_guard *guard, void (*close_port)(void *), void *argument)
{
	pthread_mutex_lock(&gate.mutex);
	while (!gate.waiting || guard->locked_out)
		pthread_cond_wait(&gate.came_back, &gate.mutex);
	close_port(argument);
	LIST_REMOVE(guard, entry);
	eventfd_read(gate.summons, &(eventfd_t){ 0 });
	pthread_mutex_unlock(&gate.mutex);
	pthread_mutex_destroy(&guard->rings);
	free(guard);
}

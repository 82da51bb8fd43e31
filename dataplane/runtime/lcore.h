// SPDX-License-Identifier: BSD-3-Clause
// An lcore is a thread, pinned to a CPU, that polls its tasks in turn. If EAL is up, the thread is
// registered with it or borrowed from it. Other threads may touch only the atomics and the
// statistics.
#pragma once

#include <poll.h>

#include "dataplane/runtime/task.h"

#define STALL_THRESHOLD (500 * GALE_MICROSECOND)

struct stall {
	gale_time at; // its start
	int64_t ns;
	uint32_t task; // 0: between callbacks
	enum {
		STALL_COMPUTING, // the task was slow
		STALL_SLEEPING, // the task blocked
		STALL_PREEMPTED, // the kernel or the hypervisor took the core away
		STALL_PARKED, // it waited while a rebalance changed the edges
		STALL_PAUSED, // the whole process was stopped, which only the observer can tell
	} cause;
};

struct lcore_stats {
	gale_counter rounds; // grows at least ten times a second unless a callback is stuck
	gale_counter busy_ns, slept_ns;
	gale_counter tuples; // executed by its bolts and emitted by its spouts
	gale_counter involuntary_switches, stalls;
	gale_counter preempted_ns; // set as the thread ends; see lcore_preempted_ns
	struct histogram latency; // queue wait plus service time, one sample for each batch
	struct histogram batch_rows;
};

// The thread's CPU time and context switches, which tell a slow task from a preempted lcore.
struct thread_usage {
	int64_t at, cpu_ns;
	long voluntary, involuntary;
};

struct lcore {
	struct engine *engine;
	int cpu;
	unsigned eal_id; // the EAL lcore that it borrows, or LCORE_ID_ANY if it has its own thread
	pthread_t thread;
	gale_counter tid, preempted_before; // see lcore_preempted_ns
	bool started;

	OWN_CACHE_LINE atomic_uint sleeping; // a futex; see lcore_wake
	int wake_fd; // an eventfd that ends a sleep on descriptors; -1 until one is needed
	_Atomic(gale_task *) arriving, leaving; // see lcore_move

	OWN_CACHE_LINE gale_task **tasks;
	unsigned task_count;
	struct lcore *destination; // of the leaving task

	// This round.
	int64_t now;
	int64_t deadline; // the earliest timer
	bool worked;
	bool was_idle; // in the last round
	bool has_more; // a task that has had its turn expects to emit more in the next round
	bool polling; // a task must be polled again soon, because nothing will wake the lcore for
		      // it
	bool resting; // a task has chosen to sleep now, so the lcore does not spin first
	struct pollfd *fds; // see lcore_wait_for; the one after the last is for wake_fd
	unsigned fd_count, fd_room;
	int64_t nested_ns; // spent in callbacks nested in the current one
	int64_t origin; // of the current rows; see struct batch

	// For the watchdog: the task whose callback runs, or 0.
	gale_counter running;
	struct thread_usage usage;
	struct rte_ring *stalls;
	struct lcore_stats stats;
};

void lcore_init(struct lcore *lcore, struct engine *engine, int cpu);
int lcore_start(struct lcore *lcore); // 0 or an errno
// After engine_halt. False if a callback is still running at the deadline, which may be NEVER.
bool lcore_join(struct lcore *lcore, int64_t deadline);
void lcore_destroy(struct lcore *lcore);

// Before the lcore starts, or while it is parked.
void lcore_adopt(struct lcore *lcore, gale_task *task);
void lcore_disown(struct lcore *lcore, gale_task *task);

// Hands a running task to another lcore between two rounds, and returns at once. The move is over
// when task_lcore says so; one move at a time.
void lcore_move(gale_task *task, struct lcore *destination);

// Call after publishing work for it. Any thread, and signal handlers.
void lcore_wake(struct lcore *lcore);

// One round of its tasks; true if any did work.
bool lcore_round(struct lcore *lcore);

static inline void lcore_wake_at(struct lcore *lcore, int64_t time)
{
	if (time < lcore->deadline)
		lcore->deadline = time;
}

// From a callback that then returns GALE_IDLE: if the lcore sleeps after this round, it does so
// only until the descriptor is readable. GALE_IDLE then no longer limits the sleep to a
// millisecond.
void lcore_wait_for(gale_task *task, int fd);

// stall.c
void stall_sample_usage(struct lcore *lcore, int64_t now);
void stall_record(struct lcore *lcore, uint32_t task, int64_t ns, int64_t now);
void stall_record_parked(struct lcore *lcore, int64_t ns);
bool stall_take(struct lcore *lcore, struct stall *stall); // from one other thread
uint64_t lcore_preempted_ns(const struct lcore *lcore); // runnable but not running; any thread

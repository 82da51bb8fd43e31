// SPDX-License-Identifier: BSD-3-Clause
// The lcore loop: it polls its tasks in rounds, sleeps when idle, and moves tasks between rounds.
#include "dataplane/runtime/lcore.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_pause.h>
#include <urcu/urcu-qsbr.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/machine.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/help.h"

#define SPIN_BEFORE_SLEEP (50 * GALE_MICROSECOND)
#define SHORTEST_POLL (20 * GALE_MICROSECOND)
#define LONGEST_POLL GALE_MILLISECOND
#define LONGEST_SLEEP (100 * GALE_MILLISECOND)
#define USAGE_PERIOD GALE_MILLISECOND
// A sleep that ends this late is a stall. Waiting for another thread's time slice takes less.
#define LATE_WAKEUP (20 * GALE_MILLISECOND)

enum { STALL_RING = 1024 };

// The values of lcore->sleeping other than 0.
enum { SLEEPS_ON_FUTEX = 1, SLEEPS_ON_FDS };

void lcore_init(struct lcore *lcore, struct engine *engine, int cpu)
{
	lcore->engine = engine;
	lcore->cpu = cpu;
	lcore->eal_id = LCORE_ID_ANY;
	lcore->wake_fd = -1;
	lcore->stalls = ring_new(STALL_RING, sizeof(struct stall));
}

void lcore_destroy(struct lcore *lcore)
{
	if (lcore->wake_fd >= 0)
		close(lcore->wake_fd);
	free(lcore->fds);
	free(lcore->tasks);
	free(lcore->stalls);
}

// Tasks are kept in the graph's order, so that a queued batch can pass through several in one
// round.
void lcore_adopt(struct lcore *lcore, gale_task *task)
{
	GALE_APPEND(lcore->tasks, lcore->task_count, task);
	unsigned at = lcore->task_count - 1;
	for (; at && lcore->tasks[at - 1]->component->index > task->component->index; at--)
		lcore->tasks[at] = lcore->tasks[at - 1];
	lcore->tasks[at] = task;
	atomic_store(&task->lcore, lcore);
}

void lcore_disown(struct lcore *lcore, gale_task *task)
{
	unsigned kept = 0;
	for (unsigned i = 0; i < lcore->task_count; i++)
		if (lcore->tasks[i] != task)
			lcore->tasks[kept++] = lcore->tasks[i];
	lcore->task_count = kept;
	atomic_store(&task->lcore, NULL);
}

// A move cannot reorder rows, and so needs no marker: an edge's rings follow its two tasks, and a
// direct call is never made while a batch is queued.
void lcore_move(gale_task *task, struct lcore *destination)
{
	struct lcore *lcore = task_lcore(task);
	lcore->destination = destination;
	atomic_store(&lcore->leaving, task);
	lcore_wake(destination);
	lcore_wake(lcore);
}

static void complete_moves(struct lcore *lcore)
{
	if (atomic_load_explicit(&lcore->leaving, memory_order_relaxed)) {
		gale_task *task = atomic_exchange(&lcore->leaving, NULL);
		struct lcore *destination = lcore->destination;
		lcore_disown(lcore, task);
		task->move_pause = -gale_clock();
		atomic_store(&destination->arriving, task); // publishes all of the task
		lcore_wake(destination);
	}
	if (atomic_load_explicit(&lcore->arriving, memory_order_relaxed)) {
		gale_task *task = atomic_exchange(&lcore->arriving, NULL);
		task->move_pause += gale_clock();
		lcore_adopt(lcore, task);
	}
}

// The fence pairs with the one in announce_sleep: either this sees `sleeping`, or the lcore's last
// round sees the work.
void lcore_wake(struct lcore *lcore)
{
	full_fence();
	if (!atomic_load_explicit(&lcore->sleeping, memory_order_relaxed))
		return;
	const unsigned sleeping = atomic_exchange(&lcore->sleeping, 0);
	if (sleeping == SLEEPS_ON_FUTEX)
		syscall(SYS_futex, &lcore->sleeping, FUTEX_WAKE_PRIVATE, 1);
	else if (sleeping == SLEEPS_ON_FDS)
		eventfd_write(lcore->wake_fd, 1); // it fails only if it is readable already
}

void lcore_wait_for(gale_task *task, int fd)
{
	struct lcore *lcore = task_lcore(task);
	if (lcore->wake_fd < 0 && (lcore->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
		gale_abort(task, "cannot make an eventfd: %m");
		return;
	}
	if (lcore->fd_count + 2 > lcore->fd_room) {
		lcore->fd_room = 2 * lcore->fd_count + 2;
		lcore->fds = gale_resize(lcore->fds, lcore->fd_room, sizeof(*lcore->fds));
	}
	lcore->fds[lcore->fd_count++] = (struct pollfd){ fd, POLLIN };
	task->waits_for_fd = true;
}

static void sleep_on_fds(struct lcore *lcore, const struct timespec *timeout)
{
	// This fails if lcore_wake has been called since announce_sleep.
	if (!atomic_compare_exchange_strong(&lcore->sleeping, &(unsigned){ SLEEPS_ON_FUTEX },
					    SLEEPS_ON_FDS))
		return;
	struct pollfd *wake = &lcore->fds[lcore->fd_count];
	*wake = (struct pollfd){ lcore->wake_fd, POLLIN };
	if (ppoll(lcore->fds, lcore->fd_count + 1, timeout, NULL) > 0 && wake->revents)
		eventfd_read(wake->fd, &(eventfd_t){ 0 }); // it fails only if it is clear already
}

static void announce_sleep(struct lcore *lcore)
{
	atomic_store_explicit(&lcore->sleeping, SLEEPS_ON_FUTEX, memory_order_relaxed);
	full_fence();
}

// Returns at once if it was woken since announce_sleep.
static void sleep_for(struct lcore *lcore, int64_t ns)
{
	const struct timespec timeout = gale_timespec(ns);
	const int64_t start = gale_clock();
	urcu_qsbr_thread_offline();
	if (lcore->fd_count)
		sleep_on_fds(lcore, &timeout);
	else
		syscall(SYS_futex, &lcore->sleeping, FUTEX_WAIT_PRIVATE, SLEEPS_ON_FUTEX, &timeout);
	urcu_qsbr_thread_online();
	lcore->now = gale_clock();
	gale_count(&lcore->stats.slept_ns, lcore->now - start);
	const int64_t overslept = lcore->now - start - ns;
	if (overslept >= LATE_WAKEUP)
		stall_record(lcore, 0, overslept, lcore->now);
	else
		stall_sample_usage(lcore, lcore->now);
}

static void park(struct lcore *lcore)
{
	struct engine *engine = lcore->engine;
	lcore->fd_count = 0;
	const int64_t start = gale_clock();
	atomic_fetch_add(&engine->parked, 1);
	while (announce_sleep(lcore), atomic_load(&engine->parking))
		sleep_for(lcore, LONGEST_SLEEP);
	atomic_store(&lcore->sleeping, 0);
	atomic_fetch_sub(&engine->parked, 1);
	lcore->now = gale_clock();
	stall_record_parked(lcore, lcore->now - start);
}

bool lcore_round(struct lcore *lcore)
{
	struct engine *engine = lcore->engine;
	lcore->was_idle = !lcore->worked;
	lcore->worked = lcore->polling = lcore->has_more = false;
	lcore->fd_count = 0;
	lcore->nested_ns = 0;
	lcore->deadline = atomic_load_explicit(&engine->stop_at, memory_order_relaxed);
	if (lcore->now >= lcore->deadline)
		engine_stop(engine);

	complete_moves(lcore);
	for (unsigned i = 0; i < lcore->task_count; i++)
		task_poll(lcore->tasks[i]);

	const int64_t start = lcore->now;
	lcore->now = gale_clock();
	const int64_t between_callbacks = lcore->now - start - lcore->nested_ns;
	if (between_callbacks >= STALL_THRESHOLD)
		stall_record(lcore, 0, between_callbacks, lcore->now);
	gale_count(&lcore->stats.rounds, 1);
	return lcore->worked;
}

// Runs one more round after announcing the sleep. Work that arrives is either seen by that round,
// or its sender sees the announcement and wakes the lcore.
static bool sleep_unless_work(struct lcore *lcore, int64_t idle_ns)
{
	const struct engine *engine = lcore->engine;
	announce_sleep(lcore);
	const bool worked = lcore_round(lcore);
	if (!worked && !atomic_load(&engine->halted) && !atomic_load(&engine->parking)) {
		const int64_t longest = lcore->polling
						? MIN(MAX(idle_ns, SHORTEST_POLL), LONGEST_POLL)
						: LONGEST_SLEEP;
		const int64_t ns = MIN(longest, lcore->deadline - lcore->now);
		if (ns > 0)
			sleep_for(lcore, ns);
	}
	atomic_store_explicit(&lcore->sleeping, 0, memory_order_relaxed);
	lcore->resting = false;
	return worked;
}

static bool idle(struct lcore *lcore, int64_t idle_ns)
{
	const struct engine *engine = lcore->engine;
	// An lcore without tasks has nothing to poll, even with --busy-poll. A move wakes it.
	if (!lcore->task_count ||
	    (!engine->graph->busy_poll &&
	     (engine->crowded || lcore->resting || idle_ns >= SPIN_BEFORE_SLEEP)))
		return sleep_unless_work(lcore, idle_ns);
	// The thread that is to bring the next work may be waiting for this very CPU.
	if (engine->crowded || (engine->fed_by_threads && CPU_ISSET(lcore->cpu, &engine->io_cpus)))
		sched_yield();
	else
		rte_pause();
	return false;
}

static int poll_until_halted(void *argument)
{
	struct lcore *lcore = argument;
	const struct engine *engine = lcore->engine;
	WITH_SIGNAL_STACK;
	thread_is_lcore = true;
	gale_counter_set(&lcore->tid, gettid());
	gale_counter_set(&lcore->preempted_before, lcore_preempted_ns(lcore));
	urcu_qsbr_register_thread();
	int64_t last_work = lcore->now = gale_clock();
	stall_sample_usage(lcore, lcore->now);

	while (!atomic_load_explicit(&engine->halted, memory_order_relaxed)) {
		if (atomic_load_explicit(&engine->parking, memory_order_relaxed)) {
			park(lcore);
			continue;
		}
		if (lcore_round(lcore) || lcore_help(lcore) || idle(lcore, lcore->now - last_work))
			last_work = lcore->now;
		urcu_qsbr_quiescent_state();
		if (lcore->now - lcore->usage.at >= USAGE_PERIOD)
			stall_sample_usage(lcore, lcore->now);
	}

	gale_counter_set(&lcore->stats.preempted_ns, lcore_preempted_ns(lcore));
	gale_counter_set(&lcore->tid, 0);
	urcu_qsbr_unregister_thread();
	return 0;
}

static void *run_thread(void *lcore)
{
	// Past RTE_MAX_LCORE registering fails, and the thread merely has no mempool cache.
	const bool registered = eal_is_up() && rte_thread_register() == 0;
	poll_until_halted(lcore);
	if (registered)
		rte_thread_unregister();
	return NULL;
}

int lcore_start(struct lcore *lcore)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(lcore->cpu, &cpus);
	char name[16];
	snprintf(name, sizeof name, "gale-lcore-%u", (unsigned)lcore->cpu % CPU_SETSIZE);
	const int error = lcore->eal_id == LCORE_ID_ANY
				  ? thread_start(&lcore->thread, name, &cpus, run_thread, lcore)
				  : -rte_eal_remote_launch(poll_until_halted, lcore, lcore->eal_id);
	lcore->started = !error;
	return error;
}

bool lcore_join(struct lcore *lcore, int64_t deadline)
{
	if (!lcore->started)
		return true;
	lcore->started = false;
	if (lcore->eal_id != LCORE_ID_ANY) {
		for (; rte_eal_get_lcore_state(lcore->eal_id) == RUNNING; usleep(100))
			if (gale_clock() > deadline)
				return false;
		return rte_eal_wait_lcore(lcore->eal_id) == 0;
	}
	if (deadline == NEVER)
		return pthread_join(lcore->thread, NULL) == 0;
	const struct timespec until = gale_timespec(gale_now().ns + deadline - gale_clock());
	return pthread_timedjoin_np(lcore->thread, NULL, &until) == 0;
}

void gale_synchronize(void)
{
	urcu_qsbr_synchronize_rcu();
}

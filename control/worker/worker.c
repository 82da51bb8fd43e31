// SPDX-License-Identifier: BSD-3-Clause
// The life cycle of a worker: open the tasks, run the lcores, drain, close.
#include "control/worker/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "control/observe/observer.h"
#include "control/worker/eal.h"
#include "control/worker/user.h"
#include "dataplane/base/clock.h"

// How long a halted lcore may stay in a callback.
#define HALT_PATIENCE (2 * GALE_SECOND)

bool worker_fail(gale_worker *worker, const char *format, ...)
{
	engine_fail(&worker->engine, FORMAT_ARGUMENTS(format));
	engine_halt(&worker->engine);
	return false;
}

gale_worker *worker_create(gale_topology *topology, const struct share *share)
{
	struct plan plan;
	if (topology->started)
		topology_refuse(topology, NULL, "a topology can be started only once");
	if (!gale_check(topology) || !plan_make(topology, share, &plan))
		return NULL;
	topology->started = true;
	const char *eal_failure = eal_start(topology, share);

	gale_worker *worker = alloc_lines(sizeof *worker);
	struct engine *engine = &worker->engine;
	worker->topology = topology;
	pthread_mutex_init(&worker->change_lock, NULL);
	worker->set_up = gale_alloc(topology->graph.component_count, sizeof *worker->set_up);
	engine_init(engine, &topology->graph, share, topology->cpus, topology->cpu_count);
	engine->io_cpus = plan.io_cpus;
	engine->dpdk_ready = eal_ready;
	engine->dpdk_wait = eal_wait;
	for (uint32_t id = 0; id < plan.task_limit; id++)
		if (plan.tasks[id].component)
			lcore_adopt(&engine->lcores[plan.tasks[id].lcore], engine->tasks[id]);
	plan_free(&plan);
	if (eal_failure)
		worker_fail(worker, "%s", eal_failure);
	return worker;
}

static gale_task *first_local_task(const struct engine *engine, const struct component *component)
{
	for (unsigned i = 0; i < component->tasks.count; i++)
		if (!component_task(engine, component, i)->remote)
			return component_task(engine, component, i);
	return NULL;
}

static bool open_component(gale_worker *worker, const struct component *component)
{
	const struct engine *engine = &worker->engine;
	gale_task *first = first_local_task(engine, component);
	if (!first)
		return true;
	worker->set_up[component->index] = true;
	if (component->type->setup && !component->type->setup(first))
		return gale_abort(first, "could not start");
	for (unsigned i = 0; i < component->tasks.count; i++) {
		gale_task *task = component_task(engine, component, i);
		if (!task->remote && !task_open(task))
			return false;
	}
	return true;
}

// In the order of opening, so a source closes before what it feeds.
static void close_components(gale_worker *worker)
{
	const struct engine *engine = &worker->engine;
	for (unsigned c = 0; c < engine->graph->component_count; c++) {
		const struct component *component = engine->graph->components[c];
		for (unsigned i = 0; i < component->tasks.count; i++)
			task_close(component_task(engine, component, i));
		if (worker->set_up[c] && component->type->teardown)
			component->type->teardown(first_local_task(engine, component));
	}
}

static bool open_components(gale_worker *worker, bool with_devices)
{
	const struct engine *engine = &worker->engine;
	for (unsigned i = 0; i < engine->graph->component_count; i++) {
		const struct component *component = engine->graph->components[i];
		if ((node_of(component)->device_count > 0) == with_devices &&
		    (atomic_load(&engine->halted) || !open_component(worker, component)))
			return false;
	}
	return !atomic_load(&engine->halted);
}

// Only devices are opened as root: files, sockets and child processes are the user's.
static bool drop_privileges(gale_worker *worker)
{
	const char *user = worker->topology->settings.user;
	if (!user)
		return true;
	eal_wait();
	char *failure = become_user(user);
	const bool dropped = !failure || worker_fail(worker, "%s", failure);
	free(failure);
	return dropped;
}

static bool start_lcores(gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	const int64_t duration = worker->topology->settings.duration;
	// Those who spin for latency would not want EAL's start to take their CPU.
	if (engine->graph->busy_poll)
		eal_wait();
	if (duration)
		atomic_store(&engine->stop_at, gale_after(gale_clock(), duration));
	for (unsigned i = 0; i < engine->lcore_count; i++) {
		const int error = lcore_start(&engine->lcores[i]);
		if (error)
			return worker_fail(worker, "cannot start an lcore on CPU %d: %s",
					   engine->lcores[i].cpu, strerror(error));
	}
	return true;
}

bool worker_launch(gale_worker *worker)
{
	worker->observer = observer_new(worker);
	if (worker->observer && open_components(worker, true) && drop_privileges(worker) &&
	    open_components(worker, false)) {
		worker->engine.started_at = gale_clock();
		if (observer_start(worker->observer) && start_lcores(worker))
			return true;
	}
	return gale_wait(worker);
}

gale_worker *gale_start(gale_topology *topology)
{
	gale_worker *worker = worker_create(topology, NULL);
	if (!worker || worker_launch(worker))
		return worker;
	gale_worker_free(worker);
	return NULL;
}

static void set_active(gale_worker *worker, bool active)
{
	atomic_store(&worker->engine.active, active);
	engine_wake(&worker->engine);
}

void gale_activate(gale_worker *worker)
{
	set_active(worker, true);
}

void gale_deactivate(gale_worker *worker)
{
	set_active(worker, false);
}

void gale_reload(gale_worker *worker)
{
	atomic_fetch_add(&worker->engine.reloads, 1);
	engine_wake(&worker->engine);
}

void gale_stop(gale_worker *worker)
{
	engine_stop(&worker->engine);
}

static void await_end(gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	const int64_t drain = worker->topology->settings.drain;
	for (int64_t deadline = NEVER;
	     atomic_load(&engine->unfinished) && !atomic_load(&engine->halted);) {
		const int64_t now = gale_clock();
		if (atomic_load(&engine->stopping))
			deadline = MIN(deadline, gale_after(now, drain));
		if (now >= deadline)
			worker_fail(worker,
				    "the topology did not drain within %g s (the drain setting)",
				    (double)drain / GALE_SECOND);
		const int64_t wake = MIN(deadline, service_tend(&worker->service));
		const struct timespec left = gale_timespec(MAX(wake - now, 0));
		ppoll(&(struct pollfd){ .fd = engine->changed_fd, .events = POLLIN }, 1, &left,
		      NULL);
		eventfd_t count;
		eventfd_read(engine->changed_fd, &count);
	}
}

void worker_halt_when_done(gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	await_end(worker);
	engine_halt(engine);
	const struct timespec deadline = gale_timespec(gale_now().ns + HALT_PATIENCE);
	for (struct lcore *lcore = engine->lcores; lcore < engine->lcores + engine->lcore_count;
	     lcore++) {
		// After a whole run no callback is in hand, and only a loaded machine can be slow.
		const bool whole = !atomic_load(&engine->unfinished);
		if (lcore->started &&
		    (whole ? pthread_join(lcore->thread, NULL)
			   : pthread_timedjoin_np(lcore->thread, NULL, &deadline))) {
			worker->abandoned = true;
			worker_fail(worker, "a callback on CPU %d did not return", lcore->cpu);
		}
		lcore->started = false;
	}
}

bool gale_wait(gale_worker *worker)
{
	if (!worker->waited) {
		worker->waited = true;
		worker_halt_when_done(worker);
		// Waits for a move or rebalance in hand; later ones see that the engine has halted.
		pthread_mutex_lock(&worker->change_lock);
		if (!worker->abandoned)
			close_components(worker);
		pthread_mutex_unlock(&worker->change_lock);
		observer_stop(worker->observer);
	}
	const char *failure = atomic_load(&worker->engine.failure);
	return !failure || topology_refuse(worker->topology, NULL, "%s", failure);
}

void gale_worker_free(gale_worker *worker)
{
	if (!worker)
		return;
	if (!worker->waited)
		engine_halt(&worker->engine);
	gale_wait(worker);
	eal_wait(); // so that the process does not end under it
	worker->topology->abandoned = worker->abandoned;
	if (worker->abandoned)
		return;
	observer_free(worker->observer);
	engine_destroy(&worker->engine);
	pthread_mutex_destroy(&worker->change_lock);
	service_end(&worker->service);
	free(worker->set_up);
	free(worker);
}

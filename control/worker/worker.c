// SPDX-License-Identifier: BSD-3-Clause
// The life cycle of a worker: open the tasks, run the lcores, drain, close.
#include "control/worker/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <gale/deal.h>
#include <gale/file.h>

#include "control/worker/checkpoint/checkpoints.h"
#include "control/worker/user.h"
#include "dataplane/base/clock.h"
#include "dataplane/port/eal.h"
#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/locality.h"

// How long a halted lcore may stay in a callback.
#define HALT_TIMEOUT (2 * GALE_SECOND)

bool worker_fail(gale_worker *worker, const char *format, ...)
{
	engine_fail(&worker->engine, FORMAT_ARGUMENTS(format));
	engine_halt(&worker->engine);
	return false;
}

// A pipe is not read, since that would block or take its content away.
static struct startup_file read_startup_file(const char *path)
{
	struct stat status;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    gale_read_file(path, SIZE_MAX - 1, &text) != 0)
		return (struct startup_file){ 0 };
	return (struct startup_file){ path, gale_stable_hash(text.data, text.size) };
}

char *worker_ignored_edit(const gale_worker *worker)
{
	for (size_t i = 0; i < GALE_COUNT(worker->startup_files); i++) {
		const struct startup_file *before = &worker->startup_files[i];
		const struct startup_file now = read_startup_file(before->path);
		if (now.path && now.hash != before->hash)
			return gale_sprintf("%s has changed, but a reload only reads tables and "
					    "reopens files; restart the run to apply the edit",
					    now.path);
	}
	return NULL;
}

gale_worker *worker_create(gale_topology *topology, const struct share *share)
{
	// Checking can take seconds, so the file is read first.
	const struct startup_file topology_file = read_startup_file(topology->file);
	struct plan plan;
	if (topology->started)
		topology_refuse(topology, NULL, "a topology can be started only once");
	if (!gale_check(topology) || !plan_make(topology, share, &plan))
		return NULL;
	topology->started = true;

	gale_worker *worker = alloc_lines(sizeof *worker);
	struct engine *engine = &worker->engine;
	worker->topology = topology;
	worker->drain_deadline = NEVER;
	worker->startup_files[0] = topology_file;
	worker->startup_files[1] = read_startup_file(topology->settings.placement);
	pthread_mutex_init(&worker->change_lock, NULL);
	worker->set_up = gale_alloc(topology->graph.component_count, sizeof *worker->set_up);
	engine_init(engine, &topology->graph, share, topology->cpus, topology->cpu_count);
	engine->io_cpus = plan.io_cpus;
	for (unsigned i = 0; topology->eal_lcores && i < topology->cpu_count; i++)
		engine->lcores[i].eal_id = topology->eal_lcores[i];
	for (uint32_t id = 0; id < plan.task_limit; id++)
		if (plan.tasks[id].component)
			lcore_adopt(&engine->lcores[plan.tasks[id].lcore], engine->tasks[id]);
	plan_free(&plan);
	const struct settings *settings = &topology->settings;
	if (settings->state)
		worker->checkpoints = checkpoints_new(engine, settings->state, settings->checkpoint,
						      settings->forget);
	if (engine->changed_fd < 0)
		worker_fail(worker, "cannot make an eventfd: too many open files");
	return worker;
}

static bool open_component(gale_worker *worker, const struct component *component)
{
	const struct engine *engine = &worker->engine;
	gale_task *first = first_local_task(engine, component);
	if (!first)
		return true;
	worker->set_up[component->index] = true;
	crash_thread_task = first;
	if (component->type->setup && !component->type->setup(first))
		return gale_abort(first, "could not start");
	for (unsigned i = 0; i < component->tasks.count; i++) {
		gale_task *task = component_task(engine, component, i);
		crash_thread_task = task;
		if (!task->remote && !task_open(task))
			return false;
	}
	return true;
}

// Components close in the graph's order, so a source closes before the bolts that it feeds.
static void close_components(gale_worker *worker)
{
	const struct engine *engine = &worker->engine;
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (engine->tasks[id] &&
		    engine->tasks[id]->replaced) // in a rebalance that was halted
			task_close(engine->tasks[id]);
	for (unsigned c = 0; c < engine->graph->component_count; c++) {
		const struct component *component = engine->graph->components[c];
		for (unsigned i = 0; i < component->tasks.count; i++) {
			crash_thread_task = component_task(engine, component, i);
			task_close(component_task(engine, component, i));
		}
		crash_thread_task = first_local_task(engine, component);
		if (worker->set_up[c] && component->type->teardown)
			component->type->teardown(first_local_task(engine, component));
	}
	crash_thread_task = NULL;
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
	GALE_AUTO_FREE char *failure = become_user(user);
	return !failure || worker_fail(worker, "%s", failure);
}

bool worker_open(gale_worker *worker)
{
	// Arguments for EAL ask for it as a component does.
	const bool opened =
		(!worker->topology->settings.eal.count || eal_attach(&worker->engine)) &&
		open_components(worker, true) && drop_privileges(worker) &&
		checkpoints_open(worker->checkpoints) && open_components(worker, false) &&
		checkpoints_restore(worker->checkpoints);
	crash_thread_task = NULL;
	worker->engine.started_at = opened ? gale_clock() : 0;
	return opened;
}

bool worker_start_lcores(gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	const int64_t duration = worker->topology->settings.duration;
	if (!checkpoints_start(worker->checkpoints))
		return false;
	if (duration)
		atomic_store(&engine->stop_at, gale_after(gale_clock(), duration));
	for (unsigned i = 0; i < engine->lcore_count; i++) {
		const int error = lcore_start(&engine->lcores[i]);
		if (error)
			return worker_fail(worker, "cannot start an lcore on CPU %d: %s",
					   engine->lcores[i].cpu, strerror(error));
	}
	// This comes last, since open ports would overflow while memory moves.
	pthread_mutex_lock(&worker->change_lock);
	locality_follow_all(engine);
	pthread_mutex_unlock(&worker->change_lock);
	return true;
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

unsigned worker_reload(gale_worker *worker)
{
	const unsigned number = atomic_fetch_add(&worker->engine.reloads, 1) + 1;
	engine_wake(&worker->engine);
	return number;
}

void gale_reload(gale_worker *worker)
{
	worker_reload(worker);
}

void gale_stop(gale_worker *worker)
{
	atomic_store(&worker->told_to_stop, true);
	engine_stop(&worker->engine);
}

bool worker_await_end(gale_worker *worker, int64_t until)
{
	struct engine *engine = &worker->engine;
	if (!atomic_load(&engine->unfinished) || atomic_load(&engine->halted))
		return true;
	const int64_t drain = worker->topology->settings.drain, now = gale_clock();
	if (atomic_load(&engine->stopping))
		worker->drain_deadline = MIN(worker->drain_deadline, gale_after(now, drain));
	if (now >= worker->drain_deadline)
		worker_fail(worker, "the topology did not drain within %g s (the drain setting)",
			    (double)drain / GALE_SECOND);
	const struct timespec left =
		gale_timespec(MAX(MIN(worker->drain_deadline, until) - now, 0));
	ppoll(&(struct pollfd){ .fd = engine->changed_fd, .events = POLLIN }, 1, &left, NULL);
	eventfd_t count;
	eventfd_read(engine->changed_fd, &count);
	return false;
}

void worker_join_lcores(gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	engine_halt(engine);
	checkpoints_join(worker->checkpoints);
	const int64_t deadline = gale_clock() + HALT_TIMEOUT;
	for (unsigned i = 0; i < engine->lcore_count; i++) {
		// Once every task has finished no callback is running, however slow the machine is.
		struct lcore *lcore = &engine->lcores[i];
		if (!lcore_join(lcore, atomic_load(&engine->unfinished) ? deadline : NEVER)) {
			worker->abandoned = true;
			worker_fail(worker, "a callback on CPU %d did not return", lcore->cpu);
		}
	}
}

void worker_close(gale_worker *worker)
{
	// The lock waits for a move or rebalance in progress. Later ones see that the engine
	// halted.
	pthread_mutex_lock(&worker->change_lock);
	if (!worker->abandoned)
		close_components(worker);
	pthread_mutex_unlock(&worker->change_lock);
}

void worker_destroy(gale_worker *worker)
{
	engine_destroy(&worker->engine);
	checkpoints_free(worker->checkpoints);
	pthread_mutex_destroy(&worker->change_lock);
	free(worker->set_up);
	free(worker);
}

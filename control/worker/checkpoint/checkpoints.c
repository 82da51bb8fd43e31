// SPDX-License-Identifier: BSD-3-Clause
// The thread begins a checkpoint when it is due, and writes the rows that the tasks send it.
#include "control/worker/checkpoint/checkpoints.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/worker/checkpoint/delivered.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/thread.h"

#define HALT_POLL (20 * GALE_MILLISECOND)
#define RETRY_DELAY GALE_SECOND // after one was declined

static bool fail(const struct checkpoints *checkpoints, char *message)
{
	engine_fail(checkpoints->engine, message);
	engine_halt(checkpoints->engine);
	return false;
}

static char *open_alone(void *context, struct checkpoint_folder *folder, struct restore *restore)
{
	(void)context;
	return checkpoint_folder_lock(folder) ?: checkpoint_folder_take(folder, restore);
}

static bool load(void *context, const struct restore *restore)
{
	(void)context;
	return restore_load(restore);
}

struct checkpoints *checkpoints_new(struct engine *engine, const char *folder, int64_t interval,
				    gale_list forgotten)
{
	struct checkpoints *checkpoints = alloc_lines(sizeof *checkpoints);
	struct barriers *barriers = engine->barriers = &checkpoints->barriers;
	checkpoints->engine = engine;
	checkpoints->interval = interval;
	checkpoints->restore = (struct restore){ engine, folder, forgotten };
	checkpoints->folder = (struct checkpoint_folder){ folder, .lock = -1 };
	checkpoints->source = (struct checkpoint_source){ open_alone, load };
	team_init(&checkpoints->team, engine);
	pthread_mutex_init(&checkpoints->lock, NULL);
	barriers->writer.engine = engine;
	barriers->writer.remote = true;
	barriers->writer.slice = GALE_BATCH_MAX;
	barriers->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (barriers->wake_fd < 0)
		fail(checkpoints, gale_strdup("cannot make an eventfd: too many open files"));
	return checkpoints;
}

bool checkpoints_open(struct checkpoints *checkpoints)
{
	if (!checkpoints)
		return true;
	struct restore *restore = &checkpoints->restore;
	char *error = checkpoints->source.open(checkpoints->source.context, &checkpoints->folder,
					       restore);
	if (error)
		return fail(checkpoints, error);
	// A cluster restarts its workers with the same settings, and must forget only once.
	if (checkpoint_folder_is_of_submission(&checkpoints->folder))
		restore->forgotten.count = 0;
	checkpoints->barriers.awaits_first = !restore_announce(restore) || restore->forgotten.count;
	return true;
}

static bool can_be_saved(gale_task *task)
{
	const struct component *component = task->component;
	if (is_spout(component))
		return component->live || task->stores->named ||
		       gale_abort(task,
				  "it cannot go on from a checkpoint, since it keeps no position "
				  "(gale/state.h)");
	return component == task->engine->graph->acker || stores_cover_state(task) ||
	       task->writes_later ||
	       gale_abort(task, "a checkpoint would miss its state; it must make its tables in "
				"prepare, or say what it keeps (gale/state.h)");
}

bool checkpoints_restore(struct checkpoints *checkpoints)
{
	if (!checkpoints)
		return true;
	const struct engine *engine = checkpoints->engine;
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (engine->tasks[id] && !engine->tasks[id]->remote &&
		    !can_be_saved(engine->tasks[id]))
			return false;
	const bool loaded =
		checkpoints->source.load(checkpoints->source.context, &checkpoints->restore);
	checkpoint_files_close(&checkpoints->restore);
	if (!loaded)
		return false;
	char *error = delivered_read(engine, &checkpoints->folder);
	return !error || fail(checkpoints, error);
}

static bool is_halted(const struct checkpoints *checkpoints)
{
	return atomic_load(&checkpoints->engine->halted);
}

// Call it twice, and look for work in between: the first call only announces the sleep.
static void doze(struct barriers *barriers, int64_t ns)
{
	if (!atomic_exchange(&barriers->sleeping, true))
		return;
	const struct timespec timeout = gale_timespec(MAX(MIN(ns, HALT_POLL), 0));
	ppoll(&(struct pollfd){ .fd = barriers->wake_fd, .events = POLLIN }, 1, &timeout, NULL);
	eventfd_read(barriers->wake_fd, &(eventfd_t){ 0 });
}

// One store of one task.
struct source_store {
	gale_task *task;
	const struct task_store *store;
	bool ended;
};

static struct source_store *list_stores(const struct engine *engine, size_t *count)
{
	struct source_store *stores = NULL;
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		gale_task *task = engine->tasks[id];
		for (unsigned i = 0;
		     task && !task->remote && !task->replaced && i < task->stores->count; i++)
			if (task->stores->list[i]->spec.save)
				GALE_APPEND(stores, *count,
					    (struct source_store){ task, task->stores->list[i] });
	}
	return stores;
}

// Returns whether the store had sent anything.
static bool write_sent(struct checkpoint_writer *writer, struct source_store *source,
		       unsigned section)
{
	struct edge *edge = source->store->to_checkpoint.stream.routes->edges[0];
	bool any = false;
	for (struct batch *batch; !source->ended && (batch = edge_peek(edge)); edge_release(edge)) {
		if (batch->count && !writer->error)
			checkpoint_write_rows(writer, section, source->store, batch);
		source->ended = batch->markers & MARKER_END;
		any = true;
	}
	return any;
}

static void warn_if_overdue(struct checkpoints *checkpoints, const char *cause, const char *detail)
{
	const int64_t now = gale_clock();
	if (now - checkpoints->taken_since < checkpoints->interval + CHECKPOINT_GRACE)
		return;
	checkpoints->taken_since = now;
	log_message("a checkpoint is overdue, because %s %s", cause, detail);
}

// Tasks are listed in the graph's order, so the first that is missing holds up the others.
static void write_stores(struct checkpoints *checkpoints, struct checkpoint_writer *writer,
			 struct source_store *stores, size_t count)
{
	for (size_t first = 0; first < count && !is_halted(checkpoints);) {
		bool any = false;
		for (size_t i = first; i < count; i++)
			any |= write_sent(writer, &stores[i], i);
		while (first < count && stores[first].ended)
			first++;
		if (any || first == count)
			continue;
		warn_if_overdue(checkpoints, "it waits for", stores[first].task->component->name);
		doze(&checkpoints->barriers, HALT_POLL);
	}
}

// Every task has the engine's stores, so each is in the list, with its stores in a row.
static bool is_first_of_task(const struct source_store *stores, size_t index)
{
	return !index || stores[index].task != stores[index - 1].task;
}

// Returns 0, an errno, or ECANCELED if a task declined or the run was halted.
static int write_part(struct checkpoints *checkpoints, struct source_store *stores, size_t count,
		      uint64_t *size)
{
	struct checkpoint_writer writer;
	checkpoint_folder_begin(&checkpoints->folder, checkpoints->barriers.begun);
	checkpoint_writer_open(&writer, checkpoints->folder.draft);
	write_stores(checkpoints, &writer, stores, count);
	int error = is_halted(checkpoints) || atomic_load(&checkpoints->barriers.declined)
			    ? ECANCELED
			    : writer.error;
	for (size_t i = 0; !error && i < count; i++) {
		const gale_state_hooks *hooks = &stores[i].task->stores->hooks;
		checkpoint_write_section(&writer, stores[i].task, stores[i].store);
		error = hooks->sync && is_first_of_task(stores, i) ? hooks->sync(stores[i].task)
								   : 0;
	}
	const int closed = checkpoint_writer_close(&writer, !error);
	*size = writer.size;
	return error ?: closed;
}

// Returns 0 once the checkpoint is committed, or else the error of any worker. A halted worker
// reports nothing, since the others would take it for a checkpoint that was declined, and go on.
static int conclude(struct checkpoints *checkpoints, int error)
{
	struct team *team = &checkpoints->team;
	if (is_halted(checkpoints))
		return ECANCELED;
	team_report(team, error);
	while (!team_collect(team, &error)) {
		if (is_halted(checkpoints))
			return ECANCELED;
		warn_if_overdue(checkpoints, "it waits for", "another worker");
		doze(&checkpoints->barriers, HALT_POLL);
	}
	if (!team_leads(team))
		return error;
	error = error ?: checkpoint_folder_commit(&checkpoints->folder);
	team_conclude(team, error);
	if (error)
		checkpoint_folder_discard(&checkpoints->folder);
	return error;
}

static void report(struct checkpoints *checkpoints, int error, bool last, int64_t began)
{
	struct checkpoint_stats *stats = &checkpoints->stats;
	const char *folder = checkpoints->folder.path, *declined = checkpoints->barriers.declined;
	gale_count(error ? &stats->failed : &stats->taken, 1);
	if (!error) {
		gale_counter_set(&stats->taken_at, began);
		gale_counter_set(&stats->duration_ns,
				 (checkpoints->taken_since = gale_clock()) - began);
	}
	if (error == ECANCELED) {
		const char *otherwise = is_halted(checkpoints) ? "the run was ending"
							       : "another worker declined it";
		warn_if_overdue(checkpoints, "when it was tried,", declined ?: otherwise);
		return;
	}
	// Without a first checkpoint, a restart would repeat all that the run writes.
	if (error &&
	    (last || (checkpoints->barriers.awaits_first && !gale_counter_get(&stats->taken))))
		fail(checkpoints,
		     gale_sprintf("cannot write a checkpoint in %s: %s%s", folder, strerror(error),
				  checkpoints->folder.good || gale_counter_get(&stats->taken)
					  ? "; the next run goes on from the one before"
					  : ""));
	else if (error && error != checkpoints->last_error)
		log_message("cannot write a checkpoint in %s: %s; the last good one stays", folder,
			    strerror(error));
	else if (!error && checkpoints->last_error)
		log_message("checkpoints are written to %s again", folder);
	checkpoints->last_error = error;
}

// A source cannot give again what has been confirmed to it. So if the last checkpoint is damaged
// later, the one to fall back to must have the same state.
static void keep_copy(struct checkpoints *checkpoints, unsigned number)
{
	checkpoint_folder_begin(&checkpoints->folder, number + 1);
	const int error = checkpoint_folder_commit_copy(&checkpoints->folder);
	if (!error)
		return;
	checkpoint_folder_discard(&checkpoints->folder);
	log_message("cannot keep a copy of the last checkpoint in %s: %s", checkpoints->folder.path,
		    strerror(error));
}

static int take(struct checkpoints *checkpoints, uint32_t flags)
{
	const bool last = flags & TEAM_LAST;
	struct barriers *barriers = &checkpoints->barriers;
	struct engine *engine = checkpoints->engine;
	const int64_t began = gale_clock();
	size_t count = 0;
	GALE_AUTO_FREE struct source_store *stores = list_stores(engine, &count);
	barriers->wanted = false;
	barriers->declined = NULL;
	barriers->last = last;
	barriers->at_stop = flags & TEAM_AT_STOP;
	const unsigned number = ++barriers->begun;
	engine_wake(engine);

	uint64_t size;
	const int error = conclude(checkpoints, write_part(checkpoints, stores, count, &size));
	for (size_t i = 0; !error && i < count; i++)
		if (stores[i].task->stores->hooks.commit && is_first_of_task(stores, i))
			stores[i].task->stores->hooks.commit(stores[i].task);
	if (!error && last && flags & TEAM_CONFIRMS)
		keep_copy(checkpoints, number);
	if (!error) {
		barriers->committed = number;
		gale_counter_set(&checkpoints->stats.bytes, size);
	}
	report(checkpoints, error, last, began);
	barriers->concluded = number;
	engine_wake(engine);
	return error;
}

// A checkpoint that takes long is followed by as long a rest, so that it never takes all the time.
static void *run(void *argument)
{
	struct checkpoints *checkpoints = argument;
	struct barriers *barriers = &checkpoints->barriers;
	int64_t due = gale_clock() + (barriers->awaits_first ? 0 : checkpoints->interval);
	for (bool last = false; !last && !is_halted(checkpoints);) {
		const int64_t began = gale_clock();
		uint32_t flags;
		if (!team_begin(&checkpoints->team, began >= due, &flags)) {
			doze(barriers, began < due ? due - began : HALT_POLL);
			continue;
		}
		last = flags & TEAM_LAST;
		pthread_mutex_lock(&checkpoints->lock);
		const bool declined = take(checkpoints, flags) == ECANCELED;
		pthread_mutex_unlock(&checkpoints->lock);
		const int64_t interval =
			declined ? MIN(checkpoints->interval, RETRY_DELAY) : checkpoints->interval;
		due = gale_after(began, MAX(interval, 2 * (gale_clock() - began)));
	}
	engine_task_finished(checkpoints->engine);
	return NULL;
}

// The run is not over until the thread has written the last checkpoint, so it counts as a task.
bool checkpoints_start(struct checkpoints *checkpoints)
{
	if (!checkpoints)
		return true;
	struct engine *engine = checkpoints->engine;
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		checkpoints->team.confirms |= task && !task->remote && is_spout(task->component) &&
					      task->stores->hooks.commit;
	}
	checkpoints->taken_since = gale_clock();
	atomic_fetch_add(&engine->unfinished, 1);
	const int error = thread_start(&checkpoints->thread, "gale-checkpoint", &engine->io_cpus,
				       run, checkpoints);
	checkpoints->started = !error;
	return !error ||
	       fail(checkpoints, gale_sprintf("cannot start a thread: %s", strerror(error)));
}

void checkpoints_join(struct checkpoints *checkpoints)
{
	if (!checkpoints || !checkpoints->started)
		return;
	struct barriers *barriers = &checkpoints->barriers;
	barriers_notify(barriers);
	pthread_join(checkpoints->thread, NULL);
	checkpoints->started = false;
	if (barriers->last && !barriers->at_stop && barriers->committed == barriers->begun)
		delivered_write(checkpoints->engine, &checkpoints->folder);
}

void checkpoints_free(struct checkpoints *checkpoints)
{
	if (!checkpoints)
		return;
	checkpoint_files_close(&checkpoints->restore);
	checkpoint_folder_close(&checkpoints->folder);
	team_free(&checkpoints->team);
	if (checkpoints->barriers.wake_fd >= 0)
		close(checkpoints->barriers.wake_fd);
	pthread_mutex_destroy(&checkpoints->lock);
	free(checkpoints);
}

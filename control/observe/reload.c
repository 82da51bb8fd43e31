// SPDX-License-Identifier: BSD-3-Clause
// The state of a reload travels in the requests, so any number of clients can wait at once.
#include "control/observe/reload.h"

#include <gale/buffer.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"
#include "control/topology/value_files.h"
#include "control/worker/worker.h"
#include "dataplane/runtime/report.h"

// A round that was under way at the request may have missed it, but the next calls every task.
enum { ROUNDS_TO_REACH_ALL = 2 };

static json_t *begin(gale_worker *worker)
{
	const struct engine *engine = &worker->engine;
	const unsigned number = worker_reload(worker);
	json_t *rounds = json_array();
	for (unsigned i = 0; i < engine->lcore_count; i++)
		json_array_append_new(
			rounds,
			json_integer((json_int_t)gale_counter_get(&engine->lcores[i].stats.rounds) +
				     ROUNDS_TO_REACH_ALL));
	return json_pack("{s{ss sI so}}", "then", "verb", "reload", "number", (json_int_t)number,
			 "rounds", rounds);
}

static bool reached_all_tasks(const struct engine *engine, const json_t *rounds)
{
	for (unsigned i = 0; i < engine->lcore_count; i++)
		if (gale_counter_get(&engine->lcores[i].stats.rounds) <
		    (uint64_t)json_integer_value(json_array_get(rounds, i)))
			return false;
	return true;
}

// Frees `failure`. The tasks of a component often fail alike, and that is said once.
static void add_failure(gale_buffer *failures, char *failure)
{
	if (failure && !strstr(gale_buffer_string(failures), failure))
		gale_buffer_printf(failures, "%s%s", failures->size ? "\n" : "", failure);
	free(failure);
}

static bool any_task_reloading(struct engine *engine, unsigned number, gale_buffer *failures)
{
	bool reloading = false;
	pthread_mutex_lock(&engine->shape_lock);
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		gale_task *task = engine->tasks[id];
		char *failure = NULL;
		reloading |= task && !task->remote && reports_reloading(task, number, &failure);
		add_failure(failures, failure);
	}
	pthread_mutex_unlock(&engine->shape_lock);
	return reloading;
}

json_t *reload_handle(gale_worker *worker, const json_t *request)
{
	struct engine *engine = &worker->engine;
	const unsigned number = json_integer_value(member(request, "number"));
	if (!number)
		return begin(worker);
	if (atomic_load(&engine->halted))
		return reply_failure("the run ended during the reload: %s",
				     atomic_load(&engine->failure) ?: "it was finished");
	GALE_AUTO_BUFFER gale_buffer failures = { 0 };
	if (!reached_all_tasks(engine, member(request, "rounds")) ||
	    any_task_reloading(engine, number, &failures)) {
		engine_wake(engine);
		return json_pack("{so}", "then", json_deep_copy(request));
	}
	add_failure(&failures, worker_ignored_edit(worker));
	add_failure(&failures, value_files_edit(worker->topology));
	return failures.size ? reply_failure("%s", gale_buffer_string(&failures)) : json_object();
}

// SPDX-License-Identifier: BSD-3-Clause
// All of this runs in a signal handler, so it neither allocates nor locks.
#include "dataplane/runtime/crash.h"

#include <poll.h>
#include <unistd.h>

enum { PARK_WAIT_MS = 200, RECORD_WAIT_MS = 2000 };

_Thread_local const gale_task *crash_thread_task;
atomic_uint crash_retrials, crash_recorders;

static struct crash_suspects suspects;
static atomic_bool published;

const struct crash_suspects *crash_poll(void)
{
	return atomic_load(&published) ? &suspects : NULL;
}

static const struct lcore *own_lcore(const struct engine *engine)
{
	for (unsigned i = 0; engine && i < engine->lcore_count; i++)
		if (gale_counter_get(&engine->lcores[i].tid) == (uint64_t)gettid())
			return &engine->lcores[i];
	return NULL;
}

const gale_task *crash_task(const struct engine *engine)
{
	const struct lcore *lcore = own_lcore(engine);
	return lcore ? engine_task(engine, gale_counter_get(&lcore->running)) : crash_thread_task;
}

static void add_suspect(uint64_t root)
{
	for (unsigned i = 0; i < suspects.count; i++)
		if (suspects.roots[i] == root)
			return;
	if (root && suspects.count < GALE_COUNT(suspects.roots))
		suspects.roots[suspects.count++] = root;
}

void crash_record(struct engine *engine)
{
	// A callback other than execute, such as a tick, has no rows to blame.
	const gale_task *task = own_lcore(engine) ? crash_task(engine) : NULL;
	if (!task || !task->tokens || !atomic_load(&crash_recorders))
		return;
	for (unsigned row = 0; row < task->current_rows; row++)
		add_suspect(task->tokens[row].root);
	if (!suspects.count)
		return;
	atomic_store(&engine->parking, true);
	engine_wake(engine);
	for (int ms = 0;
	     ms < PARK_WAIT_MS && atomic_load(&engine->parked) + 1 < engine->lcore_count; ms++)
		poll(NULL, 0, 1);
	suspects.engine = engine;
	atomic_store(&published, true);
	for (int ms = 0; ms < RECORD_WAIT_MS && atomic_load(&crash_recorders); ms++)
		poll(NULL, 0, 1);
}

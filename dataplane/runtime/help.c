// SPDX-License-Identifier: BSD-3-Clause
// Requests for help are listed in the engine, and are taken off that list under RCU.
#include "dataplane/runtime/help.h"

#include <sys/param.h>

#include <gale/help.h>

#include "dataplane/runtime/engine.h"

// In gale_help.seen, which has the lcores that came by since the last request. It guards nothing.
static uint64_t bit_of(const struct lcore *lcore)
{
	return UINT64_C(1) << (lcore - lcore->engine->lcores) % 64;
}

bool lcore_help(struct lcore *lcore)
{
	bool worked = false;
	for (size_t i = 0; i < MOST_HELPED; i++) {
		// This pairs with the exchange in add_to_list.
		gale_help *help =
			atomic_load_explicit(&lcore->engine->helped[i], memory_order_acquire);
		if (!help)
			continue;
		if (!(__atomic_load_n(&help->seen, __ATOMIC_RELAXED) & bit_of(lcore)))
			__atomic_fetch_or(&help->seen, bit_of(lcore), __ATOMIC_RELAXED);
		worked |= help->work(help);
	}
	if (worked) {
		const int64_t start = lcore->now;
		lcore->now = gale_clock();
		gale_count(&lcore->stats.busy_ns, lcore->now - start);
	}
	return worked;
}

static size_t place_of(const struct engine *engine, const gale_help *help)
{
	size_t i = 0;
	while (i < MOST_HELPED && engine->helped[i] != help)
		i++;
	return i;
}

static bool add_to_list(struct engine *engine, gale_help *help)
{
	if (place_of(engine, help) < MOST_HELPED)
		return true;
	const size_t vacant = place_of(engine, NULL);
	return vacant < MOST_HELPED && atomic_compare_exchange_strong(&engine->helped[vacant],
								      &(gale_help *){ NULL }, help);
}

unsigned gale_help_ask(gale_task *task, gale_help *help, unsigned most)
{
	struct engine *engine = task->engine;
	if (engine->lcore_count == 1 || engine->crowded || !add_to_list(engine, help))
		return 0;
	const struct lcore *own = task_lcore(task);
	const uint64_t seen = __atomic_exchange_n(&help->seen, 0, __ATOMIC_RELAXED) & ~bit_of(own);
	unsigned helpers = __builtin_popcountll(seen);
	for (size_t i = 1; i < engine->lcore_count && helpers < most; i++) {
		struct lcore *other =
			&engine->lcores[(own - engine->lcores + i) % engine->lcore_count];
		if (atomic_load_explicit(&other->sleeping, memory_order_relaxed)) {
			lcore_wake(other);
			helpers += !(seen & bit_of(other));
		}
	}
	return MIN(helpers, most);
}

void gale_help_close(gale_task *task, gale_help *help)
{
	const size_t place = place_of(task->engine, help);
	if (place == MOST_HELPED)
		return;
	atomic_store(&task->engine->helped[place], NULL);
	gale_synchronize();
}

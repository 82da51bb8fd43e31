// SPDX-License-Identifier: BSD-3-Clause
// Pages are migrated with move_pages(2). Unlike mbind(2), it leaves no policy behind on addresses
// that the heap will later give to another task.
#include "dataplane/runtime/locality.h"

#include <numa.h>
#include <numaif.h>
#include <sys/queue.h>
#include <unistd.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

enum {
	LISTS = 256, // so that lcores rarely share a lock
	// The kernel unmaps these pages together, and an lcore that touches one waits for them all.
	PAGES_AT_ONCE = 64,
};

struct locality_extent {
	const void *data;
	size_t size;
};

struct locality_range {
	LIST_ENTRY(locality_range) link;
	struct locality_list *list;
	const gale_task *task; // only compared
	struct locality_extent extent;
};

static struct locality_list {
	OWN_CACHE_LINE pthread_mutex_t lock;
	LIST_HEAD(, locality_range) ranges;
} lists[LISTS] = { [0 ... LISTS - 1] = { PTHREAD_MUTEX_INITIALIZER } };

static bool migrates;

// A policy such as that of `numactl --membind` is the user's choice, and is left in force.
static void decide_whether_to_migrate(void)
{
	int policy;
	migrates = get_mempolicy(&policy, NULL, 0, NULL, 0) == 0 && policy == MPOL_DEFAULT &&
		   numa_num_configured_nodes() > 1;
}

static bool is_needed(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, decide_whether_to_migrate);
	return migrates;
}

struct locality_range *locality_add(const gale_task *task, const void *data, size_t size)
{
	if (!task || !is_needed() || size < (size_t)getpagesize())
		return NULL;
	struct locality_range *range = gale_alloc(1, sizeof *range);
	*range = (struct locality_range){ .list = &lists[task->id % LISTS], task, { data, size } };
	pthread_mutex_lock(&range->list->lock);
	LIST_INSERT_HEAD(&range->list->ranges, range, link);
	pthread_mutex_unlock(&range->list->lock);
	return range;
}

void locality_remove(struct locality_range *range)
{
	if (!range)
		return;
	pthread_mutex_lock(&range->list->lock);
	LIST_REMOVE(range, link);
	pthread_mutex_unlock(&range->list->lock);
	free(range);
}

// Moves each page whose middle lies in the extent, since the others are mostly another's. A page
// that is not mapped, or for which the node has no room, stays as it is.
static void migrate(const void *data, size_t size, int node)
{
	const size_t page = getpagesize();
	const uintptr_t end = (uintptr_t)data + size;
	for (uintptr_t at = ((uintptr_t)data + page / 2) / page * page; at + page / 2 < end;) {
		void *pages[PAGES_AT_ONCE];
		int nodes[PAGES_AT_ONCE], results[PAGES_AT_ONCE];
		unsigned count = 0;
		for (; count < PAGES_AT_ONCE && at + page / 2 < end; count++, at += page) {
			pages[count] = (void *)at;
			nodes[count] = node;
		}
		move_pages(0, count, pages, nodes, results, MPOL_MF_MOVE);
	}
}

// The list is copied so that the task can allocate meanwhile. If it frees a range, then at worst
// some pages of the heap go to the wrong node.
static void migrate_ranges(const gale_task *task, int node)
{
	struct locality_list *list = &lists[task->id % LISTS];
	GALE_AUTO_FREE struct locality_extent *extents = NULL;
	size_t count = 0;
	const struct locality_range *range;
	pthread_mutex_lock(&list->lock);
	LIST_FOREACH(range, &list->ranges, link)
		if (range->task == task)
			GALE_APPEND(extents, count, range->extent);
	pthread_mutex_unlock(&list->lock);
	for (size_t i = 0; i < count && !atomic_load(&task->engine->halted); i++)
		migrate(extents[i].data, extents[i].size, node);
}

static void migrate_cursor(const gale_out *cursor, int node)
{
	migrate(cursor->rows, (size_t)cursor->capacity * cursor->row_size, node);
	migrate(cursor->anchors, cursor->capacity * sizeof *cursor->anchors, node);
}

void locality_follow(const gale_task *task)
{
	const struct lcore *lcore = task_lcore(task);
	const int node = lcore && is_needed() ? numa_node_of_cpu(lcore->cpu) : -1;
	if (node < 0)
		return;
	migrate(task->state, task->type->state_size, node);
	migrate(task->stats, sizeof *task->stats, node);
	if (task->trees)
		migrate(task->trees, sizeof *task->trees, node);
	for (unsigned i = 0; i <= task->component->output_count; i++)
		migrate_cursor(&task->streams[i].cursor, node);
	// The consumer polls a ring all the time, and the producer touches it once a batch.
	for (unsigned i = 0; i < task->input_count; i++)
		migrate(task->inputs[i], edge_size(task->engine->graph), node);
	for (unsigned i = 0; i < task->verdict_count; i++)
		migrate(task->verdicts[i], edge_size(task->engine->graph), node);
	migrate_ranges(task, node);
}

void locality_follow_all(const struct engine *engine)
{
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (engine->tasks[id])
			locality_follow(engine->tasks[id]);
}

// SPDX-License-Identifier: BSD-3-Clause
// Saves a task's timeline. Watermarks are not saved: the restored sources send them again.
#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/stores/stores.h"

struct saved_gap {
	uint32_t kind;
	int64_t from, to;
};

struct saved_time {
	int64_t seen_until; // for a task that sets event time; otherwise INT64_MIN
	uint32_t steps;
	bool lost_earlier, ended;
};

// The time after a stop or after the end of input is seen after all, once the input goes on.
static bool is_open_ended(const struct gap *gap)
{
	return gap->to == INT64_MAX && gap->kind != GALE_GAP_REPEATED;
}

static gale_step save_gaps(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	for (size_t kind = 0; kind < GALE_COUNT(task->timeline.lists); kind++) {
		const struct gap_list *list = &task->timeline.lists[kind];
		for (const struct gap *gap = list->gaps; gap != list->gaps + list->count; gap++)
			if (!is_open_ended(gap))
				GALE_EMIT(out, GALE_UNANCHORED,
					  (struct saved_gap){ gap->kind, gap->from, gap->to });
	}
	return GALE_DONE;
}

static bool load_gaps(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	for (const struct saved_gap *gap = rows; count--; gap++)
		if (gap->kind <= GALE_GAP_STRAY)
			timeline_record(task, (struct gap){ gap->kind, gap->from, gap->to });
	return true;
}

static int64_t seen_until(const gale_task *task)
{
	const struct timeline *timeline = &task->timeline;
	const struct gap_list *unseen = &timeline->lists[GALE_GAP_UNSEEN];
	if (!task->component->sets_time || timeline->last_time == NEVER)
		return INT64_MIN;
	if (unseen->count && is_open_ended(&unseen->gaps[unseen->count - 1]))
		return MAX(unseen->gaps[unseen->count - 1].from, timeline->resumed_at);
	return MAX(MAX(task->promised.ns, timeline->resumed_at),
		   timeline->has_rows ? gale_after(timeline->last_time, 1) : INT64_MIN);
}

static gale_step save_time(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	const struct timeline *timeline = &task->timeline;
	GALE_EMIT(out, GALE_UNANCHORED,
		  (struct saved_time){ seen_until(task), timeline->steps, timeline->lost_earlier,
				       task_has_ended(task) });
	return GALE_DONE;
}

static bool load_time(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	struct timeline *timeline = &task->timeline;
	for (const struct saved_time *time = rows; count--; time++) {
		timeline->resumed_at = MAX(timeline->resumed_at, time->seen_until);
		timeline->steps = MAX(timeline->steps, time->steps);
		timeline->lost_earlier |= time->lost_earlier;
		task->stores->had_ended &= time->ended;
	}
	timeline->start_reported |= task->stores->hooks.replays;
	return true;
}

static const gale_store time_stores[] = {
	{ "gale.gaps", .schema = GALE_FIELDS(struct saved_gap, kind, from, to),
	  .routing = GALE_TO_ALL, .save = save_gaps, .load = load_gaps },
	{ "gale.time",
	  .schema = GALE_FIELDS(struct saved_time, seen_until, steps, lost_earlier, ended),
	  .routing = GALE_TO_ALL, .save = save_time, .load = load_time },
};

void time_stores_add(gale_task *task)
{
	for (size_t i = 0; i < GALE_COUNT(time_stores); i++)
		stores_add(task, time_stores[i])->of_engine = true;
}

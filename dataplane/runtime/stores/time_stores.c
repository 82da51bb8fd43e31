// SPDX-License-Identifier: BSD-3-Clause
// Saves a task's timeline. Watermarks are not saved: the restored sources send them again.
// A task that ended early may have missed a step back, so only the latest timeline is loaded.
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/stores/stores.h"

struct saved_gap {
	uint32_t kind, steps;
	int64_t from, to;
};

struct saved_time {
	int64_t seen_until; // for a task that sets event time; otherwise INT64_MIN
	int64_t greatest_input, stray_from, left_watermark;
	uint64_t left_inputs;
	uint32_t steps;
	bool lost_earlier, takes_strays, ended;
	bool start_cut; // and no row has come since, by whose time the gap would end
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
		if (kind == GALE_GAP_PARTLY_UNSEEN)
			continue; // TIMELINE_BOUNDED_UNSEEN has those that last
		for (const struct gap *gap = list->gaps; gap && gap != list->gaps + list->count;
		     gap++)
			if (!is_open_ended(gap))
				GALE_EMIT(out, GALE_UNANCHORED,
					  (struct saved_gap){ gap->kind, task->timeline.steps,
							      gap->from, gap->to });
	}
	return GALE_DONE;
}

static bool load_gaps(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	for (const struct saved_gap *gap = rows; count--; gap++)
		if (gap->kind <= GALE_GAP_PARTLY_UNSEEN && gap->steps == task->timeline.steps)
			timeline_record(task, (struct gap){ gap->kind, gap->from, gap->to });
	return true;
}

static int64_t seen_until(const gale_task *task)
{
	const struct timeline *timeline = &task->timeline;
	const struct gap_list *unseen = &timeline->lists[GALE_GAP_UNSEEN];
	if (!task->component->sets_time || timeline->last_time == NEVER)
		return INT64_MIN;
	if (gap_list_is_open_ended(unseen))
		return MAX(unseen->gaps[unseen->count - 1].from, timeline->resumed_at);
	return MAX(MAX(task->promised.ns, timeline->resumed_at),
		   timeline->has_rows ? gale_after(timeline->last_time, 1) : INT64_MIN);
}

static gale_step save_time(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	const struct timeline *timeline = &task->timeline;
	struct saved_time time = {
		.seen_until = seen_until(task),
		.greatest_input = timeline->greatest_input,
		.stray_from = timeline->stray_from,
		.left_watermark = timeline->left_watermark,
		.left_inputs = timeline->left_inputs,
		.steps = timeline->steps,
		.lost_earlier = timeline->lost_earlier,
		.takes_strays = timeline->takes_strays,
		.start_cut = timeline->start_cut && !timeline->has_rows,
		.ended = task_has_ended(task) || stores_stay_ended(task),
	};
	for (unsigned i = 0; i < task->input_count; i++)
		time.greatest_input = MAX(time.greatest_input, task->inputs[i]->watermark.ns);
	GALE_EMIT(out, GALE_UNANCHORED, time);
	return GALE_DONE;
}

static bool load_time(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	struct timeline *timeline = &task->timeline;
	for (const struct saved_time *time = rows; count--; time++) {
		timeline->start_cut |= time->start_cut;
		timeline->lost_earlier |= time->lost_earlier;
		task->stores->had_ended &= time->ended;
		if (time->steps > timeline->steps) {
			timeline_init(timeline);
			timeline->steps = time->steps;
			timeline->takes_strays = false;
			timeline->left_inputs = 0;
		}
		if (time->steps < timeline->steps)
			continue;
		timeline->resumed_at = MAX(timeline->resumed_at, time->seen_until);
		timeline->greatest_input = MAX(timeline->greatest_input, time->greatest_input);
		timeline_leave_inputs(timeline, time->left_inputs, time->left_watermark);
		if (time->takes_strays && task->component->input_count > 1)
			timeline_take_strays(task, time->stray_from);
	}
	timeline->start_reported |= task->stores->hooks.replays;
	return true;
}

static const gale_store time_stores[] = {
	{ "gale.time",
	  .schema = GALE_FIELDS(struct saved_time, seen_until, greatest_input, stray_from,
				left_watermark, left_inputs, steps, lost_earlier, takes_strays,
				ended, start_cut),
	  .routing = GALE_TO_ALL, .save = save_time, .load = load_time },
	{ "gale.gaps", .schema = GALE_FIELDS(struct saved_gap, kind, steps, from, to),
	  .routing = GALE_TO_ALL, .save = save_gaps, .load = load_gaps },
};

void time_stores_add(gale_task *task)
{
	for (size_t i = 0; i < GALE_COUNT(time_stores); i++)
		stores_add(task, time_stores[i])->of_engine = true;
}

int64_t time_stores_seen_until(const char *store, const gale_schema *schema, const void *row)
{
	const gale_field *field =
		strcmp(store, "gale.time") == 0 ? gale_schema_find(schema, "seen_until") : NULL;
	return field ? *(const int64_t *)gale_field_in(row, field) : INT64_MIN;
}

// SPDX-License-Identifier: BSD-3-Clause
// The `aggregate` bolt (docs/aggregate.md). With several tasks it has two stages. The first runs
// beside each source task and pre-aggregates its rows; the second merges the partial rows by key.
#include <math.h>
#include <sys/param.h>

#include "aggregator.h"

#define SHORTEST (10 * GALE_MICROSECOND)
#define OPTION(...) GALE_OPTION(struct aggregate_plan, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(by, LIST, "fields that make the key; without any, all rows are one group"),
	OPTION(compute, MAP,
	       "NAME: count, sum(F), min(F), max(F), or(F), mean(F), rate, rate(F), "
	       "quantile(F, 0.99) or distinct(F, ...); by default {count: count}"),
	OPTION(window, DURATION, "length of a window; without one, the whole input",
	       .min = SHORTEST),
	OPTION(slide, DURATION, "how often a window starts; by default its length",
	       .min = SHORTEST),
	OPTION(clock, BOOL, "go by the time at which rows are processed, and not by event time"),
	OPTION(rows, INTEGER, "ends a key's record at this many rows", .min = 1),
	OPTION(idle, DURATION, "ends a key's record this long after its last row", .min = SHORTEST),
	OPTION(max_age, DURATION, "ends a key's record this long after its first row",
	       .min = SHORTEST),
};

// A live run goes on when memory is full, so its keys would otherwise take the whole budget and
// leave nothing for sketches, for merging sliding windows or for other components. 0 is no limit.
static size_t key_memory_limit(const struct aggregator *self)
{
	size_t whole = gale_budget(self->task) / gale_task_count(self->task);
	if (!self->plan->live || self->first_stage)
		return 0;
	return whole / 4 * (self->plan->has_sketches || self->plan->span > 1 ? 1 : 3);
}

static bool prepare_stage(gale_task *task, bool first_stage)
{
	struct aggregator *self = gale_state(task);
	const struct aggregate_plan *plan = gale_options(task);
	bool merging = plan->two_stages && !first_stage;
	*self = (struct aggregator){
		.task = task,
		.plan = plan,
		.mode = plan->records ? &records_mode : &windows_mode,
		.state_size = plan->state_size,
		.first_stage = first_stage,
		.by_clock = (plan->window || plan->records) && !plan->time && !merging,
		.tracked = gale_is_tracked(task),
		.watermark = INT64_MIN,
		.previous_watermark = INT64_MIN,
		.first_time = gale_now().ns,
		.late_rows = gale_counter_new(task, "late"),
		.overflow_rows = gale_counter_new(task, "overflow"),
	};
	// The first stage may overdraw, because it emits its state early when that grows too large.
	self->key_account = (gale_account){ task, key_memory_limit(self), .overdraw = first_stage };
	self->key_account.eager_huge_pages = !plan->live && !plan->window;
	self->sketch_account = self->key_account;

	key_layout_init(&self->key, plan, gale_input(task));
	row_layout_init(&self->input, merging ? PARTIAL_ROWS : USER_ROWS, gale_input(task), plan,
			&self->key);
	row_layout_init(&self->partial, PARTIAL_ROWS, &plan->partial, plan, &self->key);
	row_layout_init(&self->output, first_stage ? PARTIAL_ROWS : RESULT_ROWS,
			gale_output(task, 0), plan, &self->key);
	self->mode->open(self);
	if (self->by_clock && plan_needs_time(plan))
		gale_wake(task);
	return true;
}

static bool prepare_partial(gale_task *task)
{
	return prepare_stage(task, true);
}

static bool prepare(gale_task *task)
{
	return prepare_stage(task, false);
}

static void cleanup(gale_task *task)
{
	struct aggregator *self = gale_state(task);
	self->mode->close(self);
	gale_buffer_free(&self->key_buffer);
	gale_buffer_free(&self->row_buffer);
}

bool aggregator_advance(struct aggregator *self, gale_time time)
{
	if (time.ns <= self->watermark)
		return false;
	int64_t before = self->watermark;
	self->watermark = time.ns;
	if (!self->mode->advance(self))
		return false;
	self->previous_watermark = before;
	return true;
}

void aggregator_restart(struct aggregator *self)
{
	self->watermark = self->previous_watermark = INT64_MIN;
	self->flushing = self->stepping = false;
	self->mode->restart(self);
}

static void watermark(gale_task *task, gale_time time)
{
	struct aggregator *self = gale_state(task);
	if (!self->by_clock && aggregator_advance(self, time))
		gale_wake(task);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct aggregator *self = gale_state(task);
	if (self->by_clock && wall_clock_follow(self))
		gale_wake(task);
	if (self->stepping)
		return 0;
	self->has_rows = true;
	// Input continues while a window closes, but waits if windows open faster than they close.
	if (self->previous_watermark != INT64_MIN && self->mode->is_behind(self))
		return 0;
	// Merging a sketch can take microseconds, so fewer rows are taken at once.
	if (self->plan->has_sketches && self->input.form == PARTIAL_ROWS)
		count = MIN(count, 4 * aggregator_step(self));
	return self->mode->add(self, rows, count) ? count : 0;
}

static gale_step resume(gale_task *task)
{
	struct aggregator *self = gale_state(task);
	if (self->by_clock && plan_needs_time(self->plan))
		wall_clock_poll(self);
	if (!self->mode->work(self))
		return GALE_BUSY;
	if (self->stepping)
		wall_clock_finish_step(self);
	return GALE_WAITING;
}

// A total without a key has one row even if there was no input, and all its results are zero.
static void emit_empty_total(struct aggregator *self)
{
	const struct aggregate_plan *plan = self->plan;
	if (self->has_rows || self->first_stage || plan->by.count || plan->window ||
	    plan->records || gale_task_index(self->task) > 0)
		return;
	self->has_rows = true;
	gale_out out = gale_out_begin(self->task, 0);
	char *row = memset(gale_emit(&out, GALE_UNANCHORED), 0, out.row_size);
	for (unsigned i = 0; i < plan->result_count; i++)
		if (plan->results[i].kind == GALE_DOUBLE && plan->results[i].function != SUM)
			write_constant(&self->output, self->output.values[i], &(double){ NAN },
				       sizeof(double), row, 1);
	write_marks(&self->output, false,
		    gale_coverage_of(self->task, (gale_time){ INT64_MIN }, (gale_time){ INT64_MAX })
			    .lossy,
		    row, 1);
	gale_out_end(&out);
}

static gale_step flush(gale_task *task)
{
	struct aggregator *self = gale_state(task);
	const gale_flush_kind reason = gale_flush_reason(task);
	if (reason == GALE_FLUSH_STEP && !plan_needs_time(self->plan)) {
		aggregator_restart(self);
		return GALE_DONE;
	}
	if (self->by_clock && !self->flushing && (self->plan->live || gale_stop_requested(task)))
		gale_report_gap(task, GALE_GAP_UNSEEN, gale_now(), (gale_time){ INT64_MAX });
	self->flushing = true;
	if (!self->mode->work(self))
		return GALE_BUSY;
	self->flushing = false;
	if (reason == GALE_FLUSH_STEP)
		aggregator_restart(self);
	else if (reason == GALE_FLUSH_END)
		emit_empty_total(self);
	return GALE_DONE;
}

// The new tasks may overdraw meanwhile, since the old ones keep their memory until all are done.
static bool migrate(gale_task *task)
{
	struct aggregator *self = gale_state(task);
	for (unsigned i = 0; i < gale_heir_count(task); i++) {
		struct aggregator *target = gale_state(gale_heir(task, i));
		target->key_account.overdraw = target->sketch_account.overdraw = true;
	}
	self->mode->migrate(self);
	for (unsigned i = 0; i < gale_heir_count(task); i++) {
		struct aggregator *target = gale_state(gale_heir(task, i));
		target->key_account.overdraw = target->sketch_account.overdraw =
			target->first_stage;
		if (self->watermark > target->watermark) {
			target->watermark = self->watermark;
			target->clock_read_at = self->clock_read_at;
		}
		target->has_rows |= self->has_rows;
		gale_wake(target->task);
	}
	return true;
}

#define STAGE_CALLBACKS                                                                            \
	.state_size = sizeof(struct aggregator), .cleanup = cleanup, .execute = execute,           \
	.watermark = watermark, .resume = resume, .flush = flush, .migrate = migrate

static void declare_clock(gale_node *node, const struct aggregate_plan *plan)
{
	if ((plan->window || plan->records) && !plan->time)
		gale_declare_traits(node, GALE_SETS_TIME);
}

static bool declare_partial(gale_node *node, void *own_options)
{
	struct aggregate_plan *plan = own_options;
	if (!plan_read_input(plan, node))
		return false;
	gale_declare_stream(node, "default", &plan->partial);
	declare_clock(node, plan);
	return true;
}

GALE_BOLT(partial_aggregate, .traits = GALE_REPLICATED | GALE_UNORDERED, .declare = declare_partial,
	  .prepare = prepare_partial, STAGE_CALLBACKS);

static bool declare(gale_node *node, void *own_options)
{
	struct aggregate_plan *plan = own_options;
	if (!plan_check_options(plan, node))
		return false;
	unsigned senders = gale_offered_tasks(node);
	// Each task would merge its own share of several inputs, so where those are out of order,
	// records would depend on the number of tasks.
	const bool merges = plan->records && !plan->live && gale_offered_inputs(node) > 1;
	unsigned tasks = gale_declare_parallelism(node, plan->by.count && !merges ? senders : 1);
	// Where a record ends depends on all earlier rows of its key, so records have one stage.
	gale_declare_traits(node, plan->records ? GALE_ORDERED : GALE_UNORDERED);
	plan->two_stages = !plan->records && (tasks > 1 || senders > 1 || gale_spans_workers(node));
	if (plan->two_stages) {
		if (!gale_declare_stage(node, "partial", &partial_aggregate_bolt))
			return false;
		gale_use_all(node);
	} else if (plan_read_input(plan, node)) {
		declare_clock(node, plan);
	} else {
		return false;
	}
	return gale_declare_key(node, "by", plan->by) && plan_declare_output(plan, node);
}

GALE_BOLT(aggregate, .traits = GALE_REORDERS,
	  .help = "Counts, sums and sketches by key, over all input or in windows",
	  .options = GALE_OPTIONS(struct aggregate_plan, options), .declare = declare,
	  .prepare = prepare, STAGE_CALLBACKS);
GALE_EXPORT(aggregate_bolt)

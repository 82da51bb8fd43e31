// SPDX-License-Identifier: BSD-3-Clause
// The `aggregate` bolt (docs/reference/aggregate.md). With several tasks it has two stages. The
// first runs beside each source task and pre-aggregates its rows; the second merges the partial
// rows by key.
#include <sys/param.h>

#include <gale/deal.h>

#include "../join/sort.h"
#include "aggregator.h"

#define OPTION(...) GALE_OPTION(struct aggregate_plan, __VA_ARGS__)
#define WINDOW_OPTION(name, help)                                                                  \
	{                                                                                          \
#name, GALE_OPTION_TEXT, offsetof(struct aggregate_plan, given.name), help         \
	}

static const gale_option options[] = {
	OPTION(by, LIST, "fields that make the key; without any, all rows are one group"),
	OPTION(compute, MAP,
	       "NAME: count, sum(F), min(F), max(F), or(F), mean(F), rate, rate(F), "
	       "stddev(F), stddev_pop(F), quantile(F, 0.99), exact_quantile(F, 0.99), "
	       "distinct(F, ...), exact_distinct(F, ...), first(F), last(F), "
	       "min_by(F, BY, ...) or max_by(F, BY, ...); "
	       "by default {count: count}"),
	WINDOW_OPTION(
		window,
		"length of a window, such as 1s, 1d, 1w or 1mo; without one, the whole input"),
	WINDOW_OPTION(slide, "how often a window starts; by default its length"),
	WINDOW_OPTION(time_zone, "whose midnights begin days, weeks and months; by default UTC"),
	OPTION(fill, DURATION,
	       "for this long after a key's last row, its empty windows give rows of zeros",
	       .min = SHORTEST_PERIOD),
	OPTION(count_empty, BOOL,
	       "each window of the input in which a key has no row counts as a row of zeros"),
	OPTION(overflow, BOOL,
	       "on files too, sum up the keys that do not fit in memory instead of failing"),
	OPTION(clock, BOOL, "go by the time at which rows are processed, and not by event time"),
	OPTION(rows, INTEGER, "ends a key's record at this many rows", .min = 1),
	OPTION(idle, DURATION, "ends a key's record this long after its last row",
	       .min = SHORTEST_PERIOD),
	OPTION(max_age, DURATION, "ends a key's record this long after its first row",
	       .min = SHORTEST_PERIOD),
};

// Where the run goes on when memory is full, the keys would otherwise take the whole budget and
// leave nothing for sketches, for merging sliding windows or for other components. 0 is no limit.
static size_t key_memory_limit(const struct aggregator *self)
{
	size_t whole = gale_budget(self->task) / gale_task_count(self->task);
	if (!self->plan->overflow || self->first_stage)
		return 0;
	return whole / 4 * (self->plan->has_sketches || self->plan->periods.span > 1 ? 1 : 3);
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
		.by_clock = (plan->windowed || plan->records) && !plan->time && !merging,
		.tracked = gale_is_tracked(task),
		.down_since = INT64_MAX,
		.watermark = INT64_MIN,
		.previous_watermark = INT64_MIN,
		.first_time = gale_now().ns,
		.empty_state = gale_alloc(1, plan->state_size),
		.late_rows = gale_counter_new(task, "late"),
		.overflow_rows = gale_counter_new(task, "overflow"),
	};
	// The first stage may overdraw, because it emits its state early when that grows too large.
	self->key_account = (gale_account){ task, key_memory_limit(self), .overdraw = first_stage };
	self->key_account.eager_huge_pages = !plan->live && !plan->windowed;
	self->sketch_account = self->key_account;

	key_layout_init(&self->key, plan->by, gale_input(task));
	row_layout_init(&self->input, merging ? PARTIAL_ROWS : USER_ROWS, gale_input(task), plan,
			&self->key);
	row_layout_init(&self->partial, PARTIAL_ROWS, &plan->partial, plan, &self->key);
	row_layout_init(&self->output, first_stage ? PARTIAL_ROWS : RESULT_ROWS,
			gale_output(task, 0), plan, &self->key);
	aggregator_keep_progress(self);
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
	free(self->empty_state);
	free((void *)self->prefixed_schema.fields);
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
	wall_clock_report_downtime(self);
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
	if (self->has_rows || self->first_stage || plan->by.count || plan->windowed ||
	    plan->records || gale_task_index(self->task) > 0)
		return;
	self->has_rows = true;
	gale_out out = gale_out_begin(self->task, 0);
	char *row = memset(gale_emit(&out, GALE_UNANCHORED), 0, out.row_size);
	write_empty_results(plan, &self->output, row, 1);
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
	// The next run goes on with open windows and records. A total would never be seen.
	if (reason == GALE_FLUSH_SAVED && (self->plan->windowed || self->plan->records))
		return GALE_DONE;
	wall_clock_report_downtime(self);
	// State that does not depend on time outlasts a step, but the last watermark must go first.
	const bool empties = reason != GALE_FLUSH_STEP || plan_needs_time(self->plan);
	if (empties && self->by_clock && !self->flushing &&
	    (self->plan->live || gale_stop_requested(task)))
		gale_report_gap(task, GALE_GAP_UNSEEN, gale_now(), (gale_time){ INT64_MAX });
	self->flushing = empties;
	if (!self->mode->work(self))
		return GALE_BUSY;
	self->flushing = false;
	if (reason == GALE_FLUSH_STEP)
		aggregator_restart(self);
	else if (reason != GALE_FLUSH_TREES)
		emit_empty_total(self);
	return GALE_DONE;
}

#define STAGE_CALLBACKS                                                                            \
	.state_size = sizeof(struct aggregator), .cleanup = cleanup, .execute = execute,           \
	.watermark = watermark, .resume = resume, .flush = flush

static void declare_clock(gale_node *node, const struct aggregate_plan *plan)
{
	if ((plan->windowed || plan->records) && !plan->time)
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

// Every task of both stages pays for each window, which costs as much as a hundred rows. Few rows
// also share few keys, so that a first stage would pass nearly all of them on.
static bool has_sparse_windows(const gale_node *node, const struct aggregate_plan *plan)
{
	enum { FEWEST_ROWS = 500 };
	if (!plan->windowed || plan->clock || gale_offered_tasks(node) == 1 ||
	    gale_spans_workers(node))
		return false;
	const double rows = gale_offered_rate(node) * (double)plan->periods.length / GALE_SECOND;
	return rows > 0 && rows < FEWEST_ROWS;
}

static bool declare(gale_node *node, void *own_options)
{
	struct aggregate_plan *plan = own_options;
	if (!plan_check_options(plan, node) ||
	    (plan->records && !sort_declare_before(node, plan->by)))
		return false;
	const bool sparse = has_sparse_windows(node, plan);
	const unsigned senders = sparse ? 1 : gale_offered_tasks(node);
	// Each task would merge its own share of several inputs, so where those are out of order,
	// records would depend on the number of tasks.
	const bool merges = plan->records && !plan->live && gale_offered_inputs(node) > 1;
	// For records, one task reads the files. Sending a row to another core takes it longer than
	// adding it to its record does.
	const bool one_reads =
		plan->records && gale_offered_stored(node) && !gale_offered_order(node);
	plan->task_key =
		plan->fill || plan->count_empty ? (gale_list){ 0 } : plan->by; // see empty.c
	unsigned tasks = gale_declare_parallelism(
		node, plan->task_key.count && !merges && !one_reads ? senders : 1);
	// Where a record ends depends on all earlier rows of its key, so records have one stage.
	// Sparse windows ask for order too, or two readers would keep thousands of them open.
	gale_declare_traits(node, plan->records          ? GALE_ORDERED
				  : sparse && tasks == 1 ? 0
							 : GALE_UNORDERED);
	// After a bolt that reorders, one task sends all rows of a key, so there is nothing to
	// merge.
	if (plan->records && gale_offered_order(node) &&
	    gale_schema_event_time(gale_offered(node, 0)))
		gale_declare_traits(node, GALE_UNORDERED);
	// count_empty needs the time of each row, which a partial row does not have.
	plan->two_stages = !plan->records && !plan->count_empty &&
			   (tasks > 1 || senders > 1 || gale_spans_workers(node));
	if (plan->two_stages) {
		if (!gale_declare_stage(node, "partial", &partial_aggregate_bolt))
			return false;
		gale_use_all(node);
	} else if (plan_read_input(plan, node)) {
		declare_clock(node, plan);
	} else {
		return false;
	}
	// A pick's views lie in an arena, which pads them. A key's, and a record's reason, do not.
	if (!plan->has_view_keys && !plan->records)
		gale_declare_traits(node, GALE_PADDED);
	return gale_declare_key(node, "by", plan->by) &&
	       gale_declare_key(node, "by", plan->task_key) && plan_declare_output(plan, node);
}

static void release(void *own_options)
{
	gale_calendar_free(((struct aggregate_plan *)own_options)->periods.calendar);
}

GALE_BOLT(aggregate, .traits = GALE_REORDERS,
	  .help = "Counts, sums and sketches by key, over all input or in windows",
	  .options = GALE_OPTIONS(struct aggregate_plan, options), .declare = declare,
	  .release = release, .prepare = prepare, STAGE_CALLBACKS);
GALE_EXPORT(aggregate_bolt)

// SPDX-License-Identifier: BSD-3-Clause
// The `top` bolt: the largest rows of each window, in order (docs/aggregate.md).
#include <stdlib.h>
#include <sys/param.h>

#include <gale/gale.h>
#include <gale/value.h>

#include "ranking.h"
#include "times.h"
#include "window_queue.h"

enum {
	ROWS_A_STEP = 32, // between calls of gale_should_yield
	// A live run keeps this many windows, and rows of each, even when the budget is used up.
	MIN_LIVE_WINDOWS = 100,
	MIN_LIVE_ROWS = 1000,
};
#define AT_THE_END (INT64_MAX - 1) // the due time of a window that only a flush closes

struct top_options {
	gale_list by;
	int64_t n;
	bool smallest;
	int64_t window;
};

static const gale_option options[] = {
	GALE_OPTION(struct top_options, by, LIST,
		    "fields to rank by; ties go by the other fields, ascending", .required = true),
	GALE_OPTION(struct top_options, n, INTEGER, "rows to keep of each window; 0 sorts them all",
		    .fallback = "10"),
	GALE_OPTION(struct top_options, smallest, BOOL, "rank the smallest first"),
	GALE_OPTION(struct top_options, window, DURATION,
		    "length of a window; by default the input's own, or else the whole input",
		    .min = 10 * GALE_MICROSECOND),
};

struct top_window {
	struct ranking ranking;
	int64_t due;
	gale_hold hold;
};

struct top {
	struct rank_order order;
	const gale_field *time, *late, *behind; // or NULL
	int64_t length; // of a window
	size_t limit;
	bool live, tracked;

	gale_account account;
	struct window_queue open;
	int64_t passed, passed_before; // windows before this one are due; and its previous value
	int64_t flushed; // the window that flushes have brought time to
	struct top_window *closing;
	bool emitted; // the rows of `closing` are out, and only its memory remains to be freed
	gale_counter *left_out;
};

static bool declare(gale_node *node, void *own_options)
{
	const struct top_options *own = own_options;
	if (own->n < 0)
		return gale_refuse(node, "n", "expected a number of rows, or 0 for all");
	if (!own->by.count || own->by.count > MOST_RANKED_FIELDS)
		return gale_refuse(node, "by", "expected 1 to %d fields", MOST_RANKED_FIELDS);
	for (size_t i = 0; i < own->by.count; i++)
		if (!gale_use(node, "by", own->by.items[i]))
			return false;
	if (own->window && !gale_schema_event_time(gale_offered(node, 0)))
		return gale_refuse(
			node, "window",
			"the input has no event time to cut windows by; put an aggregate "
			"with a window before this");
	gale_use_all(node);
	if (own->window) {
		gale_use(node, NULL, gale_schema_event_time(gale_offered(node, 0))->name);
		gale_use_role(node, GALE_ROLE_BEHIND);
	}
	gale_declare_passthrough(node, "default");
	gale_declare_parallelism(node, 1);
	return gale_declare_key(node, "by", (gale_list){ 0 });
}

static bool prepare(gale_task *task)
{
	const struct top_options *own = gale_options(task);
	const gale_schema *input = gale_input(task);
	struct top *top = gale_state(task);
	*top = (struct top){
		.order = { .schema = input,
			   .ties = input,
			   .count = own->by.count,
			   .smallest = own->smallest },
		.time = own->window ? gale_schema_event_time(input)
				    : gale_schema_role(input, GALE_ROLE_WINDOW),
		.late = gale_schema_role(input, GALE_MARK_LATE),
		.behind = gale_schema_role(input, GALE_ROLE_BEHIND),
		.length = own->window ?: 1,
		.limit = own->n ? (size_t)own->n : SIZE_MAX,
		.live = gale_is_live(task),
		.tracked = gale_is_tracked(task),
		.account = { task },
		.passed = INT64_MIN,
		.passed_before = INT64_MIN,
		.flushed = INT64_MIN,
		.left_out = gale_counter_new(task, "overflow"),
	};
	for (size_t i = 0; i < own->by.count; i++)
		top->order.ranked[i] = gale_schema_find(input, own->by.items[i]);
	if (top->behind && top->behind->unused)
		top->behind = NULL;
	for (unsigned i = 0; i < input->count; i++)
		top->order.has_views |= gale_kind_is_view(input->fields[i].kind);
	return true;
}

static void free_window(struct top *top, struct top_window *window)
{
	gale_arena_clear(&window->ranking.arena);
	gale_refund(&top->account, sizeof(*window) + WINDOW_QUEUE_ITEM_BYTES);
	free(window);
}

static void cleanup(gale_task *task)
{
	struct top *top = gale_state(task);
	for (struct top_window *window; (window = window_queue_take_first(&top->open));)
		free_window(top, window);
	if (top->closing)
		free_window(top, top->closing);
	window_queue_free(&top->open);
}

static int64_t load(const void *row, const gale_field *field)
{
	return field ? gale_load_integer(field->kind, gale_field_in(row, field)) : 0;
}

// Late rows are ranked separately. Those from files wait for the end of input, since their order
// relative to other tasks' watermarks differs from run to run.
static struct period period_for(const struct top *top, const void *row)
{
	if (!top->time)
		return (struct period){ .due = AT_THE_END };
	int64_t time = load(row, top->time);
	int64_t index = top->length == 1 ? time : period_of(time, top->length);
	uint64_t behind = (uint64_t)load(row, top->behind);
	bool late = index < top->passed || load(row, top->late) ||
		    (behind && period_of(time_after(time, behind), top->length) > index);
	int64_t due = late && !top->live ? AT_THE_END : MIN(MAX(index, top->passed), AT_THE_END);
	return (struct period){ .due = due, .late = late, .index = index };
}

static struct top_window *window_for(struct top *top, struct period period)
{
	struct top_window *window = window_queue_find(&top->open, period);
	if (window)
		return window;
	top->account.overdraw = top->live && top->open.count < MIN_LIVE_WINDOWS;
	if (!gale_charge(&top->account, sizeof(*window) + WINDOW_QUEUE_ITEM_BYTES))
		return NULL;
	window = gale_alloc(1, sizeof(*window));
	window->ranking = (struct ranking){ &top->order, { &top->account }, top->limit };
	window->due = period.due;
	if (window_queue_add(&top->open, period, window))
		return window;
	free_window(top, window);
	return NULL;
}

// When the budget is used up, a live run lowers the limit to the number of rows that it holds.
static bool offer(gale_task *task, struct top *top, struct ranking *ranking, const void *row)
{
	bool full = ranking->count == ranking->limit;
	top->account.overdraw = top->live && (full || ranking->count < MIN_LIVE_ROWS);
	if (full && ranking->limit < top->limit)
		gale_count(top->left_out, 1);
	if (ranking_offer(ranking, row))
		return true;
	if (!top->live || top->account.overdraw)
		return false;
	gale_warn(task, "the memory budget has room for only the first %zu rows of a window",
		  ranking->count);
	ranking->limit = ranking->count;
	return offer(task, top, ranking, row);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct top *top = gale_state(task);
	// Input must not make windows faster than they are closed.
	if (window_queue_first_due(&top->open) < top->passed_before)
		return 0;
	const char *row = rows;
	for (unsigned i = 0; i < count; i++, row += top->order.schema->size) {
		struct top_window *window = window_for(top, period_for(top, row));
		if (!window || !offer(task, top, &window->ranking, row))
			return gale_abort_over_budget(task, "keep fewer rows");
		if (top->tracked) {
			gale_hold_rows(task, &window->hold, i, 1);
			gale_hold_patiently(task, window->hold);
		}
	}
	return count;
}

static void watermark(gale_task *task, gale_time time)
{
	struct top *top = gale_state(task);
	if (!top->time || !top->time->event_time)
		return;
	int64_t passed = MIN(period_of(time.ns, top->length), AT_THE_END);
	if (passed > top->passed) {
		top->passed_before = top->passed;
		top->passed = passed;
		gale_wake(task);
	}
}

// Sorts, emits or frees a little of the closing window.
static void close_some(gale_task *task, struct top *top, gale_out *out)
{
	struct top_window *window = top->closing;
	if (top->emitted) {
		if (gale_arena_dismantle(&window->ranking.arena)) {
			free_window(top, window);
			top->closing = NULL;
			top->emitted = false;
		}
		return;
	}
	if (!ranking_sort_some(&window->ranking))
		return;
	gale_anchor anchor = gale_anchor_to(task, &window->hold, 1);
	for (unsigned i = 0; i < ROWS_A_STEP && !top->emitted; i++) {
		const void *row = ranking_take(&window->ranking);
		if (row)
			memcpy(gale_emit(out, anchor), row, top->order.schema->size);
		top->emitted = !row;
	}
	if (top->emitted) {
		gale_out_end(out);
		gale_ack(task, window->hold);
	}
}

static void advance_time(gale_task *task, const struct top *top, gale_out *out)
{
	gale_out_end(out);
	int64_t due = top->closing ? top->closing->due : window_queue_first_due(&top->open);
	// After a flush that only frees trees, more input may come, so it does not advance time.
	const bool at_end = gale_flush_reason(task) != GALE_FLUSH_TREES;
	int64_t reported = MIN(due, at_end ? MAX(top->passed, top->flushed) : top->passed);
	if (reported != INT64_MIN)
		gale_advance(task, (gale_time){ period_start(reported, top->length) });
}

static void note_flushed(const gale_task *task, struct top *top, int64_t window)
{
	const gale_time from = { period_start(window, top->length) },
			to = { period_start(window + 1, top->length) };
	const int64_t after = window_after_flush(task, window, gale_coverage_of(task, from, to));
	top->flushed = MAX(top->flushed, after);
}

// Returns true once all windows that are due before `bound` have been emitted.
static bool close_windows(gale_task *task, int64_t bound)
{
	struct top *top = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	bool more;
	while ((more = top->closing || window_queue_first_due(&top->open) < bound)) {
		if (!top->closing) {
			top->closing = window_queue_take_first(&top->open);
			// Late rows come after all others.
			if (top->closing->due == AT_THE_END)
				advance_time(task, top, &out);
			else if (bound == INT64_MAX)
				note_flushed(task, top, top->closing->due);
		}
		close_some(task, top, &out);
		if (gale_out_blocked(&out) || gale_should_yield(task))
			break;
	}
	advance_time(task, top, &out);
	return !more;
}

static gale_step resume(gale_task *task)
{
	const struct top *top = gale_state(task);
	return close_windows(task, top->passed) ? GALE_WAITING : GALE_BUSY;
}

static gale_step flush(gale_task *task)
{
	struct top *top = gale_state(task);
	const bool step = gale_flush_reason(task) == GALE_FLUSH_STEP;
	if (step && !(top->time && top->time->event_time))
		return GALE_DONE;
	if (!close_windows(task, INT64_MAX))
		return GALE_BUSY;
	if (step)
		top->passed = top->passed_before = top->flushed = INT64_MIN;
	return GALE_DONE;
}

GALE_BOLT(top, .help = "The largest rows of each window, or of the whole input, in order",
	  .traits = GALE_UNORDERED | GALE_RANKS,
	  .options = GALE_OPTIONS(struct top_options, options), .state_size = sizeof(struct top),
	  .declare = declare, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .watermark = watermark, .resume = resume, .flush = flush);
GALE_EXPORT(top_bolt)

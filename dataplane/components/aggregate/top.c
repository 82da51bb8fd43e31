// SPDX-License-Identifier: BSD-3-Clause
// The `top` bolt: the largest rows of each window, in order (docs/reference/aggregate.md).
#include "top.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/loss.h>
#include <gale/value.h>

#include "../stores.h"

enum {
	// A live run keeps this many windows, and rows of each, even when the budget is used up.
	MIN_LIVE_WINDOWS = 100,
	MIN_LIVE_ROWS = 1000,
};
#define AT_THE_END (INT64_MAX - 1) // the due time of a window that only a flush closes

static const gale_option options[] = {
	GALE_OPTION(struct top_options, by, LIST,
		    "fields to rank by; ties go by the other fields, ascending", .required = true),
	GALE_OPTION(struct top_options, n, INTEGER, "rows to keep of each window; 0 sorts them all",
		    .fallback = "10"),
	GALE_OPTION(struct top_options, smallest, BOOL, "rank the smallest first"),
	GALE_OPTION(struct top_options, per, LIST,
		    "fields that make a key, whose rows are ranked apart"),
	GALE_OPTION(struct top_options, ties, BOOL,
		    "also keep the rows that equal the last one kept in the fields of `by`"),
	GALE_OPTION(struct top_options, rank, TEXT,
		    "adds a field of this name with each row's rank, from 1"),
	GALE_OPTION(struct top_options, window, TEXT,
		    "length of a window, such as 1s, 1d, 1w or 1mo; by default the input's own, or "
		    "else the whole input"),
	GALE_OPTION(struct top_options, start, TEXT,
		    "with window: adds a field of this name with the start of each row's window"),
	GALE_OPTION(struct top_options, time_zone, TEXT,
		    "whose midnights begin days, weeks and months; by default UTC"),
};

static bool declare(gale_node *node, void *own_options)
{
	struct top_options *own = own_options;
	if (own->n < 0)
		return gale_refuse(node, "n", "expected a number of rows, or 0 for all");
	if (!own->by.count || own->by.count > MOST_RANKED_FIELDS)
		return gale_refuse(node, "by", "expected 1 to %d fields", MOST_RANKED_FIELDS);
	for (size_t i = 0; i < own->by.count; i++)
		if (!gale_use(node, "by", own->by.items[i]))
			return false;
	if (own->per.count > MAX_KEYS)
		return gale_refuse(node, "per", "expected at most %d fields", MAX_KEYS);
	if (!periods_declare(&own->periods,
			     &(struct window_options){ own->window, NULL, own->time_zone }, node))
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
	if (own->rank && gale_schema_find(gale_offered(node, 0), own->rank))
		return gale_refuse(node, "rank", "the input already has a field \"%s\"", own->rank);
	if (own->rank &&
	    !gale_declare_field(node, 0, (gale_field){ own->rank, GALE_U64, .help = "from 1" }))
		return false;
	if (own->start && !own->window)
		return gale_refuse(node, "start",
				   "only a top with a window of its own can add its start");
	if (own->start &&
	    !gale_declare_field(node, 0,
				(gale_field){ own->start, GALE_TIME,
					      .help = "the start of the window", .event_time = true,
					      .role = GALE_ROLE_WINDOW,
					      .period = own->periods.length }))
		return false;
	own->meaning =
		gale_node_sprintf(node, "the %" PRId64 " %s by %s%s, per %s; %s", own->n,
				  own->smallest ? "smallest" : "largest",
				  store_list_fields(node, own->by), own->ties ? " with ties" : "",
				  store_list_fields(node, own->per), own->periods.meaning);
	gale_declare_parallelism(node, own->per.count ? gale_offered_tasks(node) : 1);
	return gale_declare_key(node, "per", own->per);
}

static void release(void *own_options)
{
	gale_calendar_free(((struct top_options *)own_options)->periods.calendar);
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
			   .smallest = own->smallest,
			   .keeps_ties = own->ties },
		.time = own->window ? gale_schema_event_time(input)
				    : gale_schema_role(input, GALE_ROLE_WINDOW),
		.late = gale_schema_role(input, GALE_MARK_LATE),
		.behind = gale_schema_role(input, GALE_ROLE_BEHIND),
		.rank = own->rank ? gale_schema_find(gale_output(task, 0), own->rank) : NULL,
		.start = own->start ? gale_schema_role(gale_output(task, 0), GALE_ROLE_WINDOW)
				    : NULL,
		.periods = own->window ? own->periods : (struct periods){ .length = 1 },
		.limit = own->n ? (size_t)own->n : SIZE_MAX,
		.live = gale_is_live(task),
		.tracked = gale_is_tracked(task),
		.account = { task },
		.passed = INT64_MIN,
		.passed_before = INT64_MIN,
		.flushed = INT64_MIN,
		.left_out = gale_loss_new(task, "overflow", "row", "did not fit in memory"),
	};
	for (size_t i = 0; i < own->by.count; i++)
		top->order.ranked[i] = gale_schema_find(input, own->by.items[i]);
	key_layout_init(&top->key, own->per, input);
	row_layout_init_keys(&top->input, input, &top->key);
	top->account.eager_huge_pages = !top->live && !top->time;
	if (top->rank && top->rank->unused)
		top->rank = NULL;
	if (top->start && top->start->unused)
		top->start = NULL;
	if (top->behind && top->behind->unused)
		top->behind = NULL;
	for (unsigned i = 0; i < input->count; i++)
		top->order.has_views |= gale_kind_is_view(input->fields[i].kind);
	top_keep_state(task);
	return true;
}

static void free_window(struct top *top, struct top_window *window)
{
	gale_table_free(window->rankings);
	gale_arena_clear(&window->arena);
	gale_refund(&top->account, sizeof(*window) + WINDOW_QUEUE_ITEM_BYTES);
	free(window);
}

static void cleanup(gale_task *task)
{
	struct top *top = gale_state(task);
	for (struct top_window *window; (window = window_queue_take_first(&top->open));)
		free_window(top, window);
	if (top->closing.window)
		free_window(top, top->closing.window);
	gale_buffer_free(&top->key_buffer);
	free((void *)top->saved_schema.fields);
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
	int64_t index = top->periods.length == 1 ? time : periods_find(&top->periods, time);
	uint64_t behind = (uint64_t)load(row, top->behind);
	bool late = index < top->passed || load(row, top->late) ||
		    (behind && periods_find(&top->periods, time_after(time, behind)) > index);
	int64_t due = late && !top->live ? AT_THE_END : MIN(MAX(index, top->passed), AT_THE_END);
	return (struct period){ .due = due, .late = late, .index = index };
}

static struct top_window *window_for(struct top *top, struct period period)
{
	struct top_window *window = window_queue_find(&top->open, period);
	if (window)
		return window;
	top->account.overdraw = top->loading || (top->live && top->open.count < MIN_LIVE_WINDOWS);
	if (!gale_charge(&top->account, sizeof(*window) + WINDOW_QUEUE_ITEM_BYTES))
		return NULL;
	window = gale_alloc(1, sizeof(*window));
	window->arena = (gale_arena){ &top->account };
	window->all = (struct ranking){ &top->order, &window->arena, top->limit };
	if (top->key.count)
		window->rankings = gale_table_new_on(&top->account,
						     top->key.views ? GALE_TEXT_KEY : top->key.size,
						     sizeof(struct ranking));
	window->due = period.due;
	if (window_queue_add(&top->open, period, window))
		return window;
	free_window(top, window);
	return NULL;
}

// Returns false unless the run is live, and so goes on without the row.
static bool leave_out(gale_task *task, struct top_window *window, const struct ranking *ranking)
{
	const struct top *top = gale_state(task);
	if (top->live && !window->warned && ranking == &window->all)
		gale_warn(task,
			  "the memory budget has room for only the first %zu rows of a window",
			  ranking->count);
	else if (top->live && !window->warned)
		gale_warn(task, "the memory budget is used up, so some keys of a window lose rows");
	window->warned = true;
	gale_count(top->left_out, 1);
	return top->live;
}

// When the budget is used up, a live run lowers the limit to the number of rows that it holds.
static bool offer(gale_task *task, struct top_window *window, struct ranking *ranking,
		  const void *row)
{
	struct top *top = gale_state(task);
	const bool full = ranking->count >= ranking->limit;
	// A row that only takes the place of another needs no more memory for long.
	top->account.overdraw = top->live && ((full && !top->order.keeps_ties) ||
					      (!top->key.count && ranking->count < MIN_LIVE_ROWS));
	top->account.overdraw |= top->loading;
	if (ranking_offer(ranking, row)) {
		gale_count(top->left_out, full && ranking->limit < top->limit);
		return true;
	}
	if (!leave_out(task, window, ranking))
		return false;
	if (ranking->count) {
		ranking->limit = MIN(ranking->limit, ranking->count);
		// A better row still gets in. One that only ties would grow the ranking without
		// bound.
		top->account.overdraw = !ranking_ties_with_last(ranking, row);
		ranking_offer(ranking, row);
	}
	return true;
}

bool top_add_rows(gale_task *task, struct period period, const struct row_layout *from,
		  const char *rows, unsigned first, unsigned count)
{
	struct top *top = gale_state(task);
	struct top_window *window = window_for(top, period);
	void *rankings[BURST];
	rows += first * from->stride;
	if (window && window->rankings) {
		const struct key_array keys =
			keys_read(&top->key, from, rows, count, &top->key_buffer);
		top->account.overdraw = top->loading;
		gale_table_add(window->rankings, keys.first, keys.stride, count, rankings);
	}
	bool good = window;
	for (unsigned i = 0; good && i < count; i++, rows += from->stride) {
		struct ranking *ranking = window->rankings ? rankings[i] : &window->all;
		if (ranking && !ranking->order)
			*ranking = window->all;
		good = ranking ? offer(task, window, ranking, rows) : leave_out(task, window, NULL);
	}
	if (good && top->tracked) {
		gale_hold_rows(task, &window->hold, first, count);
		gale_hold_patiently(task, window->hold);
	}
	return good || gale_abort_over_budget(task, "keep fewer rows");
}

// Finds the period of the first row, and returns how many consecutive rows share it.
static unsigned find_run(const struct top *top, const char *rows, unsigned count,
			 struct period *period)
{
	*period = period_for(top, rows);
	if (!top->time)
		return count;
	// Rows that are on time need no division, which would cost more than ranking them.
	const uint64_t start = (uint64_t)periods_start(&top->periods, period->index);
	const uint64_t length = (uint64_t)periods_end(&top->periods, period->index) - start;
	unsigned run = 1;
	for (; !period->late && run < count; run++) {
		const char *row = rows + run * top->input.stride;
		if ((uint64_t)load(row, top->time) - start >= length || load(row, top->late) ||
		    (uint64_t)load(row, top->behind) >=
			    start + length - (uint64_t)load(row, top->time))
			break;
	}
	return run;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct top *top = gale_state(task);
	// Input must not make windows faster than they are closed.
	if (window_queue_first_due(&top->open) < top->passed_before)
		return 0;
	for (unsigned run, first = 0; first < count; first += run) {
		const char *row = (const char *)rows + first * top->input.stride;
		struct period period;
		run = find_run(top, row, MIN(count - first, BURST), &period);
		if (!top_add_rows(task, period, &top->input, rows, first, run))
			return 0;
	}
	return count;
}

static void watermark(gale_task *task, gale_time time)
{
	struct top *top = gale_state(task);
	if (!top->time || !top->time->event_time)
		return;
	int64_t passed = MIN(periods_find(&top->periods, time.ns), AT_THE_END);
	if (passed > top->passed) {
		top->passed_before = top->passed;
		top->passed = passed;
		gale_wake(task);
	}
}

struct ranking *top_next_ranking(struct top_window *window, gale_table_cursor *cursor,
				 const struct ranking *last)
{
	if (window->rankings)
		return gale_table_next(window->rankings, cursor);
	return last ? NULL : &window->all;
}

static void prefetch_rankings(struct top_closing *closing)
{
	void *rankings[ROWS_A_STEP];
	gale_table_cursor ahead = closing->cursor;
	closing->prefetched =
		gale_table_walk(closing->window->rankings, &ahead, rankings, ROWS_A_STEP);
	ranking_prefetch(rankings, closing->prefetched);
}

static void start_ranking(struct top_closing *closing)
{
	if (closing->window->rankings && !closing->prefetched)
		prefetch_rankings(closing);
	closing->prefetched -= closing->prefetched > 0;
	closing->ranking = top_next_ranking(closing->window, &closing->cursor, closing->ranking);
	closing->emitted = 0;
}

static void emit_row(struct top *top, const void *row, char *copy)
{
	struct top_closing *closing = &top->closing;
	memcpy(copy, row, top->input.stride);
	if (top->start)
		*(int64_t *)(copy + top->start->offset) = periods_start(
			&top->periods, periods_find(&top->periods, load(row, top->time)));
	if (!top->rank)
		return;
	if (!closing->emitted++ || !top->order.keeps_ties ||
	    !rank_is_tie(&top->order, closing->last_row, row))
		closing->rank = closing->emitted;
	closing->last_row = row;
	*(uint64_t *)(copy + top->rank->offset) = closing->rank;
}

// Sorts, emits or frees a little of the closing window.
static void close_some(gale_task *task, struct top *top, gale_out *out)
{
	struct top_closing *closing = &top->closing;
	struct top_window *window = closing->window;
	if (!closing->ranking) {
		gale_out_end(out);
		gale_ack(task, window->hold);
		window->hold = (gale_hold){ 0 };
		if (!gale_table_dismantle(window->rankings))
			return;
		window->rankings = NULL;
		if (gale_arena_dismantle(&window->arena)) {
			free_window(top, window);
			closing->window = NULL;
		}
		return;
	}
	const gale_anchor anchor = gale_anchor_to(task, &window->hold, 1);
	for (unsigned i = 0;
	     i < ROWS_A_STEP && closing->ranking && ranking_sort_some(closing->ranking); i++) {
		const void *row = ranking_take(closing->ranking);
		if (row)
			emit_row(top, row, gale_emit(out, anchor));
		else
			start_ranking(closing);
	}
}

static void advance_time(gale_task *task, const struct top *top, gale_out *out)
{
	gale_out_end(out);
	int64_t due =
		top->closing.window ? top->closing.window->due : window_queue_first_due(&top->open);
	// After a flush that only frees trees, more input may come, so it does not advance time.
	const bool at_end = gale_flush_reason(task) != GALE_FLUSH_TREES;
	int64_t reported = MIN(due, at_end ? MAX(top->passed, top->flushed) : top->passed);
	if (reported != INT64_MIN)
		gale_advance(task, (gale_time){ periods_start(&top->periods, reported) });
}

static void note_flushed(const gale_task *task, struct top *top, int64_t window)
{
	const gale_time from = { periods_start(&top->periods, window) },
			to = { periods_end(&top->periods, window) };
	const int64_t after = window_after_flush(task, window, gale_coverage_of(task, from, to));
	top->flushed = MAX(top->flushed, after);
}

// Returns true once all windows that are due before `bound` have been emitted.
static bool close_windows(gale_task *task, int64_t bound)
{
	struct top *top = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	bool more;
	while ((more = top->closing.window || window_queue_first_due(&top->open) < bound)) {
		if (!top->closing.window) {
			top->closing = (struct top_closing){ window_queue_take_first(&top->open) };
			start_ranking(&top->closing);
			// Late rows come after all others.
			if (top->closing.window->due == AT_THE_END)
				advance_time(task, top, &out);
			else if (bound == INT64_MAX)
				note_flushed(task, top, top->closing.window->due);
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
	const bool timed = top->time && top->time->event_time;
	// The next run goes on with open windows. A ranking of the whole input would never be seen.
	if (timed ? gale_flush_reason(task) == GALE_FLUSH_SAVED : step)
		return GALE_DONE;
	if (!close_windows(task, INT64_MAX))
		return GALE_BUSY;
	if (step)
		top->passed = top->passed_before = top->flushed = INT64_MIN;
	return GALE_DONE;
}

GALE_BOLT(top, .help = "The largest rows of each window and key, or of the whole input, in order",
	  .traits = GALE_UNORDERED | GALE_RANKS | GALE_PADDED,
	  .options = GALE_OPTIONS(struct top_options, options), .state_size = sizeof(struct top),
	  .declare = declare, .release = release, .prepare = prepare, .cleanup = cleanup,
	  .execute = execute, .watermark = watermark, .resume = resume, .flush = flush);
GALE_EXPORT(top_bolt)

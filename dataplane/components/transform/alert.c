// SPDX-License-Identifier: BSD-3-Clause
// alert: raises once a condition has held for a time, and clears once it has ceased for a time.
//
// Only keys that are raised, or on their way to it, have an entry. A key's state depends only on
// the times of its rows. The watermark just says when no more rows can change it.
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <gale/duration.h>
#include <gale/expr.h>
#include <gale/gale.h>
#include <gale/table.h>
#include <gale/value.h>

#include "../views.h"

#define DEFAULT_SILENCE (10 * GALE_SECOND)
#define FAR (60 * GALE_SECOND) // a stamp that is this far from the rest may be wild
#define TICK (100 * GALE_MILLISECOND)

struct alert_options {
	const char *when, *clear, *name;
	gale_list by;
	int64_t after, clear_after, silence;

	int64_t period; // of the input's windows, or 0
};

// Indexes into `added`, the fields that this bolt adds to a row.
enum { NAME, STATE, RAISED, SINCE, AT, ADDED };

static const gale_field added[ADDED] = {
	{ "alert", GALE_TEXT, .help = "the alert's name" },
	{ "state", GALE_TEXT, .help = "raised or cleared" },
	{ "raised", GALE_BOOL, .help = "the same, for expressions", .role = GALE_ROLE_RAISED },
	{ "since", GALE_TIME, .help = "when the condition began, or ceased, to hold" },
	{ "at", GALE_TIME, .help = "when the state changed", .event_time = true },
};

struct alert_entry {
	TAILQ_ENTRY(alert_entry) link;
	// HOLDING: the condition holds. CEASING: it has stopped, but the alert is not cleared yet.
	// QUIET: neither, and the next sweep removes the entry.
	enum alert_phase { QUIET, HOLDING, CEASING, PHASES } phase;
	bool raised;
	int64_t since; // when the phase began
	int64_t until; // the end of the last row that held
	int64_t uncovered; // how much of the time from `since` to `until` was not seen
	char *views; // copies of the row's text and bytes
	size_t views_size;
	char row[] __attribute__((aligned(8))); // the key's latest row
};

struct alert {
	const struct alert_options *options;
	const gale_schema *input;
	const gale_field *time, *late, *keys[GALE_MAX_FIELDS], *added[ADDED];
	gale_expr *when, *clear;
	gale_account account;
	gale_arena views;
	gale_table *entries;
	TAILQ_HEAD(, alert_entry)
	phases[PHASES]; // each sorted by deadline, if the input is in order
	gale_buffer key_bytes;
	int64_t watermark, latest;
	int64_t left_at; // where time stood when it stepped back, until it is known where it goes
			 // on
	bool stepped;
	gale_counter *raised, *cleared, *untracked;
};

static bool declare(gale_node *node, void *values)
{
	struct alert_options *options = values;
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	if (time != NULL)
		options->period = gale_use(node, NULL, time->name)->period;
	else
		gale_declare_traits(node, GALE_SETS_TIME);
	gale_use_role(node, GALE_MARK_LATE);
	if (options->period > 0)
		gale_declare_traits(node, GALE_UNORDERED); // the windows come in order regardless
	else if (!gale_option_given(node, "silence"))
		options->silence = DEFAULT_SILENCE;
	if (!gale_option_given(node, "clear_after"))
		options->clear_after = options->after;
	if (options->name == NULL)
		options->name = gale_node_name(node);

	gale_declare_passthrough(node, "default");
	for (size_t i = 0; i < ADDED; i++)
		if (!gale_declare_field(node, 0, added[i]))
			return false;
	for (size_t i = 0; i < options->by.count; i++) {
		if (!gale_use(node, "by", options->by.items[i]))
			return false;
		for (size_t a = 0; a < ADDED; a++)
			if (!added[a].role && strcmp(added[a].name, options->by.items[i]) == 0)
				return gale_refuse(node, "by",
						   "the alert's own field \"%s\" would hide this "
						   "key; rename it with project",
						   added[a].name);
	}
	return gale_declare_key(node, "by", options->by) &&
	       gale_expr_declare(node, "when", options->when, GALE_EXPR_CONDITION, NULL) &&
	       (options->clear == NULL ||
		gale_expr_declare(node, "clear", options->clear, GALE_EXPR_CONDITION, NULL));
}

static bool prepare(gale_task *task)
{
	const struct alert_options *options = gale_options(task);
	const gale_schema *input = gale_input(task);
	struct alert *alert = gale_state(task);
	*alert = (struct alert){ .options = options,
				 .input = input,
				 .time = gale_schema_event_time(input),
				 .late = gale_schema_role(input, GALE_MARK_LATE),
				 .account = { task },
				 .views = { &alert->account },
				 .watermark = INT64_MIN,
				 .latest = INT64_MIN,
				 .raised = gale_counter_new(task, "raised"),
				 .cleared = gale_counter_new(task, "cleared"),
				 .untracked = gale_counter_new(task, "untracked") };
	for (size_t i = 0; i < options->by.count; i++)
		alert->keys[i] = gale_schema_find(input, options->by.items[i]);
	for (size_t i = 0; i < ADDED; i++)
		alert->added[i] = added[i].role
					  ? gale_schema_role(gale_output(task, 0), added[i].role)
					  : gale_schema_find(gale_output(task, 0), added[i].name);
	for (size_t i = 0; i < PHASES; i++)
		TAILQ_INIT(&alert->phases[i]);
	alert->entries = gale_table_new_on(&alert->account, GALE_TEXT_KEY,
					   sizeof(struct alert_entry) + input->size);
	if (alert->time == NULL)
		gale_tick_every(task, TICK);
	alert->when = gale_expr_prepare(task, options->when, GALE_EXPR_CONDITION);
	if (options->clear != NULL)
		alert->clear = gale_expr_prepare(task, options->clear, GALE_EXPR_CONDITION);
	return alert->when != NULL && (options->clear == NULL || alert->clear != NULL);
}

static void cleanup(gale_task *task)
{
	struct alert *alert = gale_state(task);
	gale_expr_free(alert->when);
	gale_expr_free(alert->clear);
	gale_table_free(alert->entries);
	gale_arena_clear(&alert->views);
	gale_buffer_free(&alert->key_bytes);
}

static void set_phase(struct alert *alert, struct alert_entry *entry, enum alert_phase phase)
{
	if (entry->link.tqe_prev != NULL)
		TAILQ_REMOVE(&alert->phases[entry->phase], entry, link);
	entry->phase = phase;
	TAILQ_INSERT_TAIL(&alert->phases[phase], entry, link);
}

static void forget_row(struct alert *alert, struct alert_entry *entry)
{
	if (entry->views != NULL)
		gale_arena_recycle(&alert->views, entry->views, entry->views_size);
	entry->views = NULL;
}

static void keep_row(struct alert *alert, struct alert_entry *entry, const void *row)
{
	forget_row(alert, entry);
	memcpy(entry->row, row, alert->input->size);
	entry->views_size = views_size(alert->input, row) + 1;
	// The budget may refuse a new key, but the row of a known key must not be lost.
	alert->account.overdraw = true;
	entry->views = gale_arena_alloc(&alert->views, entry->views_size);
	alert->account.overdraw = false;
	views_move(alert->input, entry->row, entry->views);
}

static void toggle_and_emit(gale_task *task, struct alert_entry *entry, gale_anchor anchor,
			    int64_t at)
{
	struct alert *alert = gale_state(task);
	entry->raised = !entry->raised;
	const char *name = alert->options->name, *state = entry->raised ? "raised" : "cleared";
	const void *values[ADDED] = { [NAME] = &(gale_text){ name, strlen(name) },
				      [STATE] = &(gale_text){ state, strlen(state) },
				      [RAISED] = &entry->raised,
				      [SINCE] = &entry->since,
				      [AT] = &at };
	gale_out out = gale_out_begin(task, 0);
	char *row = memcpy(gale_emit(&out, anchor), entry->row, alert->input->size);
	for (size_t i = 0; i < ADDED; i++)
		if (alert->added[i] != NULL && !alert->added[i]->unused)
			memcpy(row + alert->added[i]->offset, values[i],
			       gale_kind_size(added[i].kind));
	gale_out_end(&out);
	gale_count(entry->raised ? alert->raised : alert->cleared, 1);
}

static void cease(struct alert *alert, struct alert_entry *entry, int64_t time)
{
	entry->since = time;
	set_phase(alert, entry, entry->raised ? CEASING : QUIET);
}

// Advances a key's state to `now`, given that it has no further row before then.
static void advance_key(gale_task *task, struct alert_entry *entry, int64_t now)
{
	struct alert *alert = gale_state(task);
	const struct alert_options *options = alert->options;
	int64_t lapse = gale_after(entry->until, options->silence);
	if (entry->phase == HOLDING && now > lapse)
		cease(alert, entry, lapse);
	int64_t at = gale_after(entry->since, MAX(options->clear_after, options->period));
	if (entry->phase != CEASING || gale_after(now, MAX(options->period - 1, 0)) < at)
		return;
	// Time that was not wholly seen is no evidence of a recovery, so the wait begins after it.
	if (gale_coverage_of(task, (gale_time){ entry->since }, (gale_time){ at }).partial) {
		cease(alert, entry, MAX(at, now));
		return;
	}
	toggle_and_emit(task, entry, GALE_UNANCHORED, at);
	set_phase(alert, entry, QUIET);
}

// After a step back, each key goes on from the new time as if none had passed.
static void resume_at(struct alert *alert, int64_t time)
{
	const uint64_t shift = (uint64_t)time - (uint64_t)alert->left_at;
	gale_table_cursor cursor = { 0 };
	for (struct alert_entry *entry; (entry = gale_table_next(alert->entries, &cursor));) {
		entry->since = (int64_t)((uint64_t)entry->since + shift);
		entry->until = (int64_t)((uint64_t)entry->until + shift);
	}
	alert->stepped = false;
}

struct alert_sample {
	const void *row;
	gale_anchor anchor;
	int64_t time;
	int64_t uncovered; // how much of its window was not seen
	bool holds, clears;
};

static void apply_sample(gale_task *task, struct alert_entry *entry, struct alert_sample sample)
{
	struct alert *alert = gale_state(task);
	const struct alert_options *options = alert->options;
	advance_key(task, entry, sample.time);
	if (entry->raised ? sample.clears : !sample.holds) {
		if (entry->raised)
			keep_row(alert, entry, sample.row);
		// With windows, another row of this one may still hold, so advance_key decides.
		if (entry->phase == HOLDING && options->period == 0) {
			cease(alert, entry, sample.time);
			advance_key(task, entry, sample.time);
		}
		return;
	}
	keep_row(alert, entry, sample.row);
	// The key's last row may have had a wild stamp.
	if (entry->phase == QUIET ||
	    entry->until - options->period > gale_after(sample.time, FAR)) {
		entry->since = entry->until = sample.time;
		entry->uncovered = 0;
	}
	const int64_t until = gale_after(sample.time, options->period);
	entry->uncovered += until > entry->until ? sample.uncovered : 0;
	entry->until = MAX(entry->until, until);
	set_phase(alert, entry, HOLDING);
	if (!entry->raised &&
	    entry->until - entry->uncovered >= gale_after(entry->since, options->after))
		toggle_and_emit(task, entry, sample.anchor, entry->until);
}

// A key is the `by` fields end to end, with the size of a text or bytes field before its data.
static void make_keys(struct alert *alert, const char *rows, unsigned count, gale_text *keys)
{
	gale_buffer *bytes = &alert->key_bytes;
	bytes->size = 0;
	for (unsigned i = 0; i < count; i++, rows += alert->input->size) {
		size_t start = bytes->size;
		for (size_t k = 0; k < alert->options->by.count; k++) {
			const gale_field *field = alert->keys[k];
			const gale_text *view = gale_field_in(rows, field);
			if (gale_kind_is_view(field->kind)) {
				gale_buffer_add(bytes, &view->size, sizeof(view->size));
				gale_buffer_add(bytes, view->data, view->size);
			} else {
				gale_buffer_add(bytes, view, gale_kind_size(field->kind));
			}
		}
		keys[i].size = bytes->size - start;
	}
	const char *data = gale_buffer_string(bytes);
	for (unsigned i = 0; i < count; data += keys[i++].size)
		keys[i].data = data;
}

static bool add_entry(gale_task *task, const gale_text *key)
{
	struct alert *alert = gale_state(task);
	void *value;
	if (gale_table_add(alert->entries, key, 0, 1, &value)) {
		struct alert_entry *entry = value;
		if (entry->link.tqe_prev == NULL)
			set_phase(alert, entry, QUIET);
		return true;
	}
	if (!gale_is_live(task))
		return gale_abort_over_budget(task, "make \"when\" hold for fewer keys");
	if (gale_counter_get(alert->untracked) == 0)
		gale_warn(task, "the state budget is spent, so new keys cannot raise this alert");
	gale_count(alert->untracked, 1);
	return true;
}

static void leave_timeline(struct alert *alert)
{
	if (!alert->stepped)
		alert->left_at =
			MAX(alert->watermark, gale_after(alert->latest, alert->options->period));
	alert->stepped = true;
	alert->watermark = alert->latest = INT64_MIN;
}

// For input without event time.
static int64_t read_clock(gale_task *task)
{
	struct alert *alert = gale_state(task);
	const int64_t now = gale_now().ns;
	if (gale_after(now, TICK) < alert->watermark) {
		leave_timeline(alert);
		resume_at(alert, now);
		gale_step_back(task);
	}
	return now;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct alert *alert = gale_state(task);
	const bool *holds = gale_expr_test(alert->when, rows, count);
	const bool *clears = alert->clear ? gale_expr_test(alert->clear, rows, count) : NULL;
	if (gale_table_count(alert->entries) == 0 && memchr(holds, true, count) == NULL)
		return count;

	gale_text keys[GALE_BATCH_MAX];
	void *entries[GALE_BATCH_MAX];
	make_keys(alert, rows, count, keys);
	for (unsigned i = 0; i < count; i++)
		if (holds[i] && !add_entry(task, &keys[i]))
			return count;
	gale_table_find(alert->entries, keys, sizeof(keys[0]), count, entries);

	int64_t now = alert->time ? 0 : read_clock(task);
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + (size_t)i * alert->input->size;
		if (alert->late != NULL && row[alert->late->offset])
			continue; // a late row covers only part of its window
		int64_t time =
			alert->time ? *(const int64_t *)gale_field_in(row, alert->time) : now;
		const int64_t period = alert->options->period;
		const gale_coverage coverage = gale_coverage_of(
			task, (gale_time){ time }, (gale_time){ gale_after(time, period) });
		if (coverage.stray || (period && !coverage.covered))
			continue;
		if (alert->stepped)
			resume_at(alert, time);
		alert->latest =
			gale_after(time, FAR) < alert->latest ? time : MAX(alert->latest, time);
		if (entries[i] != NULL)
			apply_sample(task, entries[i],
				     (struct alert_sample){
					     row, i, time, period - (int64_t)coverage.covered,
					     holds[i],
					     !holds[i] && (clears == NULL || clears[i]) });
	}
	return count;
}

// Advances the keys that are due, and removes quiet ones. Returns false if it had to yield first.
static bool sweep(gale_task *task)
{
	static const enum alert_phase order[] = { HOLDING, CEASING, QUIET };
	struct alert *alert = gale_state(task);
	enum { MAX_WILD = 1000 };
	unsigned swept = 0, skipped = 0;
	for (size_t i = 0; i < GALE_COUNT(order); i++) {
		for (struct alert_entry *entry = TAILQ_FIRST(&alert->phases[order[i]]), *next;
		     entry; entry = next) {
			next = TAILQ_NEXT(entry, link);
			if (++swept % 256 == 0 && gale_should_yield(task))
				return false;
			if (order[i] == QUIET) {
				TAILQ_REMOVE(&alert->phases[QUIET], entry, link);
				forget_row(alert, entry);
				gale_table_remove(alert->entries, entry);
				continue;
			}
			// One that is not due ends the sweep, unless it is out of order by a wild
			// stamp.
			const int64_t since = entry->since;
			advance_key(task, entry, alert->watermark);
			const bool wild = !alert->options->period &&
					  entry->until > gale_after(alert->watermark, FAR);
			if (entry->phase == order[i] && entry->since == since &&
			    (!wild || ++skipped > MAX_WILD))
				break;
		}
	}
	return true;
}

static gale_step resume(gale_task *task)
{
	const struct alert *alert = gale_state(task);
	if (!sweep(task))
		return GALE_BUSY;
	gale_advance(task, (gale_time){ alert->watermark });
	return GALE_WAITING;
}

static void watermark(gale_task *task, gale_time time)
{
	struct alert *alert = gale_state(task);
	if (alert->time == NULL)
		return;
	// Until a row or a watermark of the new timeline comes, nothing can be due.
	if (alert->stepped)
		resume_at(alert, time.ns);
	alert->watermark = MAX(alert->watermark, time.ns);
	if (resume(task) == GALE_BUSY)
		gale_wake(task);
}

static void tick(gale_task *task)
{
	struct alert *alert = gale_state(task);
	if (alert->time == NULL) {
		alert->watermark = read_clock(task);
		gale_wake(task);
	}
}

// The end of the input is no recovery: an alert that holds in the last window stays raised.
static gale_step flush(gale_task *task)
{
	struct alert *alert = gale_state(task);
	if (gale_coverage_of(task, (gale_time){ alert->latest },
			     (gale_time){ gale_after(alert->latest, 1) })
		    .stray)
		alert->latest = alert->watermark;
	int64_t end = MAX(alert->watermark, gale_after(alert->latest, alert->options->period));
	gale_table_cursor cursor = { 0 };
	for (struct alert_entry *entry; (entry = gale_table_next(alert->entries, &cursor));)
		advance_key(task, entry, end);
	if (gale_flush_reason(task) == GALE_FLUSH_STEP)
		leave_timeline(alert);
	return GALE_DONE;
}

static bool migrate(gale_task *task)
{
	struct alert *alert = gale_state(task);
	gale_table_cursor cursor = { 0 };
	for (struct alert_entry *old; (old = gale_table_next(alert->entries, &cursor));) {
		if (old->phase == QUIET)
			continue;
		struct alert *successor = gale_state(gale_heir_of(task, old->row));
		gale_text key;
		void *value;
		make_keys(successor, old->row, 1, &key);
		successor->account.overdraw = true; // the old task is about to release as much
		gale_table_add(successor->entries, &key, 0, 1, &value);
		struct alert_entry *entry = value;
		*entry = (struct alert_entry){ .raised = old->raised,
					       .since = old->since,
					       .until = old->until,
					       .uncovered = old->uncovered };
		keep_row(successor, entry, old->row);
		set_phase(successor, entry, old->phase);
	}
	return true;
}

static const gale_option option_table[] = {
	GALE_OPTION(struct alert_options, when, TEXT, "the condition", .required = true),
	GALE_OPTION(struct alert_options, by, LIST,
		    "the fields for whose values it is raised apart"),
	{ "for", GALE_OPTION_DURATION, offsetof(struct alert_options, after),
	  "how long the condition must hold", .fallback = "0s" },
	GALE_OPTION(struct alert_options, clear, TEXT,
		    "a further condition for clearing, such as a lower threshold"),
	GALE_OPTION(struct alert_options, clear_after, DURATION,
		    "how long it must have ceased; without it, as \"for\""),
	GALE_OPTION(struct alert_options, silence, DURATION,
		    "how long a key may have no row and still hold; without it, not one window, or "
		    "10s if there are no windows"),
	GALE_OPTION(struct alert_options, name, TEXT,
		    "the field \"alert\"; without it the component's name"),
};

GALE_BOLT(alert,
	  .help = "Emits a row when a condition has held for a time, and when it has ceased. It is "
		  "the key's latest row with alert, state, raised, since and at added.",
	  .options = GALE_OPTIONS(struct alert_options, option_table),
	  .state_size = sizeof(struct alert), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .watermark = watermark, .resume = resume,
	  .tick = tick, .flush = flush, .migrate = migrate);
GALE_EXPORT(alert_bolt)

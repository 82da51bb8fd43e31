// SPDX-License-Identifier: BSD-3-Clause
// alert: raises once a condition has held for a time, and clears once it has ceased for a time.
// This file turns rows and markers into changes to the keys' states (alert_states.c).
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>
#include <gale/loss.h>
#include <gale/value.h>

#include "../aggregate/times.h"
#include "../join/sort.h"
#include "../stores.h"
#include "alert.h"

#define DEFAULT_SILENCE (10 * GALE_SECOND)
#define TICK (100 * GALE_MILLISECOND)

static const gale_field added[ADDED] = {
	{ "alert", GALE_TEXT, .help = "the alert's name" },
	{ "state", GALE_TEXT, .help = "raised, cleared or restored" },
	{ "raised", GALE_BOOL, .help = "the same, for expressions", .role = GALE_ROLE_RAISED },
	{ "since", GALE_TIME, .help = "when the condition began, or ceased, to hold" },
	{ "at", GALE_TIME, .help = "when the state changed", .event_time = true },
};

// Within a window, the order of a key's rows decides only which of them is emitted. A live run
// leaves that to chance, since sorting a flood's rows could make it drop packets.
static bool declare_order(gale_node *node, const struct alert_options *options)
{
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	return (time != NULL && time->period > 0 && gale_offered_live(node)) ||
	       sort_declare_before(node, options->by);
}

static bool declare(gale_node *node, void *values)
{
	struct alert_options *options = values;
	if (!declare_order(node, options))
		return false;
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	if (time != NULL)
		options->period = gale_use(node, NULL, time->name)->period;
	else
		gale_declare_traits(node, GALE_SETS_TIME);
	options->calendar = gale_offered_calendar(node);
	gale_use_role(node, GALE_MARK_LATE);
	gale_use_role(node, options->period > 0 ? GALE_MARK_PARTIAL : GALE_ROLE_BEHIND);
	if (time != NULL)
		gale_declare_traits(node, GALE_ORDERED);
	if (options->period > 0)
		gale_declare_traits(node, GALE_UNORDERED); // the windows come in order regardless
	else if (!gale_option_given(node, "silence"))
		options->silence = DEFAULT_SILENCE;
	if (!gale_option_given(node, "clear_after"))
		options->clear_after = options->after;
	if (options->name == NULL)
		options->name = gale_node_name(node);

	options->meaning =
		gale_node_sprintf(node, "an alert by %s", store_list_fields(node, options->by));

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
	*alert = (struct alert){
		.options = options,
		.input = input,
		.time = gale_schema_event_time(input),
		.late = gale_schema_role(input, GALE_MARK_LATE),
		.partial = options->period ? gale_schema_role(input, GALE_MARK_PARTIAL) : NULL,
		.behind = options->period ? NULL : gale_schema_role(input, GALE_ROLE_BEHIND),
		.account = { task },
		.views = { &alert->account },
		.watermark = INT64_MIN,
		.latest = INT64_MIN,
		.raised = gale_counter_new(task, "raised"),
		.cleared = gale_counter_new(task, "cleared"),
		.untracked = gale_loss_new(task, "untracked", "row", "no memory for its key")
	};
	for (size_t i = 0; i < options->by.count; i++)
		alert->keys[i] = gale_schema_find(input, options->by.items[i]);
	for (size_t i = 0; i < ADDED; i++)
		alert->added[i] = added[i].role
					  ? gale_schema_role(gale_output(task, 0), added[i].role)
					  : gale_schema_find(gale_output(task, 0), added[i].name);
	for (size_t i = 0; i < PHASES; i++)
		TAILQ_INIT(&alert->phases[i]);
	TAILQ_INIT(&alert->raised_keys);
	alert->entries = gale_table_new_on(&alert->account, GALE_TEXT_KEY,
					   sizeof(struct alert_entry) + input->size);
	alert_keep_state(task);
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
	free((void *)alert->saved_schema.fields);
}

// A key is the `by` fields end to end, with the size of a text or bytes field before its data.
void alert_make_keys(struct alert *alert, const char *rows, unsigned count, gale_text *keys)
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
			alert_set_phase(alert, entry, QUIET);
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
	if (alert->watermark != INT64_MIN || alert->latest != INT64_MIN)
		alert->left_at = MAX(alert->watermark, alert_window_end(alert, alert->latest));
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
		gale_step_back(task);
		alert_resume_at(task, now);
	}
	return now;
}

// A row that came after the watermark counts from when it came, since its key has moved on.
static int64_t time_of(const struct alert *alert, const void *row)
{
	const uint64_t time = *(const uint64_t *)gale_field_in(row, alert->time);
	return (int64_t)(alert->behind ? time + *(const uint64_t *)gale_field_in(row, alert->behind)
				       : time);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct alert *alert = gale_state(task);
	const bool *holds = gale_expr_test(alert->when, rows, count);
	const bool *clears = alert->clear ? gale_expr_test(alert->clear, rows, count) : NULL;
	if (gale_expr_over_budget(alert->when) || (clears && gale_expr_over_budget(alert->clear)))
		return 0;
	if (gale_table_count(alert->entries) == 0 && memchr(holds, true, count) == NULL)
		return count;

	gale_text keys[GALE_BATCH_MAX];
	void *entries[GALE_BATCH_MAX];
	alert_make_keys(alert, rows, count, keys);
	for (unsigned i = 0; i < count; i++)
		if (holds[i] && !add_entry(task, &keys[i]))
			return count;
	gale_table_find(alert->entries, keys, sizeof(keys[0]), count, entries);

	int64_t now = alert->time ? 0 : read_clock(task);
	for (unsigned i = 0; i < count; i++) {
		const char *row = (const char *)rows + (size_t)i * alert->input->size;
		if (alert->late != NULL && row[alert->late->offset])
			continue; // a late row covers only part of its window
		const int64_t time = alert->time ? time_of(alert, row) : now;
		const int64_t end = alert_window_end(alert, time);
		const gale_coverage coverage =
			gale_coverage_of(task, (gale_time){ time }, (gale_time){ end });
		if (alert->options->period && !time_came_to(coverage))
			continue;
		if (alert->stepped)
			alert_resume_at(task, time);
		alert->latest = time;
		if (entries[i] != NULL)
			alert_apply_sample(
				task, entries[i],
				(struct alert_sample){
					row, i, time, end - time - (int64_t)coverage.covered,
					holds[i], !holds[i] && (clears == NULL || clears[i]),
					alert->partial != NULL && row[alert->partial->offset] });
	}
	return count;
}

static gale_step resume(gale_task *task)
{
	const struct alert *alert = gale_state(task);
	if (!alert_repeat_restored(task) || !alert_sweep(task))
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
		alert_resume_at(task, time.ns);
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
	alert_show_raised(task);
}

// The end of the input is no recovery: an alert that holds in the last window stays raised.
static gale_step flush(gale_task *task)
{
	struct alert *alert = gale_state(task);
	if (!alert_repeat_restored(task))
		return GALE_BUSY;
	if (gale_flush_reason(task) == GALE_FLUSH_SAVED)
		return GALE_DONE;
	if (alert->stepped)
		alert_resume_at(task, alert->left_at);
	const gale_time last = { alert->latest }, after = { gale_after(last.ns, 1) };
	if (!time_came_to(gale_coverage_of(task, last, after)))
		alert->latest = INT64_MIN;
	int64_t end = MAX(alert->watermark, alert_window_end(alert, alert->latest));
	gale_table_cursor cursor = { 0 };
	for (struct alert_entry *entry; (entry = gale_table_next(alert->entries, &cursor));)
		alert_advance_key(task, entry, end);
	if (gale_flush_reason(task) == GALE_FLUSH_STEP)
		leave_timeline(alert);
	alert_show_raised(task);
	return GALE_DONE;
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
	GALE_OPTION(struct alert_options, repeat_on_restore, BOOL,
		    "a run that goes on from a checkpoint emits a row for each key that is raised"),
	GALE_OPTION(struct alert_options, name, TEXT,
		    "the field \"alert\"; without it the component's name"),
};

GALE_BOLT(alert,
	  .help = "Emits a row when a condition has held for a time, and when it has ceased. It is "
		  "the key's latest row with alert, state, raised, since and at added.",
	  .options = GALE_OPTIONS(struct alert_options, option_table),
	  .state_size = sizeof(struct alert), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .watermark = watermark, .resume = resume,
	  .tick = tick, .flush = flush);
GALE_EXPORT(alert_bolt)

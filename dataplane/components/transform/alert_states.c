// SPDX-License-Identifier: BSD-3-Clause
// How the state of an alert's key changes with its rows and with time.
#include <sys/param.h>

#include <gale/duration.h>

#include "../aggregate/times.h"
#include "../views.h"
#include "alert.h"

#define CLOCK_CHANGE (3600 * GALE_SECOND)

void alert_set_phase(struct alert *alert, struct alert_entry *entry, enum alert_phase phase)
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

void alert_keep_row(struct alert *alert, struct alert_entry *entry, const void *row)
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

static void emit(gale_task *task, const struct alert_entry *entry, const char *state,
		 gale_anchor anchor, int64_t at)
{
	const struct alert *alert = gale_state(task);
	const char *name = alert->options->name;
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
			       gale_kind_size(alert->added[i]->kind));
	gale_out_end(&out);
}

static void toggle_and_emit(gale_task *task, struct alert_entry *entry, gale_anchor anchor,
			    int64_t at)
{
	struct alert *alert = gale_state(task);
	alert_set_raised(alert, entry, !entry->raised);
	entry->raised_since = entry->since;
	emit(task, entry, entry->raised ? "raised" : "cleared", anchor, at);
	gale_count(entry->raised ? alert->raised : alert->cleared, 1);
}

bool alert_repeat_restored(gale_task *task)
{
	struct alert *alert = gale_state(task);
	// Keys that this run has raised are at the end of the list.
	for (unsigned done = 1; alert->repeating && alert->repeating->to_repeat; done++) {
		struct alert_entry *entry = alert->repeating;
		alert->repeating = TAILQ_NEXT(entry, raised_link);
		entry->to_repeat = false;
		emit(task, entry, "restored", GALE_UNANCHORED, MAX(alert->watermark, entry->until));
		if (done % 64 == 0 && gale_should_yield(task))
			return false;
	}
	alert->repeating = NULL;
	return true;
}

static void cease(struct alert *alert, struct alert_entry *entry, int64_t time)
{
	entry->since = time;
	alert_set_phase(alert, entry, entry->raised ? CEASING : QUIET);
}

static int64_t window_start(const struct alert *alert, int64_t time)
{
	const gale_calendar *calendar = alert->options->calendar;
	const int64_t period = alert->options->period ?: 1;
	if (calendar)
		return gale_calendar_start(calendar,
					   gale_calendar_period(calendar, (gale_time){ time }))
			.ns;
	return period_start(period_of(time, period), period);
}

int64_t alert_window_end(const struct alert *alert, int64_t start)
{
	const gale_calendar *calendar = alert->options->calendar;
	if (!calendar || start == INT64_MIN)
		return gale_after(start, alert->options->period);
	return gale_calendar_start(calendar,
				   gale_calendar_period(calendar, (gale_time){ start }) + 1)
		.ns;
}

// A day that the clocks have shortened still counts as a day.
static int64_t wait_ends(const struct alert *alert, int64_t since, int64_t duration)
{
	return gale_after(since,
			  alert->options->calendar ? MAX(duration - CLOCK_CHANGE, 1) : duration);
}

// When a key that has ceased is cleared. That takes at least one window.
static int64_t clears_at(const struct alert *alert, const struct alert_entry *entry)
{
	const struct alert_options *options = alert->options;
	if (options->calendar)
		return alert_window_end(alert,
					wait_ends(alert, entry->since, options->clear_after) - 1);
	return gale_after(entry->since, MAX(options->clear_after, options->period));
}

void alert_advance_key(gale_task *task, struct alert_entry *entry, int64_t now)
{
	struct alert *alert = gale_state(task);
	const struct alert_options *options = alert->options;
	int64_t lapse = gale_after(entry->until, options->silence);
	if (entry->phase == HOLDING && now > lapse)
		cease(alert, entry, lapse);
	while (entry->phase == CEASING) {
		const int64_t at = clears_at(alert, entry);
		if (gale_after(now, options->calendar ? 0 : MAX(options->period - 1, 0)) < at)
			return;
		// A partial window is no evidence of a recovery, so the wait begins after it.
		const gale_coverage coverage =
			gale_coverage_of(task, (gale_time){ entry->since }, (gale_time){ at });
		if (!coverage.partial || !options->period) {
			toggle_and_emit(task, entry, GALE_UNANCHORED, at);
			alert_set_phase(alert, entry, QUIET);
		} else if (coverage.partial_until.ns == INT64_MAX) {
			return;
		} else {
			cease(alert, entry,
			      alert_window_end(alert,
					       window_start(alert, coverage.partial_until.ns - 1)));
		}
	}
}

void alert_resume_at(gale_task *task, int64_t time)
{
	struct alert *alert = gale_state(task);
	const int64_t start = gale_timeline_start(task).ns;
	const uint64_t shift = (uint64_t)window_start(alert, start == INT64_MIN ? time : start) -
			       (uint64_t)alert->left_at;
	gale_table_cursor cursor = { 0 };
	for (struct alert_entry *entry; (entry = gale_table_next(alert->entries, &cursor));) {
		entry->since = (int64_t)((uint64_t)entry->since + shift);
		entry->raised_since = (int64_t)((uint64_t)entry->raised_since + shift);
		entry->until = (int64_t)((uint64_t)entry->until + shift);
	}
	alert->left_at = (int64_t)((uint64_t)alert->left_at + shift);
	alert->stepped = false;
}

void alert_apply_sample(gale_task *task, struct alert_entry *entry, struct alert_sample sample)
{
	struct alert *alert = gale_state(task);
	const struct alert_options *options = alert->options;
	alert_advance_key(task, entry, sample.time);
	if (entry->raised ? sample.clears : !sample.holds) {
		if (entry->raised)
			alert_keep_row(alert, entry, sample.row);
		// With windows, another row of this one may still hold, so alert_advance_key
		// decides.
		if (entry->phase == HOLDING && options->period == 0) {
			cease(alert, entry, sample.time);
			alert_advance_key(task, entry, sample.time);
		} else if (sample.partial && entry->raised && entry->until <= sample.time) {
			// A sliding window may be cut after its first slide, which is all that
			// alert_advance_key looks at.
			cease(alert, entry, alert_window_end(alert, sample.time));
		}
		return;
	}
	alert_keep_row(alert, entry, sample.row);
	// The key's last row may have had a wild stamp.
	if (entry->phase == QUIET ||
	    entry->until - options->period > gale_after(sample.time, GALE_FAR_STAMP)) {
		entry->since = entry->until = sample.time;
		entry->uncovered = 0;
	}
	const int64_t until = alert_window_end(alert, sample.time);
	entry->uncovered += until > entry->until ? sample.uncovered : 0;
	entry->until = MAX(entry->until, until);
	alert_set_phase(alert, entry, HOLDING);
	if (!entry->raised &&
	    entry->until - entry->uncovered >= wait_ends(alert, entry->since, options->after))
		toggle_and_emit(task, entry, sample.anchor, entry->until);
}

bool alert_sweep(gale_task *task)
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
			alert_advance_key(task, entry, alert->watermark);
			const bool wild =
				!alert->options->period &&
				entry->until > gale_after(alert->watermark, GALE_FAR_STAMP);
			if (entry->phase == order[i] && entry->since == since &&
			    (!wild || ++skipped > MAX_WILD))
				break;
		}
	}
	return true;
}

// SPDX-License-Identifier: BSD-3-Clause
// The state of one alert task, which only that task's callbacks use.
//
// Only keys that are raised, or on their way to it, have an entry. A key's state depends only on
// the times of its rows. The watermark just says when no more rows can change it.
#pragma once

#include <sys/queue.h>

#include <gale/buffer.h>
#include <gale/calendar.h>
#include <gale/expr.h>
#include <gale/gale.h>
#include <gale/table.h>

struct alert_options {
	gale_list by; // it comes first, for sort_declare_before
	const char *when, *clear, *name;
	int64_t after, clear_after, silence;
	bool repeat_on_restore;

	int64_t period; // of the input's windows, or 0
	const gale_calendar
		*calendar; // that cuts them, if `period` is only the length of a long one
	const char *meaning; // of its saved keys
};

// Indexes into `added`, the fields that this bolt adds to a row.
enum { NAME, STATE, RAISED, SINCE, AT, ADDED };

struct alert_entry {
	TAILQ_ENTRY(alert_entry) link;
	TAILQ_ENTRY(alert_entry) raised_link; // while it is raised
	// HOLDING: the condition holds. CEASING: it has stopped, but the alert is not cleared yet.
	// QUIET: neither, and the next sweep removes the entry.
	enum alert_phase { QUIET, HOLDING, CEASING, PHASES } phase;
	bool raised;
	bool to_repeat; // it was restored as raised, and its row has yet to be emitted again
	int64_t since; // when the phase began
	int64_t raised_since; // `since` as it was raised, which a dip in the condition leaves alone
	int64_t until; // the end of the last row that held
	int64_t uncovered; // how much of the time from `since` to `until` was not seen
	char *views; // copies of the row's text and bytes
	size_t views_size;
	char row[] __attribute__((aligned(8))); // the key's latest row
};

TAILQ_HEAD(alert_list, alert_entry);

struct alert {
	const struct alert_options *options;
	const gale_schema *input;
	const gale_field *time, *behind, *late, *partial, *keys[GALE_MAX_FIELDS], *added[ADDED];
	gale_expr *when, *clear;
	gale_account account;
	gale_arena views;
	gale_table *entries;
	struct alert_list phases[PHASES]; // each sorted by deadline, if the input is in order
	struct alert_list raised_keys; // in the order in which they were raised
	uint64_t raised_count;
	struct alert_entry *repeating; // the next of those to look at, after a restore
	bool shows_none; // the page has been told that no key is raised
	gale_buffer key_bytes;
	int64_t watermark;
	int64_t latest; // the time of the last row
	int64_t left_at; // where time stood when it stepped back
	bool stepped; // and the keys have yet to be moved to the new time
	gale_counter *raised, *cleared, *untracked;
	gale_schema saved_schema;
	bool has_loaded_watermark;
	struct alert_entry *last_saved, *last_loaded; // valid only while it is saved or loaded
};

struct alert_sample {
	const void *row;
	gale_anchor anchor;
	int64_t time;
	int64_t uncovered; // how much of its window was not seen
	bool holds, clears, partial;
};

void alert_make_keys(struct alert *alert, const char *rows, unsigned count, gale_text *keys);
void alert_keep_state(gale_task *task); // call it from prepare

// The end of the input's window that starts at this time. Without windows it is that time.
int64_t alert_window_end(const struct alert *alert, int64_t start);

void alert_set_phase(struct alert *alert, struct alert_entry *entry, enum alert_phase phase);
void alert_set_raised(struct alert *alert, struct alert_entry *entry, bool raised);
void alert_show_raised(gale_task *task); // on the web page
void alert_keep_row(struct alert *alert, struct alert_entry *entry, const void *row);
void alert_apply_sample(gale_task *task, struct alert_entry *entry, struct alert_sample sample);

// Advances a key's state to `now`, given that it has no further row before then.
void alert_advance_key(gale_task *task, struct alert_entry *entry, int64_t now);

// Emits the rows of the keys that were restored as raised. Returns false if it had to yield first.
bool alert_repeat_restored(gale_task *task);

// Advances the keys that are due, and removes quiet ones. Returns false if it had to yield first.
bool alert_sweep(gale_task *task);

// After a step back, each key goes on from the start of the new timeline as if no time had passed.
// `time` stands for that start if the source has not reported it.
void alert_resume_at(gale_task *task, int64_t time);

// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads an alert's keys, for checkpoints and rebalances.
#include <sys/param.h>

#include "../stores.h"
#include "alert.h"

enum { STORE_VERSION = 1 };

struct alert_progress {
	int64_t watermark, latest;
	int64_t left_at; // while its keys wait for the start of a new timeline; otherwise INT64_MIN
};

// The key's latest row follows this.
struct alert_saved_key {
	int64_t since, raised_since, until, uncovered;
	int64_t left_at; // of its task
	uint32_t phase, raised;
};

// After a step back, the keys are moved as soon as it is known where the new timeline starts.
static gale_step settle(gale_task *task)
{
	const struct alert *alert = gale_state(task);
	if (alert->stepped && gale_timeline_start(task).ns != INT64_MIN)
		alert_resume_at(task, alert->left_at);
	return GALE_DONE;
}

static gale_step save_progress(gale_task *task, gale_out *out, void *argument)
{
	const struct alert *alert = gale_state(task);
	(void)argument;
	GALE_EMIT(out, GALE_UNANCHORED,
		  (struct alert_progress){ alert->watermark, alert->latest,
					   alert->stepped ? alert->left_at : INT64_MIN });
	return GALE_DONE;
}

static bool load_progress(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct alert *alert = gale_state(task);
	(void)argument;
	for (const struct alert_progress *old = rows, *end = old + count; old < end; old++) {
		alert->watermark = alert->time && !gale_is_rebalancing(task)
					   ? store_least_watermark(alert->watermark, old->watermark,
								   &alert->has_loaded_watermark)
					   : MAX(alert->watermark, old->watermark);
		alert->latest = MAX(alert->latest, old->latest);
		if (old->left_at != INT64_MIN &&
		    (!alert->stepped || old->left_at > alert->left_at)) {
			alert->left_at = old->left_at;
			alert->stepped = true;
		}
	}
	return true;
}

// Returns the entry that is saved after this one, or the first for NULL. Quiet ones are left out.
static struct alert_entry *next_to_save(struct alert *alert, struct alert_entry *entry)
{
	struct alert_entry *next =
		entry ? TAILQ_NEXT(entry, link) : TAILQ_FIRST(&alert->phases[HOLDING]);
	return next || (entry && entry->phase == CEASING) ? next
							  : TAILQ_FIRST(&alert->phases[CEASING]);
}

static gale_step save_keys(gale_task *task, gale_out *out, void *argument)
{
	struct alert *alert = gale_state(task);
	(void)argument;
	for (unsigned done = 1; (alert->last_saved = next_to_save(alert, alert->last_saved));
	     done++) {
		const struct alert_entry *entry = alert->last_saved;
		struct alert_saved_key *saved = gale_emit(out, GALE_UNANCHORED);
		*saved = (struct alert_saved_key){ entry->since,
						   entry->raised_since,
						   entry->until,
						   entry->uncovered,
						   alert->stepped ? alert->left_at : INT64_MIN,
						   entry->phase,
						   entry->raised };
		memcpy(saved + 1, entry->row, alert->input->size);
		if (done % 64 == 0 && store_should_pause(task, out))
			return GALE_BUSY;
	}
	return GALE_DONE;
}

static int64_t deadline_order(const struct alert_entry *entry)
{
	return entry->phase == HOLDING ? entry->until : entry->since;
}

// The sweep needs each list in order. Every old task's keys come in order, so a key's place is
// usually next to that of the key before it.
static void insert_in_order(struct alert *alert, struct alert_entry *entry)
{
	struct alert_list *list = &alert->phases[entry->phase];
	struct alert_entry *before = alert->last_loaded, *after;
	if (!before || before->phase != entry->phase)
		before = TAILQ_LAST(list, alert_list);
	while (before && (after = TAILQ_NEXT(before, link)) &&
	       deadline_order(after) <= deadline_order(entry))
		before = after;
	while (before && deadline_order(before) > deadline_order(entry))
		before = TAILQ_PREV(before, alert_list, link);
	if (before)
		TAILQ_INSERT_AFTER(list, before, entry, link);
	else
		TAILQ_INSERT_HEAD(list, entry, link);
	alert->last_loaded = entry;
}

static bool load_keys(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct alert *alert = gale_state(task);
	(void)argument;
	for (size_t i = 0; i < count; i++) {
		const struct alert_saved_key *saved =
			(const void *)((const char *)rows + i * alert->saved_schema.size);
		gale_text key;
		void *value;
		alert_make_keys(alert, (const char *)(saved + 1), 1, &key);
		// An alert that was raised must be cleared one day, whatever the budget.
		alert->account.overdraw = true;
		if (!gale_table_add(alert->entries, &key, 0, 1, &value))
			return gale_abort_over_budget(task, "make \"when\" hold for fewer keys");
		struct alert_entry *entry = value;
		// Each old task had left the last timeline at a time of its own.
		const uint64_t shift =
			saved->left_at == INT64_MIN
				? 0
				: (uint64_t)alert->left_at - (uint64_t)saved->left_at;
		*entry = (struct alert_entry){
			.phase = saved->phase == HOLDING ? HOLDING : CEASING,
			.since = (int64_t)((uint64_t)saved->since + shift),
			.raised_since = (int64_t)((uint64_t)saved->raised_since + shift),
			.until = (int64_t)((uint64_t)saved->until + shift),
			.uncovered = saved->uncovered
		};
		alert_set_raised(alert, entry, saved->raised);
		entry->to_repeat = entry->raised;
		alert_keep_row(alert, entry, saved + 1);
		insert_in_order(alert, entry);
	}
	return true;
}

static bool loaded(gale_task *task)
{
	struct alert *alert = gale_state(task);
	if (alert->options->repeat_on_restore && !gale_is_rebalancing(task)) {
		alert->repeating = TAILQ_FIRST(&alert->raised_keys);
		gale_wake(task);
	}
	return true;
}

void alert_keep_state(gale_task *task)
{
	struct alert *alert = gale_state(task);
	alert->saved_schema = store_schema_after(sizeof(struct alert_saved_key), alert->input);
	store_keep_progress(task, sizeof(struct alert_progress), STORE_VERSION, save_progress,
			    load_progress);
	gale_keep(task, (gale_store){ "keys", alert->options->meaning, alert->saved_schema,
				      sizeof(struct alert_saved_key), STORE_VERSION, GALE_TO_OWNER,
				      alert->options->by, save_keys, load_keys });
	gale_hook_state(task, (gale_state_hooks){ .settle = settle, .loaded = loaded });
}

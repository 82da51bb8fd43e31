// SPDX-License-Identifier: BSD-3-Clause
// A saved row is an input row, after a header that says where it was.
#include "print_store.h"

#include "../stores.h"
#include "dataplane/components/stores.h"

// The senders of an earlier run get ids that no task has.
enum { IN_TABLE = 0, FIRST_SENDER = 1 << 30 };

struct saved_place {
	uint64_t place; // IN_TABLE, or a sender
	int64_t window; // for a sender
};

struct saved_report {
	gale_time start;
	uint64_t left_out, late_left_out;
	double total_left_out; // for shares
	bool drawn, apart;
};

static void save_row(gale_out *out, const gale_task *task, struct saved_place place,
		     const void *row, gale_anchor anchor)
{
	memcpy(mempcpy(gale_emit(out, anchor), &place, sizeof place), row, gale_input(task)->size);
}

// A checkpoint has held rows too, since their spout counts them as saved, but it takes no trees.
static gale_anchor anchor_to(gale_task *task, const gale_hold *holds, size_t count)
{
	return gale_is_rebalancing(task) ? gale_anchor_to(task, holds, count) : GALE_UNANCHORED;
}

static bool save_tables(gale_task *task, gale_out *out, struct print_store *store)
{
	const struct report *report = store->report;
	const gale_anchor anchor = anchor_to(task, report->holds, report->hold_count);
	for (; store->table < 2; store->table++, store->row = 0) {
		const struct ranking *ranking =
			store->table ? &report->late.ranking : &report->current.ranking;
		while (store->row < ranking->count) {
			save_row(out, task, (struct saved_place){ IN_TABLE },
				 ranking_appended(ranking, store->row++), anchor);
			if (store_should_pause(task, out))
				return false;
		}
	}
	return true;
}

static gale_step save_rows(gale_task *task, gale_out *out, void *argument)
{
	struct print_store *store = argument;
	if (!save_tables(task, out, store))
		return GALE_BUSY;
	for (const struct sequencer_run *run;
	     (run = sequencer_next(store->sequencer, &store->cursor));) {
		const struct saved_place place = {
			FIRST_SENDER + store->cursor.sender * gale_task_count(task) +
				gale_task_index(task),
			run->window
		};
		const gale_anchor anchor = anchor_to(task, &run->hold, 1);
		for (size_t i = 0; i < run->count; i++)
			save_row(out, task, place, run->rows + i * gale_input(task)->size, anchor);
		if (store_should_pause(task, out))
			return GALE_BUSY;
	}
	store->cursor = (struct sequencer_cursor){ 0 };
	store->table = 0;
	return GALE_DONE;
}

// A table's rows wait as the earliest window if an edit has chosen another format.
static bool load_rows(gale_task *task, const void *rows, unsigned count, void *argument)
{
	const struct print_store *store = argument;
	const size_t size = sizeof(struct saved_place) + gale_input(task)->size;
	for (unsigned i = 0; i < count; i++) {
		struct saved_place place;
		const char *row = (const char *)rows + i * size + sizeof place;
		memcpy(&place, row - sizeof place, sizeof place);
		gale_hold hold = { 0 };
		gale_hold_rows(task, &hold, i, 1);
		gale_hold_patiently(task, hold);
		if (place.place == IN_TABLE && store->report->sink)
			report_add(store->report, row, 1, hold);
		else
			sequencer_keep(store->sequencer, task, place.place,
				       place.place == IN_TABLE ? INT64_MIN : place.window, row, 1,
				       hold);
	}
	return true;
}

static gale_step save_report(gale_task *task, gale_out *out, void *argument)
{
	const struct report *report = ((const struct print_store *)argument)->report;
	(void)task;
	double total = report->current.total;
	for (size_t i = 0; i < report->current.ranking.count; i++)
		total -= report_share_of(report, ranking_appended(&report->current.ranking, i));
	if (report->sink)
		GALE_EMIT(
			out, GALE_UNANCHORED,
			(struct saved_report){ report->start,
					       report->current.seen - report->current.ranking.count,
					       report->late.seen - report->late.ranking.count,
					       total, report->drawn, report->apart });
	return GALE_DONE;
}

static bool load_report(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct print_store *store = argument;
	struct report *report = store->report;
	for (const struct saved_report *saved = rows; report->sink && count--; saved++) {
		report->start = saved->start;
		report->current.seen += saved->left_out;
		report->late.seen += saved->late_left_out;
		report->current.total += saved->total_left_out;
		report->apart |= saved->apart;
		report->drawn |= saved->drawn && store->to_file;
	}
	return true;
}

static const gale_schema report_schema = GALE_FIELDS(struct saved_report, start, left_out,
						     late_left_out, total_left_out, drawn, apart);

void print_store_keep(struct print_store *store, gale_task *task)
{
	store->schema = store_schema_after(sizeof(struct saved_place), gale_input(task));
	gale_keep(task,
		  (gale_store){ "table", .schema = report_schema, .routing = GALE_TO_ANY,
				.save = save_report, .load = load_report, .argument = store });
	gale_keep(task,
		  (gale_store){ "rows", .schema = store->schema,
				.opaque_size = sizeof(struct saved_place), .routing = GALE_TO_ANY,
				.save = save_rows, .load = load_rows, .argument = store });
}

// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads the detector's open windows.
#include <sys/param.h>

#include "detector.h"

enum { STORE_VERSION = 1, SAVED_MARKS = 8 };
enum { PART_WINDOW, PART_HOSTS, PART_PREFIXES, PART_SAMPLES, PARTS };

_Static_assert((int)FLOOD_MARKS <= SAVED_MARKS, "a checkpoint has room for each mark");

struct flood_saved {
	int64_t start;
	uint64_t part;
	union {
		struct flood_sample sample;
		struct {
			gale_ip address;
			struct flood_total total;
		};
		struct {
			uint8_t lowest_level;
			bool incomplete, marks[SAVED_MARKS];
		};
	};
};

// Returns false at the end of the part.
static bool next_row(const struct flood_window *window, struct flood_cursor *cursor,
		     struct flood_saved *saved)
{
	if (saved->part == PART_WINDOW) {
		saved->lowest_level = window->lowest_level;
		saved->incomplete = window->incomplete;
		memcpy(saved->marks, window->marks, sizeof window->marks);
		return cursor->index++ == 0;
	}
	if (saved->part == PART_SAMPLES) {
		const struct flood_sample *sample = window_next_sample(window, cursor);
		if (sample != NULL)
			saved->sample = *sample;
		return sample != NULL;
	}
	const gale_table *table = saved->part == PART_HOSTS ? window->hosts : window->prefixes;
	const struct flood_total *total = gale_table_next(table, &cursor->table);
	if (total != NULL) {
		saved->address = *(const gale_ip *)gale_table_key(table, total);
		saved->total = *total;
	}
	return total != NULL;
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct flood_detector *detector = argument;
	__auto_type at = &detector->saving;
	for (unsigned done = 1; at->window < detector->window_count; done++) {
		const struct flood_window *window = detector->windows[at->window];
		struct flood_saved saved = { window->start, at->part };
		if (next_row(window, &at->cursor, &saved)) {
			GALE_EMIT(out, GALE_UNANCHORED, saved);
		} else {
			at->cursor = (struct flood_cursor){ 0 };
			at->part = (at->part + 1) % PARTS;
			at->window += at->part == 0;
		}
		if (done % 256 == 0 && (gale_out_blocked(out) || gale_should_yield(task)))
			return GALE_BUSY;
	}
	at->window = 0;
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct flood_detector *detector = argument;
	(void)task;
	for (const struct flood_saved *saved = rows; count--; saved++) {
		struct flood_window *window = window_at(detector, saved->start);
		if (window == NULL)
			continue;
		if (saved->part == PART_WINDOW) {
			window->lowest_level = MIN(saved->lowest_level, FLOOD_LEVELS - 1);
			window->incomplete = saved->incomplete;
			memcpy(window->marks, saved->marks, sizeof window->marks);
		} else if (saved->part == PART_SAMPLES) {
			window_add_sample(detector, window, &saved->sample);
		} else {
			window_add_totals(window,
					  saved->part == PART_HOSTS ? window->hosts
								    : window->prefixes,
					  &saved->address, &saved->total, 1);
		}
	}
	return true;
}

void flood_keep_state(struct flood_detector *detector)
{
	gale_keep(detector->task, (gale_store){ "windows", "the totals and samples of open seconds",
						.schema = { .size = sizeof(struct flood_saved) },
						.opaque_size = sizeof(struct flood_saved),
						.version = STORE_VERSION, .routing = GALE_TO_OWNER,
						.save = save, .load = load, .argument = detector });
}

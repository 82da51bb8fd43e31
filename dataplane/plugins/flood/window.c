// SPDX-License-Identifier: BSD-3-Clause
// Gathers the totals and the samples of the seconds that are not over yet, in bounded memory.
#include <sys/param.h>

#include <gale/memory.h>

#include "detector.h"

// A sparse capture is read many seconds at a time, and its samples come long before its totals.
// FEW_WINDOWS may be open even if one of them has used up the memory.
enum { FEW_WINDOWS = 64, MAX_WINDOWS = 1 << 18 };

void flood_note_shortage(struct flood_detector *detector, enum flood_shortage what)
{
	if (!detector->has_warned[what])
		gale_warn(detector->task, "--memory is too small for this traffic, so %s",
			  what == SHORT_OF_TOTALS
				  ? "some addresses are judged by estimates"
				  : "the sample is thinner, and attacks may be missed");
	detector->has_warned[what] = true;
	gale_count(detector->untracked, 1);
}

// Taking a window only moves the start of the list, which moves back once half is unused.
struct flood_window *window_take_first(struct flood_detector *detector)
{
	struct flood_window *first = *detector->windows++;
	if ((size_t)(detector->windows - detector->slots) > --detector->window_count)
		detector->windows = memmove(detector->slots, detector->windows,
					    detector->window_count * sizeof(struct flood_window *));
	return first;
}

static void insert(struct flood_detector *detector, size_t place, struct flood_window *window)
{
	const size_t unused = (size_t)(detector->windows - detector->slots);
	if (unused + detector->window_count == detector->slot_count) {
		detector->slot_count = 2 * detector->slot_count + 1;
		detector->slots = gale_resize(detector->slots, detector->slot_count,
					      sizeof(struct flood_window *));
		detector->windows = detector->slots + unused;
	}
	memmove(detector->windows + place + 1, detector->windows + place,
		(detector->window_count++ - place) * sizeof(struct flood_window *));
	detector->windows[place] = window;
}

struct flood_window *window_at(struct flood_detector *detector, int64_t start)
{
	size_t low = 0;
	for (size_t high = detector->window_count; low < high;) {
		const size_t middle = (low + high) / 2;
		if (detector->windows[middle]->start == start)
			return detector->windows[middle];
		if (detector->windows[middle]->start < start)
			low = middle + 1;
		else
			high = middle;
	}
	gale_account *account = &detector->account;
	const bool crowded = detector->window_count == MAX_WINDOWS ||
			     (detector->window_count >= FEW_WINDOWS &&
			      account->used + sizeof(struct flood_window) > account->limit);
	if (crowded && !gale_is_live(detector->task)) {
		if (detector->window_count == MAX_WINDOWS)
			gale_abort(detector->task,
				   "over %d seconds are open at once; sort the input by time",
				   MAX_WINDOWS);
		else
			gale_abort_over_budget(detector->task, "watch fewer prefixes");
		return NULL;
	}
	// The latest window makes way, so that stamps far ahead cannot keep the present out.
	if (crowded) {
		if (low == detector->window_count)
			return NULL;
		struct flood_window *latest = detector->windows[--detector->window_count];
		gale_count(detector->untracked, latest->sample_count);
		while (!window_dismantle(detector, latest))
			continue;
	}
	struct flood_window *window = gale_alloc(1, sizeof *window);
	const bool overdraw = account->overdraw;
	account->overdraw = true;
	gale_charge(account, sizeof *window);
	window->start = start;
	window->hosts = gale_table_new_on(account, sizeof(gale_ip), sizeof(struct flood_total));
	window->prefixes = gale_table_pool_take(&detector->prefix_tables);
	account->overdraw = overdraw;
	insert(detector, low, window);
	return window;
}

static void drop_lowest_level(struct flood_detector *detector, struct flood_window *window)
{
	struct flood_level *level = &window->levels[window->lowest_level++];
	window->sample_count -= level->count;
	gale_refund(&detector->sample_account, level->capacity * sizeof *level->samples);
	free(level->samples);
	*level = (struct flood_level){ 0 };
}

void window_add_sample(struct flood_detector *detector, struct flood_window *window,
		       const struct flood_sample *sample)
{
	const unsigned number = MIN(sample->level, FLOOD_LEVELS - 1);
	struct flood_level *level = &window->levels[number];
	while (number >= window->lowest_level) {
		const size_t more = level->count < level->capacity ? 0 : level->capacity ?: 1;
		if (window->sample_count < detector->max_samples &&
		    (more == 0 || gale_charge(&detector->sample_account, more * sizeof *sample))) {
			if (more > 0)
				level->samples = gale_resize(
					level->samples, level->capacity += more, sizeof *sample);
			level->samples[level->count++] = *sample;
			window->sample_count++;
			return;
		}
		if (window->sample_count < detector->max_samples)
			flood_note_shortage(detector, SHORT_OF_SAMPLES);
		if (window->lowest_level == FLOOD_LEVELS - 1)
			return;
		drop_lowest_level(detector, window);
	}
}

bool window_add_totals(struct flood_window *window, gale_table *table, const gale_ip *addresses,
		       const struct flood_total *totals, unsigned count)
{
	void *values[GALE_BATCH_MAX];
	const bool fitted = gale_table_add(table, addresses, sizeof *addresses, count, values);
	for (unsigned i = 0; i < count; i++) {
		struct flood_total *sum = values[i];
		if (sum != NULL) {
			sum->amount.packets += totals[i].amount.packets;
			sum->amount.bytes += totals[i].amount.bytes;
			sum->hosts += totals[i].hosts;
		}
	}
	window->incomplete |= !fitted;
	return fitted;
}

const struct flood_sample *window_next_sample(const struct flood_window *window,
					      struct flood_cursor *cursor)
{
	for (; cursor->level < FLOOD_LEVELS; cursor->level++, cursor->index = 0)
		if (cursor->index < window->levels[cursor->level].count)
			return &window->levels[cursor->level].samples[cursor->index++];
	return NULL;
}

bool window_dismantle(struct flood_detector *detector, struct flood_window *window)
{
	if (window->prefixes != NULL && !gale_table_dismantle(window->prefixes))
		return false;
	window->prefixes = NULL;
	if (!gale_table_dismantle(window->hosts))
		return false;
	while (window->lowest_level < FLOOD_LEVELS)
		drop_lowest_level(detector, window);
	gale_refund(&detector->account, sizeof *window);
	free(window);
	return true;
}

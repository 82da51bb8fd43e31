// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads the rows that `top` holds, for checkpoints and rebalances. Loading ranks them
// anew.
#include <sys/param.h>

#include "../stores.h"
#include "top.h"

enum { STORE_VERSION = 1 };

static gale_step save_progress(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	GALE_EMIT(out, GALE_UNANCHORED, ((struct top *)gale_state(task))->passed);
	return GALE_DONE;
}

static bool load_progress(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct top *top = gale_state(task);
	(void)argument;
	for (unsigned i = 0; i < count; i++)
		top->passed = MAX(top->passed, ((const int64_t *)rows)[i]);
	gale_wake(task);
	return true;
}

static gale_step save_rows(gale_task *task, gale_out *out, void *argument)
{
	struct top *top = gale_state(task);
	struct top_saving *at = &top->saving;
	(void)argument;
	while (at->window < top->open.count) {
		const struct window_queue_entry *entry = &top->open.heap[at->window];
		struct top_window *window = entry->item;
		const gale_anchor anchor = gale_anchor_to(task, &window->hold, 1);
		for (unsigned step = 0; step < ROWS_A_STEP; step++) {
			if (at->ranking && at->row < at->ranking->count) {
				struct period *saved = gale_emit(out, anchor);
				*saved = entry->period;
				memcpy(saved + 1, ranking_appended(at->ranking, at->row++),
				       top->input.stride);
			} else if ((at->ranking =
					    top_next_ranking(window, &at->cursor, at->ranking))) {
				at->row = 0;
			} else {
				*at = (struct top_saving){ at->window + 1 };
				break;
			}
		}
		if (store_should_pause(task, out))
			return GALE_BUSY;
	}
	*at = (struct top_saving){ 0 };
	return GALE_DONE;
}

static bool load_rows(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct top *top = gale_state(task);
	const size_t stride = top->saved.stride;
	bool good = true;
	(void)argument;
	top->loading = top->live || gale_is_rebalancing(task);
	for (unsigned run, first = 0; good && first < count; first += run) {
		const char *period = (const char *)rows + first * stride;
		for (run = 1; run < MIN(count - first, BURST) &&
			      !memcmp(period + run * stride, period, sizeof(struct period));)
			run++;
		good = top_add_rows(task, *(const struct period *)period, &top->saved,
				    (const char *)rows + sizeof(struct period), first, run);
	}
	top->loading = false;
	return good;
}

void top_keep_state(gale_task *task)
{
	const struct top_options *own = gale_options(task);
	struct top *top = gale_state(task);
	top->saved_schema = store_schema_after(sizeof(struct period), gale_input(task));
	top->saved = top->input;
	top->saved.stride = top->saved_schema.size;
	store_keep_progress(task, sizeof(top->passed), STORE_VERSION, save_progress, load_progress);
	gale_keep(task,
		  (gale_store){ "rows", own->meaning, top->saved_schema, sizeof(struct period),
				STORE_VERSION, GALE_TO_OWNER, own->per, save_rows, load_rows });
}

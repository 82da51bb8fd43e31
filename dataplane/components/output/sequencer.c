// SPDX-License-Identifier: BSD-3-Clause
// A queue of runs for each sender, and their merge.
#include <stdlib.h>

#include "../views.h"
#include "sequencer.h"

struct sequencer_sender {
	uint32_t task;
	STAILQ_HEAD(, sequencer_run) runs;
};

static struct sequencer_sender *find_sender(struct sequencer *sequencer, uint32_t task)
{
	for (size_t i = 0; i < sequencer->sender_count; i++)
		if (sequencer->senders[i]->task == task)
			return sequencer->senders[i];
	struct sequencer_sender *sender = gale_alloc(1, sizeof *sender);
	sender->task = task;
	STAILQ_INIT(&sender->runs);
	GALE_APPEND(sequencer->senders, sequencer->sender_count, sender);
	return sender;
}

void sequencer_keep(struct sequencer *sequencer, gale_task *task, uint32_t sender_id,
		    int64_t window, const void *rows, unsigned count, gale_hold hold)
{
	const gale_schema *input = gale_input(task);
	const size_t fixed = (size_t)count * input->size;
	const size_t with_views = has_views(input) ? fixed : 0;
	size_t size = sizeof(struct sequencer_run) + fixed;
	for (size_t at = 0; at < with_views; at += input->size)
		size += views_size(input, (const char *)rows + at);
	struct sequencer_run *run = gale_resize(NULL, size, 1);
	*run = (struct sequencer_run){
		.window = window, .count = count, .size = size, .hold = hold
	};
	char *views = mempcpy(run->rows, rows, fixed);
	for (size_t at = 0; at < with_views; at += input->size)
		views = views_move(input, run->rows + at, views);
	struct sequencer_sender *sender = find_sender(sequencer, sender_id);
	STAILQ_INSERT_TAIL(&sender->runs, run, link);
	gale_charge(&sequencer->account, run->size);
}

const struct sequencer_run *sequencer_next(const struct sequencer *sequencer,
					   struct sequencer_cursor *cursor)
{
	for (; cursor->sender < sequencer->sender_count; cursor->sender++) {
		cursor->run = cursor->run ? STAILQ_NEXT(cursor->run, link)
					  : STAILQ_FIRST(&sequencer->senders[cursor->sender]->runs);
		if (cursor->run)
			return cursor->run;
	}
	return NULL;
}

struct sequencer_run *sequencer_take(struct sequencer *sequencer, int64_t until)
{
	struct sequencer_sender *earliest = NULL;
	for (size_t i = 0; i < sequencer->sender_count; i++) {
		const struct sequencer_run *run = STAILQ_FIRST(&sequencer->senders[i]->runs);
		if (run && run->window <= until) {
			earliest = sequencer->senders[i];
			until = run->window;
		}
	}
	if (!earliest)
		return NULL;
	struct sequencer_run *run = STAILQ_FIRST(&earliest->runs);
	STAILQ_REMOVE_HEAD(&earliest->runs, link);
	gale_refund(&sequencer->account, run->size);
	return run;
}

void sequencer_free(struct sequencer *sequencer)
{
	for (struct sequencer_run *run; (run = sequencer_take(sequencer, INT64_MAX));)
		free(run);
	for (size_t i = 0; i < sequencer->sender_count; i++)
		free(sequencer->senders[i]);
	free(sequencer->senders);
}

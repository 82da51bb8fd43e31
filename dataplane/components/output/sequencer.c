// SPDX-License-Identifier: BSD-3-Clause
// A queue of runs for each sender, and their merge.
#include <stdlib.h>

#include "columns.h"
#include "sequencer.h"

struct sender {
	uint32_t task;
	STAILQ_HEAD(, run) runs;
};

static struct sender *find_sender(struct sequencer *sequencer, uint32_t task)
{
	for (size_t i = 0; i < sequencer->sender_count; i++)
		if (sequencer->senders[i]->task == task)
			return sequencer->senders[i];
	struct sender *sender = gale_alloc(1, sizeof *sender);
	sender->task = task;
	STAILQ_INIT(&sender->runs);
	GALE_APPEND(sequencer->senders, sequencer->sender_count, sender);
	return sender;
}

void sequencer_keep(struct sequencer *sequencer, gale_task *task, int64_t window, const void *rows,
		    unsigned first, unsigned count)
{
	const gale_schema *input = gale_input(task);
	struct sender *sender = find_sender(sequencer, gale_current_sender(task));
	struct run *run = gale_alloc(1, sizeof *run);
	run->window = window;
	run->count = count;
	run->rows = rows_copy(input, (const char *)rows + (size_t)first * input->size, count,
			      &run->size);
	run->size += sizeof *run;
	holds_add_rows(&run->holds, task, first, count);
	if (run->holds.count)
		gale_hold_patiently(task, run->holds.items[0]);
	STAILQ_INSERT_TAIL(&sender->runs, run, link);
	sequencer->size += run->size;
}

struct run *sequencer_take(struct sequencer *sequencer, int64_t until)
{
	struct sender *earliest = NULL;
	for (size_t i = 0; i < sequencer->sender_count; i++) {
		const struct run *run = STAILQ_FIRST(&sequencer->senders[i]->runs);
		if (run && run->window <= until) {
			earliest = sequencer->senders[i];
			until = run->window;
		}
	}
	if (!earliest)
		return NULL;
	struct run *run = STAILQ_FIRST(&earliest->runs);
	STAILQ_REMOVE_HEAD(&earliest->runs, link);
	sequencer->size -= run->size;
	return run;
}

void run_free(struct run *run)
{
	free(run->holds.items);
	free(run->rows);
	free(run);
}

void sequencer_free(struct sequencer *sequencer)
{
	for (struct run *run; (run = sequencer_take(sequencer, INT64_MAX));)
		run_free(run);
	for (size_t i = 0; i < sequencer->sender_count; i++)
		free(sequencer->senders[i]);
	free(sequencer->senders);
}

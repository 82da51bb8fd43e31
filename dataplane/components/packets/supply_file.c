// SPDX-License-Identifier: BSD-3-Clause
// One file on all cores. Each task copies its own piece into its own cache and decodes it there.
// Only following the chain of records is serial, so no boundary is ever guessed.
#include <errno.h>
#include <unistd.h>

#include "dataplane/components/packets/supply.h"

static bool start(struct supply *supply, gale_task *task)
{
	struct capture_reader *reader = capture_reader_open(supply->inputs.items->path, NULL);
	supply->state = reader;
	for (unsigned i = 0; i < supply->hand_count; i++)
		supply->hands[i].slab = slab_new();
	return input_report(task, supply->inputs.items->path, &reader->capture);
}

static void stop(struct supply *supply)
{
	capture_reader_close(supply->state);
}

static void load(struct supply *supply, struct hand *hand)
{
	const struct capture_reader *reader = supply->state;
	struct slab *slab = hand->slab;
	ssize_t size = 1;
	for (slab->size = 0; slab->size < SLAB_BYTES && size > 0; slab->size += MAX(size, 0))
		size = pread(reader->fd, slab->bytes + slab->size, SLAB_BYTES - slab->size,
			     (off_t)(hand->number * SLAB_BYTES + slab->size));
	hand->error = size < 0 ? errno : 0;
}

static void list_frames(struct supply *supply, struct hand *hand)
{
	struct capture_reader *reader = supply->state;
	supply->done = reader->position += hand->slab->size;
	if (!capture_feed(&reader->capture, hand->slab) || hand->slab->size < SLAB_BYTES) {
		capture_reader_end(reader, hand->error);
		input_report(hand->task, supply->inputs.items->path, &reader->capture);
	}
	supply_ready(supply, hand);
}

static struct hand *next_to_list(struct supply *supply)
{
	const struct capture_reader *reader = supply->state;
	for (unsigned i = 0; i < supply->hand_count && !reader->ended; i++) {
		struct hand *hand = &supply->hands[i];
		if (hand->stage == HAND_LOADED && hand->number == reader->position / SLAB_BYTES)
			return hand;
	}
	return NULL;
}

static gale_step deal(struct supply *supply, struct hand *hand)
{
	const struct capture_reader *reader = supply->state;
	if (hand->stage == HAND_EMPTY) {
		hand->number = supply->next_number++;
		hand->stage = HAND_LOADING;
		return reader->ended ? GALE_DONE : GALE_BUSY;
	}
	// A task lists the pieces before its own too, since their tasks may be busy or have no CPU.
	for (struct hand *next; hand->stage != HAND_READY && (next = next_to_list(supply));)
		list_frames(supply, next);
	if (hand->stage == HAND_READY)
		return GALE_BUSY;
	return reader->ended ? GALE_DONE : GALE_IDLE;
}

const struct supplier file_supplier = { start, stop, deal, load };

// SPDX-License-Identifier: BSD-3-Clause
// `loop`: the frames are copied into memory once, and each pass starts where the last one ended.
#include <stdlib.h>
#include <sys/mman.h>

#include <gale/arena.h>

#include "dataplane/components/packets/options.h"
#include "dataplane/components/packets/supply.h"

enum { BLOCK_FIRST = 1 << 20, BLOCK_MOST = 64 << 20 };

struct replay {
	gale_task *task;
	struct block {
		uint8_t *memory;
		size_t size;
	} * blocks;
	size_t block_count, used; // of the last block
	struct piece *pieces;
	size_t piece_count;
	uint64_t packets;
	int64_t least, greatest, period;
	struct packet_clock clock; // after one pass
};

// NULL if the budget has no room.
static uint8_t *take_memory(struct replay *replay, size_t size)
{
	struct block *last = replay->block_count ? &replay->blocks[replay->block_count - 1] : NULL;
	if (last && last->size - replay->used >= size) {
		replay->used += size;
		return last->memory + replay->used - size;
	}
	size_t grown = last ? MIN(2 * last->size, BLOCK_MOST) : BLOCK_FIRST;
	struct block block = { .size = MAX(size, grown) };
	if (!gale_reserve(replay->task, block.size))
		return NULL;
	block.memory =
		mmap(NULL, block.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (block.memory == MAP_FAILED) {
		gale_unreserve(replay->task, block.size);
		return NULL;
	}
	madvise(block.memory, block.size, MADV_HUGEPAGE);
	GALE_APPEND(replay->blocks, replay->block_count, block);
	replay->used = size;
	return block.memory;
}

static bool keep(struct replay *replay, const struct slab *slab)
{
	size_t size = slab->count * sizeof(struct frame) + GALE_VIEW_PADDING;
	for (uint32_t i = 0; i < slab->count; i++)
		size += slab->frames[i].captured;
	struct frame *frames = (struct frame *)take_memory(replay, roundup(size, 64));
	if (!frames)
		return false;
	uint8_t *data = (uint8_t *)(frames + slab->count);
	for (uint32_t i = 0; i < slab->count; i++) {
		frames[i] = slab->frames[i];
		frames[i].data = memcpy(data, frames[i].data, frames[i].captured);
		data += frames[i].captured;
		replay->least = MIN(replay->least, frames[i].time);
		replay->greatest = MAX(replay->greatest, frames[i].time);
	}
	GALE_APPEND(replay->pieces, replay->piece_count,
		    (struct piece){ frames, slab->count, 0, replay->clock });
	replay->clock = packet_clock_after(replay->clock, frames, slab->count);
	replay->packets += slab->count;
	return true;
}

static bool start(struct supply *supply, gale_task *task)
{
	struct replay *replay = supply->state = gale_alloc(1, sizeof *replay);
	*replay = (struct replay){ task, .least = FRAME_TIME_MAX };
	struct slab *slab = slab_new();
	bool fits = true;
	while (fits && inputs_read(&supply->inputs, slab))
		fits = keep(replay, slab);
	slab_free(slab);
	if (!fits)
		return gale_abort_over_budget(task, "loop over a smaller capture");

	// The passes are one average gap apart, and overlap only where time would run out.
	int64_t passes = ((const struct packets_options *)gale_options(task))->loop;
	int64_t span = MAX(replay->greatest - replay->least, 0);
	int64_t gap = span ? MAX(span / (int64_t)(replay->packets - 1), 1) : GALE_MICROSECOND;
	replay->period = MIN(span + gap, (FRAME_TIME_MAX - replay->greatest) / passes);
	supply->total = replay->piece_count * passes;
	return true;
}

static void stop(struct supply *supply)
{
	struct replay *replay = supply->state;
	for (size_t i = 0; i < replay->block_count; i++) {
		munmap(replay->blocks[i].memory, replay->blocks[i].size);
		gale_unreserve(replay->task, replay->blocks[i].size);
	}
	free(replay->blocks);
	free(replay->pieces);
	free(replay);
}

static gale_step deal(struct supply *supply, struct hand *hand)
{
	const struct replay *replay = supply->state;
	if (supply->next_number == supply->total)
		return GALE_DONE;
	hand->number = supply->next_number++;
	hand->stage = HAND_READY;
	supply->done = supply->next_number;

	struct piece *piece = &hand->piece;
	int64_t pass = (int64_t)(hand->number / replay->piece_count);
	*piece = replay->pieces[hand->number % replay->piece_count];
	piece->shift = pass * replay->period;
	piece->clock.previous += piece->clock.previous ? piece->shift : 0;
	piece->clock.reached += piece->clock.reached ? piece->shift : 0;
	if (pass > 0)
		piece->clock.reached = MAX(piece->clock.reached,
					   replay->clock.reached + piece->shift - replay->period);
	return GALE_BUSY;
}

const struct supplier replay_supplier = { start, stop, deal };

// SPDX-License-Identifier: BSD-3-Clause
// Loads captures into memory, and shifts the times of each pass.
#include "dataplane/packet/loop.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

enum { FIRST_BLOCK = 1 << 20, LARGEST_BLOCK = 64 << 20 };

// Chunks are cut from large blocks, because the arena gives huge pages only to those. Returns NULL
// if the budget has no room.
static void *allocate(struct capture_loop *loop, size_t size)
{
	if (size > loop->room) {
		loop->room = MAX(size, MIN(loop->account.used + FIRST_BLOCK, LARGEST_BLOCK));
		if (!(loop->free = gale_arena_alloc(&loop->arena, loop->room)))
			return NULL;
	}
	loop->room -= size;
	loop->free += size;
	return loop->free - size;
}

static bool keep(struct capture_loop *loop, const struct slab *slab)
{
	size_t size = slab->count * sizeof(gale_frame) + GALE_VIEW_PADDING;
	for (uint32_t i = 0; i < slab->count; i++)
		size += slab->frames[i].captured;
	gale_frame *frames = allocate(loop, roundup(size, sizeof(gale_frame)));
	if (!frames)
		return false;
	uint8_t *data = (uint8_t *)(frames + slab->count);
	for (uint32_t i = 0; i < slab->count; i++) {
		frames[i] = slab->frames[i];
		frames[i].data = memcpy(data, frames[i].data, frames[i].captured);
		data += frames[i].captured;
	}
	GALE_APPEND(loop->chunks, loop->chunk_count, (struct loop_chunk){ frames, slab->count });
	return true;
}

struct loop_span {
	int64_t earliest, latest;
};

static void widen(struct loop_span *span, int64_t time)
{
	span->earliest = MIN(span->earliest, time);
	span->latest = MAX(span->latest, time);
}

// The times that the clock passes through in one pass, and the last stamp, which nothing refutes.
static struct loop_span span_of_clock(const struct capture_loop *loop, gale_event_clock clock,
				      int64_t lateness)
{
	struct loop_span span = { INT64_MAX, INT64_MIN };
	int64_t time = 0;
	for (size_t i = 0; i < loop->chunk_count; i++) {
		for (uint32_t at = 0; at < loop->chunks[i].count; at++) {
			time = loop->chunks[i].frames[at].time;
			gale_event_clock_see(&clock, (gale_time){ time });
			const int64_t watermark = gale_event_clock_watermark(&clock).ns;
			if (watermark != INT64_MIN)
				widen(&span, watermark + lateness);
		}
	}
	span.earliest = span.earliest == INT64_MAX ? time : span.earliest;
	span.latest = MAX(span.latest, time);
	return span;
}

// The passes are one average gap apart, if stray stamps are left aside. They overlap only if the
// last would otherwise end after GALE_FRAME_TIME_MAX.
static int64_t period_of(const struct capture_loop *loop, struct loop_span clock, uint64_t far,
			 int64_t passes)
{
	struct loop_span span = { GALE_FRAME_TIME_MAX, 0 };
	int64_t count = 0, greatest = 0;
	for (size_t i = 0; i < loop->chunk_count; i++) {
		for (uint32_t at = 0; at < loop->chunks[i].count; at++, count++) {
			const int64_t time = loop->chunks[i].frames[at].time;
			greatest = MAX(greatest, time);
			if (!is_far_behind(time, clock.earliest, far) &&
			    !is_far_behind(clock.latest, time, far))
				widen(&span, time);
		}
	}
	const int64_t length = MAX(span.latest - span.earliest, 0);
	const int64_t gap = length ? MAX(length / MAX(count - 1, 1), 1) : GALE_MICROSECOND;
	return MIN(length + gap, (GALE_FRAME_TIME_MAX - greatest) / passes);
}

bool capture_loop_load(struct capture_loop *loop, struct capture_inputs *inputs, int64_t passes,
		       gale_event_clock clock)
{
	*loop = (struct capture_loop){ .account = { inputs->task, .eager_huge_pages = true },
				       .arena = { &loop->account } };
	struct slab *slab = slab_new();
	bool fits = true;
	while (fits && inputs_read(inputs, slab))
		fits = keep(loop, slab);
	slab_free(slab);
	if (!fits)
		return gale_abort_over_budget(inputs->task, "loop over a smaller capture");
	if (passes > 1)
		loop->period = period_of(loop, span_of_clock(loop, clock, inputs->lateness),
					 far_distance(inputs->lateness), passes);
	return true;
}

void capture_loop_release(struct capture_loop *loop)
{
	gale_arena_clear(&loop->arena);
	free(loop->chunks);
}

uint64_t capture_loop_find(const struct capture_loop *loop, uint64_t frame, uint64_t *before)
{
	uint64_t in_pass = 0;
	for (size_t i = 0; i < loop->chunk_count; i++)
		in_pass += loop->chunks[i].count;
	const uint64_t pass = in_pass ? frame / in_pass : 0;
	size_t at = 0;
	for (*before = pass * in_pass;
	     at < loop->chunk_count && *before + loop->chunks[at].count <= frame; at++)
		*before += loop->chunks[at].count;
	return pass * loop->chunk_count + at;
}

gale_chunk capture_loop_chunk(struct capture_loop *loop, uint64_t number, uint32_t skip,
			      gale_event_clock *clock)
{
	const int64_t pass = (int64_t)(number / loop->chunk_count);
	struct loop_chunk *chunk = &loop->chunks[number % loop->chunk_count];
	if (skip)
		return chunk_make(chunk->frames + skip, chunk->count - skip, pass * loop->period,
				  clock);
	return chunk_repeat(chunk->frames, chunk->count, pass * loop->period, clock,
			    &chunk->effect);
}

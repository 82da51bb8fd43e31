// SPDX-License-Identifier: BSD-3-Clause
// This file alone among the readers of captures knows the members of gale_event_clock. Its loop
// keeps them in registers, and checks lateness and nearness in one comparison.
#include "dataplane/packet/chunk.h"

#include <sys/param.h>

#include <gale/task.h>

uint32_t gale_frames_on_time(gale_event_clock *clock, const gale_frame *frames, uint32_t count,
			     int64_t shift)
{
	if (!clock->near_span)
		return 0;
	const uint64_t lateness = clock->lateness, span = lateness + clock->far;
	int64_t reached = clock->reached - shift, previous = clock->previous - shift;
	const gale_frame *frame = frames;
#pragma GCC unroll 2
	for (; frame < frames + count; frame++) {
		const int64_t time = frame->time;
		if ((uint64_t)time - (uint64_t)reached + lateness > span)
			break;
		const int64_t agreed = MIN(time, previous);
		reached = MAX(reached, agreed);
		previous = time;
	}
	clock->reached = reached + shift;
	clock->previous = previous + shift;
	return frame - frames;
}

// Returns false if any frame needed more than gale_event_clock_see does inline.
static bool see_frames(gale_chunk *chunk, gale_event_clock *clock)
{
	bool all_near = true;
	uint32_t seen = gale_frames_on_time(clock, chunk->frames, chunk->count, chunk->shift);
	chunk->on_time = seen == chunk->count;
	while (seen < chunk->count) {
		const int64_t time = chunk->frames[seen++].time + chunk->shift;
		all_near &=
			(uint64_t)time - (uint64_t)clock->reached + clock->far < clock->near_span;
		gale_event_clock_see(clock, (gale_time){ time });
		seen += gale_frames_on_time(clock, chunk->frames + seen, chunk->count - seen,
					    chunk->shift);
	}
	chunk->after = *clock;
	chunk->steps_back = clock->steps != chunk->clock.steps;
	return all_near;
}

gale_chunk chunk_make(const gale_frame *frames, uint32_t count, int64_t shift,
		      gale_event_clock *clock)
{
	return chunk_repeat(frames, count, shift, clock, &(struct chunk_effect){ 0 });
}

// If the first stamp is not late and the last is not far, neither is any between them. The last two
// then decide where the clock ends.
gale_chunk chunk_make_ascending(const gale_frame *frames, uint32_t count, gale_event_clock *clock)
{
	if (count < 3)
		return chunk_make(frames, count, 0, clock);
	gale_chunk chunk = { frames, count, 0, *clock, .after = *clock, .on_time = true };
	const gale_frame ends[] = { frames[0], frames[count - 2], frames[count - 1] };
	if (gale_frames_on_time(&chunk.after, ends, GALE_COUNT(ends), 0) < GALE_COUNT(ends))
		return chunk_make(frames, count, 0, clock);
	*clock = chunk.after;
	return chunk;
}

gale_event_clock chunk_restore_clock(gale_event_clock saved, const gale_event_clock *fresh)
{
	saved.lateness = fresh->lateness;
	saved.far = fresh->far;
	saved.near_span = saved.near_span ? 2 * saved.far + 1 : 0;
	return saved;
}

// The clock's times are meaningful only while near_span is set.
static struct chunk_position position_of(const gale_event_clock *clock, int64_t shift)
{
	return clock->near_span
		       ? (struct chunk_position){ clock->reached - shift, clock->previous - shift }
		       : (struct chunk_position){ INT64_MIN, INT64_MIN };
}

gale_chunk chunk_repeat(const gale_frame *frames, uint32_t count, int64_t shift,
			gale_event_clock *clock, struct chunk_effect *effect)
{
	gale_chunk chunk = { frames, count, shift, *clock };
	const struct chunk_position before = position_of(clock, shift);
	if (effect->known && before.reached == effect->before.reached &&
	    before.previous == effect->before.previous) {
		clock->reached = effect->after.reached + shift;
		clock->previous = effect->after.previous + shift;
		chunk.after = *clock;
		chunk.on_time = effect->on_time;
		return chunk;
	}
	const bool all_near = see_frames(&chunk, clock);
	*effect = (struct chunk_effect){ all_near && count, chunk.on_time, before,
					 position_of(clock, shift) };
	return chunk;
}

void gale_captures_finish(gale_task *task, const gale_event_clock *clock, bool stopped)
{
	// The gap belongs to the clock's own timeline, and lies beyond its watermark.
	gale_event_clock_finish(task, clock);
	if (!stopped)
		return;
	gale_report_gap(task, GALE_GAP_UNSEEN,
			(gale_time){ MAX(clock->reached, clock->previous) + 1 },
			(gale_time){ INT64_MAX });
	gale_note(task, "input", "stopped before its end");
}

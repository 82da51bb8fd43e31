// SPDX-License-Identifier: BSD-3-Clause
// Emitting. A gale_out is a cursor meant to live in registers: begin it, emit, and end it within
// one callback, one at a time for each stream. Emitting never fails and never blocks. What cannot
// be delivered is kept, and gale_out_blocked asks the task to return soon.
//
// Emitted views must stay unchanged until gale_out_end.
#pragma once

#include <gale/component.h>

// What an emitted tuple descends from: the index of an input row in execute, the result of
// gale_track or gale_anchor_to (gale/ack.h), or GALE_UNANCHORED. Good for one callback.
typedef uint32_t gale_anchor;
#define GALE_UNANCHORED UINT32_MAX

typedef struct {
	char *rows;
	gale_anchor *anchors;
	uint32_t *targets;
	struct gale_stream *stream;
	uint32_t count, capacity, row_size;
	bool blocked;
} gale_out;

// For the inline functions below.
GALE_API const gale_out *gale_stream_cursor(gale_task *task, unsigned stream);
GALE_API bool gale_stream_send(struct gale_stream *stream, uint32_t count);

static inline gale_out gale_out_begin(gale_task *task, unsigned stream)
{
	return *gale_stream_cursor(task, stream);
}

// Sends what was emitted; the cursor can be used further.
static inline void gale_out_end(gale_out *out)
{
	out->blocked = gale_stream_send(out->stream, out->count);
	out->count = 0;
}

static inline bool gale_out_blocked(const gale_out *out)
{
	return out->blocked;
}

// For loops that fill many rows: write up to *room of them, at least one, then commit.
static inline void *gale_out_rows(gale_out *out, unsigned *room)
{
	if (__builtin_expect(out->count == out->capacity, 0))
		gale_out_end(out);
	*room = out->capacity - out->count;
	return out->rows + (size_t)out->count * out->row_size;
}

static inline void gale_out_commit(gale_out *out, gale_anchor anchor, unsigned count)
{
	gale_anchor *anchors = out->anchors + out->count;
	for (unsigned i = 0; i < count; i++)
		anchors[i] = anchor;
	out->count += count;
}

// Returns a row to fill. It holds old bytes.
static inline void *gale_emit(gale_out *out, gale_anchor anchor)
{
	unsigned room;
	void *row = gale_out_rows(out, &room);
	out->anchors[out->count++] = anchor;
	return row;
}

// On a stream whose subscribers use the direct grouping.
static inline void *gale_emit_to(gale_out *out, uint32_t task_id, gale_anchor anchor)
{
	void *row = gale_emit(out, anchor);
	out->targets[out->count - 1] = task_id;
	return row;
}

// GALE_EMIT(&out, i, (struct word){ word })
#define GALE_EMIT(out, anchor, ...)                                                                \
	do {                                                                                       \
		__auto_type gale_row_ = (__VA_ARGS__);                                             \
		*(__typeof__(gale_row_) *)gale_emit((out), (anchor)) = gale_row_;                  \
	} while (0)

// gale_out_end that also returns the ids of the tasks that got rows, in gale_scratch memory.
GALE_API const uint32_t *gale_out_end_traced(gale_out *out, unsigned *count);

// Promises, on every stream and behind what was sent so far, that no row older than `time`
// follows. Time never goes back: an earlier one is ignored.
GALE_API void gale_advance(gale_task *task, gale_time time);

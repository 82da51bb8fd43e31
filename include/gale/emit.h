// SPDX-License-Identifier: BSD-3-Clause
// A task emits rows through a gale_out, a cursor that is meant to stay in registers:
//
//	gale_out out = gale_out_begin(task, 0);
//	GALE_EMIT(&out, i, (struct word){ word });
//	gale_out_end(&out);
//
// Begin and end it within one callback, and have only one at a time for each stream. Views must
// stay unchanged until gale_out_end. Emitting never fails or blocks: rows that cannot be delivered
// yet are queued, and gale_out_blocked then tells the callback to return soon.
#pragma once

#include <gale/component.h>

// An anchor ties an emitted tuple to a tuple tree (gale/ack.h), and is valid for one callback. It
// is an input row's index in execute, a result of gale_track or gale_anchor_to, or GALE_UNANCHORED.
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

// Only the inline functions below should call these.
GALE_API const gale_out *gale_stream_cursor(gale_task *task, unsigned stream);
GALE_API bool gale_stream_send(struct gale_stream *stream, uint32_t count);

static inline gale_out gale_out_begin(gale_task *task, unsigned stream)
{
	return *gale_stream_cursor(task, stream);
}

// Sends the rows emitted so far. The cursor stays usable.
static inline void gale_out_end(gale_out *out)
{
	out->blocked = gale_stream_send(out->stream, out->count);
	out->count = 0;
}

static inline bool gale_out_blocked(const gale_out *out)
{
	return out->blocked;
}

// Returns space for *room rows, at least one. Fill any number of them, then call gale_out_commit.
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

// Returns one row to fill. It is not zeroed.
static inline void *gale_emit(gale_out *out, gale_anchor anchor)
{
	unsigned room;
	void *row = gale_out_rows(out, &room);
	out->anchors[out->count++] = anchor;
	return row;
}

// Like gale_emit, for a stream whose subscribers use the direct grouping.
static inline void *gale_emit_to(gale_out *out, uint32_t task_id, gale_anchor anchor)
{
	void *row = gale_emit(out, anchor);
	out->targets[out->count - 1] = task_id;
	return row;
}

// Emits the value of a struct as one row.
#define GALE_EMIT(out, anchor, ...)                                                                \
	do {                                                                                       \
		__auto_type gale_row_ = (__VA_ARGS__);                                             \
		*(__typeof__(gale_row_) *)gale_emit((out), (anchor)) = gale_row_;                  \
	} while (0)

// Like gale_out_end, but returns the ids of the tasks that got rows, in gale_scratch memory.
GALE_API const uint32_t *gale_out_end_traced(gale_out *out, unsigned *count);

// Sends a watermark on every stream, after the rows sent so far: a promise that no row older than
// `time` follows. A time before the last watermark is ignored.
GALE_API void gale_advance(gale_task *task, gale_time time);

// SPDX-License-Identifier: BSD-3-Clause
// For a bolt that writes to something that can block. The bolt encodes rows into a buffer on its
// lcore, and has a function that writes one such batch on an I/O thread:
//
//	static unsigned execute(gale_task *task, const void *rows, unsigned count)
//	{
//		struct state *state = gale_state(task);
//		if (gale_sink_full(state->sink))
//			return 0;
//		gale_json_write(state->json, gale_sink_buffer(state->sink), rows, count);
//		gale_sink_commit(state->sink, 0, count);
//		return count;
//	}
//
// Batches are written one at a time, in order. Their rows are acked once they are written, and do
// not time out until then. The bolt's type has GALE_SINK_CALLBACKS, and its state begins with the
// gale_sink pointer. A sink can be rebalanced if it calls gale_keep_nothing (gale/state.h), or has
// a `migrate` that returns true. It is replaced once every batch is written.
//
// A sink that falls behind slows its source, unless that would hold up another sink:
// docs/reference/outputs.md has the rules. Rows that were failed or given up are in the counter
// `undelivered`.
#pragma once

#include <pthread.h>

#include <gale/ack.h>
#include <gale/buffer.h>
#include <gale/io.h>

typedef struct gale_sink gale_sink;

typedef struct {
	gale_buffer data; // write may change it, or exchange it for another buffer
	uint64_t number; // counts the task's batches from 1, so that a server can detect a repeat
	unsigned rows; // as told to gale_sink_commit
	unsigned retries; // how many attempts came before this one
	int64_t retry_after; // write may set the least time to wait before the next attempt
	unsigned left_out; // write may set how many rows it gave up, of a batch that is done
} gale_sink_batch;

typedef enum {
	GALE_WRITE_DONE, // the rows are acked
	GALE_WRITE_RETRY, // write gets the batch again after the back-off
	GALE_WRITE_FAILED, // the rows are failed; write has reported why
} gale_write_result;

typedef struct {
	// These run on the I/O thread. Once gale_io_stopping is true, they should return soon.
	gale_write_result (*write)(gale_io *io, gale_sink_batch *batch, void *argument);
	void (*start)(gale_io *io, void *argument); // before the first write; may be NULL
	void (*stop)(gale_io *io, void *argument); // after the last write; may be NULL
	void *argument;

	// A batch is queued when it reaches either size; 0 is no limit. A smaller one is queued
	// when the thread is idle and `delay` has passed since the last, so that it is not woken
	// too often.
	size_t batch_bytes;
	unsigned batch_rows;
	int64_t delay;
	unsigned queue; // how many batches may be with the thread before the sink is full
	int64_t first_backoff, max_backoff; // see gale_backoff
	bool remote; // it writes to a server, for which a stop does not wait long
	bool lines; // each row is a line, so rows are counted by their line ends
	// Unless its input is live, a run fails once no batch has been written for this long, even
	// in the middle of a write. 0 is no limit.
	int64_t patience;
} gale_sink_settings;

// From prepare and cleanup. NULL after gale_abort; gale_sink_close accepts that. Closing drops
// what is not yet written, which is nothing unless the run has failed or its drain has timed out.
GALE_API gale_sink *gale_sink_open(gale_task *task, gale_sink_settings settings);
GALE_API void gale_sink_close(gale_sink *sink);

// Whether execute should take no more rows for now. The task is woken when that changes.
GALE_API bool gale_sink_full(gale_sink *sink);

// The buffer to add to. It belongs to a new batch if there is none, or the last one is full.
GALE_API gale_buffer *gale_sink_buffer(gale_sink *sink);

// In execute: says that these input rows are now in the buffer.
GALE_API void gale_sink_commit(gale_sink *sink, unsigned first, unsigned count);

// The same, in any callback, for rows that the bolt has kept. The sink takes over the hold, which
// may be zero.
GALE_API void gale_sink_commit_hold(gale_sink *sink, gale_hold hold);

// Queues the current batch at once, if there is one. A sink that has to drop batches keeps these
// longer than those that have just filled up.
GALE_API void gale_sink_submit(gale_sink *sink);

#define GALE_SINK_CALLBACKS .resume = gale_sink_resume, .flush = gale_sink_flush

GALE_API gale_step gale_sink_resume(gale_task *task);
GALE_API gale_step gale_sink_flush(gale_task *task);

// A checkpoint waits until a sink has written all its batches, so an output that is down stops
// checkpoints. After gale_sink_keep, from prepare, it saves them instead, and the next run writes
// them first. A batch must then hold no pointers, `write` must not change its data, and the hook
// `settle` (gale/state.h) must be gale_sink_settle. It accepts NULL.
GALE_API void gale_sink_keep(gale_sink *sink);
GALE_API gale_step gale_sink_settle(gale_task *task);
// For an output that can recognise a batch that it has had before. After gale_sink_keep, this has
// each batch wait until a durable checkpoint has it, so that a crash repeats only whole batches.
// The hook `commit` must be gale_sink_durable, and `fixed` must be set.
GALE_API void gale_sink_withhold(gale_sink *sink);
GALE_API void gale_sink_durable(gale_task *task);
// In `write`: a spout will replay rows of the batch if it fails. None does for a restored batch.
GALE_API bool gale_sink_is_tracked(const gale_sink_batch *batch);
// In execute, for an output that cannot take a row back: true, with a warning, if the rows are to
// be left out. They are then the totals so far of a run that is stopping, with which the next run
// goes on, or the last results of a finished job that is run again on the same input.
GALE_API bool gale_sink_skips_totals(gale_sink *sink);
// Whether every spout upstream goes on exactly where a checkpoint left it.
GALE_API bool gale_sink_input_replays(const gale_sink *sink);

// On an I/O thread: locks a mutex whose holder may be waiting for a stalled output. Returns false,
// without the lock, if this thread has to stop first.
GALE_API bool gale_sink_lock(gale_io *io, pthread_mutex_t *mutex);

// In declare: the nearest entry for this field in an option `compute` upstream of an input, or
// NULL.
GALE_API const char *gale_offered_formula(const gale_node *node, unsigned input, const char *field);

// Standard output, or a file that may be rotated. The I/O threads of a component's tasks share one.
typedef struct gale_writer gale_writer;

typedef struct {
	const char *file; // NULL for standard output
	// What becomes of a file that is already there. This happens at the first write, so that a
	// run that fails to start leaves the file as it was. Appending first ends an unfinished
	// line.
	enum { GALE_FILE_REPLACE, GALE_FILE_APPEND, GALE_FILE_ROTATE } existing;
	int64_t rotate_size, rotate_every; // 0 for never
	int64_t keep; // how many rotated files to keep; 0 for all
	bool capture; // it writes packets: the file is its owner's alone, and may replace a capture
	// Its name, or NULL. A restored run refuses to finish a file in another format or header.
	const char *format;
} gale_writer_settings;

// From setup and teardown. NULL after gale_abort; gale_writer_close accepts that.
GALE_API gale_writer *gale_writer_open(gale_task *task, gale_writer_settings settings);
GALE_API void gale_writer_close(gale_writer *writer, gale_task *task);
GALE_API int gale_writer_fd(const gale_writer *writer); // in setup, to see what was opened

// The bytes that begin each file. Do not change them while another thread may write.
GALE_API gale_buffer *gale_writer_header(gale_writer *writer);

// Writes the data in one piece: it is neither mixed with another thread's nor split between files.
// Even without data, it begins or rotates the file if that is due. A file that was deleted is
// made again. A failure aborts the run or, if other sinks share the source, fails it at its end.
GALE_API gale_write_result gale_writer_write(gale_writer *writer, gale_io *io,
					     const gale_buffer *data);

// For a file that has each row once, however often the run is killed (gale/state.h). Call the first
// from prepare: a checkpoint then has the file's length, and a restore cuts it back to that. The
// component's hooks must have `together`, and a `sync` that returns the second. The first
// returns false if the run takes no checkpoints, or the output is no regular file.
GALE_API bool gale_writer_keep(gale_writer *writer, gale_task *task);
GALE_API int gale_writer_sync(gale_writer *writer);

// Any thread: makes the next write open the file again, as logrotate needs.
GALE_API void gale_writer_reopen(gale_writer *writer);

// SPDX-License-Identifier: BSD-3-Clause
// A feed is the lcore side of a spout whose input can block. The spout writes only a loop for an
// I/O thread, which reads parcels (batches of records) and later gets each back with its results:
//
//	do {
//		for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
//			confirm(parcel), gale_parcel_free(parcel);
//		while (gale_feed_hungry(feed) && there_is_more())
//			gale_feed_put(feed, read_parcel());
//	} while (gale_feed_wait(feed, GALE_MILLISECOND));
//
// The feed emits the records, replays those that fail, and honours back-pressure, deactivation and
// the budget. The spout's type has GALE_FEED_CALLBACKS, and its state begins with the gale_feed
// pointer. Its rows are gale_feed_row, unless it has a gale_feed_format.
#pragma once

#include <gale/buffer.h>
#include <gale/component.h>
#include <gale/io.h>

typedef struct gale_feed gale_feed;

typedef struct {
	gale_text record, origin;
} gale_feed_row;

#define GALE_FEED_FIELD(member, name_, help_, ...)                                                 \
	{                                                                                          \
		.name = (name_), .kind = GALE_TEXT, .offset = offsetof(gale_feed_row, member),     \
		.help = (help_), __VA_ARGS__                                                       \
	}

typedef struct {
	uint32_t offset, size;
} gale_span;

// What became of a record. A rejected one failed more often than `retries` allows. Only
// gale_parcel_saved_fate gives GALE_COVERED.
typedef enum { GALE_UNSETTLED, GALE_ACKED, GALE_REJECTED, GALE_COVERED } gale_fate;

typedef struct {
	gale_buffer bytes;
	gale_span *records; // in `bytes`
	unsigned count, capacity;
	gale_text lines; // the part of a lean parcel's bytes that the task has yet to cut into rows
	void *owner; // `owner` and `tag` are for the spout's own use
	uint64_t tag;
	// Usually each record is a tuple tree. A lean parcel is one tree, and its bytes are freed
	// once they are emitted. If that tree fails, the parcel comes back unsettled: the spout
	// must read the same input again, and put a parcel, even an empty one, with `again` set.
	bool lean, again;
	unsigned acked; // how many records were acked, once the parcel has come back
} gale_parcel;

// `origin` names the input, in rows and in messages.
GALE_API gale_parcel *gale_parcel_new(const char *origin);
GALE_API void gale_parcel_free(gale_parcel *parcel);
GALE_API void gale_parcel_add(gale_parcel *parcel, const void *record, size_t size);
// Makes a record of each line of `bytes` from `offset` on, the last of which may lack its end.
// Returns how many it left out for being longer than `limit`.
GALE_API unsigned gale_parcel_cut_lines(gale_parcel *parcel, size_t offset, size_t limit);
GALE_API gale_fate gale_parcel_fate(const gale_parcel *parcel, unsigned record);
GALE_API bool gale_parcel_settled(const gale_parcel *parcel); // no record is GALE_UNSETTLED

typedef struct {
	void (*run)(gale_feed *feed, void *argument); // on the I/O thread
	void *argument;
	bool reliable; // if not, a record counts as acked once it is emitted
	int64_t retries; // replays before a record is rejected; negative for no limit
	bool fleeting; // the input cannot be read twice, so a stop first emits all that was read
} gale_feed_settings;

typedef struct {
	// For rows of any schema. It runs on the lcore, and writes the parcel's rows from number
	// `first` on, at most `room` of them; views may point into the parcel. It returns how many
	// it wrote. Each record gives one row, and a replay asks for that row again. A lean parcel
	// gives any number of rows: take them off `lines`, and return 0 when there are no more.
	unsigned (*decode)(gale_task *task, gale_parcel *parcel, unsigned first, void *rows,
			   unsigned room);
	unsigned pool_size; // see gale_feed_acquire
	void (*free_owner)(void *owner); // for the parcels of the pool, when the feed closes
	// Runs on the lcore once the last row of a parcel has first been sent, so that a watermark
	// can follow it. A parcel without records gets this too. It may be NULL.
	void (*emitted)(gale_task *task, gale_parcel *parcel);
} gale_feed_format;

// Call these from open or setup, and close or teardown. Opening gives NULL after gale_abort.
// gale_feed_close accepts NULL, and a task whose feed is NULL has no input.
GALE_API gale_feed *gale_feed_open(gale_task *task, gale_feed_settings settings);
GALE_API gale_feed *gale_feed_open_with(gale_task *task, gale_feed_settings settings,
					const gale_feed_format *format);
GALE_API void gale_feed_close(gale_feed *feed);

// These are for the I/O thread. Only gale_feed_wait and gale_feed_acquire block.
GALE_API gale_io *gale_feed_io(const gale_feed *feed);
GALE_API bool gale_feed_active(const gale_feed *feed);
GALE_API bool gale_feed_hungry(gale_feed *feed); // the spout is active, and has room for a parcel
GALE_API void gale_feed_put(gale_feed *feed, gale_parcel *parcel);
GALE_API void gale_feed_end(gale_feed *feed); // only parcels marked `again` can follow
// The next parcel that the task is finished with, or NULL. Once stopping, that is every parcel.
GALE_API gale_parcel *gale_feed_returned(gale_feed *feed);
// Waits up to `ns` for the task to do something; false when stopping.
GALE_API bool gale_feed_wait(gale_feed *feed, int64_t ns);

// A feed whose sources can be read again from a position is exact across restarts, if the run takes
// checkpoints (gale/state.h). It must then confirm nothing to a source when a parcel comes back,
// but only in `confirm`. Each callback gets the settings' argument.
typedef struct {
	// Runs on the control thread before `run` begins, once gale_feed_position knows the
	// restored positions. The new tasks of a rebalance skip it. To fail, it returns
	// gale_abort(...).
	bool (*start)(gale_feed *feed, void *argument);

	// These run on the I/O thread, inside gale_feed_returned. `save` calls
	// gale_feed_set_position for each source. The checkpoint has the results of all parcels
	// that have come back, and gale_parcel_saved_fate tells about the others.
	void (*save)(gale_feed *feed, void *argument);
	// Gets a receipt back once no restart can need the records that it covers. If it returns
	// false, it gets that receipt or a later one after the next checkpoint.
	bool (*confirm)(void *argument, const char *source, gale_text receipt);
} gale_feed_seeking;

// Stores the feed at the start of the task's state. `format` may be NULL, and must have no pool.
GALE_API bool gale_feed_open_seekable(gale_task *task, gale_feed_settings settings,
				      const gale_feed_format *format, gale_feed_seeking callbacks);

// Where to go on in a source, whichever task read it before. The text ends with a NUL, and its
// `data` is NULL if no checkpoint has the source.
GALE_API gale_text gale_feed_position(const gale_feed *feed, const char *source);
// The sources that have a position, including those that an edit has removed. NULL after the last.
GALE_API const char *gale_feed_source(const gale_feed *feed, size_t index);
// In `save`. The position must pass over each record that is not GALE_UNSETTLED. The receipt must
// not cover one that is GALE_COVERED: a sink has saved that, but may still fail it in this run.
GALE_API void gale_feed_set_position(gale_feed *feed, const char *source, gale_text position,
				     gale_text receipt);
// In `save`, for a parcel that has not come back. Of a lean parcel, ask for record 0.
GALE_API gale_fate gale_parcel_saved_fate(const gale_parcel *parcel, unsigned record);
// True once the run's last checkpoint is durable, so that the next run starts from the last `save`.
GALE_API bool gale_feed_is_final(const gale_feed *feed);

// `gale rebalance` takes a seekable or fleeting feed whose type has `migrate` (gale/migrate.h). The
// thread is then paused inside gale_feed_returned, and those of the new tasks have yet to run. Move
// each source to the task that gale_dealt_heir names, and return this. It moves the parcels too,
// with their pending trees, each to the task that `heir_of` gives. If rows have event time, a new
// task's watermark must begin at the least of those of the old tasks.
typedef gale_task *gale_feed_heir(gale_task *task, const gale_parcel *parcel, const char *origin);
GALE_API bool gale_feed_migrate(gale_task *task, gale_feed_heir *heir_of);

// A record that crashes a bolt takes the process with it, so its source has to remember that.
typedef struct {
	gale_parcel *parcel;
	unsigned record; // in a lean parcel, it may be any
	unsigned crashes; // the record's new count
} gale_suspect;

// Under gale_run, when a bolt crashes on records of this feed, gale_feed_wait calls `store` with
// the settings' argument. It has two seconds to store the counts where the next run finds them.
typedef void gale_crash_callback(void *argument, const gale_suspect *suspects, size_t count);
GALE_API void gale_feed_on_crash(gale_feed *feed, gale_crash_callback *store); // on the I/O thread

// Gives a record its stored count, once the parcel is filled and before it is put. The parcel must
// not be lean. Bolts then get its rows one at a time, so that a further crash blames one record,
// and a record that has crashed three runs is rejected without being emitted.
GALE_API void gale_parcel_suspect(gale_parcel *parcel, unsigned record, unsigned crashes);
GALE_API unsigned gale_parcel_crashes(const gale_parcel *parcel, unsigned record);

// A feed that is not reliable can read ahead into a fixed pool of buffers instead: acquire a
// parcel, fill it and put it. This waits until one is free, and returns NULL when stopping. The
// parcel is lean and empty, but keeps its buffer and `owner` from its last use. The feed frees the
// pool, which is outside the budget. The spout's only callbacks are gale_feed_next and
// gale_feed_flush.
GALE_API gale_parcel *gale_feed_acquire(gale_feed *feed);

// A spout that emits pooled parcels itself calls these instead of any callback. Several tasks may
// share a feed that way, under a lock; only the task that opened it is woken.
GALE_API gale_parcel *gale_feed_take(gale_feed *feed); // NULL if none is ready
GALE_API void gale_feed_release(gale_feed *feed, gale_parcel *parcel);
GALE_API bool gale_feed_ended(const gale_feed *feed); // gale_feed_take has reached the end

#define GALE_FEED_CALLBACKS                                                                        \
	.activate = gale_feed_activate, .deactivate = gale_feed_deactivate,                        \
	.next = gale_feed_next, .ack = gale_feed_ack, .fail = gale_feed_fail,                      \
	.resume = gale_feed_resume

GALE_API void gale_feed_activate(gale_task *task);
GALE_API void gale_feed_deactivate(gale_task *task);
GALE_API gale_step gale_feed_next(gale_task *task);
GALE_API void gale_feed_ack(gale_task *task, uint64_t id);
GALE_API void gale_feed_fail(gale_task *task, uint64_t id, gale_failure why);
GALE_API gale_step gale_feed_resume(gale_task *task);
GALE_API gale_step gale_feed_flush(gale_task *task);
// For the hook `settle` (gale/state.h) of a spout with a pool: emits the rest of the current
// parcel.
GALE_API gale_step gale_feed_settle(gale_task *task);

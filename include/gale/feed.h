// SPDX-License-Identifier: BSD-3-Clause
// The whole lcore side of a spout that reads records from outside. The spout writes only a loop for
// an I/O thread, which puts parcels of records and later gets each back with its fate:
//
//	do {
//		for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
//			confirm(parcel), gale_parcel_free(parcel);
//		while (gale_feed_hungry(feed) && there_is_more())
//			gale_feed_put(feed, read_parcel());
//	} while (gale_feed_wait(feed, GALE_MILLISECOND));
//
// The feed emits the records, replays those that fail, and honours back-pressure, deactivation and
// the budget. Its type has GALE_FEED_CALLBACKS, a state that begins with the gale_feed pointer, and
// an output laid out as gale_feed_row.
#pragma once

#include <gale/buffer.h>
#include <gale/component.h>
#include <gale/io.h>

typedef struct gale_feed gale_feed;

typedef struct {
	gale_text record, origin;
} gale_feed_row;

#define GALE_FEED_FIELD(member, name_, help_)                                                      \
	{                                                                                          \
		.name = (name_), .kind = GALE_TEXT, .offset = offsetof(gale_feed_row, member),     \
		.help = (help_)                                                                    \
	}

typedef struct {
	uint32_t offset, size;
} gale_span;

typedef enum { GALE_UNSETTLED, GALE_ACKED, GALE_REJECTED } gale_fate;

typedef struct {
	gale_buffer bytes;
	gale_span *records; // in `bytes`
	unsigned count, capacity;
	gale_text lines; // further records of a lean parcel, which gale_parcel_cut_lines left uncut
	void *owner; // these two are the spout's
	uint64_t tag;
	// Usually each record is a tree. A lean parcel is one tree, and its content is freed once
	// emitted. If it fails it comes back unsettled, and the spout must read it again and put a
	// parcel, even an empty one, marked `again`.
	bool lean, again;
	unsigned acked; // on return: how many records were
} gale_parcel;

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
	bool fleeting; // the source cannot take records back, so deactivation emits all that was
		       // read
} gale_feed_settings;

// From open and close. NULL after gale_abort; gale_feed_close accepts that.
GALE_API gale_feed *gale_feed_open(gale_task *task, gale_feed_settings settings);
GALE_API void gale_feed_close(gale_feed *feed);

// The thread's side. Only gale_feed_wait blocks.
GALE_API gale_io *gale_feed_io(const gale_feed *feed);
GALE_API bool gale_feed_active(const gale_feed *feed);
GALE_API bool gale_feed_hungry(gale_feed *feed); // active, and there is room
GALE_API void gale_feed_put(gale_feed *feed, gale_parcel *parcel);
GALE_API void gale_feed_end(gale_feed *feed); // no more follow, but for those put again
// The next parcel that is finished with, or NULL. Once stopping, that is every parcel.
GALE_API gale_parcel *gale_feed_returned(gale_feed *feed);
// Waits up to `ns` for the task to do something; false when stopping.
GALE_API bool gale_feed_wait(gale_feed *feed, int64_t ns);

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

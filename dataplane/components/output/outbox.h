// SPDX-License-Identifier: BSD-3-Clause
// Carries a sink's bytes to its I/O thread, and settles their tuples when they come back. The
// thread takes each parcel with gale_io_take, and returns it with gale_io_put once it is delivered.
#pragma once

#include <sys/queue.h>

#include <gale/buffer.h>
#include <gale/gale.h>

struct holds {
	gale_hold *items;
	size_t count;
};

struct parcel {
	gale_buffer data;
	struct holds holds;
	bool failed; // set by the thread: fail the tuples instead of acking them
	STAILQ_ENTRY(parcel) link;
};

struct outbox {
	gale_task *task;
	gale_io *io;
	struct parcel *open; // being filled
	STAILQ_HEAD(parcels, parcel) waiting, spare;
	unsigned away, depth;
	int64_t last_post;
};

bool outbox_start(struct outbox *outbox, gale_task *task, unsigned depth,
		  void (*run)(gale_io *io, void *argument), void *argument);
void outbox_stop(struct outbox *outbox);

// Whether to take no more input for now. The task is woken when that changes.
bool outbox_full(struct outbox *outbox);

struct parcel *outbox_parcel(struct outbox *outbox); // the open one, made if need be
void outbox_post(struct outbox *outbox); // sends the open one, if there is one

// Call after filling, and from resume: posts now, or within a millisecond if a post has just gone.
gale_step outbox_post_soon(struct outbox *outbox);
gale_step outbox_flush(struct outbox *outbox);

// Those two as the callbacks of a bolt whose state begins with its outbox.
gale_step outbox_task_resume(gale_task *task);
gale_step outbox_task_flush(gale_task *task);

// In execute: keeps the trees of these input rows open.
void holds_add_rows(struct holds *holds, gale_task *task, unsigned first, unsigned count);
void holds_move(struct holds *to, struct holds *from);

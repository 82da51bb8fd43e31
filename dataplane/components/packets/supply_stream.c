// SPDX-License-Identifier: BSD-3-Clause
// Pipes, compressed files and merged files: an I/O thread reads slabs, and any task takes them.
#include <stdlib.h>

#include "dataplane/components/packets/supply.h"

struct stream {
	gale_io *io; // its task's side is used under the supply's lock
	uint64_t position; // written by the thread
	bool ended; // an empty slab has come
};

static void wake_all(const struct supply *supply)
{
	for (unsigned i = 0; i < supply->hand_count; i++) {
		// Pairs with the store in files.c; a task that is not there yet has not slept
		// either.
		gale_task *task = __atomic_load_n(&supply->hands[i].task, __ATOMIC_ACQUIRE);
		if (task)
			gale_wake(task);
	}
}

static void read_slabs(gale_io *io, void *argument)
{
	struct supply *supply = argument;
	struct stream *stream = supply->state;
	supply->inputs.io = io;
	for (bool more = true; more;) {
		struct slab *slab = gale_io_try_take(io) ?: slab_new();
		more = inputs_read(&supply->inputs, slab);
		__atomic_store_n(&stream->position, supply->inputs.position, __ATOMIC_RELAXED);
		if (!gale_io_put(io, slab)) {
			slab_free(slab);
			return;
		}
		wake_all(supply);
	}
}

static bool start(struct supply *supply, gale_task *task)
{
	struct stream *stream = supply->state = gale_alloc(1, sizeof *stream);
	stream->io = gale_io_start(task, READ_AHEAD_SLABS, read_slabs, supply);
	return stream->io;
}

static void discard(void *slab)
{
	slab_free(slab);
}

static void stop(struct supply *supply)
{
	struct stream *stream = supply->state;
	gale_io_stop(stream->io, discard);
	free(stream);
}

static gale_step deal(struct supply *supply, struct hand *hand)
{
	struct stream *stream = supply->state;
	if (stream->ended)
		return GALE_DONE;
	if (hand->slab && !gale_io_send(stream->io, hand->slab))
		slab_free(hand->slab);
	hand->slab = gale_io_receive(stream->io);
	if (!hand->slab)
		return GALE_WAITING;
	hand->number = supply->next_number++;
	stream->ended = hand->slab->count == 0;
	supply->done = __atomic_load_n(&stream->position, __ATOMIC_RELAXED);
	supply_ready(supply, hand);
	// The others have the end to learn of, or a new time to pass on.
	wake_all(supply);
	return GALE_BUSY;
}

const struct supplier stream_supplier = { start, stop, deal };

// SPDX-License-Identifier: BSD-3-Clause
// Parcels on their way to a sink's I/O thread and back.
#include <stdlib.h>

#include "outbox.h"

// Waking the thread for every batch would cost more than formatting the batch.
#define LINGER GALE_MILLISECOND

bool outbox_start(struct outbox *outbox, gale_task *task, unsigned depth,
		  void (*run)(gale_io *io, void *argument), void *argument)
{
	*outbox = (struct outbox){ .task = task, .depth = depth };
	STAILQ_INIT(&outbox->waiting);
	STAILQ_INIT(&outbox->spare);
	outbox->io = gale_io_start(task, depth, run, argument);
	return outbox->io != NULL;
}

static void parcel_free(void *message)
{
	struct parcel *parcel = message;
	if (!parcel)
		return;
	gale_buffer_free(&parcel->data);
	free(parcel->holds.items);
	free(parcel);
}

static struct parcel *take_first(struct parcels *parcels)
{
	struct parcel *parcel = STAILQ_FIRST(parcels);
	if (parcel)
		STAILQ_REMOVE_HEAD(parcels, link);
	return parcel;
}

void outbox_stop(struct outbox *outbox)
{
	gale_io_stop(outbox->io, parcel_free);
	parcel_free(outbox->open);
	while (!STAILQ_EMPTY(&outbox->waiting))
		parcel_free(take_first(&outbox->waiting));
	while (!STAILQ_EMPTY(&outbox->spare))
		parcel_free(take_first(&outbox->spare));
}

static void exchange(struct outbox *outbox)
{
	for (struct parcel *parcel; (parcel = gale_io_receive(outbox->io)); outbox->away--) {
		for (size_t i = 0; i < parcel->holds.count; i++)
			(parcel->failed ? gale_fail : gale_ack)(outbox->task,
								parcel->holds.items[i]);
		free(parcel->holds.items);
		*parcel = (struct parcel){ .data = parcel->data };
		parcel->data.size = 0;
		STAILQ_INSERT_HEAD(&outbox->spare, parcel, link);
	}
	for (; outbox->away < outbox->depth && !STAILQ_EMPTY(&outbox->waiting); outbox->away++)
		gale_io_send(outbox->io, take_first(&outbox->waiting));
}

bool outbox_full(struct outbox *outbox)
{
	exchange(outbox);
	return !STAILQ_EMPTY(&outbox->waiting);
}

struct parcel *outbox_parcel(struct outbox *outbox)
{
	if (!outbox->open)
		outbox->open = take_first(&outbox->spare);
	if (!outbox->open)
		outbox->open = gale_alloc(1, sizeof *outbox->open);
	return outbox->open;
}

void outbox_post(struct outbox *outbox)
{
	if (outbox->open) {
		STAILQ_INSERT_TAIL(&outbox->waiting, outbox->open, link);
		outbox->open = NULL;
		outbox->last_post = gale_clock();
	}
	exchange(outbox);
}

gale_step outbox_post_soon(struct outbox *outbox)
{
	if (outbox_full(outbox) || !outbox->open)
		return GALE_WAITING;
	int64_t wait = outbox->last_post + LINGER - gale_clock();
	if (wait > 0)
		gale_wake_after(outbox->task, wait);
	else
		outbox_post(outbox);
	return GALE_WAITING;
}

gale_step outbox_flush(struct outbox *outbox)
{
	outbox_post(outbox);
	return outbox->away ? GALE_WAITING : GALE_DONE;
}

void holds_add_rows(struct holds *holds, gale_task *task, unsigned first, unsigned count)
{
	if (!count || !gale_is_tracked(task))
		return;
	if (!holds->count)
		GALE_APPEND(holds->items, holds->count, (gale_hold){ 0 });
	gale_hold_rows(task, &holds->items[holds->count - 1], first, count);
}

void holds_move(struct holds *to, struct holds *from)
{
	for (size_t i = 0; i < from->count; i++)
		GALE_APPEND(to->items, to->count, from->items[i]);
	free(from->items);
	*from = (struct holds){ 0 };
}

gale_step outbox_task_resume(gale_task *task)
{
	return outbox_post_soon(gale_state(task));
}

gale_step outbox_task_flush(gale_task *task)
{
	return outbox_flush(gale_state(task));
}

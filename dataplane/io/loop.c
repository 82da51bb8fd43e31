// SPDX-License-Identifier: BSD-3-Clause
// A libevent loop on an I/O thread.
#include <event2/event.h>

#include <gale/net.h>

struct loop {
	gale_io *io;
	struct event_base *base;
	void (*on_task)(void *argument);
	void *argument;
};

static void task_changed(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct loop *loop = argument;
	gale_io_arm(loop->io);
	bool stopping = gale_io_stopping(loop->io);
	if (loop->on_task)
		loop->on_task(loop->argument);
	if (stopping)
		event_base_loopbreak(loop->base);
}

void gale_io_dispatch(gale_io *io, struct event_base *base, void (*on_task)(void *), void *argument)
{
	struct loop *loop = &(struct loop){ io, base, on_task, argument };
	struct event *change =
		event_new(base, gale_io_fd(io), EV_READ | EV_PERSIST, task_changed, loop);
	event_add(change, NULL);
	event_active(change, EV_READ, 0);
	event_base_dispatch(base);
	event_free(change);
}

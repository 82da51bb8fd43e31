// SPDX-License-Identifier: BSD-3-Clause
// Runs a libevent loop until another thread asks it to stop. The request comes through an eventfd,
// so that libevent needs no locks.
#include "dataplane/io/net/loop.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <event2/event.h>

#include <gale/net.h>

#include "dataplane/base/thread.h"

enum { ACCEPT_PAUSE_US = 20000 };

struct io_dispatch {
	gale_io *io;
	struct event_base *base;
	void (*on_task)(void *argument);
	void *argument;
};

static void task_changed(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct io_dispatch *dispatch = argument;
	gale_io_arm(dispatch->io);
	bool stopping = gale_io_stopping(dispatch->io);
	if (dispatch->on_task)
		dispatch->on_task(dispatch->argument);
	if (stopping)
		event_base_loopbreak(dispatch->base);
}

void gale_io_dispatch(gale_io *io, struct event_base *base, void (*on_task)(void *), void *argument)
{
	struct io_dispatch dispatch = { io, base, on_task, argument };
	struct event *change =
		event_new(base, gale_io_fd(io), EV_READ | EV_PERSIST, task_changed, &dispatch);
	event_add(change, NULL);
	event_active(change, EV_READ, 0);
	event_base_dispatch(base);
	event_free(change);
}

int event_loop_init(struct event_loop *loop)
{
	*loop = (struct event_loop){ .base = event_base_new() };
	if (loop->base && (loop->stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0)
		return 0;
	const int error = errno;
	if (loop->base)
		event_base_free(loop->base);
	return error;
}

static void stop_requested(evutil_socket_t fd, short events, void *base)
{
	(void)fd, (void)events;
	event_base_loopbreak(base);
}

static void *run_loop(void *argument)
{
	struct event_loop *loop = argument;
	event_base_once(loop->base, loop->stop_fd, EV_READ, stop_requested, loop->base, NULL);
	event_base_dispatch(loop->base);
	return NULL;
}

int event_loop_start(struct event_loop *loop, const char *name, const cpu_set_t *cpus)
{
	const int error = thread_start(&loop->thread, name, cpus, run_loop, loop);
	loop->running = !error;
	return error;
}

void event_loop_stop(struct event_loop *loop)
{
	if (!loop->running)
		return;
	eventfd_write(loop->stop_fd, 1);
	pthread_join(loop->thread, NULL);
	loop->running = false;
}

void event_loop_destroy(struct event_loop *loop)
{
	event_base_free(loop->base);
	close(loop->stop_fd);
}

void event_loop_accept_failed(struct evconnlistener *listener, void *argument)
{
	(void)listener, (void)argument;
	usleep(ACCEPT_PAUSE_US);
}

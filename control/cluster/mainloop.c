// SPDX-License-Identifier: BSD-3-Clause
// The main thread's libevent loop.
#include "control/cluster/mainloop.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include <event2/event.h>

#include <gale/duration.h>

#include "control/cluster/support.h"

static struct event_base *base;
static struct event *wake_event;
static int wake_fd;
static bool stop_requested;

static void on_wake(evutil_socket_t fd, short events, void *argument)
{
	(void)events, (void)argument;
	eventfd_read(fd, &(eventfd_t){ 0 });
}

static void on_signal(evutil_socket_t number, short events, void *argument)
{
	(void)events, (void)argument;
	stop_requested |= number != SIGCHLD;
}

void mainloop_init(bool catch_signals)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGCHLD };
	base = event_base_new();
	wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	exit_on_error(base == NULL || wake_fd < 0 ? errno : 0, "make an event loop");
	wake_event = event_new(base, wake_fd, EV_READ | EV_PERSIST, on_wake, NULL);
	for (size_t i = 0; catch_signals && i < GALE_COUNT(caught); i++)
		event_add(evsignal_new(base, caught[i], on_signal, NULL), NULL);
}

void mainloop_wait(int64_t ns)
{
	const struct timeval timeout = gale_timeval(ns);
	event_add(wake_event, &timeout);
	event_base_loop(base, EVLOOP_ONCE);
}

void mainloop_wake(void)
{
	eventfd_write(wake_fd, 1);
}

bool mainloop_take_stop(void)
{
	const bool requested = stop_requested;
	stop_requested = false;
	return requested;
}

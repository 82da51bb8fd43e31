// SPDX-License-Identifier: BSD-3-Clause
// An event loop on a thread of its own, for code that has no task and so no gale_io_dispatch.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

struct event_loop {
	struct event_base *base; // between start and stop, only the loop's thread may touch it
	int stop_fd;
	pthread_t thread;
	bool running;
};

// These return 0 or an errno. A loop whose init has failed needs no event_loop_destroy.
int event_loop_init(struct event_loop *loop);
int event_loop_start(struct event_loop *loop, const char *name, const cpu_set_t *cpus);

void event_loop_stop(struct event_loop *loop); // waits for the thread, if there is one
void event_loop_destroy(struct event_loop *loop); // after the stop, and after freeing the events

// A listener's error callback. Out of descriptors its socket stays readable, so without this pause
// the loop would spin.
struct evconnlistener;
void event_loop_accept_failed(struct evconnlistener *listener, void *argument);

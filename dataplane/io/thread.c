// SPDX-License-Identifier: BSD-3-Clause
// I/O threads, and the rings between one and its task. The eventfd does not block, so a read fails
// only if it is clear already, and a write only if it is readable already: neither needs handling.
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/io.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/engine.h"

struct gale_io {
	gale_task *task;
	void (*run)(gale_io *io, void *argument);
	void *argument;
	pthread_t thread;
	struct rte_ring *to_thread, *to_task;
	int fd;
	atomic_bool stopping;
	atomic_bool armed; // the thread wants fd written; see signal_thread
};

static void *run_thread(void *argument)
{
	gale_io *io = argument;
	crash_thread_task = io->task;
	io->run(io, io->argument);
	return NULL;
}

static void io_free(gale_io *io)
{
	if (io->fd >= 0)
		close(io->fd);
	free(io->to_thread);
	free(io->to_task);
	free(io);
}

gale_io *gale_io_start(gale_task *task, unsigned depth, void (*run)(gale_io *io, void *argument),
		       void *argument)
{
	gale_io *io = gale_alloc(1, sizeof *io);
	io->task = task;
	io->run = run;
	io->argument = argument;
	io->to_thread = ring_new(MAX(depth, 1), sizeof(void *));
	io->to_task = ring_new(MAX(depth, 1), sizeof(void *));
	io->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (is_spout(task->component) && !task->engine->fed_by_threads)
		task->engine->fed_by_threads = true;

	char name[16];
	snprintf(name, sizeof name, "io-%s", task->component->name);
	const int error = io->fd < 0 ? errno
				     : thread_start(&io->thread, name, &task->engine->io_cpus,
						    run_thread, io);
	if (!error)
		return io;
	io_free(io);
	gale_abort(task, "cannot start an I/O thread: %s", strerror(error));
	return NULL;
}

void gale_io_stop(gale_io *io, void (*discard)(void *message))
{
	if (!io)
		return;
	atomic_store(&io->stopping, true);
	eventfd_write(io->fd, 1);
	pthread_join(io->thread, NULL);
	for (void *message; (message = ring_take(io->to_thread) ?: ring_take(io->to_task));)
		if (discard)
			discard(message);
	io_free(io);
}

// Pairs with gale_io_arm: either this sees `armed`, or the thread's next look sees the change.
static void signal_thread(gale_io *io)
{
	full_fence();
	if (atomic_load_explicit(&io->armed, memory_order_relaxed) &&
	    atomic_exchange(&io->armed, false))
		eventfd_write(io->fd, 1);
}

void gale_io_arm(gale_io *io)
{
	eventfd_t count;
	eventfd_read(io->fd, &count);
	atomic_store(&io->armed, true);
	full_fence();
	if (gale_io_stopping(io))
		eventfd_write(io->fd, 1);
}

bool gale_io_send(gale_io *io, void *message)
{
	if (!ring_put(io->to_thread, message))
		return false;
	signal_thread(io);
	return true;
}

void *gale_io_receive(gale_io *io)
{
	void *message = ring_take(io->to_task);
	if (message)
		signal_thread(io);
	return message;
}

bool gale_io_try_put(gale_io *io, void *message)
{
	if (!ring_put(io->to_task, message))
		return false;
	gale_wake(io->task);
	return true;
}

void *gale_io_try_take(gale_io *io)
{
	void *message = ring_take(io->to_thread);
	if (message)
		gale_wake(io->task);
	return message;
}

// For a loop that has just found a ring full or empty. The first call only arms, so that the loop
// looks once more and cannot miss a change; the second sleeps.
static void await_task(gale_io *io, bool *armed)
{
	if (*armed)
		poll(&(struct pollfd){ .fd = io->fd, .events = POLLIN }, 1, -1);
	else
		gale_io_arm(io);
	*armed = !*armed;
}

bool gale_io_put(gale_io *io, void *message)
{
	for (bool armed = false; !gale_io_try_put(io, message); await_task(io, &armed))
		if (gale_io_stopping(io))
			return false;
	return true;
}

void *gale_io_take(gale_io *io)
{
	for (bool armed = false;; await_task(io, &armed)) {
		const bool stopping =
			gale_io_stopping(io); // read first, or a last message is missed
		void *message = gale_io_try_take(io);
		if (message || stopping)
			return message;
	}
}

int gale_io_wait(gale_io *io, int fd, short events, int64_t ns)
{
	const int64_t deadline = ns < 0 ? NEVER : gale_after(gale_clock(), ns);
	struct pollfd watched[] = { { .fd = fd, .events = events },
				    { .fd = io->fd, .events = POLLIN } };
	while (!gale_io_stopping(io)) {
		// An earlier wait for another descriptor may have cleared the task's signal.
		if (fd == io->fd && !atomic_load(&io->armed))
			return 1;
		const struct timespec left = gale_timespec(MAX(deadline - gale_clock(), 0));
		const int ready = ppoll(watched, GALE_COUNT(watched), ns < 0 ? NULL : &left, NULL);
		if (ready == 0 || (ready > 0 && watched[0].revents))
			return ready > 0;
		eventfd_t count;
		eventfd_read(io->fd, &count);
	}
	return -1;
}

bool gale_io_stopping(const gale_io *io)
{
	return atomic_load(&io->stopping);
}

gale_task *gale_io_task(const gale_io *io)
{
	return io->task;
}

int gale_io_fd(const gale_io *io)
{
	return io->fd;
}

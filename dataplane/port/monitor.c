// SPDX-License-Identifier: BSD-3-Clause
// The thread that follows the ports' links and keeps the books of what they lost.
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/buffer.h>
#include <gale/io.h>
#include <gale/memory.h>

#include "dataplane/port/set.h"

#define SAMPLE_PERIOD (200 * GALE_MILLISECOND)
#define LONGEST_QUIET (16 * GALE_SECOND) // between warnings, while loss goes on

static const struct {
	const char *counter, *words;
} causes[LOSS_CAUSES] = {
	[LOSS_RING_FULL] = { "dropped_ring_full", "found the ring full" },
	[LOSS_MISSED] = { "dropped_missed", "found no room in the device" },
	[LOSS_ERRORS] = { "dropped_errors", "were damaged or refused by the device" },
	[LOSS_TOO_LONG] = { "dropped_too_long", "were too long for AF_XDP" },
};

// One port's counters, and what has been said of it.
struct book {
	struct port *port;
	gale_counter *received, *dropped, *by_cause[LOSS_CAUSES];
	gale_counter **queues; // what each received; NULL for a port with only one
	enum port_link link;
	uint64_t warned_of;
	int64_t warn_at, quiet;
};

struct port_monitor {
	gale_io *io;
	gale_counter *dropped;
	struct book *books;
	unsigned count;
	int wake_fd;
	atomic_uint absent_readers; // that have yet to poll
	bool listening;
	atomic_bool asked_to_settle, settled;
};

static gale_counter *queue_counter(const struct port *port, unsigned queue, const char *what)
{
	char name[32];
	snprintf(name, sizeof(name), "queue%u_%s", queue, what);
	return port_counter(port, name);
}

static void open_book(struct book *book, struct port *port)
{
	*book = (struct book){ .port = port, .quiet = GALE_SECOND };
	book->received = port_counter(port, "received");
	book->dropped = port_counter(port, "dropped");
	for (size_t i = 0; i < LOSS_CAUSES; i++)
		book->by_cause[i] = port_counter(port, causes[i].counter);
	gale_counter_set(port_counter(port, "queues"), port->queue_count);
	port_note(port, "link", "up");
	if (port->queue_count == 1)
		return;
	book->queues = gale_alloc(port->queue_count, sizeof(gale_counter *));
	for (unsigned i = 0; i < port->queue_count; i++)
		book->queues[i] = queue_counter(port, i, "received");
}

static void post(struct book *book)
{
	const struct port *port = book->port;
	uint64_t received = 0, dropped = 0;
	for (unsigned i = 0; i < port->queue_count; i++) {
		const struct port_queue *queue = &port->queues[i];
		received += gale_counter_get(&queue->received);
		if (!book->queues)
			continue;
		gale_counter_set(book->queues[i], gale_counter_get(&queue->received));
		// Shown only once there is some, since many devices do not count by queue.
		if (queue->lost)
			gale_counter_set(queue_counter(port, i, "dropped"), queue->lost);
	}
	for (size_t i = 0; i < LOSS_CAUSES; i++) {
		gale_counter_set(book->by_cause[i], port->lost[i]);
		dropped += port->lost[i];
	}
	gale_counter_set(book->received, received);
	gale_counter_set(book->dropped, dropped);
}

static void warn_of_loss(struct book *book, const char *when)
{
	const struct port *port = book->port;
	book->warned_of = gale_counter_get(book->dropped);
	gale_buffer why = { 0 };
	for (size_t i = 0; i < LOSS_CAUSES; i++)
		if (port->lost[i])
			gale_buffer_printf(&why, "%s%" PRIu64 " %s", why.size ? ", " : "",
					   port->lost[i], causes[i].words);
	gale_warn(port->task, "%s: %" PRIu64 " of %" PRIu64 " packets dropped %s: %s",
		  port->name->label, book->warned_of,
		  book->warned_of + gale_counter_get(book->received), when,
		  gale_buffer_string(&why));
	gale_buffer_free(&why);
}

static void follow_loss(struct book *book)
{
	int64_t now = gale_clock();
	if (gale_counter_get(book->dropped) == book->warned_of || now < book->warn_at)
		return;
	warn_of_loss(book, "so far");
	book->warn_at = now + book->quiet;
	book->quiet = MIN(2 * book->quiet, LONGEST_QUIET);
}

static void follow_link(struct book *book)
{
	static const char *const words[] = { "up", "down", "gone" };
	const struct port *port = book->port;
	if (port->link == book->link || book->link == PORT_GONE)
		return;
	book->link = port->link;
	port_note(port, "link", words[port->link]);
	if (port->link == PORT_GONE) {
		gale_fault(port->task, "%s was removed or reconfigured", port->name->label);
		gale_request_stop(port->task);
	} else {
		fprintf(stderr, "gale: %s: link is %s\n", port->name->label, words[port->link]);
	}
}

// On a busy link, a NIC's ring overflows long before the topology has started.
static void forget_early_loss(struct port *port)
{
	if (port->driver != &port_ethdev)
		return;
	port->lost[LOSS_MISSED] = 0;
	for (unsigned i = 0; i < port->queue_count; i++)
		port->queues[i].lost = 0;
}

static void sample(struct port_monitor *monitor)
{
	const bool early = !monitor->listening;
	monitor->listening = atomic_load(&monitor->absent_readers) == 0;
	uint64_t dropped = 0;
	for (struct book *book = monitor->books; book < monitor->books + monitor->count; book++) {
		book->port->driver->sample(book->port);
		if (early)
			forget_early_loss(book->port);
		post(book);
		follow_link(book);
		dropped += gale_counter_get(book->dropped);
	}
	gale_counter_set(monitor->dropped, dropped);
	for (unsigned i = 0; i < monitor->count && early && monitor->listening; i++)
		fprintf(stderr, "gale: listening on %s\n", monitor->books[i].port->name->label);
}

static void watch(gale_io *io, void *argument)
{
	struct port_monitor *monitor = argument;
	while (gale_io_wait(io, monitor->wake_fd, POLLIN, SAMPLE_PERIOD) >= 0) {
		eventfd_read(monitor->wake_fd, &(eventfd_t){ 0 });
		if (atomic_load(&monitor->asked_to_settle))
			break;
		sample(monitor);
		for (unsigned i = 0; i < monitor->count; i++)
			follow_loss(&monitor->books[i]);
	}
	sample(monitor);
	atomic_store(&monitor->settled, true);
}

struct port_monitor *port_monitor_start(gale_task *task, struct port *ports, unsigned count)
{
	struct port_monitor *monitor = gale_alloc(1, sizeof(*monitor));
	monitor->books = gale_alloc(count, sizeof(*monitor->books));
	monitor->count = count;
	monitor->dropped = gale_counter_make(
		task, (gale_counter_spec){ "dropped", .subject = GALE_OF_PACKETS });
	monitor->absent_readers = ports->readers;
	for (unsigned i = 0; i < count; i++)
		open_book(&monitor->books[i], &ports[i]);
	sample(monitor);

	monitor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (monitor->wake_fd < 0)
		gale_abort(task, "cannot make an eventfd: %m");
	else
		monitor->io = gale_io_start(task, 1, watch, monitor);
	if (monitor->io)
		return monitor;
	port_monitor_stop(monitor);
	return NULL;
}

void port_monitor_greet(struct port_monitor *monitor)
{
	if (atomic_fetch_sub(&monitor->absent_readers, 1) == 1)
		eventfd_write(monitor->wake_fd, 1);
}

bool port_monitor_settle(struct port_monitor *monitor)
{
	if (!atomic_exchange(&monitor->asked_to_settle, true))
		eventfd_write(monitor->wake_fd, 1);
	return atomic_load(&monitor->settled);
}

void port_monitor_stop(struct port_monitor *monitor)
{
	if (!monitor)
		return;
	gale_io_stop(monitor->io, NULL);
	for (struct book *book = monitor->books; book < monitor->books + monitor->count; book++) {
		post(book);
		if (gale_counter_get(book->dropped))
			warn_of_loss(book, "in all");
		free(book->queues);
	}
	if (monitor->wake_fd >= 0)
		close(monitor->wake_fd);
	free(monitor->books);
	free(monitor);
}

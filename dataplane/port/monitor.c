// SPDX-License-Identifier: BSD-3-Clause
// The thread that follows the ports' links and the system clock, and counts and reports the frames
// that the ports lose.
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/buffer.h>
#include <gale/value.h>

#include "dataplane/port/ports.h"

// No watermark passes the last sample, so with a longer period than PORT_DISORDER windows would
// wait.
#define SAMPLE_PERIOD (50 * GALE_MILLISECOND)
// A smaller change in the clocks' difference is an error of measurement.
#define CLOCK_NOISE GALE_MILLISECOND
#define MAX_WARN_INTERVAL (16 * GALE_SECOND)

static const struct {
	const char *counter, *words;
} causes[LOSS_CAUSES] = {
	[LOSS_RING_FULL] = { "dropped_ring_full", "found the ring full" },
	[LOSS_MISSED] = { "dropped_missed", "found no room in the device" },
	[LOSS_ERRORS] = { "dropped_errors", "were damaged or refused by the device" },
	[LOSS_TOO_LONG] = { "dropped_too_long", "were too long for AF_XDP" },
};

static void set_queue_total(const struct port *port, unsigned queue, const char *what,
			    uint64_t value)
{
	char name[32];
	snprintf(name, sizeof(name), "queue%u_%s", queue, what);
	port_total(port, name, value);
}

static void publish_stats(struct port *port)
{
	port->received = port->dropped = 0;
	for (unsigned i = 0; i < port->queue_count; i++) {
		const struct port_queue *queue = &port->queues[i];
		const uint64_t received = gale_counter_get(&queue->received);
		port->received += received;
		if (port->queue_count > 1)
			set_queue_total(port, i, "received", received);
		// Many devices do not count loss by queue, so a zero would mislead.
		if (port->queue_count > 1 && queue->lost)
			set_queue_total(port, i, "dropped", queue->lost);
	}
	for (size_t i = 0; i < LOSS_CAUSES; i++) {
		port_total(port, causes[i].counter, port->lost[i]);
		port->dropped += port->lost[i];
	}
	port_total(port, "received", port->received);
	port_total(port, "dropped", port->dropped);
}

static void warn_of_loss(const struct port *port, const char *when)
{
	GALE_AUTO_BUFFER gale_buffer why = { 0 };
	for (size_t i = 0; i < LOSS_CAUSES; i++)
		if (port->lost[i])
			gale_buffer_printf(&why, "%s%" PRIu64 " %s", why.size ? ", " : "",
					   port->lost[i], causes[i].words);
	gale_warn(port->task, "%s: %" PRIu64 " of %" PRIu64 " packets dropped %s: %s",
		  port->name->label, port->dropped, port->dropped + port->received, when,
		  gale_buffer_string(&why));
}

// While loss goes on, the time between warnings doubles.
static void report_loss(struct port *port)
{
	int64_t now = gale_clock();
	if (port->dropped == port->reported_drops || now < port->warn_at)
		return;
	warn_of_loss(port, "so far");
	port->reported_drops = port->dropped;
	port->warn_interval = MIN(2 * port->warn_interval ?: GALE_SECOND, MAX_WARN_INTERVAL);
	port->warn_at = now + port->warn_interval;
}

void port_report_link(struct port *port)
{
	static const char *const words[] = { "up", "down", "gone" };
	if (port->link == port->reported_link || port->reported_link == PORT_GONE)
		return;
	port->reported_link = port->link;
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

// If the thread is preempted between the two clocks, they do not match, so it reads them again.
int64_t port_clock_offset(void)
{
	for (unsigned attempt = 1;; attempt++) {
		const int64_t before = port_monotonic(), time_of_day = gale_now().ns;
		if (port_monotonic() - before < attempt * CLOCK_NOISE / 20)
			return time_of_day - before;
	}
}

// What has happened to the ports since the last sample.
struct monitor_findings {
	int64_t lost_since; // INT64_MAX if nothing was lost
	unsigned links_down; // for some of that time
};

static void sample_port(struct port *port, bool early, struct monitor_findings *findings)
{
	const uint64_t received = port->received, dropped = port->dropped;
	const uint64_t ring_full = port->lost[LOSS_RING_FULL];
	const bool was_up = port->link == PORT_UP;
	port->driver->sample(port);
	if (early)
		forget_early_loss(port);
	publish_stats(port);
	port_report_link(port);

	if (port->dropped > dropped) {
		const bool only_ring =
			port->dropped - dropped == port->lost[LOSS_RING_FULL] - ring_full;
		findings->lost_since =
			MIN(findings->lost_since, only_ring ? port->ring_full_since : 0);
	}
	if (port->lost_uncounted)
		findings->lost_since = 0;
	// Some virtual devices deliver frames while they call their link down.
	const bool changed = port->link_changed || was_up != (port->link == PORT_UP);
	findings->links_down += changed || (!was_up && port->received == received);
}

// `now` was read before the ports' counters, and is by the clock before any step.
static void post_findings(gale_ports *ports, struct monitor_findings findings, int64_t now,
			  int64_t change)
{
	const bool steps = llabs(change) > PORT_MIN_STEP;
	const int64_t from = ports->sampled_at, to = port_monotonic() + ports->offset;
	// While one link of several is down, the others must still give rates and raise alerts,
	// which they would not in unseen time.
	const bool unseen = findings.links_down == ports->count;
	if ((findings.links_down && !unseen) || (steps && findings.lost_since != INT64_MAX))
		findings.lost_since = from;

	struct port_event events[5];
	size_t count = 0;
	if (unseen)
		events[count++] = (struct port_event){ from, to, .kind = GALE_GAP_UNSEEN };
	if (findings.lost_since != INT64_MAX)
		events[count++] = (struct port_event){ MIN(MAX(findings.lost_since, from), now), to,
						       .kind = GALE_GAP_LOST };
	if (steps) {
		// The gaps may lie on either side of the step.
		const size_t gaps = count;
		events[count++] = (struct port_event){ from, now, change };
		for (size_t i = 0; i < gaps; i++)
			events[count++] = (struct port_event){ from + change, to + change,
							       .kind = events[i].kind };
	}
	if (change < -PORT_MIN_STEP)
		gale_warn(ports->items->task,
			  "the system clock stepped back by %s; the windows that this cuts or "
			  "repeats are marked partial",
			  gale_human_duration(-change).text);
	if (llabs(change) > CLOCK_NOISE) {
		ports->offset += change;
		now += change;
	}
	ports->sampled_at = now;
	for (unsigned i = 0; i < ports->timeline_count; i++)
		port_timeline_post(ports->timelines[i], events, count, ports->offset, now);
}

static void sample(gale_ports *ports)
{
	const bool early = !ports->listening;
	ports->listening = atomic_load(&ports->tasks_not_polling) == 0;
	const int64_t change = port_clock_offset() - ports->offset;
	const int64_t now = port_monotonic() + ports->offset;
	struct monitor_findings findings = { .lost_since = INT64_MAX };
	uint64_t dropped = 0;
	for (struct port *port = ports->items; port < ports->items + ports->count; port++) {
		sample_port(port, early, &findings);
		dropped += port->dropped;
	}
	post_findings(ports, findings, now, change);
	gale_counter_set(ports->dropped, dropped);
	for (unsigned i = 0; i < ports->count && early && ports->listening; i++)
		fprintf(stderr, "gale: listening on %s\n", ports->items[i].name->label);
}

static void run_monitor(gale_io *io, void *argument)
{
	gale_ports *ports = argument;
	for (int woken; (woken = gale_io_wait(io, ports->wake_fd, POLLIN, SAMPLE_PERIOD)) >= 0;) {
		if (woken && eventfd_read(ports->wake_fd, &(eventfd_t){ 0 }) != 0)
			gale_abort(ports->items->task,
				   "cannot read the port monitor's eventfd: %m");
		if (atomic_load(&ports->final_sample_wanted))
			break;
		sample(ports);
		for (unsigned i = 0; i < ports->count; i++)
			report_loss(&ports->items[i]);
	}
	sample(ports);
	atomic_store(&ports->final_sample_taken, true);
}

bool port_monitor_start(gale_ports *ports)
{
	gale_task *task = ports->items->task;
	ports->dropped = gale_counter_make(
		task, (gale_counter_spec){ "dropped", .subject = GALE_OF_PACKETS });
	ports->tasks_not_polling = ports->items->readers;
	for (struct port *port = ports->items; port < ports->items + ports->count; port++) {
		port_gauge(port, "queues", port->queue_count);
		port_note(port, "link", "up");
	}
	sample(ports);
	ports->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ports->wake_fd < 0)
		return gale_abort(task, "cannot make an eventfd: %m");
	ports->monitor = gale_io_start(task, 1, run_monitor, ports);
	return ports->monitor;
}

static void wake_monitor(gale_ports *ports)
{
	if (eventfd_write(ports->wake_fd, 1) != 0)
		gale_abort(ports->items->task, "cannot wake the port monitor: %m");
}

void port_monitor_task_ready(gale_ports *ports)
{
	if (atomic_fetch_sub(&ports->tasks_not_polling, 1) == 1)
		wake_monitor(ports);
}

bool port_monitor_finish(gale_ports *ports)
{
	if (!atomic_exchange(&ports->final_sample_wanted, true))
		wake_monitor(ports);
	return atomic_load(&ports->final_sample_taken);
}

void port_monitor_stop(gale_ports *ports)
{
	gale_io_stop(ports->monitor, NULL);
	for (unsigned i = 0; ports->monitor && i < ports->count; i++) {
		publish_stats(&ports->items[i]);
		if (ports->items[i].dropped)
			warn_of_loss(&ports->items[i], "in all");
	}
	if (ports->wake_fd >= 0)
		close(ports->wake_fd);
}

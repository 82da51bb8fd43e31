// SPDX-License-Identifier: BSD-3-Clause
// Samples the wait in a port's ring, and the latency of a sink's writes.
#include "dataplane/runtime/arrival.h"

#include <sys/param.h>

#include "dataplane/runtime/lcore.h"

enum { SLOTS = 32 };

static uint64_t random_below(gale_task *task, uint64_t limit)
{
	return (__uint128_t)random_next(&task->random) * limit >> 64;
}

static struct histogram *ring_wait_of(gale_task *task, const char *label)
{
	for (struct arrival_port *port = task->ports; port; port = port->next)
		if (port->label == label)
			return &port->ring_wait;
	struct arrival_port *port = alloc_lines(sizeof *port);
	port->label = label;
	port->next = task->ports;
	pthread_mutex_lock(&task->report_lock);
	task->ports = port;
	pthread_mutex_unlock(&task->report_lock);
	return &port->ring_wait;
}

void arrival_begin_stamped(gale_task *task, const char *label, const gale_frame *frames,
			   unsigned count, int64_t now)
{
	task->coalesces = false; // each burst has an origin of its own
	// The first frame always counts for itself, so that the maximum is exact.
	struct histogram *ring_wait = ring_wait_of(task, label);
	histogram_record(ring_wait, now - frames[0].time, 1);
	if (count > 1)
		histogram_record(ring_wait, now - frames[1 + random_below(task, count - 1)].time,
				 count - 1);
	const int64_t wait = now - frames[random_below(task, count)].time;
	task_lcore(task)->origin = gale_clock() - MAX(wait, 0);
}

void arrival_begin_unstamped(gale_task *task)
{
	task->coalesces = false;
	task_lcore(task)->origin = task->began;
}

void arrival_free_ports(gale_task *task)
{
	for (struct arrival_port *port; (port = task->ports); free(port))
		task->ports = port->next;
}

// Once the slots are used up, batches share them in turn. Each row of a slot has the same chance
// of being the one whose origin it holds.
static void add_sample(gale_task *task, struct arrival_samples *samples, int64_t origin,
		       unsigned rows)
{
	if (samples->added == 1)
		samples->others = gale_alloc(SLOTS - 1, sizeof *samples->others);
	const unsigned index = samples->added++ % SLOTS;
	struct arrival_sample *slot = index ? &samples->others[index - 1] : &samples->first;
	slot->rows += rows;
	if (random_below(task, slot->rows) < rows)
		slot->origin = origin;
	task->kept_since = 0;
}

void arrival_add_input(gale_task *task, struct arrival_samples *samples, unsigned rows)
{
	if (rows && task->current_rows)
		add_sample(task, samples, task_lcore(task)->origin, rows);
}

void arrival_add_kept(gale_task *task, struct arrival_samples *samples)
{
	if (task->kept_since && !samples->added)
		add_sample(task, samples, task->kept_since, 1);
}

void arrival_record(gale_task *task, const struct arrival_samples *samples, int64_t written_at)
{
	for (unsigned i = 0; task->sink && i < MIN(samples->added, (unsigned)SLOTS); i++) {
		const struct arrival_sample *slot = i ? &samples->others[i - 1] : &samples->first;
		histogram_record(&task->stats->arrival, written_at - slot->origin, slot->rows);
	}
}

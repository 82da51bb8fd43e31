// SPDX-License-Identifier: BSD-3-Clause
// Measures the two ends of a row's latency that lie outside the lcores: its wait in a port's ring,
// and its wait for a sink's I/O thread. In between, a batch carries one time, its `origin`.
//
// Nothing is done for each row. One row, chosen at random, stands for its whole batch. Always
// taking the first would overstate the latency, because the first has waited longest.
#pragma once

#include <gale/packet.h>

#include "dataplane/runtime/task.h"

// How long the frames that one task has read from one port had waited in its ring. The task adds
// to its list under report_lock, which other threads hold to walk it.
struct arrival_port {
	struct arrival_port *next;
	const char *label;
	struct histogram ring_wait;
};

// A spout calls one of these two before it emits a burst. With stamps, the latency of the rows then
// runs from the frames' times, which are on the same clock as `now`. Without, it runs from the
// start of the callback. `label` names the port, and is the same pointer every time.
void arrival_begin_stamped(gale_task *task, const char *label, const gale_frame *frames,
			   unsigned count, int64_t now);
void arrival_begin_unstamped(gale_task *task);
void arrival_free_ports(gale_task *task);

// The origins of the rows in one write of a sink. A zeroed struct has none. It is small, since a
// webhook's backlog has one for each row.
struct arrival_samples {
	struct arrival_sample {
		int64_t origin;
		uint64_t rows;
	} first, *others; // on the heap, once there is a second; the owner frees them
	unsigned added;
};

// In execute: adds that many of the current input rows.
void arrival_add_input(gale_task *task, struct arrival_samples *samples, unsigned rows);
// For a write that has no such rows: adds the oldest of those that the sink has kept back.
void arrival_add_kept(gale_task *task, struct arrival_samples *samples);
// Adds the latencies to the task's statistics. `written_at` is a gale_clock.
void arrival_record(gale_task *task, const struct arrival_samples *samples, int64_t written_at);

// SPDX-License-Identifier: BSD-3-Clause
// The open ports of a spout, which its tasks and its monitor thread share.
#pragma once

#include <stdatomic.h>

#include <gale/io.h>

#include "dataplane/port/timeline.h"

struct gale_ports {
	struct port *items;
	unsigned count;
	struct port_reader *readers; // by task index
	struct port_timeline **timelines; // of the readers in this worker
	unsigned timeline_count;
	int64_t first_opened_at, opened_at; // of the first port, and of all

	// These two belong to the monitor.
	int64_t offset; // of the time of day from port_monotonic
	int64_t sampled_at;

	gale_io *monitor;
	int wake_fd; // an eventfd that makes the monitor sample at once
	gale_counter *dropped;
	bool listening; // the monitor has seen that all tasks are polling
	// The tasks write the first two and the monitor the third; each side reads the other's.
	atomic_uint tasks_not_polling;
	atomic_bool final_sample_wanted, final_sample_taken;
};

// Measures the difference between the time of day and port_monotonic.
int64_t port_clock_offset(void);

// Divides the queues among the tasks. Closing releases the bursts that they still hold.
void port_readers_open(gale_ports *ports);
void port_readers_close(gale_ports *ports);

// The burst that a spout is emitting on this task's lcore, if it has mbufs; otherwise the count is
// 0.
struct port_mbufs {
	const gale_frame *frames;
	struct rte_mbuf **mbufs;
	unsigned count;
	bool may_keep; // as in struct port_tx_frame
};

struct port_mbufs port_current_mbufs(const gale_task *task);

// Logs a change of the link that sample has found. A port that is gone stops the run.
void port_report_link(struct port *port);

// start returns false after gale_abort. stop is called in either case, once the tasks have ended.
bool port_monitor_start(gale_ports *ports);
void port_monitor_stop(gale_ports *ports);

// Each task calls this at its first poll. Capturing begins when the last one has.
void port_monitor_task_ready(gale_ports *ports);

// Asks the monitor to count the losses a last time, so that frames which overflow a ring while the
// topology drains are not counted as lost. Returns true once it has. Any thread may call it.
bool port_monitor_finish(gale_ports *ports);

// SPDX-License-Identifier: BSD-3-Clause
// The open ports of a spout, as its readers and its monitor share them.
#pragma once

#include "dataplane/port/driver.h"

struct port_set {
	struct port *ports;
	unsigned count;
	unsigned readers, readers_opened;
	struct port_monitor *monitor;
};

// NULL after gale_abort.
struct port_monitor *port_monitor_start(gale_task *task, struct port *ports, unsigned count);

// From each reader, before its first poll. Once all have come, the capture has begun.
void port_monitor_greet(struct port_monitor *monitor);

// Any thread. Has the monitor count the losses a last time, so that frames which overflow a ring
// while the topology drains are not taken for loss. True once it has.
bool port_monitor_settle(struct port_monitor *monitor);

// Once the readers have ended. Accepts NULL.
void port_monitor_stop(struct port_monitor *monitor);

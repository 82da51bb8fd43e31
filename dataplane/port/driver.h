// SPDX-License-Identifier: BSD-3-Clause
// What each way of receiving frames implements.
//
// open and close run on the control thread, and sample on the monitor's. Each queue belongs to one
// reader, which alone calls read and release on it, from its lcore.
#pragma once

#include <gale/task.h>

#include "dataplane/port/name.h"
#include "dataplane/port/ports.h"

// The most frames that one read returns.
enum { PORT_BURST = 128 };

enum port_loss {
	LOSS_RING_FULL, // the kernel's ring for Gale had no room
	LOSS_MISSED, // the device had no room
	LOSS_ERRORS, // the device found the frame damaged, or could not hold it
	LOSS_TOO_LONG, // for an AF_XDP buffer
	LOSS_CAUSES,
};

enum port_link { PORT_UP, PORT_DOWN, PORT_GONE };

struct port_queue {
	_Alignas(64) struct port *port;
	void *state; // the driver's
	uint16_t index;
	bool pending; // set by read: frames have arrived that it cannot hand out yet
	gale_counter received; // written by the reader
	uint64_t lost; // written by sample, if the device counts by queue
};

struct port {
	const struct port_name *name;
	const char *obstacle; // why DPDK was not shown this PCI device, or NULL
	const struct port_driver *driver;
	gale_task *task; // for messages and notes
	uint16_t index;
	unsigned readers; // how many the queues can be dealt to
	unsigned lcores; // how many they may run on
	enum port_depth depth;

	// Set by open.
	void *state;
	struct port_queue *queues;
	unsigned queue_count;
	uint32_t backlog; // no queue holds more frames
	bool stamps_arrival; // frames bear the time they arrived, not the time they were read
	// An empty queue is looked at again after a time between these two, which grows with the
	// silence. sample may change the longest.
	int64_t shortest_nap, longest_nap;

	// Set by sample.
	enum port_link link;
	uint64_t lost[LOSS_CAUSES];
};

struct port_driver {
	// False after port_fail. close follows in any case.
	bool (*open)(struct port *port);
	void (*close)(struct port *port);
	// Fills all of each frame but port and queue. They are good until release, which follows
	// every read that returned any.
	unsigned (*read)(struct port_queue *queue, struct frame frames[PORT_BURST], int64_t now);
	void (*release)(struct port_queue *queue);
	void (*sample)(struct port *port);
};

extern const struct port_driver port_kernel, port_xdp, port_ethdev;

// Gives the port its queues, each with that many zeroed bytes of state.
void port_add_queues(struct port *port, unsigned count, size_t state_size);
void port_free_queues(struct port *port);

// Aborts the run with a message about the port. Returns false.
bool port_fail(const struct port *port, const char *format, ...) GALE_PRINTF(2, 3);

// Shows "port.LABEL.WHAT" in the statistics.
void port_note(const struct port *port, const char *what, const char *text);
gale_counter *port_counter(const struct port *port, const char *what);

// How far a device's counter has risen since *last. One that fell was reset, and rose from zero.
static inline uint64_t counter_rise(uint64_t *last, uint64_t reading)
{
	uint64_t rise = reading >= *last ? reading - *last : reading;
	*last = reading;
	return rise;
}

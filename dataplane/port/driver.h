// SPDX-License-Identifier: BSD-3-Clause
// The interface of the three drivers: packet sockets, AF_XDP and rte_ethdev.
//
// open and close run on the control thread, and sample on the monitor's thread. Each queue belongs
// to one task, which alone calls read and release on it while the topology runs. A port that a run
// both reads and writes is opened once, with both kinds of queue. One that it only writes has no
// readers, and must take no traffic from the host.
#pragma once

#include <gale/port.h>
#include <gale/task.h>

#include "dataplane/port/name.h"

struct rte_mbuf;

// The max_sleep of a pollable port. Its task wakes this often to move the watermark on.
#define PORT_WATERMARK_PERIOD (10 * GALE_MILLISECOND)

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
	int fd; // if the port is pollable: it is readable while there are frames
	bool pending; // set by read: frames have arrived that it cannot return yet
	// Set by a driver that has mbufs: mbufs[i] holds frame i of the last read, until release.
	struct rte_mbuf **mbufs;
	// Set by read: each of those is one unshared segment, and a sender may take it over.
	bool offers_mbufs;
	gale_counter received; // written by the reader
	uint64_t lost; // written by sample, if the device counts by queue

	// These belong to the task that polls the queue.
	int64_t watermark; // no frame before this time is expected
	int64_t to_drain; // at most this many more frames arrived before the stop
	// These three are for steps of the clock (timeline.h).
	bool past_step; // every frame from before the step has been returned
	int64_t skew; // is added to the stamps
	struct {
		gale_frame *frames; // they have been read, but belong to a later timeline
		unsigned count;
	} deferred;
};

// One task at a time calls send and drain on a transmit queue, but not always the same task.
struct port_tx_queue {
	_Alignas(64) struct port *port;
	void *state; // the driver's
	uint16_t index;
	gale_counter refused; // written by send and drain: frames that the device would not take
	gale_counter zero_copy; // written by send: frames that went in the mbuf they arrived in
	bool patient; // set before send and drain: the task would rather wait than lose a frame
	bool pending; // set by send and drain: some frames will not leave unless drain is called
	bool locked; // by a task, where there are more senders than queues
};

// A whole Ethernet frame without its FCS, of at least 14 bytes and within the port's MTU.
struct port_tx_frame {
	const uint8_t *data;
	uint32_t size;
	// Whether the driver may take the mbuf over. It then puts NULL in its place.
	bool may_keep;
	// The place in its burst of the received mbuf that has these bytes, or NULL. The mbuf is
	// from any port's pool, and may be chained. Without may_keep, the burst frees it later and
	// it may be sent more than once, so a driver that sends it takes a reference and does not
	// change it.
	struct rte_mbuf **mbuf;
};

struct port {
	const struct port_name *name;
	const char *obstacle; // why DPDK cannot use this PCI device, or NULL
	bool borrowed; // the program that embeds Gale had probed this DPDK device itself
	const struct port_driver *driver;
	gale_task *task; // for messages and notes
	uint16_t index;
	unsigned readers; // the number of tasks that will poll the queues
	unsigned senders; // the number of tasks that will send; either number may be 0
	unsigned forwarding_queues; // the most transmit queues of the run that may hold its mbufs
	bool single_use; // each frame goes to one bolt at most, and is not read after it is sent
	unsigned lcores; // the number of lcores that those tasks may run on
	gale_port_depth depth;

	// Set by open.
	void *state; // the driver's; it is freed after close
	struct port_queue *queues;
	unsigned queue_count;
	struct port_tx_queue *tx_queues;
	unsigned tx_queue_count; // from 1 to `senders`, if there are any
	uint32_t tx_mtu; // the most that a frame may hold after its Ethernet header and a VLAN tag
	uint32_t backlog; // no queue holds more frames
	bool stamps_arrival; // frames bear the time they arrived, not the time they were read
	bool kernel_stamps; // those times were read from the system clock, and so step with it
	bool pollable; // a task can sleep until its queues' descriptors are readable
	bool is_any; // its frames come from all of the host's interfaces
	// A task whose queues are empty sleeps for a time between these two, which grows for as
	// long as no frame comes. sample may change max_sleep. On a pollable port it sleeps for
	// min_sleep while frames keep coming, and otherwise until one does.
	int64_t min_sleep, max_sleep;

	// Set by sample.
	enum port_link link;
	bool link_changed; // since the last sample, if only for a moment; not every driver can tell
	uint64_t lost[LOSS_CAUSES];
	bool lost_uncounted; // frames may have been lost since the last sample, as in a reset
	uint64_t tx_errors; // frames that send took, and that the device then failed to send
	int64_t ring_full_since; // no new LOSS_RING_FULL is from before this time, which may be 0

	// The monitor's record of what it has reported.
	enum port_link reported_link;
	uint64_t received, dropped, reported_drops;
	int64_t warn_at, warn_interval;
};

struct port_driver {
	// Returns false after port_fail. close is called in either case.
	bool (*open)(struct port *port);
	void (*close)(struct port *port);
	// Sets every member of each frame except port and queue. The frames are valid until
	// release, which is called after each read that returned any.
	unsigned (*read)(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX], int64_t now);
	void (*release)(struct port_queue *queue);
	void (*sample)(struct port *port); // updates the link state and the losses

	// Hands the device the first of at most GALE_BURST_MAX frames, without blocking. Returns
	// how many it took, which is fewer than `count` only if the queue is full.
	unsigned (*send)(struct port_tx_queue *queue, const struct port_tx_frame *frames,
			 unsigned count);
	// Returns true once all that send took has left, as far as the driver can tell. It is
	// polled after the last send until then, or for at most a second. It may be NULL.
	bool (*drain)(struct port_tx_queue *queue);
	// Frees the mbufs that the transmit queues still hold. It runs on the control thread, for
	// every port that was opened with senders, before any port of the run is closed. sample may
	// still be called. It may be NULL.
	void (*stop_sending)(struct port *port);
};

extern const struct port_driver port_kernel, port_xdp, port_ethdev;

// These give the port its queues, each with that many zeroed bytes of state.
void port_add_queues(struct port *port, unsigned count, size_t state_size);
void port_add_tx_queues(struct port *port, unsigned count, size_t state_size);

// Aborts the run with a message about the port. Returns false.
bool port_fail(const struct port *port, const char *format, ...) GALE_PRINTF(2, 3);

// These show "port.LABEL.WHAT" in the statistics. Each sets a note, a total or a gauge.
void port_note(const struct port *port, const char *what, const char *text);
void port_total(const struct port *port, const char *what, uint64_t value);
void port_gauge(const struct port *port, const char *what, uint64_t value);

// How far a device's counter has risen since *last. A counter that fell was reset to zero.
static inline uint64_t counter_rise(uint64_t *last, uint64_t reading)
{
	uint64_t rise = reading >= *last ? reading - *last : reading;
	*last = reading;
	return rise;
}

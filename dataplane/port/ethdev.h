// SPDX-License-Identifier: BSD-3-Clause
// The state of a port that DPDK drives, which these files share:
//
//   ethdev.c            receives, and follows the link and the clock
//   ethdev_send.c       sends
//   ethdev_open.c       finds, opens and closes the device
//   ethdev_start.c      configures and starts it, within the memory that there is
//   ethdev_reset.c      starts it again after a reset
//
// The lcores call the driver only inside `gate`. Other threads make control calls one at a time:
// the monitor while it holds `control`, and the others once they have told it to make none.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <gale/buffer.h>

#include "dataplane/port/device_clock.h"
#include "dataplane/port/driver.h"
#include "dataplane/port/ethdev_counters.h"
#include "dataplane/port/ethdev_plan.h"
#include "dataplane/port/memif_guard.h"
#include "dataplane/port/quirks.h"

// A NIC's own thread, and what the driver's events tell it and the monitor.
struct ethdev_reset {
	pthread_t thread;
	bool has_thread, started;
	sem_t wake, start_finished;
	atomic_bool quit;
	atomic_uint requested, finished; // resets that Gale is to carry out; they differ during one
	atomic_uint interruptions; // those, and the ones that the driver carries out itself
	atomic_bool recovering, failed; // the driver's own
	unsigned sampled_interruptions; // the monitor's
	bool sampled_unavailable;
};

struct ethdev {
	uint16_t id;
	struct poll_gate
		gate; // its flags are those of the receive queues, then the transmit queues
	struct memif_guard *guard; // or NULL
	struct rte_mempool *rx_pool, *tx_pool;

	bool found, pci;
	struct rte_eth_dev_info info;
	const struct nic_quirks *quirks;
	struct ethdev_request request;
	struct ethdev_plan plan;
	int socket; // of the rings and pools

	// Hardware timestamps, if stamp_flag is not 0.
	uint64_t stamp_flag;
	int stamp_offset;
	pthread_mutex_t clock_mutex;
	struct device_clock clock;

	pthread_mutex_t control; // it also protects the next two
	bool shut_down;
	struct ethdev_counters counters;
	struct ethdev_reset reset;
};

struct ethdev_queue {
	struct rte_mbuf *mbufs[GALE_BURST_MAX];
	uint64_t origin; // the end of each of its frames: the port, queue, link and direction
	unsigned held;
	bool all_usual; // each is one unshared segment of the port's pool
	gale_buffer joined; // copies of the burst's frames that are chained or lack padding
	struct device_clock clock; // a copy, so that a reader never waits for the monitor
};

struct ethdev_tx_queue {
	unsigned count;
	// These were taken while a memif port's gate was closed.
	struct rte_mbuf *deferred[ETHDEV_TX_DESCRIPTORS];
};

bool ethdev_find(const struct port_name *name, uint16_t *id); // EAL must be up
bool ethdev_open(struct port *port);
void ethdev_close(struct port *port);
void ethdev_init_queue(struct port_queue *queue);

// Stops the device, and closes it unless it is the embedding program's. The pools stay.
void ethdev_shut_down(struct port *port);

// Starts the device by the best plan that it accepts. False after port_fail.
bool ethdev_start(const struct port *port);
// Starts it again by the same plan. Returns 0 or a negative errno.
int ethdev_restart(const struct port *port);

// Calls ethdev_start on a thread that then runs the driver's timers and resets, until
// ethdev_reset_end. That may be called in any case.
bool ethdev_start_with_resets(struct port *port);
void ethdev_reset_end(struct port *port);

// Whether the device takes control calls: it is not in a reset. The caller holds `control`.
bool ethdev_is_available(struct ethdev *device);
// For sample: reports the time of any reset as loss, and returns ethdev_is_available.
bool ethdev_sample_resets(struct port *port);

unsigned ethdev_send(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		     unsigned count);
bool ethdev_drain(struct port_tx_queue *queue);
void ethdev_stop_sending(struct port *port);

// Reads the device's clock. True if its timestamps can be turned into the time of day.
bool ethdev_follow_clock(struct ethdev *device);

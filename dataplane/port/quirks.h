// SPDX-License-Identifier: BSD-3-Clause
// What is particular to a NIC's driver, and cannot be learnt from what it says of itself. All of it
// is in the table of quirks.c. A driver with no row there gets the values zero, false and NULL.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { QUIRKS_MAX_COUNTERS = 8 };

// Names of statistics that are added up. They end with NULL.
typedef const char *quirks_counters[QUIRKS_MAX_COUNTERS + 1];

struct nic_quirks {
	const char *dpdk_drivers[2], *kernel_driver;

	// The kernel's driver keeps the device while DPDK uses it. DPDK then takes the host's
	// incoming traffic, and shares the MTU with the host's interface.
	bool bifurcated;
	bool chains_are_slow; // it leaves its vector path if frames may span mbufs
	bool fills_one_ring; // a queue holds no more mbufs than it has descriptors
	bool drop_when_full; // without rx_drop_en, one full queue stalls the others
	bool hides_missed; // no counter has the frames that found its ring full
	bool never_promiscuous; // it has no such mode, so there is nothing to advise
	bool needs_timers; // its watchdog is an rte_timer, which the application must run
	enum {
		QUIRKS_STAMPS_FREE, // they are used if it offers them and its clock can be read
		QUIRKS_STAMPS_SLOW, // likewise, but only if the user asks
		QUIRKS_STAMPS_WRONG,
	} stamps;

	// The xstats that count frames which found no room, and frames which were discarded as
	// damaged. If `missed` is empty, ethdev's basic counters do, with those of the queues.
	quirks_counters missed, errors;

	// As a kernel interface, it counts frames that found no room in rx_dropped, or else in
	// these of its own statistics. If neither is set, it does so in rx_missed_errors.
	bool kernel_drops_in_rx_dropped;
	quirks_counters kernel_missed;

	// Virtual devices.
	bool unmaps_rings; // from the interrupt thread, when its peer leaves (memif_guard.h)
	// If this is not 0, it garbles frames that are longer than its argument `bsize`, whose
	// default this is.
	uint16_t buffer_size;
	bool is_tap; // its loss shows on its kernel interface, and it can cause a SIGIO
};

// These never return NULL.
const struct nic_quirks *quirks_of_dpdk_driver(const char *name);
const struct nic_quirks *quirks_of_kernel_driver(const char *name);

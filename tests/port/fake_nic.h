// SPDX-License-Identifier: BSD-3-Clause
// A fake NIC, which is preloaded over DPDK's pcap device or over a veth. These variables set it up:
//
//   FAKE_NIC            a folder. The test writes `counters`, with a line "NAME VALUE" for each of
//                       the hardware's, and `event`. The fake appends what it is asked to `log`.
//   FAKE_NIC_DRIVER     the driver to imitate (fake_nic_models.c)
//   FAKE_NIC_INTERFACE  the kernel interface of a bifurcated NIC
//   FAKE_NIC_KERNEL_DRIVER  the driver that a veth claims to have
//   FAKE_NIC_HUGEPAGES  the free megabytes on two NUMA nodes, as in "100 0"; the NIC is on node 1
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

// What a driver does, written down apart from Gale's own table so that the two can disagree.
struct fake_model {
	const char *driver;
	bool is_virtual;
	bool has_clock, has_stamps;
	bool stamps_shift_frames; // by 16 bytes
	bool scalar_with_chains, scalar_with_stamps;
	unsigned chain_ring_factor; // with chains, it fills a further ring this many times the size
	bool sets_kernel_mtu;
	bool lacks_promiscuous;
	bool has_watchdog;
	bool counts_bad_checksums; // in rx_errors
};

const struct fake_model *fake_model(void);

FILE *fake_open(const char *name, const char *mode); // in the folder FAKE_NIC
// Gives a counter's value, or 0 if the file lacks it.
uint64_t fake_counter(const char *name);
void fake_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

// These are for fake_nic.c, from fake_nic_events.c.
void fake_device_started(uint16_t port_id);
void fake_device_stopped(void);
bool fake_device_receives(void); // aborts if the device must not be polled now
void fake_check_control_call(void); // likewise

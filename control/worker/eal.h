// SPDX-License-Identifier: BSD-3-Clause
// DPDK's EAL, which starts once in a process. It sleeps for 100 ms to measure the TSC, so it starts
// on a thread of its own while the topology gets going; lcores register with it when it is up.
#pragma once

#include "control/topology/topology.h"

struct share;

// Only the first call starts it, so only that topology's devices can be used. It returns NULL at
// once, unless the user gave arguments: it then waits, and returns what eal_wait would.
const char *eal_start(const gale_topology *topology, const struct share *share);
bool eal_ready(void);
bool eal_thread_needs_no_drivers(void); // the caller is starting EAL, with no device or argument
const char *eal_wait(void); // NULL, or why it did not start

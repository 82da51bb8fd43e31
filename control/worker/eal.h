// SPDX-License-Identifier: BSD-3-Clause
// DPDK's EAL, which starts once in a process. It sleeps for 100 ms to measure the TSC, so it starts
// on a thread of its own while the topology gets going; lcores register with it when it is up.
#pragma once

#include "control/topology/topology.h"

void eal_start(const gale_topology *topology); // returns at once; later calls do nothing
bool eal_ready(void);
const char *eal_wait(void); // NULL, or why it did not start

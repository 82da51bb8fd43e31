// SPDX-License-Identifier: BSD-3-Clause
// How long a cache line takes from one CPU to another.
#pragma once

#include "control/placement/cost.h"

// Nanoseconds one way, for the first pair of these CPUs at each reach; 0 where there is no pair.
void latency_measure(const struct cpu *cpus, unsigned count, double ns[DISTANCES]);

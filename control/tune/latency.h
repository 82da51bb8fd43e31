// SPDX-License-Identifier: BSD-3-Clause
// How long a cache line takes from one CPU to another.
#pragma once

#include "control/placement/cost.h"

// Sets each entry of the zeroed `ns` to the one-way time between the first pair of these CPUs that
// has that distance, if there is one.
void latency_measure(const struct cpu *cpus, unsigned count, double ns[DISTANCES]);

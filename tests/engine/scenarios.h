// SPDX-License-Identifier: BSD-3-Clause
// Seeded runs that check themselves, for Criterion and for the race test. Each returns NULL, or
// what went wrong.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A random topology with tiny rings, on one to four lcores, against a sequential model.
const char *scenario_random_topology(uint64_t seed);

// The same with trees, whose tuples are failed, dropped, delayed and joined at random.
const char *scenario_random_trees(uint64_t seed);

// Moves and rebalances under load.
const char *scenario_reshape(unsigned moves, unsigned rebalances, bool tracked);

// Tracks a capture on one lcore, and on three that share its reading. The rows must be the same,
// and count every packet. The script is a byte of options and then any bytes, seven for a packet.
const char *scenario_connections(const uint8_t *script, size_t size);

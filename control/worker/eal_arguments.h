// SPDX-License-Identifier: BSD-3-Clause
// The command line that Gale gives to EAL.
#pragma once

#include "control/topology/topology.h"

struct share;

struct eal_arguments {
	char **words; // on the heap, as each word is
	size_t count;
	bool with_devices, from_user;
};

// For the tasks of this share of the topology, or all of them given NULL.
struct eal_arguments eal_arguments(const gale_topology *topology, const struct share *share,
				   bool hugepages_are_free);

// SPDX-License-Identifier: BSD-3-Clause
// DPDK's EAL. Gale starts it for the first topology that needs it, unless the program already has.
// A run on files needs only rte_ring, which works without it.
#pragma once

#include "dataplane/runtime/engine.h"

// Makes sure that EAL is up and knows the devices of this worker. It blocks, and belongs to the
// thread that opens the tasks. False once it has failed the run.
bool eal_attach(struct engine *engine);

// SPDX-License-Identifier: BSD-3-Clause
// Finds out whether a new version of a topology fits the state of the one that runs, before that
// is stopped. Only open tasks know their stores, so the new version's bolts are opened for a trial.
// Spouts and all that is GALE_EXTERNAL are left closed, and only their names and types are checked.
#pragma once

#include "control/cluster/support.h"
#include "control/worker/worker.h"

// A worker answers {verb: stores} with {stores: [[component, type, store, meaning]]}.
json_t *upgrade_list_stores(gale_worker *worker);

// `replies` are those of the workers. Returns NULL, or why the state does not fit, which is to be
// freed. The topology cannot be started afterwards.
char *upgrade_check(gale_topology *topology, const json_t *replies);

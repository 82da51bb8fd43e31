// SPDX-License-Identifier: BSD-3-Clause
// The workers of a topology with state start together, and from one checkpoint.
//
// Each worker puts the incarnation of worker 0 in its lock, as `leader`. Once all have, no worker
// of an earlier start is left, so output files can be taken back. Worker 0 then takes the state's
// folder, and puts `start` in its own lock:
//
//   {drafts: the name of a new subfolder, checkpoint: its number or 0,
//    workers: [{incarnation, address}]}
//
// A worker that cannot see that subfolder does not share the folder.
#pragma once

#include "control/worker/checkpoint/checkpoints.h"

// The `open` of a checkpoint_source. `context` is the cluster_member, whose `start` it sets. If the
// worker is no longer wanted, it sets `halted` and fails.
char *rendezvous(void *context, struct checkpoint_folder *folder, struct restore *restore);

// A supervisor answers {verb: identify, folder, identity} with {same}: whether its machine has that
// state's folder at that path.
json_t *rendezvous_identify(const json_t *request);

// SPDX-License-Identifier: BSD-3-Clause
// What the leading nimbus decides. All its state that matters is in ZooKeeper, and every write is
// fenced by its node in the election, so another nimbus can take over at any point.
#pragma once

#include "control/cluster/record.h"

struct leader {
	struct store *store;
	json_t *election_node; // its record in the election; NULL while it does not lead
	// Maps a topology's id to the time since which a lost worker has had no machine to go to.
	json_t *unplaced_since;
};

// These answer {name, id, package, plan} and {name, id, generation, change, plan}. With a
// `package`, the second replaces the topology by a new version. A repeated request has no further
// effect.
json_t *leader_submit(struct leader *leader, const json_t *request);
json_t *leader_rebalance(struct leader *leader, const json_t *request);

// Replaces lost workers, ends rebalances and forgets the oldest of the topologies that have ended.
void leader_review(struct leader *leader);

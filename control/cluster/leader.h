// SPDX-License-Identifier: BSD-3-Clause
// What the leading nimbus decides. It keeps nothing that matters outside ZooKeeper, and every write
// is fenced by its place in the election, so another can take over at any point.
#pragma once

#include "control/cluster/record.h"

struct leader {
	struct store *store;
	json_t *seat; // its record in the election; NULL while it does not lead
	json_t *troubled; // topology id: when a lost worker was first found to have nowhere to go
};

// {name, id, package, plan} and {name, id, change, plan}. Asking twice does no harm. An error that
// has `retry: true` may pass.
json_t *leader_submit(struct leader *leader, const json_t *request);
json_t *leader_rebalance(struct leader *leader, const json_t *request);
json_t *reply_retry(const char *why);

// Replaces lost workers, ends rebalances and forgets the oldest of the topologies that have ended.
void leader_review(struct leader *leader, const json_t *topologies);

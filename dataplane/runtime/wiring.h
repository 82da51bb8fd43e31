// SPDX-License-Identifier: BSD-3-Clause
// Makes and removes edges, before the lcores start or while they are parked.
#pragma once

#include "dataplane/runtime/engine.h"

// local_or_shuffle divides the senders and the targets in one worker into as many groups as the
// smaller side has tasks, and joins those of the same group. A task's rank is its position among
// those on its side. The groups do not depend on lcores, so a move cannot reorder a sender's
// tuples.
static inline unsigned pairing_group(unsigned rank, unsigned senders, unsigned targets)
{
	return rank % (senders < targets ? senders : targets);
}

// Whether a grouping needs an edge between the sender and the target of these ranks.
static inline bool grouping_joins(enum grouping grouping, unsigned sender, unsigned senders,
				  unsigned target, unsigned targets)
{
	if (grouping == GROUPING_LOCAL_OR_SHUFFLE)
		return pairing_group(sender, senders, targets) ==
		       pairing_group(target, senders, targets);
	return grouping != GROUPING_GLOBAL || target == 0;
}

// Whether all rows of one sender must pass through the same task of a bolt.
bool must_keep_sender_order(const struct component *component);

// Makes the edges into a component's tasks, including those from the ackers.
void wire_component(struct engine *engine, const struct component *component);

// Makes or removes the edges of one subscription. A custom grouping that refuses aborts the run.
void wire_subscription(struct engine *engine, const struct subscription *subscription);
void unwire_subscription(struct engine *engine, const struct subscription *subscription);

// Makes the edges on which the ackers tell a component's tasks that a tree is complete or failed.
void wire_verdicts(struct engine *engine, const struct component *component);

// Removes all edges that a task still has.
void unwire_task(gale_task *task);

// SPDX-License-Identifier: BSD-3-Clause
// Where a sink stands in its topology, which decides what it does when its output fails or stalls.
#pragma once

#include <gale/base.h>

struct sink_position {
	// Another sink depends on the same spout, and the rows are not tracked. Stopping or slowing
	// the spout would therefore harm an output that works.
	bool shares_source;
	bool after_port; // a spout upstream receives from a device, which cannot be slowed
	// A row that is failed stays where its spout read it, as in a Redis list, and no bolt has
	// gathered it with others.
	bool rows_can_return;
	bool input_replays; // every spout upstream goes on exactly where a checkpoint left it
	bool drain_given; // the user has said how long a stop may take
};

struct sink_position sink_position_of(const gale_task *task);

// Has the spouts upstream make a tree of each line, where they would make one of a run of lines.
// Call it before the run starts, and only if rows can return.
void sink_split_trees(const gale_task *task);

// Whether failing a row would also replay the records that were read together with it.
bool sink_shares_trees(const gale_task *task);

// Whether a spout upstream has emitted any row in this run.
bool sink_has_had_input(const gale_task *task);

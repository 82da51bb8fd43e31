// SPDX-License-Identifier: BSD-3-Clause
// The rows of `connections`.
#pragma once

#include <gale/declare.h>

#include "connection.h"

// Declares the default stream. The fields about interim rows are hidden unless there are such rows.
void connection_rows_declare(gale_node *node, bool interim);

struct connection_writer {
	gale_task *task;
	struct protocols *protocols;
	// Which of the fields that take work are read.
	bool subscribed, history, service, name, community_id, marks;
};

// The caller sets `protocols`.
struct connection_writer connection_writer_new(gale_task *task);

// Why a row is written.
struct connection_cause {
	int64_t time; // the row's event time
	int64_t idle; // how long the connection may be silent
	bool interim; // it stays open
	bool stopped; // the input has ended or time has stepped back, before its timeout
};

// Whether a connection ends while more of it may be to come.
bool connection_is_cut_short(const gale_task *task, const struct connection *connection,
			     struct connection_cause cause);

// The row's views are in the task's scratch memory, so the connection may be closed at once.
void connection_write(const struct connection_writer *writer, const struct connection_key *key,
		      const struct connection *connection, struct connection_cause cause,
		      void *row);

// SPDX-License-Identifier: BSD-3-Clause
// A task's output stream: the rows being emitted, and a route for each subscription to it.
#pragma once

#include "dataplane/runtime/task.h"

// One task's end of a subscription.
struct route {
	const struct subscription *subscription;
	struct edge **edges; // to the targets it may send to, in the order of their ids
	unsigned edge_count;
	unsigned next; // shuffle: the target whose turn it is
	_Atomic uint64_t *dealt; // shuffle: whole batches for each target, from all senders
	bool owns_dealt;
	uint64_t *sent; // partial key: rows, for each edge
	void *custom_state;

	// For each edge, the indexes of the rows of the current batch that it gets.
	uint16_t *picks;
	uint32_t *pick_counts;
};

// The rows of small sends, which wait to go together before their callback ends. A send costs as
// much as a hundred rows do, and a component may well make one for each.
struct coalesced {
	char *rows; // NULL until it is first needed
	gale_anchor *anchors;
	unsigned count, room;
	struct arena views;
	bool open; // this callback has made a small send already
};

struct gale_stream {
	gale_out cursor; // an empty one, which gale_out_begin copies
	char *sent_rows; // the cursor's rows, or a copy of them with their contexts (carry.h)
	gale_task *task;
	const struct output *output;
	struct route *routes; // one for each subscriber
	struct tap *tap;
	_Atomic(struct tap_raised *) raised; // see gale_show_raised

	uint32_t *views; // the offsets of those in use, in the sent layout
	unsigned view_count;
	struct coalesced coalesced;

	bool meets_another; // a later bolt gets rows from it and from another stream of the task
	bool direct; // its subscribers have the direct grouping
	bool internal; // its rows are updates or saved state, and no part of the task's output

	uint32_t *trace; // see gale_out_end_traced
	unsigned trace_count;
};

void stream_init(struct gale_stream *stream, gale_task *task, const struct output *output);
void stream_destroy(struct gale_stream *stream);

// A send of up to this many rows is small.
enum { FEW_ROWS = 64 };

// Sends the rows that are waiting, as must be done before any marker.
void streams_send_coalesced(gale_task *task);

// At the end of a callback that has begun a gale_out, while its anchors are still valid. It fails
// the run if the callback did not end the gale_out.
void streams_finish(gale_task *task);

static inline struct gale_stream *task_updates(gale_task *task)
{
	return &task->streams[task->component->output_count];
}

// Sends rows along one edge of the stream.
void stream_deliver(struct gale_stream *stream, struct edge *edge, const struct selection *rows);

// grouping.c

// Readies a route whose edges are in place. False if a custom grouping refuses.
bool route_prepare(struct route *route, const struct gale_stream *stream);
void route_clear(struct route *route);
void route_rows(struct route *route, struct gale_stream *stream, const struct selection *rows);

// Which of `targets` tasks the fields grouping gives a row, laid out as `key` says.
unsigned grouping_target(const gale_field *key, unsigned key_count, bool symmetric, const void *row,
			 unsigned targets);
// The index of the acker that has a page of trees.
unsigned grouping_acker(uint64_t page, unsigned ackers);

// SPDX-License-Identifier: BSD-3-Clause
// A link stands in for one other worker, at the far end of every edge that leads to or from it.
//
// With each incarnation of that worker it has one session: a stream of frames each way, kept until
// receipted, so that a new connection goes on where the last one broke and nothing is lost.
// Each edge has its own credit, and a receiver always has room for what was sent on credit, so the
// stream never waits for a task. A link does no I/O itself, and one thread at a time may use it.
#pragma once

#include "control/cluster/frame.h"
#include "dataplane/runtime/engine.h"

// The bytes that may be on their way along one edge. One batch may overdraw it.
enum { LINK_WINDOW = 1 << 20 };

struct outlet {
	struct edge *edge;
	int64_t credit;
	uint64_t undelivered; // rows
	uint32_t markers; // those that still hold, to be said again in a new session
	bool restate;
	gale_time watermark;
};

// What the ring has no room for waits in the edge's backlog.
struct inlet {
	struct edge *edge;
	int64_t credit; // that the peer has left
	uint64_t arrived, reported; // rows; the latter as taken by the task
	uint64_t batches; // put in the ring
	uint64_t *rows_after; // so many batches, for the last ring's worth of them
	bool ended;
	gale_time watermark;
};

struct link {
	struct outlet *outlets;
	struct inlet *inlets;
	unsigned outlet_count, inlet_count, next_outlet;

	gale_buffer out; // from byte `out_start` of the stream on
	uint64_t out_start, written, receipted; // places in the stream
	uint64_t payload_end; // of the last batch
	gale_buffer in; // less than a frame, between calls
	uint64_t received, confirmed; // bytes of whole frames; the last receipt's value
	bool receipt_due;

	bool leaving; // this worker ends and the topology does not: no credit, flush or end goes
		      // out
	uint64_t sent_bytes, received_bytes, lost_tuples; // over all sessions
};

void link_add_outlet(struct link *link, struct edge *edge);
void link_add_inlet(struct link *link, struct edge *edge);
// Equal to the peer's with `reverse`, if both have the same idea of these edges and their rows.
uint32_t link_fingerprint(const struct link *link, bool reverse);
void link_free(struct link *link);

// Starts the session with a new incarnation. Returns how many untracked tuples that were sent in
// the last one are not known to have reached their task; none if the peer has `drained`.
uint64_t link_restart(struct link *link, bool drained);
// For a new connection, by a peer that has had this many bytes. False if it cannot have.
bool link_resume(struct link *link, uint64_t peer_received);

// These return NULL, or a fault that ends the session.
// Adds the batches that wait and have credit to `out`, until enough is unwritten.
const char *link_collect(struct link *link, int64_t now);
const char *link_absorb(struct link *link, int64_t now); // the whole frames of `in`

void link_deliver(struct link *link); // to the rings, as they have room
// Adds the credit and receipt that are due to `out`; with `all`, whether due or not.
void link_confirm(struct link *link, bool all);

static inline size_t link_unwritten(const struct link *link)
{
	return link->out_start + link->out.size - link->written;
}

// True once the peer has all that this worker's tasks have sent.
bool link_is_flushed(const struct link *link);

// For when the worker stops and cannot wait for the peer. The first ends every incoming edge, and
// is true if one had not ended; the second drops what waits to go out.
bool link_end_inlets(struct link *link);
void link_discard(struct link *link);

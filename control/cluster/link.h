// SPDX-License-Identifier: BSD-3-Clause
// A link is the far end of every edge between this worker and one other.
//
// It has one session with each incarnation of that worker. A session is a stream of frames in each
// direction. Frames are kept until the peer sends a receipt for them, so a new connection resumes
// where the last one broke and nothing is lost. Flow control is by credit, for each edge, and the
// receiver always has room for what was sent on credit, so a slow task never blocks the stream. A
// link does no I/O itself, and one thread at a time may use it.
#pragma once

#include "control/cluster/frame.h"
#include "control/cluster/progress.h"
#include "dataplane/runtime/engine.h"

// The most bytes in flight on one edge. The last batch sent may exceed it.
enum { LINK_WINDOW = 1 << 20 };

struct link_tx_edge {
	struct edge *edge;
	int64_t credit;
	uint64_t undelivered; // rows sent that the remote task has not yet taken
	uint32_t markers; // those still in effect, which a new session must send again
	bool resend_markers;
	struct edge_progress progress;
	bool owes_gap; // the next session begins with `gap`, for what the last one's peer took
	struct gap gap;
};

// Batches that the ring has no room for wait in the edge's backlog.
struct link_rx_edge {
	struct edge *edge;
	int64_t credit; // that the peer has left
	uint64_t arrived, reported; // rows received, and rows reported as taken by the task
	uint64_t batches; // put in the ring
	uint64_t *rows_after; // the total of rows after each recent batch, by its number
	bool ended, cut_short; // the second if this end made up the end marker
	struct edge_progress progress;
	int64_t resumes_from; // the event time that earlier sessions came to
};

struct mesh_link {
	struct link_tx_edge *tx_edges;
	struct link_rx_edge *rx_edges;
	unsigned tx_count, rx_count, next_tx;

	gale_buffer out; // from byte `out_start` of the stream on
	uint64_t out_start, written, receipted; // offsets in the stream
	uint64_t payload_end; // the offset at which the last batch or team's message ends
	gale_buffer in; // holds only an incomplete frame between calls
	uint64_t received, confirmed; // bytes of whole frames received, and sent a receipt for
	bool receipt_due;
	struct team_message team_message; // the last that has come
	bool has_team_message; // until it is passed on

	// This worker is ending and the topology is not, so it sends no credit and no ending.
	bool leaving;
	bool cuts_input; // its spouts end with it
	bool breaks_trees, peer_spares_trees; // see FRAME_LEAVE
	bool leave_sent, leave_acked, peer_leaving; // see FRAME_LEAVE
	uint64_t sent_bytes, received_bytes, lost_tuples; // over all sessions
};

void link_add_tx_edge(struct mesh_link *link, struct edge *edge);
void link_add_rx_edge(struct mesh_link *link, struct edge *edge);
// Hashes the edges and their row layouts. Two workers agree about them if one's fingerprint equals
// the other's with `reverse`.
uint32_t link_fingerprint(const struct mesh_link *link, bool reverse);
void link_free(struct mesh_link *link);

// Starts the session with a new incarnation. Returns how many untracked tuples that were sent in
// the last one are not known to have reached their task; none if the peer has `drained`.
uint64_t link_restart(struct mesh_link *link, bool drained);
// After link_restart, these see to it that the windows which the peer's end has affected are
// marked. The first is for a peer that was lost, and the second for one that closed its windows
// early.
void link_mark_lost(struct mesh_link *link);
void link_mark_cut(struct mesh_link *link);
// For a time on the wall clock in which the peer's spouts are down. Windows wait for an edge that
// has event time, so only the other edges report it.
void link_mark_away(struct mesh_link *link, int64_t from, int64_t to);
// Rewinds the stream to what the peer says it has received. Returns false if that is impossible.
bool link_resume(struct mesh_link *link, uint64_t peer_received);

// These return NULL, or a fault that ends the session. The first moves waiting batches that have
// credit into `out`, up to a limit. The second handles the whole frames in `in`.
const char *link_encode(struct mesh_link *link, int64_t now);
const char *link_decode(struct mesh_link *link, int64_t now);

// Whether this worker has been sent tracked tuples, or has an acker for the peer.
bool link_has_had_trees(const struct mesh_link *link);

void link_send_team_message(struct mesh_link *link, struct team_message message);
void link_deliver(struct mesh_link *link); // moves backlogs into the rings, as they have room
// Adds the credit and receipt that are due to `out`; with `all`, whether due or not.
void link_confirm(struct mesh_link *link, bool all);

static inline size_t link_unwritten(const struct mesh_link *link)
{
	return link->out_start + link->out.size - link->written;
}

// True if the peer has every batch that was put in the stream.
static inline bool link_is_receipted(const struct mesh_link *link)
{
	return link->receipted >= link->payload_end;
}

// True once the peer has all that this worker's tasks have sent.
bool link_is_flushed(const struct mesh_link *link);

// These are for a worker that stops and cannot wait for the peer. The first ends every incoming
// edge with a gap for what would have followed, and returns true if one was still open. The second
// drops the batches that wait to be sent.
bool link_end_rx_edges(struct mesh_link *link, bool peer_absent);
void link_discard(struct mesh_link *link);

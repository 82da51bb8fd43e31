// SPDX-License-Identifier: BSD-3-Clause
// An edge joins one producing task to one consuming task, in order. Batches go out on one ring
// and come back, empty, on another. Each half of the struct belongs to that end's lcore or, for a
// task in another worker, to the link thread that acts for it.
#pragma once

#include <stdatomic.h>

#include <gale/emit.h>

#include "dataplane/runtime/batch.h"
#include "dataplane/runtime/graph.h"

struct edge {
	const struct subscription *subscription;
	gale_task *producer, *consumer;
	struct rte_ring *full, *empty;
	unsigned capacity; // of a batch, in rows; the same in every worker
	size_t ring_bytes; // the ring is full when its batches take this much; see edge_limit
	unsigned most_rows; // a batch is sent when it has this many rows,
	size_t most_view_bytes; // or when its views hold this much
	bool in_place; // a consumer on the same lcore may read the producer's rows

	// Owned by the producer.
	OWN_CACHE_LINE struct batch *open;
	struct batch *spare; // the next batch to open, prefetched while the producer is idle
	struct batch *backlog, *backlog_last; // what the ring had no room for
	gale_counter sent, shed; // rows
	gale_counter put_bytes; // of all batches that were ever put on the ring
	uint64_t taken_bytes_seen; // a copy of taken_bytes, renewed only when the ring seems full
	bool over_budget; // the worker's budget was exceeded when this edge last took memory

	// Set by the producer before its last look at a full ring; see edge_put.
	OWN_CACHE_LINE atomic_bool wants_room;
	atomic_size_t held_bytes; // of all its batches, empty ones too

	// Owned by the consumer.
	OWN_CACHE_LINE struct batch *current;
	unsigned consumed; // rows of current
	size_t last_row_bytes; // of the batch before; a guess at the next one that needs no cache
			       // miss
	gale_counter taken_bytes; // of all batches that were ever taken off the ring
	gale_time watermark;
	struct gap_list unseen; // what a live source has reported since time last stepped back
	unsigned ending; // the last of MARKERS_OF_ENDING, or 0 if rows have come since
	bool paused; // at a step back in time that other inputs have yet to reach
	bool held; // at the barrier of a checkpoint
	unsigned barriers; // how many it has brought

	// For a consumer that merges its inputs; see merge.c.
	struct batch *ahead, *ahead_last; // taken off the ring, and due after `current`
	size_t ahead_bytes;
	int64_t merged_time; // of the last row that was executed
	int64_t heard_at; // the gale_clock of that
	bool given_up;
};

// Some of the rows that a producer has emitted, in the producer's layout. It is passed by pointer
// and read member by member. A copy would load several members at once, which must wait for all
// earlier stores, and those to another core's batch take long.
struct selection {
	const char *rows;
	const gale_anchor *anchors; // may be NULL on an edge that is not tracked
	const uint16_t *picks; // indexes into rows and anchors; NULL for 0, 1, 2, ...
	unsigned count;
	bool padded; // GALE_VIEW_PADDING readable bytes follow each view that is not empty
};

struct edge *edge_new(const struct subscription *subscription, gale_task *producer,
		      gale_task *consumer);
void edge_free(struct edge *edge);
size_t edge_size(const struct graph *graph); // with its two rings, which follow it in memory

// With the batches that are being filled and executed, an edge holds up to twice its ring_bytes.
enum { EDGE_RINGS_HELD = 2 };

// Limits the bytes in the ring, which always takes one batch. The producer's side may call it.
void edge_limit(struct edge *edge, size_t ring_bytes);
size_t edge_full_batch_bytes(const struct graph *graph, const struct subscription *subscription);

// Any thread may call these two.
unsigned edge_fill(const struct edge *edge); // batches in the ring
double edge_fullness(const struct edge *edge); // of the ring, from 0 to 1, by batches or by bytes
bool edge_is_empty(const struct edge *edge); // only for a thread that owns both ends

// Whether no row follows, unless one is replayed. Windows upstream outlast the drain marker.
static inline bool edge_has_finished(const struct edge *edge)
{
	return edge->ending >= (edge->subscription->reordered ? MARKER_FLUSH : MARKER_DRAIN);
}

// A producing task's side.
void edge_send(struct edge *edge, const struct selection *rows);
void edge_mark(struct edge *edge, enum marker marker, gale_time watermark);
void edge_mark_gap(struct edge *edge, struct gap gap);
void edge_flush(struct edge *edge); // sends the open batch, unless the consumer is far behind
void edge_prepare(struct edge *edge); // fetches the next batch into the cache, if one has come back
void edge_retry(struct edge *edge); // moves the backlog into the ring

// For a link thread that acts as the producer: get an empty batch with room for so many rows, then
// put it on the ring. If edge_put returns false, the thread is woken when there is room.
struct batch *edge_batch(struct edge *edge, unsigned rows);
bool edge_put(struct edge *edge, struct batch *batch);

// The consumer's side. edge_peek returns the oldest batch, or NULL, until that is released.
struct batch *edge_peek(struct edge *edge);
void edge_release(struct edge *edge);

// Takes one more batch off the ring and appends it to `ahead`. NULL if the ring is empty.
struct batch *edge_read_ahead(struct edge *edge);
void edge_add_ahead(struct edge *edge, struct batch *batch); // one from edge_batch

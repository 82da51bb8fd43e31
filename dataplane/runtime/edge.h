// SPDX-License-Identifier: BSD-3-Clause
// An edge joins one producing task to one consuming task, in order. Batches go out on one ring
// and come back, empty, on another. Each half of the struct belongs to that end's lcore or, for a
// task in another worker, to the link thread that stands in for it.
#pragma once

#include <stdatomic.h>

#include <gale/emit.h>

#include "dataplane/runtime/batch.h"
#include "dataplane/runtime/graph.h"

struct edge {
	const struct subscription *subscription;
	gale_task *producer, *consumer;
	struct rte_ring *full, *empty;
	unsigned capacity; // of a batch, in rows
	bool in_place; // a consumer on the same lcore may read the producer's rows and views

	// The producer's.
	OWN_CACHE_LINE struct batch *open;
	struct batch *spare; // the next to open, fetched while nothing waits for it
	struct batch *backlog, *backlog_last; // what the ring had no room for
	gale_counter sent, shed; // rows

	// Set by the producer before its last look at a full ring; see edge_put.
	OWN_CACHE_LINE atomic_bool wants_room;

	// The consumer's.
	OWN_CACHE_LINE struct batch *current;
	unsigned consumed; // rows of current
	gale_time watermark;
	bool flushed, ended;
};

// Some of a producer's rows, in its layout.
struct selection {
	const char *rows;
	const gale_anchor *anchors; // may be NULL on an edge that is not tracked
	const uint16_t *picks; // indexes into rows and anchors; NULL for 0, 1, 2, ...
	unsigned count;
};

struct edge *edge_new(const struct subscription *subscription, gale_task *producer,
		      gale_task *consumer);
void edge_free(struct edge *edge);

unsigned edge_fill(const struct edge *edge); // batches in the ring; any thread
bool edge_is_empty(const struct edge *edge); // only where both ends are at hand

// A producing task's side.
void edge_send(struct edge *edge, struct selection rows);
void edge_mark(struct edge *edge, enum marker marker, gale_time watermark);
void edge_flush(struct edge *edge); // sends the open batch, unless the consumer is far behind
void edge_retry(struct edge *edge); // moves the backlog into the ring

// The side of a link thread that produces: an empty batch, and its delivery. After a false, the
// thread is woken when there is room.
struct batch *edge_batch(struct edge *edge);
bool edge_put(struct edge *edge, struct batch *batch);

// The consumer's side: the oldest batch or NULL, which stays until it is released.
struct batch *edge_peek(struct edge *edge);
void edge_release(struct edge *edge);

// SPDX-License-Identifier: BSD-3-Clause
// What the two halves of the mesh share: mesh.c moves bytes, and handshake.c makes connections.
#pragma once

#include "control/cluster/link.h"
#include "control/cluster/mesh.h"

struct peer {
	struct mesh *mesh;
	unsigned worker;
	struct link link;
	int64_t incarnation;
	char *address;
	bool met; // this incarnation has been connected
	bool replaced; // trees that went through an earlier one have yet to be failed
	bool abandoned; // its edges were ended here

	struct channel *channel;
	bool readable; // perhaps
	int64_t heard_at, beat_at;

	bool dialling;
	unsigned failures;
	int64_t dial_at;
};

struct mesh {
	const struct cluster_key *key;
	char *run;
	unsigned worker, worker_count;
	int64_t incarnation;
	struct engine *engine;
	pthread_t thread;
	int wake;

	// Its holder plays the remote end of the edges. The thread gives it up only to poll.
	pthread_mutex_t lock;
	struct peer *peers; // by worker; this one's is unused
	mesh_mode mode;
	int64_t failed_trees_at;
	bool closing;

	// Set by the thread before its last look at the rings, and cleared by whoever wakes it.
	OWN_CACHE_LINE atomic_bool sleeping;
};

// These need the lock.
void peer_dial(struct peer *peer); // on a thread of its own, if it is this end's turn
void peer_hang_up(struct peer *peer, const char *why); // NULL if it is not worth a line in the log

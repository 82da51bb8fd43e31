// SPDX-License-Identifier: BSD-3-Clause
// The private part of the mesh. mesh.c moves bytes, and handshake.c makes connections.
#pragma once

#include "control/cluster/link.h"
#include "control/cluster/mesh.h"

struct mesh_peer {
	struct mesh *mesh;
	unsigned worker;
	struct mesh_link link;
	int64_t incarnation;
	char *address;
	// While its spouts are down: since when by the wall clock, else 0, and when that is next
	// reported.
	int64_t away_since, report_away_at;
	bool was_connected; // with this incarnation
	bool replaced; // trees that went through an earlier incarnation have yet to be failed
	bool drained; // the last incarnation ended as WORKER_DRAINED
	bool abandoned; // this worker drains without waiting for the peer's markers and acks
	bool faulty; // the session broke the protocol, and this worker is failing

	struct channel *channel;
	bool readable; // stays set until a read would block
	int64_t last_rx_at, heartbeat_at;

	bool dialling;
	unsigned failures;
	int64_t dial_at;
};

struct mesh {
	const struct cluster_key *key;
	char *run;
	unsigned worker, worker_count;
	bool live; // the topology's input has no end
	int64_t incarnation;
	struct engine *engine;
	struct team *team; // if the run takes checkpoints
	pthread_t thread;
	int wake;

	// Whoever holds the lock may use the remote end of the edges' rings. The link thread
	// releases it only while it is in poll(2).
	pthread_mutex_t lock;
	struct mesh_peer *peers; // by worker; this one's is unused
	mesh_mode mode;
	int64_t failed_trees_at;
	bool closing;

	// The link thread sets this before its last look at the rings; a waker clears it.
	OWN_CACHE_LINE atomic_bool sleeping;
};

// These need the lock.
void peer_dial(struct mesh_peer *peer); // starts a thread that connects
void peer_disconnect(struct mesh_peer *peer, const char *why); // logs `why`, unless it is NULL

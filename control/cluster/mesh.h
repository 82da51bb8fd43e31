// SPDX-License-Identifier: BSD-3-Clause
// A worker's links to all other workers of its topology, and the thread that serves them. Of each
// pair, the worker with the lower number dials. Any thread may call these functions.
#pragma once

#include "control/cluster/listener.h"
#include "dataplane/runtime/engine.h"

struct mesh;

// `run` names the topology and its generation. The share's notify and context are filled in.
struct mesh *mesh_new(const struct cluster_key *key, const char *run, unsigned workers,
		      int64_t incarnation, struct share *share);
void mesh_start(struct mesh *mesh, struct engine *engine);
// Call it after the tasks have ended, and before the engine is freed. Accepts NULL.
void mesh_free(struct mesh *mesh);

// Sets the incarnation that holds a worker's lock, or 0 for none; the link talks to no other.
// Returns true if this ends a session, which loses whatever the former holder had.
bool mesh_set_peer(struct mesh *mesh, unsigned worker, int64_t incarnation, const char *address,
		   bool stopping);

// Answers {verb: link}. Returns NULL if it has kept the channel, or else a failed reply.
json_t *mesh_accept(struct mesh *mesh, struct listener_request *request);

typedef enum {
	MESH_RUNNING, // an absent worker is waited for
	MESH_STOPPING, // all workers drain, and an absent one will not be back
	MESH_LEAVING, // this one drains alone, and the others will wait for its successor
} mesh_mode;

void mesh_set_mode(struct mesh *mesh, mesh_mode mode);
bool mesh_is_flushed(struct mesh *mesh); // the others have all that was sent to them
json_t *mesh_statistics(struct mesh *mesh);

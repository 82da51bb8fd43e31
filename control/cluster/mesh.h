// SPDX-License-Identifier: BSD-3-Clause
// A worker's links to all other workers of its topology, and the thread that serves them. Of each
// pair, the worker with the lower number dials. Any thread may call these functions.
#pragma once

#include "control/cluster/listener.h"
#include "control/cluster/loss.h"
#include "dataplane/runtime/engine.h"

struct mesh;
struct team;

// `run` names the topology and its generation. The share's notify and context are filled in.
struct mesh *mesh_new(const struct cluster_key *key, const char *run, unsigned workers, bool live,
		      int64_t incarnation, struct share *share);
// `team` is NULL unless the run takes checkpoints.
void mesh_start(struct mesh *mesh, struct engine *engine, struct team *team);
// Call it after the tasks have ended, and before the engine is freed. Accepts NULL.
void mesh_free(struct mesh *mesh);

// A link talks only to the incarnation that holds the other worker's lock. These return that
// incarnation (0 for none), set it while there is none, and drop it. mesh_drop_peer returns true if
// the two had been connected.
int64_t mesh_peer_incarnation(struct mesh *mesh, unsigned worker);
void mesh_set_peer(struct mesh *mesh, unsigned worker, int64_t incarnation, const char *address);
bool mesh_drop_peer(struct mesh *mesh, unsigned worker, worker_end end);

// Answers {verb: link}. Returns NULL if it has kept the channel, or else a failed reply.
json_t *mesh_accept(struct mesh *mesh, struct listener_request *request);

typedef enum {
	MESH_RUNNING, // an absent worker is waited for
	MESH_STOPPING, // all workers drain, and an absent one will not be back
	MESH_LEAVING, // this one drains alone, and the others will wait for its successor
} mesh_mode;

void mesh_set_mode(struct mesh *mesh, mesh_mode mode);
bool mesh_is_flushed(struct mesh *mesh); // the others have all that was sent to them
uint64_t mesh_lost_tuples(struct mesh *mesh); // on all links
json_t *mesh_statistics(struct mesh *mesh);

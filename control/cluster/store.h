// SPDX-License-Identifier: BSD-3-Clause
// The cluster's state in ZooKeeper, as JSON records that only holders of the key can read or write.
// Each is signed together with its path and version; one that fails the check counts as absent.
//
// Reads are cached until a watch fires, which also ends mainloop_wait. A daemon then calls
// store_refresh, and reads again all that it cares about. One thread at a time may use a store.
#pragma once

#include "control/cluster/key.h"
#include "control/cluster/mainloop.h"
#include "control/cluster/support.h"

#define STORE_DEFAULT_TIMEOUT (6 * GALE_SECOND)

// The folders. Under a topology's record are those of its workers (control/cluster/record.h).
#define STORE_NIMBUS "/gale/nimbus"
#define STORE_MACHINES "/gale/machines"
#define STORE_TOPOLOGIES "/gale/topologies"

typedef enum {
	STORE_OK,
	STORE_CONFLICT, // someone else wrote first: read again
	STORE_TOO_LARGE,
	STORE_UNREACHABLE, // a write may or may not have happened
} store_result;

typedef enum {
	STORE_PERSISTENT,
	STORE_EPHEMERAL, // deleted when the session ends
	STORE_SEQUENTIAL, // ephemeral, with a rising number after its name
} store_mode;

struct store;

// Waits for a session, and checks that the key is this cluster's. Returns NULL on failure. A daemon
// creates the cluster if there is none, and keeps trying later if ZooKeeper is down.
struct store *store_open(const char *hosts, const struct cluster_key *key, int64_t timeout,
			 bool is_daemon, char **error);
void store_close(struct store *store); // ends the session; accepts NULL

// Drops what has changed from the cache, and replaces a lost session. Returns false while ZooKeeper
// is out of reach.
bool store_refresh(struct store *store);
// Makes the next reads see all that anyone has written so far, whichever server they go to.
void store_sync(struct store *store);
int64_t store_session_age(const struct store *store);

// Returns {name: record} of the nodes in a folder, or NULL if they could not be read. Do not
// change the records. Each has these further members: _path, _version, _serial (which rises with
// the time of creation) and _mine (it is an ephemeral node of this session).
json_t *store_list(struct store *store, const char *folder);
// Returns one record, JSON null if there is none, or NULL if it could not be read.
json_t *store_get(struct store *store, const char *folder, const char *name);

// `guard` is NULL, or a record that fences the write: the write fails if that record has changed.
// The first two take over `record`. store_replace needs its _path and _version.
store_result store_create(struct store *store, const char *folder, const char *name, json_t *record,
			  store_mode mode, const json_t *guard);
store_result store_replace(struct store *store, json_t *record, const json_t *guard);
store_result store_delete(struct store *store, const json_t *record, const json_t *guard);

// Ties this process's life to the present session: the kernel kills it before ZooKeeper can end the
// session, unless ZooKeeper's leader keeps answering.
void store_hold_lease(struct store *store);

// SPDX-License-Identifier: BSD-3-Clause
// What the parts of a cluster's client share: client.c dispatches, view.c reads and orders.c
// changes.
#pragma once

#include "control/cluster/client.h"
#include "control/cluster/record.h"

struct console {
	struct client client;
	struct cluster_key key;
	struct store *store;
};

// A topology's record and those under it, at one time.
struct sighting {
	json_t *topology, *members;
};

// Replaces what the sighting, zeroed at first, holds. Waits a while for a ZooKeeper that is out of
// reach. Returns NULL, or a failed reply.
json_t *console_look(struct console *console, const char *name, struct sighting *sighting);
void sighting_free(struct sighting *sighting);
// starting, active, inactive, degraded, rebalancing, stopping, killed, finished or failed.
const char *sighting_state(const struct sighting *sighting);
bool sighting_is_over(const struct sighting *sighting); // it has ended, and its workers have gone

// Sends the request to all running workers at once; returns their replies, null for the others.
json_t *console_ask_workers(struct console *console, const struct sighting *sighting,
			    const json_t *request);
// Reads a worker's file from the supervisor of that machine (logs.h).
json_t *console_read(struct console *console, const json_t *topology, const char *machine,
		     unsigned worker, const char *file, int64_t offset, gale_buffer *lines);

typedef json_t *console_verb(struct console *console, struct sighting *sighting,
			     const json_t *request);

json_t *view_list(struct console *console, const json_t *request);
console_verb view_stats, order_activation, order_kill, order_rebalance, order_workers;

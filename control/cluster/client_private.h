// SPDX-License-Identifier: BSD-3-Clause
// The private part of a cluster's client. client.c dispatches requests, query.c answers those that
// only read, command.c carries out those that change something, and output.c prints logs.
#pragma once

#include "control/cluster/channel.h"
#include "control/cluster/client.h"
#include "control/cluster/loss.h"

struct cluster_client {
	struct client client;
	struct cluster_key key;
	struct store *store;
};

// A topology's record and its members (record.h), read together.
struct topology_view {
	json_t *topology, *members;
};

void view_free(struct topology_view *view);
#define AUTO_VIEW __attribute__((cleanup(view_free)))

// Replaces what the view holds, which must be zeroed at first. It waits a while if ZooKeeper is out
// of reach. Returns NULL, or a failed reply.
json_t *view_read(struct cluster_client *cluster, const char *name, struct topology_view *view);
// Reads the topology in `view` again, however long ZooKeeper is out of reach. Returns NULL, or a
// failed reply if that topology has been forgotten.
json_t *view_update(struct cluster_client *cluster, struct topology_view *view);
// Returns starting, active, inactive, degraded, rebalancing, stopping, killed, finished or failed.
const char *view_state(const struct topology_view *view);
bool view_is_over(const struct topology_view *view); // it has ended, and its workers have gone
const char *view_worker_address(const struct topology_view *view, unsigned worker); // or NULL

// Sends the request to all running workers at once; returns their replies, null for the others.
json_t *cluster_ask_workers(struct cluster_client *cluster, const struct topology_view *view,
			    const json_t *request);

// Reads a worker's file from the supervisor of that machine (logs.h).
json_t *output_read(struct cluster_client *cluster, const struct topology_view *view,
		    const char *machine, unsigned worker, const char *file, int64_t offset,
		    gale_buffer *lines);

// These return NULL, or a failed reply. The second fails if the topology has lost more than it had
// `before`, with the message "NAME OUTCOME: what was lost". With state, a lost worker is no
// loss once its successors have made up for it.
json_t *check_not_failed(const json_t *topology);
json_t *check_losses(struct cluster_client *cluster, const struct topology_view *view,
		     struct cluster_loss before, const char *outcome);

typedef json_t *cluster_verb(struct cluster_client *cluster, const struct topology_view *view,
			     const json_t *request);

json_t *query_list(struct cluster_client *cluster, const json_t *request);
cluster_verb query_stats, query_peek, query_results, command_activate, command_kill,
	command_rebalance, command_reload, command_pin;

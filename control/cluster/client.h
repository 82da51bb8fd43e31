// SPDX-License-Identifier: BSD-3-Clause
// The client through which the verbs and the web page reach a cluster. It takes the requests of
// control/observe/client.h, with these additions:
//
//   {verb: list, all?: true}      also lists those that have ended; adds `machines` and `nimbus`
//   {verb: stats, name}           adds `workers`, with their machines, links and last errors,
//                                 and `lost_workers` and `lost_tuples` (loss.h)
//   {verb: rebalance, name, workers: N}
#pragma once

#include <stdio.h>

#include <gale/topology.h>

#include "control/cluster/store.h"

// Returns NULL on failure. A process may call this once.
struct client *cluster_connect(const char *hosts, const char *key_file, char **error);

// Returns the topology's record (record.h) once its workers have started, or a failed reply. It
// replaces a running topology that has the same name and state, after which `topology` cannot be
// started.
json_t *cluster_submit(struct client *client, gale_topology *topology, const json_t *plan,
		       const gale_buffer *package);
// Prints that topology's results, and its warnings on stderr, and returns once it has ended. The
// reply is a failed one unless the results are whole.
json_t *cluster_print_results(struct client *client, const json_t *submitted, FILE *output);

struct log_request {
	const char *name;
	int64_t worker; // or -1 for all
	bool follow; // until the topology ends
	FILE *output, *messages; // what sinks printed, and the workers' messages
	bool only_warnings; // leaves out the messages that a run on one machine would not have
};

json_t *cluster_print_logs(struct client *client, const struct log_request *request);

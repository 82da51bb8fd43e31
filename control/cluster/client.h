// SPDX-License-Identifier: BSD-3-Clause
// A cluster, as the verbs and the web page reach it. Beyond control/observe/client.h:
//
//   {verb: list, all?: true}      also those that have ended; adds `machines` and `nimbus`
//   {verb: stats, name}           adds `workers`, with their machines, links and last errors
//   {verb: rebalance, name, workers: N}
#pragma once

#include <stdio.h>

#include "control/cluster/store.h"
#include "control/observe/client.h"

// NULL on failure, with *error to free.
struct client *cluster_connect(const char *hosts, const char *key_file, char **error);

// Returns once the topology's workers have started, or one has failed to. The reply is as a
// client's, with {workers}.
json_t *cluster_submit(struct client *client, const char *name, const json_t *plan,
		       const gale_buffer *package);
// Returns once it has ended; the reply is an error if it failed.
json_t *cluster_await_end(struct client *client, const char *name);

struct log_request {
	const char *name;
	int64_t worker; // or -1 for all
	bool follow; // until the topology ends
	FILE *output, *messages; // what sinks printed, and the rest; either may be NULL
};

json_t *cluster_print_logs(struct client *client, const struct log_request *request);

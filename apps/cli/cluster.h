// SPDX-License-Identifier: BSD-3-Clause
// The command is built twice, so that a run on one machine loads neither ZooKeeper nor libarchive.
// gale-cluster implements the first two functions (cluster_verbs.c). In gale they replace the
// process with gale-cluster, which starts the same command line again (cluster_exec.c), so call
// them before reading or printing anything. Both return an exit status, and print the cause of a
// failure.
#pragma once

#include "apps/cli/operate.h"

// Runs one of the verbs that cluster.c declares.
int cli_cluster_run(const cli_call *call);

// Connects to the cluster that --zookeeper and --key name.
int cli_cluster_connect(const cli_call *call, struct client **client);

int cli_submit(const cli_call *call); // only gale-cluster has this (submit.c)

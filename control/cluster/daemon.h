// SPDX-License-Identifier: BSD-3-Clause
// What nimbus and a supervisor have in common: a folder, a listener and a ZooKeeper session.
#pragma once

#include "control/cluster/listener.h"
#include "control/cluster/store.h"

struct daemon_options {
	const char *zookeeper, *key_file, *folder;
	gale_address listen;
	int64_t session_timeout;
};

struct daemon {
	struct cluster_key key;
	char *folder, *cache; // absolute paths
	int folder_lock;
	struct listener *listener;
	struct store *store;
};

// Call daemon_close even if this fails.
bool daemon_open(struct daemon *daemon, const struct daemon_options *options, const char *role,
		 char **error);
void daemon_close(struct daemon *daemon);

struct supervisor_options {
	struct daemon_options daemon;
	const char *name; // NULL to be named by its address
	json_t *cpus; // from offer_cpus
	gale_list labels;
	int64_t first_port; // where its workers start to look for a free port; 0 for any
};

// These run until SIGINT or SIGTERM, and return false if they could not start.
bool nimbus_run(const struct daemon_options *options, char **error);
bool supervisor_run(const struct supervisor_options *options, char **error);

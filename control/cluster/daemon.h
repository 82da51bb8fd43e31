// SPDX-License-Identifier: BSD-3-Clause
// What nimbus and a supervisor have in common: a folder, a listener, a session and a loop.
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
	char *folder, *shelf; // absolute
	int folder_lock, signals;
	struct listener *listener;
	struct store *store;
};

// Call daemon_close even if this fails.
bool daemon_open(struct daemon *daemon, const struct daemon_options *options, const char *role,
		 char **error);
void daemon_close(struct daemon *daemon);

// Waits for a change in ZooKeeper or a signal, or for `ns`. False if asked to stop.
bool daemon_wait(struct daemon *daemon, int64_t ns);

// These run until SIGINT or SIGTERM.
bool nimbus_run(const struct daemon_options *options, char **error);

struct supervisor_options {
	struct daemon_options daemon;
	const char *name; // NULL for its address
	const char *cores; // NULL for all that the process may use
	gale_list labels;
	int64_t first_port; // of its workers; 0 for any
};

bool supervisor_check(const struct supervisor_options *options, char **error);
bool supervisor_run(const struct supervisor_options *options, char **error);

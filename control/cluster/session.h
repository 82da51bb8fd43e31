// SPDX-License-Identifier: BSD-3-Clause
// The private part of the store. session.c keeps the ZooKeeper session, and store.c the records.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define THREADED
#include <zookeeper/zookeeper.h>

#include "control/cluster/store.h"

struct store {
	const struct cluster_key *key;
	char *hosts;
	int64_t timeout;
	bool is_daemon;

	zhandle_t *handle; // NULL while no name in `hosts` resolves
	bool logged_in;
	int64_t verified_at; // 0 until this session has checked the cluster's key
	int64_t seen_at; // when ZooKeeper was last in reach
	bool reachable;
	json_t *cache; // maps "PATH" to that node's record, and "PATH/" to its children's names

	// ZooKeeper's thread adds the paths whose watches fired.
	pthread_mutex_t lock;
	json_t *changed; // the paths are its keys; "" means every path

	struct {
		bool held;
		timer_t timer;
		pthread_t thread;
		atomic_bool ending;
		atomic_bool asking; // while it is set, asked_at belongs to ZooKeeper's thread
		int64_t asked_at;
	} lease;
};

// Check this before any request, because ZooKeeper's client would block until it is connected.
bool store_is_connected(const struct store *store);
void store_forget(struct store *store, const char *path); // drops it from the cache
// Checks that the folders are signed with this key. A daemon first creates any that are missing.
// Returns a ZooKeeper code.
int store_verify(struct store *store);

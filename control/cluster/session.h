// SPDX-License-Identifier: BSD-3-Clause
// What the two halves of the store share: session.c keeps the session, store.c the records.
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
	bool found;

	zhandle_t *handle; // NULL while no name in `hosts` resolves
	bool logged_in;
	int64_t admitted_at; // 0 until this session has checked the cluster's key
	int64_t seen_at; // when ZooKeeper was last in reach
	bool reachable;
	json_t *cache; // a node's path: its record; a folder's path and "/": its names

	// Written by ZooKeeper's thread.
	int wake;
	pthread_mutex_t lock;
	json_t *changed; // paths, as keys; "" for all

	struct {
		bool held;
		timer_t timer;
		pthread_t thread;
		atomic_bool ending;
		atomic_bool asking; // while it is set, asked_at belongs to ZooKeeper's thread
		int64_t asked_at;
	} lease;
};

void store_forget(struct store *store, const char *path);
// Checks the root's record, after making the folders if the store may. Returns a ZooKeeper code.
int store_admit(struct store *store);

// SPDX-License-Identifier: BSD-3-Clause
// The cluster key. Each use has a secret of its own, derived from the file's by HMAC-SHA-256, so
// that the password which ZooKeeper gets to see opens no connection and signs no record.
#pragma once

#include <gale/base.h>

enum { KEY_SIZE = 32, DIGEST_TEXT_SIZE = 2 * KEY_SIZE + 1 };

struct cluster_key {
	uint8_t connections[KEY_SIZE];
	uint8_t records[KEY_SIZE];
	uint8_t zookeeper[KEY_SIZE];
};

bool key_generate(const char *path, char **error); // never replaces a file
bool key_load(const char *path, struct cluster_key *key, char **error);

void key_sign(const struct cluster_key *key, const char *text, char signature[DIGEST_TEXT_SIZE]);

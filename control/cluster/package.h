// SPDX-License-Identifier: BSD-3-Clause
// A package is a tar file of a topology's files and how to run it, named by its SHA-256. Each file
// keeps its absolute path, under the package's root, so that relative names hold on any machine.
#pragma once

#include "control/cluster/key.h"
#include "control/cluster/support.h"

// `paths` are absolute; a folder stands for all the files in it.
bool package_build(const json_t *manifest, const json_t *paths, gale_buffer *package, char **error);
void package_checksum(const gale_buffer *package, char checksum[DIGEST_TEXT_SIZE]);

// Makes `folder` anew with the package's files, and returns the manifest, or NULL. Anything but
// plain files with names that stay inside the folder is refused.
json_t *package_unpack(const gale_buffer *package, const char *folder, char **error);
char *package_root(const char *folder); // what "/" has become; to be freed

// A shelf is a folder of packages. Any thread and process may use it.
bool shelf_has(const char *shelf, const char *checksum);
bool shelf_put(const char *shelf, const gale_buffer *package, char **error);
bool shelf_get(const char *shelf, const char *checksum, gale_buffer *package, char **error);

// Asks each address in turn for the package.
bool package_fetch(const struct cluster_key *key, const json_t *addresses, const char *checksum,
		   gale_buffer *package, char **error);
// The other end of that: answers {verb: package, checksum}.
json_t *shelf_serve(const char *shelf, const json_t *request, gale_buffer *package);

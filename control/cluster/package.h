// SPDX-License-Identifier: BSD-3-Clause
// A package is a tar file of a topology's files and how to run it, named by its SHA-256. Each file
// keeps its absolute path, under the package's root, so that relative names hold on any machine.
#pragma once

#include "control/cluster/key.h"
#include "control/cluster/support.h"

#define PACKAGE_ROOT "root" // the folder in a package that stands for "/"

// `paths` are absolute; a folder stands for all the files in it.
bool package_build(const json_t *manifest, const json_t *paths, gale_buffer *package, char **error);
void package_checksum(const gale_buffer *package, char checksum[DIGEST_TEXT_SIZE]);

// Makes `folder` anew with the package's files, and returns the manifest, or NULL. Anything but
// plain files with names that stay inside the folder is refused.
json_t *package_unpack(const gale_buffer *package, const char *folder, char **error);

// Each daemon caches packages in a folder, under their checksums. Any thread or process may use it.
bool package_cache_has(const char *cache, const char *checksum);
bool package_cache_put(const char *cache, const gale_buffer *package, char **error);
bool package_cache_get(const char *cache, const char *checksum, gale_buffer *package, char **error);

// Asks each address in turn for the package.
bool package_fetch(const struct cluster_key *key, const json_t *addresses, const char *checksum,
		   gale_buffer *package, char **error);
// Answers the request that package_fetch sends, {verb: package, checksum}.
json_t *package_cache_serve(const char *cache, const json_t *request, gale_buffer *package);

// SPDX-License-Identifier: BSD-3-Clause
// Plugins are shared objects whose constructors export types and groupings. They are never
// unloaded. Call these from the thread that builds topologies.
#pragma once

// NULL, or why the plugin was refused, which is to be freed.
char *plugin_load(const char *path);

// Loads the plugin that ships with Gale for a type: gale-redis.so for `redis` or `redis_list`.
// If that does not bring the type, or `type` is NULL, it loads them all.
void plugin_load_shipped(const char *type);

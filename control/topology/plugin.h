// SPDX-License-Identifier: BSD-3-Clause
// Plugins are shared objects whose constructors export types and groupings. They are never
// unloaded. Call these from the thread that builds topologies.
#pragma once

#include <gale/component.h>

// Loads a user's plugin. Returns NULL, or why it was refused, which the caller frees.
char *plugin_load(const char *path);

void plugin_load_all_shipped(void);

// Finds a type, and loads its shipped plugin if need be. If there is no such type, it offers every
// known name to the speller and returns NULL.
const gale_type *plugin_find_type(const char *name, gale_speller *speller);

// SPDX-License-Identifier: BSD-3-Clause
// Which components of a file are left out: those whose `only_with` or `only_without` is not met,
// and the bolts that have no other source.
#pragma once

#include "control/topology/yaml/loader.h"

struct optional_components {
	struct loader *loader;
	struct optional_component *items; // by name
	size_t count;
};

// `spouts` and `bolts` are maps or NULL. The result lives as long as the topology.
struct optional_components optional_find(struct loader *loader, const struct yaml_item *spouts,
					 const struct yaml_item *bolts);
bool optional_left_out(const struct optional_components *components, const char *name);
bool optional_is_key(const char *key);

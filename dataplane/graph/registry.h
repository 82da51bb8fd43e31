// SPDX-License-Identifier: BSD-3-Clause
// The types and groupings that were exported by name. Registration happens in constructors, so on
// the thread that starts the program or loads a plugin.
#pragma once

#include <gale/component.h>
#include <gale/grouping.h>

struct registry {
	const gale_type **types;
	size_t type_count;
	const gale_grouping **groupings;
	size_t grouping_count;

	// Why an export was turned down. A plugin loader zeroes these before dlopen.
	unsigned foreign_abi;
	const char *taken_name;

	// If set, called once before a type is reported unknown, to load the plugins that ship.
	void (*load_shipped)(const char *type);
};

extern struct registry registry;

const gale_type *registry_type(const char *name); // or NULL
const gale_grouping *registry_grouping(const char *name);

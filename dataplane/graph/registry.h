// SPDX-License-Identifier: BSD-3-Clause
// The types and groupings that were exported by name. Registration happens in constructors, so on
// the thread that starts the program or loads a plugin.
//
// A user's export, from a plugin or a program, replaces a built-in or shipped one of the same name,
// whichever comes first. So a name that a later release adds cannot break a user's topology.
#pragma once

#include <gale/component.h>
#include <gale/grouping.h>

struct registry_entry {
	const char *name;
	const void *definition; // a gale_type or gale_grouping
	bool shipped;
};

struct registry_table {
	struct registry_entry *entries;
	size_t count;
};

struct registry {
	struct registry_table types, groupings;

	// The plugin loader resets this before dlopen, and reads it afterwards.
	struct registry_load {
		bool shipped; // the plugin comes with Gale
		unsigned accepted, foreign_abi;
		const char *taken_name;
	} load;
};

extern struct registry registry;

// These return NULL if there is none.
const gale_type *registry_type(const char *name);
const gale_grouping *registry_grouping(const char *name);

void registry_offer_names(const struct registry_table *table, gale_speller *speller);

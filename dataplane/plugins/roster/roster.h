// SPDX-License-Identifier: BSD-3-Clause
// The entries that one task of a spout serves: its hand of a fixed list, or its part of the list
// that a coordinator keeps in a file or a Redis set. A thread of its own watches the coordinator,
// and while that cannot be read the last list stands.
#pragma once

#include "../redis/client.h"

// Begins the options of a spout with a roster.
struct roster_options {
	struct redis_options server;
	const char *coordinator_file, *coordinator_set;
	bool undealt; // every task has every entry; set it before roster_declare
};

// clang-format off
#define ROSTER_OPTIONS                                                                             \
	GALE_OPTION(struct roster_options, coordinator_file, TEXT,                                 \
		    "take the list from this file, one entry a line, and follow its changes",      \
		    .reads = true),                                                                \
	GALE_OPTION(struct roster_options, coordinator_set, TEXT,                                  \
		    "take the list from this Redis set, and follow its changes"),                  \
	REDIS_OPTIONS
// clang-format on

static inline bool roster_is_coordinated(const struct roster_options *options)
{
	return options->coordinator_file || options->coordinator_set;
}

// Distinct entries, in strcmp order.
struct entries {
	char **items;
	size_t count;
};

struct roster;

// `fixed` is the list given under `option`, which a coordinator replaces.
bool roster_declare(gale_node *node, struct roster_options *options, const char *option,
		    gale_list fixed);

// NULL after gale_abort.
struct roster *roster_open(gale_task *task, gale_list fixed);
void roster_close(struct roster *roster);

// From one thread at a time. If the entries have changed, or at first, these are the new ones, good
// until the next call. Otherwise NULL.
const struct entries *roster_news(struct roster *roster);

// The index of an entry, or -1.
ptrdiff_t entries_find(const struct entries *entries, const char *entry);

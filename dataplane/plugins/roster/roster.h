// SPDX-License-Identifier: BSD-3-Clause
// A roster is the list of sources that one task of a spout reads. It is the task's share of a fixed
// list, or of one that a coordinator keeps in a file or a Redis set. A thread polls the
// coordinator, and while that cannot be read the last list stays in force.
#pragma once

#include "../redis/client.h"

// gale-redis.so exports this as gale_redis_set_reader. It is loaded only for coordinator_set, so
// that other runs do not need hiredis.
struct roster_set_reader {
	bool (*declare)(gale_node *node, struct redis_options *options, bool shared);
	void (*init)(struct redis *redis, gale_task *task, const char *note);
	void (*free)(struct redis *redis);
	// Adds the set's members to `text`, one a line. False if the server cannot be read now.
	bool (*read)(struct redis *redis, const char *key, gale_buffer *text);
};

// The options of a spout with a roster begin with these.
struct roster_options {
	struct redis_options server;
	const char *coordinator_file, *coordinator_set;
	bool all_tasks; // every task gets every entry; set it before roster_declare
	const struct roster_set_reader *set_reader;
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

// `fixed` is the list given under `option`, which a coordinator replaces.
bool roster_declare(gale_node *node, struct roster_options *options, const char *option,
		    gale_list fixed);

// NULL after gale_abort; roster_close accepts that.
struct roster *roster_open(gale_task *task, gale_list fixed);
void roster_close(struct roster *roster);

// Applies any change of the list; call it from one thread at a time. `add` is given the task's
// state and a new entry. It returns the source that it made, or NULL to be asked again at the next
// change. `remove` is given each source whose entry has gone.
void roster_update(struct roster *roster, void *(*add)(void *state, const char *entry),
		   void (*remove)(void *source));

// In migrate: calls `move` for each source, with the new task that it is dealt to. That returns the
// new task's roster, which then has the source. This roster follows no further change.
void roster_migrate(struct roster *roster, gale_list fixed,
		    struct roster *(*move)(void *source, gale_task *heir));

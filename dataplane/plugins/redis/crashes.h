// SPDX-License-Identifier: BSD-3-Clause
// Remembers which messages a bolt has crashed on. The hash LIST:gale1:crashes has a field for each:
// the message's gale_stable_hash in hexadecimal, with its number of crashes. The messages stay
// where they are, so they keep their order, and any reader of the list finds the count.
#pragma once

#include "pending.h"

// Reads the hash into the list's copy of it, or with `exists` false just empties that.
void crashes_load(struct redis *redis, struct redis_list *list, bool exists);

// Marks the parcel's messages that the copy has.
void crashes_mark(const struct redis_list *list, gale_parcel *parcel);

// Queues commands that forget the marked messages which are now settled, and returns how many.
size_t crashes_forget(struct redis *redis, const gale_parcel *parcel);

// Writes the counts of these messages, and waits for Redis to confirm.
void crashes_store(struct redis *redis, const gale_suspect *suspects, size_t count);

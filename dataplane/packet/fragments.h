// SPDX-License-Identifier: BSD-3-Clause
// Gives later fragments the ports of their first. One task at a time may use it, in input order.
#pragma once

#include <gale/table.h>

#include "dataplane/packet/decode.h"

// Zero-initialise one. First fragments are forgotten a table at a time.
struct fragments {
	gale_task *task; // whose budget pays
	gale_account account;
	gale_table *young, *old;
	int64_t young_since;
};

// Remembers a first fragment, or completes the key of a later one. `watermark` is the time before
// which no more packets are expected. False if the budget has no room.
bool fragments_resolve(struct fragments *fragments, struct decoded *packet, int64_t time,
		       int64_t watermark);
// Overlaps the cache misses of resolving up to FRAGMENTS_FETCHED packets, `stride` bytes apart.
enum { FRAGMENTS_FETCHED = 128 };
void fragments_prefetch(const struct fragments *fragments, const struct decoded *packets,
			size_t stride, unsigned count);

void fragments_release(struct fragments *fragments);

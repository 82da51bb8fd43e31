// SPDX-License-Identifier: BSD-3-Clause
// Keeps the later fragments of UDP that come before their first, for the field `early_fragments`.
// Their own rows have no ports, so a bolt that is keyed by flow gets those in another task.
#pragma once

#include <gale/arena.h>
#include <gale/fragments.h>

// A sender that emits fragments in reverse order sends them back to back, so few are needed.
enum { EARLY_FRAGMENTS_KEPT = 64 };

// It belongs to one task, and is zeroed but for the account's task when new.
struct early_fragments {
	gale_account account;
	struct early_fragment *kept[EARLY_FRAGMENTS_KEPT]; // a ring, with NULL for those taken
	unsigned oldest;
};

// Takes each fragment, in the order of the input and once its ports have been resolved. Returns the
// value of its field, in the task's scratch memory.
gale_bytes early_fragments_see(struct early_fragments *early, const gale_timed_packet *fragment);

void early_fragments_clear(struct early_fragments *early);

// SPDX-License-Identifier: BSD-3-Clause
// Counts what the decoder could not read, by its type, so that a warning can name it. Each task has
// a tally of its own.
#pragma once

#include <gale/task.h>

enum { TALLY_TYPES_MAX = 64 };

struct tally_list {
	struct tally_entry {
		uint32_t undecoded; // as in gale_packet
		uint64_t count;
	} entries[TALLY_TYPES_MAX];
	unsigned size;
	uint64_t total; // with the types for which there was no room
};

struct packets_tally {
	uint64_t received;
	struct tally_list left_out; // frames with no IP packet
	struct tally_list unopened; // packets that were counted, but may hide others
};

void tally_add(struct tally_list *list, uint32_t undecoded, uint64_t count);
void tally_merge(struct packets_tally *into, const struct packets_tally *from);

// Warns of any unopened packets, and of the frames that were left out if their share is notable.
// Returns whether it did.
bool tally_report(gale_task *task, const struct packets_tally *tally);

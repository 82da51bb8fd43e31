// SPDX-License-Identifier: BSD-3-Clause
// Remembers the ports of first fragments for 60 s, to give them to the later fragments of the same
// datagram. Nothing is reassembled. One task at a time may use a table.
#pragma once

#include <gale/packet.h>

typedef struct gale_fragments gale_fragments;

typedef struct {
	const gale_frame *frame; // is read only by a table that follows tunnels
	int64_t watermark; // for the caller's own use
	int64_t time;
	gale_packet packet;
} gale_timed_packet;

GALE_API gale_fragments *gale_fragments_new(gale_task *task); // it draws on this task's budget
GALE_API void gale_fragments_free(gale_fragments *table); // accepts NULL

// For checkpoints of captures: every task calls this from open. The first task's table is saved. If
// the tasks share it, only the first loads it; otherwise each must have seen every fragment, and
// each does.
GALE_API void gale_fragments_keep(gale_fragments *table, gale_task *task, bool shared);

// Call this if the packets were decoded through these tunnels; NULL is none. Then also give the
// table each packet that is GALE_IN_FIRST_FRAGMENT. It marks the later fragments of the packets
// that enclose those as GALE_LATER_PART. Give it the packets that the decoder marked so, too: it
// takes the mark from those whose first part was not opened.
GALE_API void gale_fragments_follow_tunnels(gale_fragments *table, const gale_tunnels *tunnels);

// Takes fragments in the order of the input, and sets the ports of the later ones. Returns false if
// the budget had no room to remember a first one.
GALE_API bool gale_fragments_resolve(gale_fragments *table, gale_timed_packet *fragments,
				     size_t count);

// SPDX-License-Identifier: BSD-3-Clause
// Follows the sequence numbers of one stream of exports, to tell loss from reordering and restarts.
// Numbers that are skipped form a hole, which is lost only if it is not filled soon.
#pragma once

#include <gale/base.h>

struct sequence_message {
	uint32_t number;
	uint32_t count; // by how much the message advances the number
	uint32_t options; // how many of those are options records, which not all exporters count
	uint32_t uptime; // the exporter's, in milliseconds; 0 if it sends none
	uint32_t boot; // the time of export less that uptime, in milliseconds
	bool uncounted; // `count` is too low, since a template is missing
	bool ipfix; // exporters differ in how they number it
	int64_t arrival;
};

struct sequence_hole {
	uint32_t from, to;
	int64_t since, noticed; // the arrivals of the messages on either side
};

enum { MAX_HOLES = 16 };

struct sequence {
	struct sequence_message previous;
	uint32_t expected;
	bool started, expects;
	// After a message from the past, the stream may return to `resumes`. If it goes on from
	// that message instead, the exporter has restarted.
	uint32_t resumes;
	uint8_t since_jump; // messages, from 1; 0 if there is nowhere to return to
	bool jumped_as_restart; // sequence_shows_restart said so of that message
	bool interleaved; // it returned all the same, so the exporter keeps several counts
	bool stuck; // the exporter does not advance its numbers
	uint8_t style; // of the numbering
	bool style_is_proven;
	uint8_t hole_count;
	// Oldest first. The last is room for one more, which the caller must then close.
	struct sequence_hole holes[MAX_HOLES + 1];
};

enum sequence_event { SEQUENCE_IN_ORDER, SEQUENCE_OUT_OF_ORDER, SEQUENCE_RESTART };

// Whether a message, which need not have been read yet, is the first after a restart. Unlike
// sequence_see, this does not wait for the next message, so it needs the header's times to agree.
bool sequence_shows_restart(const struct sequence *sequence,
			    const struct sequence_message *message);

enum sequence_event sequence_see(struct sequence *sequence, const struct sequence_message *message);

// Removes the oldest hole.
struct sequence_hole sequence_close_hole(struct sequence *sequence);

// Whether an IPFIX stream has turned out to count messages, and not records.
bool sequence_counts_messages(const struct sequence *sequence);

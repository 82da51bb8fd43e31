// SPDX-License-Identifier: BSD-3-Clause
// A generator of captures for benchmarks, tests and the demonstration. The same options give the
// same bytes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FRAME_MAX = 1600 };

struct flow {
	uint8_t src[16], dst[16]; // of IPv4, the first four bytes
	uint16_t sport, dport;
	uint8_t proto;
	bool ipv6, tagged, tunnelled;
	uint64_t packets, bytes;
};

enum part { WHOLE, FIRST_FRAGMENT, LAST_FRAGMENT };

struct made_frame {
	uint8_t data[FRAME_MAX];
	uint32_t headers; // bytes of data that were written
	uint32_t wire, ip_bytes;
};

// A frame of `wire` bytes, or of as many as its headers need. Fragments must be of UDP, and both
// of the same size.
void frame_make(struct made_frame *frame, const struct flow *flow, uint32_t wire, enum part part,
		uint32_t id);

// Draws ranks below `count` with a weight of (rank + 1)^-skew, by Walker's alias method.
struct zipf {
	uint32_t count;
	struct zipf_column {
		uint32_t threshold, alias;
	} * columns;
};

struct zipf zipf_make(uint32_t count, double skew); // free() its columns; NULL if out of memory

static inline uint32_t zipf_draw(const struct zipf *zipf, uint64_t random)
{
	uint32_t rank = (random >> 32) * zipf->count >> 32;
	return (uint32_t)random < zipf->columns[rank].threshold ? rank : zipf->columns[rank].alias;
}

// SPDX-License-Identifier: BSD-3-Clause
// Puts together bytes that arrive in any order: TCP segments, QUIC's CRYPTO frames, or IP
// fragments. Where pieces overlap, the bytes that came first are kept. It is zeroed when empty, and
// then holds no memory. DPDK's rte_ip_frag would need mbufs and EAL, and handles only fragments.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

// The most bytes from the first that is wanted to the last that is held. The longest DNS message
// fits, with room for what follows it.
enum { REASSEMBLY_MAX = 96 << 10 };

struct reassembly {
	uint8_t *data; // `capacity` bytes, and then a bit for each that says whether it has arrived
	uint32_t capacity;
	uint32_t start, contiguous, end; // positions in `data`; the first hole is at `contiguous`
};

// `offset` counts from the first byte that has not been dropped. Returns false, and adds nothing,
// if the piece would end beyond REASSEMBLY_MAX or the account has no room.
bool reassembly_add(struct reassembly *buffer, gale_account *account, size_t offset,
		    gale_bytes piece);

// Drops bytes from the front, holes included. `count` may exceed what is held.
void reassembly_drop(struct reassembly *buffer, gale_account *account, uint64_t count);

static inline void reassembly_clear(struct reassembly *buffer, gale_account *account)
{
	if (buffer->data)
		reassembly_drop(buffer, account, UINT64_MAX);
}

// Returns the first run of held bytes that begins at or after `*offset`, and sets that to its
// offset. The run is empty if there is none.
gale_bytes reassembly_next_run(const struct reassembly *buffer, size_t *offset);

// The bytes before the first hole.
static inline gale_bytes reassembly_front(const struct reassembly *buffer)
{
	if (!buffer->data)
		return (gale_bytes){ 0 };
	return (gale_bytes){ buffer->data + buffer->start, buffer->contiguous - buffer->start };
}

static inline size_t reassembly_span(const struct reassembly *buffer)
{
	return buffer->end - buffer->start;
}

// Heap memory that is charged to an account, with the allocator's rounding. Unlike an arena's, it
// returns to the budget when freed, so a flood of one size does not starve the others for good.
void *charged_alloc(gale_account *account, size_t size); // not zeroed; NULL if there is no room
void charged_free(gale_account *account, void *memory, size_t size);

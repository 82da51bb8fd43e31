// SPDX-License-Identifier: BSD-3-Clause
// Finds the owner of each frame, and a task's own frames.
#include "shares.h"

#include <limits.h>

#include <gale/packet_inline.h>

#include "emitter.h"

enum { EVERY_TASK = UINT16_MAX, KEYS_AT_ONCE = 256, PREFETCH_KEYS = 24 };

// Returns false for a fragment. A frame with no IP packet gets the zero key.
static bool find_key(const gale_frame *frame, const gale_tunnels *tunnels, gale_flow_key *key)
{
	gale_packet packet;
	const bool is_ip = gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0, &packet) ==
			   GALE_FRAME_IP;
	*key = is_ip ? packet.key : (gale_flow_key){ 0 };
	return !is_ip || !emitter_must_resolve(&packet);
}

void shares_divide(gale_task *task, const gale_frame *frames, uint32_t count, uint16_t *owners)
{
	const gale_tunnels *tunnels = ((const struct packets_options *)gale_options(task))->tunnels;
	for (uint32_t first = 0; first < count; first += KEYS_AT_ONCE) {
		const uint32_t end = MIN(first + KEYS_AT_ONCE, count);
		gale_flow_key keys[KEYS_AT_ONCE];
		uint32_t fragments[KEYS_AT_ONCE], fragment_count = 0, bytes;
		for (uint32_t i = first; i < end; i++) {
			__builtin_prefetch(frames[MIN(i + PREFETCH_KEYS, count - 1)].data +
					   ETHER_HDR_LEN);
			gale_flow_key *key = &keys[i - first];
			if (!gale_decode_key_through(&frames[i], tunnels, key, &bytes) &&
			    !find_key(&frames[i], tunnels, key))
				fragments[fragment_count++] = i;
		}
		gale_flow_owners(keys, end - first, gale_task_count(task), owners + first);
		while (fragment_count)
			owners[fragments[--fragment_count]] = EVERY_TASK;
	}
}

uint32_t shares_pick(const gale_task *task, const gale_frame *frames, const uint16_t *owners,
		     uint32_t count, bool fragments, gale_frame *picked)
{
	// The choice is made without a branch, which would be mispredicted.
	const uint16_t index = gale_task_index(task), other = fragments ? EVERY_TASK : index;
	uint16_t places[SHARES_PICK_MAX];
	uint32_t size = 0;
	for (uint32_t i = 0; i < count; i++) {
		places[size] = i;
		size += (owners[i] == index) | (owners[i] == other);
	}
	// The headers may be in another core's cache.
	for (uint32_t i = 0; i < size; i++) {
		picked[i] = frames[places[i]];
		__builtin_prefetch(picked[i].data + ETHER_HDR_LEN);
		__builtin_prefetch(picked[i].data + ETHER_HDR_LEN + GALE_IPV6_HEADER);
	}
	return size;
}

bool shares_owns(const gale_task *task, const gale_flow_key *key)
{
	uint16_t owner;
	gale_flow_owners(key, 1, gale_task_count(task), &owner);
	return owner == gale_task_index(task);
}

// SPDX-License-Identifier: BSD-3-Clause
// Implements duplicates.h.
#include "duplicates.h"

#include <string.h>

#include <gale/packet.h>

// A plain sum is enough, since it only has to tell apart messages that have the same number.
static uint32_t checksum(gale_bytes message)
{
	const size_t rest = message.size % sizeof(uint64_t), whole = message.size - rest;
	uint64_t sum = 0;
	memcpy(&sum, message.data + whole, rest);
	for (size_t at = 0; at < whole; at += sizeof sum)
		sum += GALE_LOAD(uint64_t, message.data + at);
	return (sum ^ sum >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

bool duplicates_see(struct recent_messages *recent, uint32_t number, gale_bytes message)
{
	// The lowest bit keeps a fingerprint apart from an unused entry.
	const uint64_t fingerprint = (uint64_t)number << 32 | checksum(message) | 1;
	if (!recent->fingerprints[0] || (int32_t)(number - recent->highest) > 0)
		recent->highest = number;
	else
		for (unsigned i = 0; i < RECENT_MESSAGES; i++)
			if (recent->fingerprints[i] == fingerprint)
				return true;
	recent->fingerprints[recent->next] = fingerprint;
	recent->next = (recent->next + 1) % RECENT_MESSAGES;
	return false;
}

// SPDX-License-Identifier: BSD-3-Clause
// Recognises a message that arrives again, by its sequence number and a checksum. The number alone
// would not do: a restart uses numbers again, and so does an IPFIX message without records.
#pragma once

#include <gale/value.h>

enum { RECENT_MESSAGES = 256 };

struct recent_messages {
	uint64_t fingerprints[RECENT_MESSAGES]; // a ring
	uint32_t next; // its oldest entry
	uint32_t highest; // of the sequence numbers
};

// Returns true if the message is among the recent ones, and otherwise adds it to them.
bool duplicates_see(struct recent_messages *recent, uint32_t number, gale_bytes message);

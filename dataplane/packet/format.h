// SPDX-License-Identifier: BSD-3-Clause
// What the parsers of the capture formats share.
#pragma once

#include "dataplane/packet/bytes.h"
#include "dataplane/packet/capture.h"

// Each sets capture->parse if these first four bytes of a file are of its format.
bool pcap_recognise(struct capture *capture, uint32_t magic);
bool pcapng_recognise(struct capture *capture, uint32_t magic);

// Ends the capture at the record for which `parse` returns.
void capture_damaged(struct capture *capture, const char *format, ...) GALE_PRINTF(2, 3);

// Notes frames of a link type that cannot be decoded.
void capture_unsupported(struct capture *capture, uint32_t link_type, enum capture_state state);

static inline uint16_t ordered16(bool swapped, const uint8_t *at)
{
	return swapped ? __builtin_bswap16(load16(at)) : load16(at);
}

static inline uint32_t ordered32(bool swapped, const uint8_t *at)
{
	return swapped ? __builtin_bswap32(load32(at)) : load32(at);
}

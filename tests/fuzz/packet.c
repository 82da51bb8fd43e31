// SPDX-License-Identifier: BSD-3-Clause
// The decoder. The input is a list of frames, each behind a header of five bytes: its link type,
// its captured length, and how much longer it was on the wire.
#include <gale/memory.h>

#include "tests/packet/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { HEADER = 5 };
	for (size_t at = 0; at + HEADER < size;) {
		const uint8_t *header = data + at;
		const uint32_t captured = MIN(gale_load_be16(header + 2), size - at - HEADER);
		// The copy has the exact size, so that the sanitizer sees any read beyond it.
		GALE_AUTO_FREE uint8_t *bytes = memcpy(malloc(captured), header + HEADER, captured);
		const gale_frame frame = { bytes, 0, captured, captured + (int8_t)header[4],
					   .link = gale_link_of_type(gale_load_be16(header)) };
		if (!decodes_soundly(&frame))
			abort();
		at += HEADER + captured;
	}
	return 0;
}

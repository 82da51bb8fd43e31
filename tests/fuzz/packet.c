// SPDX-License-Identifier: BSD-3-Clause
// The decoder, on a byte that picks the link layer and then a frame.
#include "tests/packet/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	const gale_frame frame = { data + 1, 0, size - 1, data[0] * 7,
				   .link = data[0] % (GALE_LINK_OTHER + 1) };
	if (!decodes_soundly(&frame))
		abort();
	return 0;
}

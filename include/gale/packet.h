// SPDX-License-Identifier: BSD-3-Clause
// Frames, as captures and ports deliver them.
#pragma once

#include <gale/schema.h>

typedef struct {
	const uint8_t *data;
	int64_t time; // nanoseconds since the epoch
	uint32_t captured; // bytes at `data`
	uint32_t wire; // bytes that the frame had on the wire
	uint16_t port; // the index of its port, or of its interface in a pcapng section
	uint16_t queue; // the port's receive queue
	uint8_t link;
} gale_frame;

// SPDX-License-Identifier: BSD-3-Clause
// What workers send each other, inside TLS. Rows cross in the layout that both ends have derived
// from the same topology. A view crosses as its size, and its bytes follow the rows and tokens.
#pragma once

#include <gale/buffer.h>

#include "dataplane/runtime/batch.h"
#include "dataplane/runtime/graph.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are in the machine's byte order");

enum { FRAME_VERSION = 1, FRAME_MAX_PAYLOAD = 1 << 30 };

enum frame_kind {
	FRAME_BATCH = 1, // `count` rows and then `markers`; `value` is the watermark
	FRAME_CREDIT, // the task has taken `count` rows, and `value` more bytes may be sent
	FRAME_RECEIPT, // `value` bytes of frames have arrived, in all; also the heartbeat
};

struct frame_header {
	uint8_t version, kind;
	uint16_t markers;
	uint32_t edge; // among those that go the batch's way between these two workers
	uint32_t count;
	uint32_t size; // of the payload
	int64_t value;
	int64_t age; // of a batch's first row, since its spout
};

void frame_put(gale_buffer *stream, struct frame_header header); // one without a payload

// False, with nothing added, if the batch is too large for a frame.
bool frame_put_batch(gale_buffer *stream, uint32_t edge, const struct subscription *subscription,
		     const struct batch *batch, int64_t now);

// These trust nothing. They return NULL, or what is wrong.
const char *frame_read_header(const void *bytes, struct frame_header *header);
// Into an empty batch that has room for `capacity` rows.
const char *frame_read_batch(const struct frame_header *header, const char *payload,
			     const struct subscription *subscription, unsigned capacity,
			     struct batch *batch, int64_t now);

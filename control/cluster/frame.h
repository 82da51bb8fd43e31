// SPDX-License-Identifier: BSD-3-Clause
// The frames that workers send each other, inside TLS. Rows are sent in the layout that both ends
// have derived from the same topology. For a text or bytes field (a view), the row holds the size,
// and the bytes follow all rows and tokens.
#pragma once

#include <gale/buffer.h>

#include "control/worker/checkpoint/team.h"
#include "dataplane/runtime/batch.h"
#include "dataplane/runtime/graph.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are in the machine's byte order");

enum { FRAME_VERSION = 4, FRAME_MAX_PAYLOAD = 1 << 30 };

enum frame_kind {
	FRAME_BATCH = 1, // `count` rows and then `markers`; `value` is the watermark
	FRAME_CREDIT, // the task has taken `count` rows, and `value` more bytes may be sent
	FRAME_RECEIPT, // `value` bytes of frames have arrived, in all; also the heartbeat
	// The sender drains alone; further batches are to be kept for its successor. `value` is 1
	// if it has had a part in trees of other workers.
	FRAME_LEAVE,
	FRAME_LEAVE_ACK, // answers that; no batch follows
	FRAME_CHECKPOINT, // the payload is a struct team_message
};

struct frame_header {
	uint8_t version, kind;
	uint16_t markers;
	uint32_t edge; // its index among the link's edges in the batch's direction
	uint32_t count;
	uint32_t size; // of the payload
	int64_t value;
	int64_t age; // nanoseconds since the batch's first row left its spout
};

// With MARKER_GAP, a batch's payload begins with this.
struct frame_gap {
	uint64_t kind;
	int64_t from, to;
};

// Returns where a row's struct row_context is, or -1 if the subscription's rows have none.
ptrdiff_t frame_context_offset(const struct subscription *subscription);

void frame_put(gale_buffer *stream, struct frame_header header); // without its payload

// Returns false, and adds nothing, if the batch is too large for a frame.
bool frame_put_batch(gale_buffer *stream, uint32_t edge, const struct subscription *subscription,
		     const struct batch *batch, int64_t now);

// These check all that the peer sent. They return NULL, or what is wrong.
const char *frame_read_header(const void *bytes, struct frame_header *header);
// `batch` must be empty, and have room for `capacity` rows.
const char *frame_read_batch(const struct frame_header *header, const char *payload,
			     const struct subscription *subscription, unsigned capacity,
			     struct batch *batch, int64_t now);

// SPDX-License-Identifier: BSD-3-Clause
// The form in which rows wait for the server, in memory and in checkpoints. A batch names its own
// fields and knows nothing of the table. So rows can be taken while the server is down, and stay
// readable if the table or the topology is changed before they are inserted.
//
//	version (1 byte), token, number of fields (2 bytes)
//	for each field: kind, whether it is a mark, name with a NUL
//	for each row, for each field: its bytes; those of a view follow their length (4 bytes)
#pragma once

#include <gale/buffer.h>

// What tells a batch from every other, also from one with the same rows.
struct batch_token {
	uint64_t nonce, number;
};

// On the lcore. batch_add stops once the batch has `limit` bytes, and returns how many rows it
// took.
void batch_begin(gale_buffer *batch, const gale_schema *columns, struct batch_token token);
unsigned batch_add(gale_buffer *batch, const gale_schema *columns, const void *rows, unsigned count,
		   size_t limit);

struct batch_field {
	const char *name;
	gale_kind kind;
	bool mark;
};

struct batch_view {
	struct batch_token token;
	struct batch_field fields[GALE_MAX_FIELDS];
	uint16_t field_count;
	const char *rows, *end;
};

// On the I/O thread. The view points into the batch. False if a later release wrote it.
bool batch_open(const gale_buffer *batch, struct batch_view *view);

// Takes a view's bytes off the front of a batch's rows.
static inline gale_text batch_take_text(const char **at)
{
	uint32_t size;
	memcpy(&size, *at, sizeof size);
	const gale_text text = { *at + sizeof size, size };
	*at = text.data + size;
	return text;
}

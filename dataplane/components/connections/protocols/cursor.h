// SPDX-License-Identifier: BSD-3-Clause
// Reads big-endian fields from bytes that cannot be trusted. A read beyond the end gives zeros and
// sets `failed`, so a parser checks once after several reads.
#pragma once

#include <sys/param.h>

#include <gale/buffer.h>
#include <gale/packet.h>

struct wire_cursor {
	const uint8_t *data;
	size_t size;
	bool failed;
};

static inline struct wire_cursor cursor_over(gale_bytes bytes)
{
	return (struct wire_cursor){ bytes.data, bytes.size };
}

// Takes the next `size` bytes. If there are fewer it takes those, and both cursors have failed.
static inline struct wire_cursor cursor_take(struct wire_cursor *cursor, uint64_t size)
{
	cursor->failed |= size > cursor->size;
	const struct wire_cursor part = { cursor->data, MIN(size, cursor->size), cursor->failed };
	if (part.size) // an empty cursor may point to NULL
		cursor->data += part.size;
	cursor->size -= part.size;
	return part;
}

static inline uint64_t cursor_number(struct wire_cursor *cursor, unsigned width)
{
	const struct wire_cursor part = cursor_take(cursor, width);
	if (part.failed)
		return 0;
	uint64_t number = 0;
	for (unsigned i = 0; i < width; i++)
		number = number << 8 | part.data[i];
	return number;
}

// Takes a length of `width` bytes, and returns that many of the bytes that follow.
static inline struct wire_cursor cursor_vector(struct wire_cursor *cursor, unsigned width)
{
	return cursor_take(cursor, cursor_number(cursor, width));
}

static inline gale_text cursor_text(struct wire_cursor cursor)
{
	return (gale_text){ (const char *)cursor.data, cursor.size };
}

static inline gale_bytes bytes_after(gale_bytes bytes, size_t count)
{
	return count ? (gale_bytes){ bytes.data + count, bytes.size - count } : bytes;
}

static inline gale_text text_of_string(const char *string)
{
	return (gale_text){ string, strlen(string) };
}

static inline gale_text text_of_buffer(const gale_buffer *buffer)
{
	return (gale_text){ buffer->data, buffer->size };
}

// tolower would follow the locale of a program that embeds Gale.
static inline char lower_case(uint8_t byte)
{
	return (char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

// Host names are the same in any case, so --by name must not split them.
static inline void fold_name(char *name, size_t size)
{
	for (size_t i = 0; i < size; i++)
		name[i] = lower_case(name[i]);
}

// Whether some bytes begin a message of a certain protocol.
enum protocol_match { MATCH_NO, MATCH_NEEDS_MORE, MATCH_CLIENT, MATCH_SERVER };

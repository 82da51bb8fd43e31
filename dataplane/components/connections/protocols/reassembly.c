// SPDX-License-Identifier: BSD-3-Clause
// A buffer with a bitmap of the bytes that have arrived, which is handled 64 bytes at a time.
#include "reassembly.h"

#include <sys/param.h>

#include <gale/memory.h>

enum { WORD = 64, LEAST_CAPACITY = 256 };

// jemalloc's size classes are at most a quarter apart.
static size_t with_rounding(size_t size)
{
	return size + size / 4;
}

void *charged_alloc(gale_account *account, size_t size)
{
	return gale_charge(account, with_rounding(size)) ? gale_resize(NULL, 1, size) : NULL;
}

void charged_free(gale_account *account, void *memory, size_t size)
{
	free(memory);
	gale_refund(account, with_rounding(size));
}

static size_t block_size(size_t capacity)
{
	return capacity + capacity / CHAR_BIT;
}

static uint64_t *bitmap(const struct reassembly *buffer)
{
	return (uint64_t *)(buffer->data + buffer->capacity);
}

// Returns the first position from `at` on whose byte has, or has not, arrived; or else the end.
static uint32_t find(const struct reassembly *buffer, uint32_t at, bool arrived)
{
	for (; at < buffer->end; at = (at / WORD + 1) * WORD) {
		const uint64_t word = bitmap(buffer)[at / WORD];
		const uint64_t found = (arrived ? word : ~word) >> at % WORD;
		if (found)
			return MIN(at + (uint32_t)__builtin_ctzll(found), buffer->end);
	}
	return buffer->end;
}

// Moves the content to a block with room for `span` bytes from its start. It moves by whole words
// of the bitmap, so that no bits need shifting.
static bool make_room(struct reassembly *buffer, gale_account *account, size_t span)
{
	const uint32_t shift = buffer->start / WORD * WORD;
	const size_t needed = buffer->start - shift + MAX(span, reassembly_span(buffer));
	struct reassembly moved = {
		.capacity = (uint32_t)roundup(MAX(needed + needed / 2, LEAST_CAPACITY), WORD),
		.start = buffer->start - shift,
		.contiguous = buffer->contiguous - shift,
		.end = buffer->end - shift,
	};
	moved.data = charged_alloc(account, block_size(moved.capacity));
	if (!moved.data)
		return false;
	memset(bitmap(&moved), 0, moved.capacity / CHAR_BIT);
	if (buffer->data) {
		memcpy(moved.data, buffer->data + shift, moved.end);
		memcpy(bitmap(&moved), bitmap(buffer) + shift / WORD,
		       howmany(moved.end, WORD) * sizeof(uint64_t));
		charged_free(account, buffer->data, block_size(buffer->capacity));
	}
	*buffer = moved;
	return true;
}

static void mark_arrived(struct reassembly *buffer, uint32_t from, uint32_t to)
{
	for (uint32_t count; from < to; from += count) {
		count = MIN(to - from, WORD - from % WORD);
		bitmap(buffer)[from / WORD] |= UINT64_MAX >> (WORD - count) << from % WORD;
	}
}

bool reassembly_add(struct reassembly *buffer, gale_account *account, size_t offset,
		    gale_bytes piece)
{
	if (piece.size == 0)
		return true;
	if (offset > REASSEMBLY_MAX || piece.size > REASSEMBLY_MAX - offset)
		return false;
	if (buffer->start + offset + piece.size > buffer->capacity &&
	    !make_room(buffer, account, offset + piece.size))
		return false;
	const uint32_t from = buffer->start + (uint32_t)offset, to = from + (uint32_t)piece.size;
	buffer->end = MAX(buffer->end, to);
	for (uint32_t hole = find(buffer, from, false); hole < to;) {
		const uint32_t next_run = find(buffer, hole, true), hole_end = MIN(next_run, to);
		memcpy(buffer->data + hole, piece.data + (hole - from), hole_end - hole);
		hole = find(buffer, next_run, false);
	}
	mark_arrived(buffer, from, to);
	buffer->contiguous = find(buffer, buffer->contiguous, false);
	return true;
}

void reassembly_drop(struct reassembly *buffer, gale_account *account, uint64_t count)
{
	if (count < reassembly_span(buffer)) {
		buffer->start += (uint32_t)count;
		buffer->contiguous = find(buffer, MAX(buffer->start, buffer->contiguous), false);
		return;
	}
	charged_free(account, buffer->data, block_size(buffer->capacity));
	*buffer = (struct reassembly){ 0 };
}

gale_bytes reassembly_next_run(const struct reassembly *buffer, size_t *offset)
{
	if (*offset >= reassembly_span(buffer))
		return (gale_bytes){ 0 };
	const uint32_t from = find(buffer, buffer->start + (uint32_t)*offset, true);
	*offset = from - buffer->start;
	return (gale_bytes){ buffer->data + from, find(buffer, from, false) - from };
}

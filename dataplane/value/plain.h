// SPDX-License-Identifier: BSD-3-Clause
// Recognises and copies plain text, which needs no escapes: printable ASCII other than quote and
// backslash. Nearly all text is plain, so this is inlined where rows are written.
#pragma once

#include <string.h>

#include <gale/value.h>

#define EACH_BYTE UINT64_C(0x0101010101010101)

// Whether all eight bytes are plain.
static inline bool is_plain(uint64_t word)
{
	const uint64_t special = word | (word - EACH_BYTE * ' ') |
				 ((word ^ EACH_BYTE * '"') - EACH_BYTE) |
				 ((word ^ EACH_BYTE * '\\') - EACH_BYTE) | (word + EACH_BYTE);
	return !(special & EACH_BYTE * 0x80);
}

typedef int8_t plain_block __attribute__((vector_size(16), aligned(1)));

// Bytes above 127 are negative here, so one comparison finds both them and the controls.
static inline plain_block copy_block(char *to, const char *text)
{
	const plain_block block = *(plain_block *)to = *(const plain_block *)text;
	return (block < ' ') | (block == '"') | (block == '\\') | (block == 0x7f);
}

static inline bool copy_blocks_if_plain(char *to, const char *text, size_t size)
{
	const size_t last = size - sizeof(plain_block);
	plain_block special = copy_block(to + last, text + last);
	for (size_t at = 0; at < last; at += sizeof(plain_block))
		special |= copy_block(to + at, text + at);
	uint64_t halves[2];
	memcpy(halves, &special, sizeof halves);
	return !(halves[0] | halves[1]);
}

// Copies text, and returns whether it was all plain. The last piece overlaps the one before, since
// a loop over the remaining bytes would end at a place that the CPU cannot predict.
static inline bool copy_if_plain(char *to, const char *text, size_t size)
{
	uint64_t word = EACH_BYTE * ' ';
	if (size >= sizeof(plain_block))
		return copy_blocks_if_plain(to, text, size);
	if (size >= sizeof word) {
		uint64_t tail;
		memcpy(&word, text, sizeof word);
		memcpy(&tail, text + size - sizeof tail, sizeof tail);
		memcpy(to, &word, sizeof word);
		memcpy(to + size - sizeof tail, &tail, sizeof tail);
		return is_plain(word) && is_plain(tail);
	}
	if (size >= sizeof(uint32_t)) {
		uint32_t head, tail;
		memcpy(&head, text, sizeof head);
		memcpy(&tail, text + size - sizeof tail, sizeof tail);
		memcpy(to, &head, sizeof head);
		memcpy(to + size - sizeof tail, &tail, sizeof tail);
		word = (uint64_t)head << 32 | tail;
	} else if (size) {
		const size_t places[] = { 0, size / 2, size - 1 };
		for (size_t i = 0; i < GALE_COUNT(places); i++)
			word = word << 8 | (uint8_t)(to[places[i]] = text[places[i]]);
	}
	return is_plain(word);
}

// Writes `size` + 2 bytes, and returns whether they are the text as a JSON string.
static inline bool quote_if_plain(char *to, const char *text, size_t size)
{
	to[0] = to[size + 1] = '"';
	return copy_if_plain(to + 1, text, size);
}

// SPDX-License-Identifier: BSD-3-Clause
// A hash built on 64-bit multiplication. Tables use a secret seed, so that keys cannot be chosen to
// collide, as they can with DPDK's CRC. Sketches use a fixed seed, to agree between machines.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct hash_seed {
	uint64_t words[8];
};

// Checkpoints hold hashes that were made with this, so it must never change. It is pi's fraction.
static const struct hash_seed fixed_seed = {
	{ 0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89,
	  0x452821e638d01377, 0xbe5466cf34e90c6c, 0xc0ac29b7c97c50dd, 0x3f84d5b5b5470917 }
};

static inline uint64_t load_word(const void *bytes)
{
	uint64_t word;
	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint64_t hash_fold(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// Hashes two words. `position` says which pair of the key they are, and selects the seed words.
static inline uint64_t hash_pair(const struct hash_seed *seed, size_t position, uint64_t a,
				 uint64_t b)
{
	return hash_fold(a ^ seed->words[2 * position], b ^ seed->words[2 * position + 1]);
}

// Makes the top bits depend on all the others.
static inline uint64_t hash_finish(uint64_t hash)
{
	return hash * UINT64_C(0x9e3779b97f4a7c15);
}

enum { HASH_LANES = 4, HASH_BLOCK = 16 * HASH_LANES };

// Each multiplication waits for the one before, so long input is hashed in several lanes at once.
static inline uint64_t hash_blocks(const struct hash_seed *seed, const char *bytes, size_t count,
				   uint64_t hash)
{
	uint64_t lanes[HASH_LANES] = { hash, hash, hash, hash };
	for (; count; count--)
		for (size_t i = 0; i < HASH_LANES; i++, bytes += 16)
			lanes[i] = hash_pair(seed, i, load_word(bytes),
					     load_word(bytes + 8) ^ lanes[i]);
	return hash_pair(seed, 0, lanes[0], lanes[1]) + hash_pair(seed, 1, lanes[2], lanes[3]);
}

// Hashes any number of bytes, without reading past them.
static inline uint64_t hash_bytes(const struct hash_seed *seed, const char *bytes, size_t size)
{
	uint64_t hash = hash_pair(seed, 1, size, 0), last[2] = { 0 };
	const size_t blocks = size / HASH_BLOCK;
	if (blocks)
		hash = hash_blocks(seed, bytes, blocks, hash);
	for (size_t at = blocks * HASH_BLOCK; at + 16 < size; at += 16)
		hash = hash_pair(seed, 0, load_word(bytes + at), load_word(bytes + at + 8) ^ hash);
	if (size >= 16)
		memcpy(last, bytes + size - 16, 16);
	else if (size)
		memcpy(last, bytes, size);
	return hash_pair(seed, 0, last[0], last[1] ^ hash);
}

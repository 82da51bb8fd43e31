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

// Hashes any number of bytes, without reading past them.
static inline uint64_t hash_bytes(const struct hash_seed *seed, const char *bytes, size_t size)
{
	uint64_t hash = hash_pair(seed, 1, size, 0), last[2] = { 0 };
	for (size_t at = 0; at + 16 < size; at += 16)
		hash = hash_pair(seed, 0, load_word(bytes + at), load_word(bytes + at + 8) ^ hash);
	if (size >= 16)
		memcpy(last, bytes + size - 16, 16);
	else if (size)
		memcpy(last, bytes, size);
	return hash_pair(seed, 0, last[0], last[1] ^ hash);
}

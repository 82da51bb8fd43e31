// SPDX-License-Identifier: BSD-3-Clause
// Quantile sketches, and distinct counts while they are small, are hash sets of non-zero words. A
// word's key is its bits above `shift`. A set of one word is stored in the gale_sketch itself.
#pragma once

#include <gale/sketch.h>

#include "dataplane/state/hash.h"

enum { REGISTER_BITS = 13, REGISTERS = 1 << REGISTER_BITS };

static inline const uint64_t *sketch_words(const gale_sketch *sketch)
{
	return sketch->bits ? sketch->slots : &sketch->only;
}

static inline size_t sketch_slots(const gale_sketch *sketch)
{
	return (size_t)1 << sketch->bits;
}

// Returns the slot with the word's key, or the empty slot for it, or NULL if there is neither.
static inline uint64_t *sketch_find(gale_sketch *sketch, uint64_t word, unsigned shift)
{
	if (!sketch->bits)
		return !sketch->only || !((sketch->only ^ word) >> shift) ? &sketch->only : NULL;
	size_t at = hash_finish(word >> shift) >> (64 - sketch->bits);
	while (sketch->slots[at] && (sketch->slots[at] ^ word) >> shift)
		at = (at + 1) & (sketch_slots(sketch) - 1);
	return &sketch->slots[at];
}

// Adds a word whose key is not in the set. Returns false if the arena has no memory.
bool sketch_insert(gale_sketch *sketch, gale_arena *arena, uint64_t word, unsigned shift);

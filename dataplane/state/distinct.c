// SPDX-License-Identifier: BSD-3-Clause
// A distinct count starts as a set of hashes, and turns into HyperLogLog registers when that is
// full. The estimator is Otmar Ertl's improved one (arXiv:1702.01284), which needs no bias tables.
#include <math.h>
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/state/sketch.h"

enum { RANK_BITS = 64 - REGISTER_BITS };

// A full set is as large as the registers, so this bit in its words tells the two apart.
#define IN_SET (UINT64_C(1) << 63)
_Static_assert(2 * GALE_DISTINCT_EXACT * sizeof(uint64_t) == REGISTERS, "a set is never larger");

void gale_distinct_hash(const gale_field *field, const void *rows, size_t stride, unsigned count,
			uint64_t *hashes)
{
	const gale_kind kind = field->kind;
	const char *value = gale_field_in(rows, field);
	for (unsigned i = 0; i < count; i++, value += stride) {
		uint64_t hash;
		if (kind == GALE_IP)
			hash = hash_pair(&fixed_seed, 0, load_word(value), load_word(value + 8));
		else if (kind == GALE_MAC)
			hash = hash_bytes(&fixed_seed, value, sizeof(gale_mac));
		else if (gale_kind_is_view(kind))
			hash = hash_bytes(&fixed_seed, ((const gale_text *)value)->data,
					  ((const gale_text *)value)->size);
		else
			hash = (uint64_t)gale_load_integer(kind, value);
		hash = hash_pair(&fixed_seed, 1, hash, hashes[i]);
		// HyperLogLog reads the low bits too, so they need further mixing.
		hash = hash_finish(hash ^ hash >> 32);
		hashes[i] = hash_finish(hash ^ hash >> 29);
	}
}

static void raise_register(uint8_t *registers, uint64_t hash)
{
	// The bits after IN_SET choose the register, and the rest give the rank.
	uint8_t *chosen = &registers[hash >> (RANK_BITS - 1) & (REGISTERS - 1)];
	uint8_t rank = (uint8_t)(__builtin_clzll(hash << (REGISTER_BITS + 1) | REGISTERS) + 1);
	*chosen = MAX(*chosen, rank);
}

static bool make_dense(gale_sketch *sketch, gale_arena *arena)
{
	uint8_t *registers = gale_arena_alloc(arena, REGISTERS);
	if (!registers)
		return false;
	const uint64_t *words = sketch_words(sketch);
	for (size_t i = 0; i < sketch_slots(sketch); i++)
		if (words[i])
			raise_register(registers, words[i]);
	gale_sketch_clear(sketch, arena);
	*sketch = (gale_sketch){ .registers = registers, .dense = true };
	return true;
}

bool gale_distinct_add(gale_sketch *sketch, gale_arena *arena, uint64_t hash)
{
	hash |= IN_SET;
	if (!sketch->dense) {
		const uint64_t *slot = sketch_find(sketch, hash, 0);
		if (slot && *slot)
			return true;
		if (sketch->count < GALE_DISTINCT_EXACT)
			return sketch_insert(sketch, arena, hash, 0);
		if (!make_dense(sketch, arena))
			return false;
	}
	raise_register(sketch->registers, hash);
	return true;
}

static bool is_dense(gale_bytes bytes)
{
	for (size_t at = 0; bytes.size == REGISTERS && at < REGISTERS; at += sizeof(uint64_t))
		if (load_word(bytes.data + at))
			return !(load_word(bytes.data + at) & IN_SET);
	return false;
}

bool gale_distinct_merge(gale_sketch *sketch, gale_arena *arena, gale_bytes other)
{
	if (is_dense(other)) {
		if (!sketch->dense && !make_dense(sketch, arena))
			return false;
		uint8_t *restrict registers = sketch->registers;
		for (size_t i = 0; i < REGISTERS; i++)
			registers[i] = MAX(registers[i], MIN(other.data[i], RANK_BITS));
		return true;
	}
	for (size_t at = 0; at + sizeof(uint64_t) <= other.size; at += sizeof(uint64_t)) {
		uint64_t hash = load_word(other.data + at);
		if (hash && !gale_distinct_add(sketch, arena, hash))
			return false;
	}
	return true;
}

// Ertl's sigma: what the fraction `x` of registers that are still zero adds to the harmonic sum.
static double sigma(double x)
{
	double sum = x;
	for (unsigned k = 0; k < 32; k++) {
		x *= x;
		sum += ldexp(x, (int)k);
	}
	return sum;
}

uint64_t gale_distinct_count(const gale_sketch *sketch)
{
	if (!sketch->dense)
		return sketch->count;
	// Neighbouring registers are mostly equal, so increments of one histogram would serialise.
	uint16_t ranks[4][RANK_BITS + 1] = { 0 };
	for (size_t i = 0; i < REGISTERS; i++)
		ranks[i % 4][sketch->registers[i]]++;
	double sum = 0;
	for (int rank = RANK_BITS; rank >= 0; rank--) {
		double count = ranks[0][rank] + ranks[1][rank] + ranks[2][rank] + ranks[3][rank];
		sum = rank ? (sum + count) / 2 : sum + REGISTERS * sigma(count / REGISTERS);
	}
	double estimate = (double)REGISTERS * REGISTERS / (2 * M_LN2 * sum);
	return MAX((uint64_t)(estimate + 0.5), GALE_DISTINCT_EXACT + 1);
}

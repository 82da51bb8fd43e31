// SPDX-License-Identifier: BSD-3-Clause
// Grows, exports and frees the storage that both kinds of sketch share.
#include "dataplane/state/sketch.h"

static size_t sketch_capacity(const gale_sketch *sketch)
{
	return (sketch_slots(sketch) + 1) / 2;
}

bool sketch_insert(gale_sketch *sketch, gale_arena *arena, uint64_t word, unsigned shift)
{
	if (sketch->count == sketch_capacity(sketch)) {
		gale_sketch larger = { .count = sketch->count,
				       .bits = sketch->bits ? sketch->bits + 1 : 2 };
		larger.slots = gale_arena_alloc(arena, sketch_slots(&larger) * sizeof(word));
		if (!larger.slots)
			return false;
		const uint64_t *words = sketch_words(sketch);
		for (size_t i = 0; i < sketch_slots(sketch); i++)
			if (words[i])
				*sketch_find(&larger, words[i], shift) = words[i];
		gale_sketch_clear(sketch, arena);
		*sketch = larger;
	}
	*sketch_find(sketch, word, shift) = word;
	sketch->count++;
	return true;
}

gale_bytes gale_sketch_bytes(const gale_sketch *sketch)
{
	if (sketch->dense)
		return (gale_bytes){ sketch->registers, REGISTERS };
	return (gale_bytes){ (const uint8_t *)sketch_words(sketch),
			     sketch_slots(sketch) * sizeof(uint64_t) };
}

void gale_sketch_clear(gale_sketch *sketch, gale_arena *arena)
{
	if (sketch->dense || sketch->bits)
		gale_arena_recycle(arena, sketch->slots, gale_sketch_bytes(sketch).size);
	*sketch = (gale_sketch){ 0 };
}

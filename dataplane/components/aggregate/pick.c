// SPDX-License-Identifier: BSD-3-Clause
// Most rows are turned away, or win, by one comparison with the score at the start of the state.
#include "pick.h"

#include <sys/param.h>

#include "layout.h"
#include "prefetch.h"

// The state of a pick with views. Without views it is the encoding, and then a byte that is 1 if
// there is a row. Both begin with the score.
struct pick_storage {
	uint64_t score;
	uint8_t *encoding;
	uint32_t size, capacity;
};

union pick_value {
	uint64_t word;
	gale_ip ip;
	gale_bytes view;
};

// A row that is offered: either a user's row, with the offsets of its fields, or an encoding.
struct pick_offer {
	uint64_t score;
	const char *row;
	const uint16_t *columns;
	gale_bytes encoding;
};

unsigned pick_add_field(struct pick *pick, const gale_field *field)
{
	for (unsigned i = 0; i < pick->count; i++)
		if (strcmp(pick->fields[i].name, field->name) == 0)
			return i;
	pick->size = MAX(pick->size, sizeof(uint64_t));
	const bool view = gale_kind_is_view(field->kind);
	const uint32_t size = view ? 0 : gale_kind_size(field->kind);
	pick->fields[pick->count] =
		(struct pick_field){ field->name, field->kind, pick->size, size };
	pick->size += view ? sizeof(uint32_t) : size;
	pick->has_views |= view;
	return pick->count++;
}

size_t pick_state_size(const struct pick *pick)
{
	return pick->has_views ? sizeof(struct pick_storage)
			       : roundup(pick->size + 1, sizeof(uint64_t));
}

gale_bytes pick_bytes(const struct pick *pick, const void *state)
{
	const struct pick_storage *storage = state;
	const uint8_t *bytes = state;
	if (pick->has_views)
		return (gale_bytes){ storage->encoding ?: bytes, storage->size };
	return (gale_bytes){ bytes, bytes[pick->size] ? pick->size : 0 };
}

void pick_prefetch(void *const *states, size_t offset, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const struct pick_storage *storage = (const void *)((char *)states[i] + offset);
		prefetch_object(storage->encoding, storage->size);
	}
}

static uint32_t view_size(const struct pick_field *field, const uint8_t *encoding)
{
	uint32_t size = 0;
	if (!field->size)
		memcpy(&size, encoding + field->offset, sizeof(size));
	return size;
}

static inline void copy_value(size_t size, void *to, const void *from)
{
#define COPY(size) memcpy(to, from, size)
	if (size == sizeof(uint64_t))
		COPY(sizeof(uint64_t));
	else
		WITH_SIZE(size, COPY)
}

void pick_read(const struct pick *pick, const uint8_t *encoding, unsigned index, void *value)
{
	const struct pick_field *field = &pick->fields[index];
	if (field->size) {
		copy_value(field->size, value, encoding + field->offset);
		return;
	}
	const uint8_t *data = encoding + pick->size;
	for (unsigned i = 0; i < index; i++)
		data += view_size(&pick->fields[i], encoding);
	*(gale_bytes *)value = (gale_bytes){ data, view_size(field, encoding) };
}

static bool wins_tie(const struct pick *pick, const struct pick_offer *offer, gale_bytes kept)
{
	if (!kept.size)
		return true;
	for (unsigned i = 0; i < pick->count; i++) {
		union pick_value old, decoded;
		const void *new =
			offer->columns ? offer->row + offer->columns[i] : (void *)&decoded;
		if (!offer->columns)
			pick_read(pick, offer->encoding.data, i, &decoded);
		pick_read(pick, kept.data, i, &old);
		const int sign = order_compare(pick->fields[i].kind, new, &old, pick->least);
		if (sign)
			return sign > 0;
	}
	return false;
}

static size_t size_of_offer(const struct pick *pick, const struct pick_offer *offer)
{
	if (!offer->columns)
		return offer->encoding.size;
	size_t size = pick->size;
	for (unsigned i = 0; i < pick->count; i++)
		if (!pick->fields[i].size)
			size += ((const gale_bytes *)(offer->row + offer->columns[i]))->size;
	return size;
}

static inline void encode(const struct pick *pick, const struct pick_offer *offer,
			  uint8_t *restrict encoding)
{
	if (!offer->columns) {
		memcpy(encoding, offer->encoding.data, offer->encoding.size);
		return;
	}
	memcpy(encoding, &offer->score, sizeof(offer->score));
	uint8_t *views = encoding + pick->size;
	for (unsigned i = 0; i < pick->count; i++) {
		const struct pick_field *field = &pick->fields[i];
		const void *value = offer->row + offer->columns[i];
		if (field->size) {
			copy_value(field->size, encoding + field->offset, value);
			continue;
		}
		const gale_bytes *view = value;
		memcpy(encoding + field->offset, &(uint32_t){ view->size }, sizeof(uint32_t));
		if (view->size)
			views = mempcpy(views, view->data, view->size);
	}
}

void pick_clear(const struct pick *pick, void *state, gale_arena *arena)
{
	const struct pick_storage *storage = state;
	if (pick->has_views && storage->encoding)
		gale_arena_recycle(arena, storage->encoding, storage->capacity);
	memset(state, 0, pick_state_size(pick));
}

// Returns false if the offer wins and there is no memory for it. The old row then stays.
static inline bool consider(const struct pick *pick, const struct pick_offer *offer, void *state,
			    gale_arena *arena)
{
	const uint64_t score = *(const uint64_t *)state;
	if (offer->score < score ||
	    (offer->score == score && !wins_tie(pick, offer, pick_bytes(pick, state))))
		return true;
	if (!pick->has_views) {
		encode(pick, offer, state);
		((uint8_t *)state)[pick->size] = true;
		return true;
	}
	struct pick_storage *storage = state;
	const size_t size = size_of_offer(pick, offer);
	if (size > storage->capacity) {
		uint8_t *larger = gale_arena_alloc(arena, size);
		if (!larger)
			return false;
		pick_clear(pick, state, arena);
		*storage = (struct pick_storage){ .encoding = larger, .capacity = size };
	}
	storage->score = offer->score;
	storage->size = size;
	encode(pick, offer, storage->encoding);
	return true;
}

unsigned pick_rows(const struct pick *pick, const uint16_t *columns, const char *rows,
		   size_t stride, void *const *states, size_t offset, unsigned count,
		   gale_arena *arena)
{
	for (unsigned i = 0; i < count; i++, rows += stride) {
		const struct pick_offer offer = { order_score(pick->fields[0].kind,
							      rows + columns[0], pick->least),
						  rows, columns };
		if (!consider(pick, &offer, (char *)states[i] + offset, arena))
			return i;
	}
	return count;
}

// An encoding may have come over the network, so its sizes are checked before they are believed.
static bool is_encoding(const struct pick *pick, gale_bytes bytes)
{
	size_t size = pick->size;
	for (unsigned i = 0; pick->has_views && i < pick->count && size <= bytes.size; i++)
		size += view_size(&pick->fields[i], bytes.data);
	return size == bytes.size;
}

unsigned pick_merge(const struct pick *pick, const char *column, size_t stride, void *const *states,
		    size_t offset, unsigned count, gale_arena *arena)
{
	for (unsigned i = 0; i < count; i++, column += stride) {
		struct pick_offer offer = { .encoding = *(const gale_bytes *)column };
		if (!is_encoding(pick, offer.encoding))
			continue;
		memcpy(&offer.score, offer.encoding.data, sizeof(offer.score));
		if (!consider(pick, &offer, (char *)states[i] + offset, arena))
			return i;
	}
	return count;
}

// SPDX-License-Identifier: BSD-3-Clause
// Filling parcels, and reading their fate.
#include <gale/lines.h>

#include "feed.h"

gale_parcel *gale_parcel_new(const char *origin)
{
	size_t size = strlen(origin);
	struct parcel *parcel = gale_alloc(1, sizeof *parcel + size + GALE_VIEW_PADDING);
	memcpy(parcel->origin, origin, size);
	parcel->origin_size = size;
	return &parcel->public;
}

void gale_parcel_free(gale_parcel *public)
{
	struct parcel *parcel = (struct parcel *)public;
	if (!parcel)
		return;
	gale_buffer_free(&public->bytes);
	free(public->records);
	free(parcel->fates);
	free(parcel->replays);
	free(parcel);
}

static void make_room(gale_parcel *parcel, unsigned more)
{
	if (parcel->capacity - parcel->count >= more)
		return;
	parcel->capacity = 2 * parcel->capacity + more;
	parcel->records = gale_resize(parcel->records, parcel->capacity, sizeof(gale_span));
}

void gale_parcel_add(gale_parcel *parcel, const void *record, size_t size)
{
	make_room(parcel, 1);
	parcel->records[parcel->count++] = (gale_span){ parcel->bytes.size, size };
	gale_buffer_room(&parcel->bytes, size); // even an empty record is a padded view
	gale_buffer_add(&parcel->bytes, record, size);
}

unsigned gale_parcel_cut_lines(gale_parcel *parcel, size_t offset, size_t limit)
{
	gale_buffer *bytes = &parcel->bytes;
	if (bytes->size > offset && bytes->data[bytes->size - 1] != '\n')
		gale_buffer_add_char(bytes, '\n');
	unsigned too_long = 0;
	gale_text rest = { bytes->data + offset, bytes->size - offset }, line;
	if (parcel->lean && rest.size <= limit) {
		parcel->lines = rest;
		return 0;
	}
	while (gale_cut_line(&rest, &line)) {
		make_room(parcel, 1);
		parcel->records[parcel->count] = (gale_span){ line.data - bytes->data, line.size };
		parcel->count += line.size <= limit;
		too_long += line.size > limit;
	}
	return too_long;
}

gale_fate gale_parcel_fate(const gale_parcel *public, unsigned record)
{
	const struct parcel *parcel = (const struct parcel *)public;
	if (public->acked == public->count)
		return GALE_ACKED;
	return parcel->fates ? parcel->fates[record] : GALE_UNSETTLED;
}

bool gale_parcel_settled(const gale_parcel *public)
{
	const struct parcel *parcel = (const struct parcel *)public;
	return !public->lines.size &&
	       (public->acked == public->count || parcel->settled == public->count);
}

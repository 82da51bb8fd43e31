// SPDX-License-Identifier: BSD-3-Clause
// Fills parcels, turns them into rows of text, and reads their results.
#include <sys/param.h>

#include <gale/lines.h>

#include "feed.h"

gale_parcel *gale_parcel_new(const char *origin)
{
	size_t size = strlen(origin);
	struct feed_parcel *parcel = gale_alloc(1, sizeof *parcel + size + GALE_VIEW_PADDING);
	memcpy(parcel->origin, origin, size);
	parcel->origin_size = size;
	return &parcel->public;
}

void gale_parcel_free(gale_parcel *public)
{
	struct feed_parcel *parcel = (struct feed_parcel *)public;
	if (!parcel)
		return;
	gale_buffer_free(&public->bytes);
	free(public->records);
	free(parcel->fates);
	free(parcel->saved_fates);
	free(parcel->replays);
	free(parcel->crashes);
	free(parcel->trees);
	free(parcel);
}

static void add_span(gale_parcel *parcel, size_t offset, size_t size)
{
	if (parcel->count == parcel->capacity) {
		parcel->capacity = 2 * parcel->capacity + 1;
		parcel->records = gale_resize(parcel->records, parcel->capacity, sizeof(gale_span));
	}
	parcel->records[parcel->count++] = (gale_span){ offset, size };
}

void gale_parcel_add(gale_parcel *parcel, const void *record, size_t size)
{
	add_span(parcel, parcel->bytes.size, size);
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
	// Cutting costs as much as reading did, so the task does it, beside the thread's next read.
	if (parcel->lean && rest.size <= limit) {
		parcel->lines = rest;
		return 0;
	}
	while (gale_cut_line(&rest, &line)) {
		if (line.size <= limit)
			add_span(parcel, line.data - bytes->data, line.size);
		too_long += line.size > limit;
	}
	return too_long;
}

void feed_split(struct feed_parcel *parcel)
{
	gale_parcel *public = &parcel->public;
	for (gale_text line; public->lines.size && gale_cut_line(&public->lines, &line);)
		add_span(public, line.data - public->bytes.data, line.size);
	public->lean = false;
	parcel->split = true;
}

unsigned feed_decode_text(gale_task *task, gale_parcel *public, unsigned first, void *untyped,
			  unsigned room)
{
	(void)task;
	const struct feed_parcel *parcel = (const struct feed_parcel *)public;
	const gale_text origin = { parcel->origin, parcel->origin_size };
	gale_feed_row *rows = untyped;
	if (first >= public->count && public->lines.size) {
		gale_text lines[GALE_BATCH_MAX];
		const unsigned count = gale_cut_lines(&public->lines, lines, room);
		for (unsigned i = 0; i < count; i++)
			rows[i] = (gale_feed_row){ lines[i], origin };
		return count;
	}
	const unsigned count = first < public->count ? MIN(room, public->count - first) : 0;
	const gale_span *spans = count ? public->records + first : NULL;
	for (unsigned i = 0; i < count; i++)
		rows[i] = (gale_feed_row){ { public->bytes.data + spans[i].offset, spans[i].size },
					   origin };
	return count;
}

gale_fate gale_parcel_fate(const gale_parcel *public, unsigned record)
{
	const struct feed_parcel *parcel = (const struct feed_parcel *)public;
	if (public->acked == public->count)
		return GALE_ACKED;
	return parcel->fates ? parcel->fates[record] : GALE_UNSETTLED;
}

bool gale_parcel_settled(const gale_parcel *public)
{
	const struct feed_parcel *parcel = (const struct feed_parcel *)public;
	return !public->lines.size &&
	       (public->acked == public->count || parcel->settled == public->count);
}

// SPDX-License-Identifier: BSD-3-Clause
// Remembers which bytes of a file a bolt has crashed on. A chunk is one tree, so the first crash
// marks all of it. Marked lines are then read as a tree each, and later crashes mark one line.
#include <sys/param.h>

#include "tail.h"

unsigned file_crashes(const struct tail_file *file, off_t start, off_t end)
{
	unsigned most = 0;
	for (size_t i = 0; i < file->crash_count; i++)
		if (file->crashes[i].start < end && start < file->crashes[i].end)
			most = MAX(most, file->crashes[i].count);
	return most;
}

// This includes the first byte of the line's end, so that an empty line has an extent too.
static struct tail_crash extent_of(const gale_parcel *parcel, unsigned record)
{
	const struct tail_chunk *chunk = parcel->owner;
	if (parcel->lean)
		return (struct tail_crash){ chunk->start, chunk->end };
	const off_t start = chunk->start + parcel->records[record].offset;
	return (struct tail_crash){ start, start + parcel->records[record].size + 1 };
}

void crashes_mark(gale_parcel *parcel)
{
	const struct tail_file *file = ((const struct tail_chunk *)parcel->owner)->file;
	for (unsigned record = 0; !parcel->lean && record < parcel->count; record++) {
		const struct tail_crash line = extent_of(parcel, record);
		gale_parcel_suspect(parcel, record, file_crashes(file, line.start, line.end));
	}
}

void crashes_add(const gale_suspect *suspect)
{
	struct tail_file *file = ((const struct tail_chunk *)suspect->parcel->owner)->file;
	struct tail_crash crash = extent_of(suspect->parcel, suspect->record);
	crash.count = suspect->crashes;
	GALE_APPEND(file->crashes, file->crash_count, crash);
	file->watch->dirty = true;
	if (crash.count > 1)
		gale_warn(file->watch->tail->task, "a bolt crashed on the line at byte %lld of %s",
			  (long long)crash.start, file->path);
}

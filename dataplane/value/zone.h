// SPDX-License-Identifier: BSD-3-Clause
// A time zone from the system's database. It never changes once it is loaded. Times and offsets are
// in seconds, and a local time is counted from 1970 as if it were UTC.
#pragma once

#include <gale/base.h>

enum { ZONE_NAME_MAX = 8 };

struct zone_period {
	int64_t start;
	int32_t offset; // east of UTC
	char name[ZONE_NAME_MAX]; // such as CEST
};

struct zone {
	struct zone_period *periods; // in order; release them with free()
	size_t count;
};

// Takes a name such as Europe/Berlin, or "local", which follows TZ. Returns false if there is no
// such zone.
bool zone_load(struct zone *zone, const char *name);

// Also takes the other spellings of the option time_zone: an offset such as +02:00, and UTC or
// NULL, which leave the zone without periods. Returns NULL, or what was expected. It is in
// time_reader.c, which reads offsets.
const char *zone_from_option(struct zone *zone, const char *name);

// Gives the earlier and the later time that a local time can mean. They differ only where the
// clocks were put back. A local time that the clocks skipped has the offset from before the change.
// Returns when the offset of the later time came into force.
int64_t zone_resolve(const struct zone *zone, int64_t local, int64_t *earlier, int64_t *later);

// Finds the offset that an abbreviation had around a local time.
bool zone_offset_named(const struct zone *zone, int64_t local, const char *name, int32_t *offset);

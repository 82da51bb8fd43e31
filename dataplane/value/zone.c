// SPDX-License-Identifier: BSD-3-Clause
// Reads the zone database's files (TZif, RFC 8536). The C library reads them too, but only for the
// one zone of the whole process, which is chosen through the environment and used under a lock.
#include "dataplane/value/zone.h"

#include <stdio.h>
#include <string.h>

#include <gale/memory.h>

#include "dataplane/value/calendar.h"

enum { FILE_MAX = 64 << 10, HEADER_SIZE = 44, TYPE_SIZE = 6, HOUR = 3600 };

// The counts in a header, in their order.
enum { UT_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, NAME_BYTES, COUNTS };

// A day of change in a TZ string: the nth weekday of a month, where 5 means the last.
struct zone_rule {
	long month, week, weekday, seconds;
};

static int64_t big_endian(const uint8_t *bytes, unsigned size)
{
	uint64_t number = bytes[0] >= 0x80 ? UINT64_MAX : 0;
	for (unsigned i = 0; i < size; i++)
		number = number << 8 | bytes[i];
	return (int64_t)number;
}

// Returns the end of the data that follows a header, or NULL if it is not all there.
static const uint8_t *read_header(const uint8_t *at, const uint8_t *end, size_t time_size,
				  size_t counts[COUNTS])
{
	if (at == NULL || end - at < HEADER_SIZE || memcmp(at, "TZif", 4) != 0)
		return NULL;
	for (size_t i = 0; i < COUNTS; i++)
		counts[i] = (uint32_t)big_endian(at + HEADER_SIZE - 4 * (COUNTS - i), 4);
	const size_t size = HEADER_SIZE + counts[CHANGES] * (time_size + 1) +
			    counts[TYPES] * TYPE_SIZE + counts[NAME_BYTES] +
			    counts[LEAPS] * (time_size + 4) + counts[STANDARD_FLAGS] +
			    counts[UT_FLAGS];
	return size < (size_t)(end - at) ? at + size : NULL;
}

static bool read_periods(struct zone *zone, const uint8_t *starts, const size_t counts[COUNTS])
{
	const uint8_t *indexes = starts + 8 * counts[CHANGES], *types = indexes + counts[CHANGES];
	const char *names = (const char *)types + TYPE_SIZE * counts[TYPES];
	for (size_t i = 0; i <= counts[CHANGES]; i++) {
		const size_t index = i > 0 ? indexes[i - 1] : 0;
		const uint8_t *type = types + TYPE_SIZE * index;
		if (index >= counts[TYPES] || type[5] >= counts[NAME_BYTES])
			return false;
		struct zone_period period = { i > 0 ? big_endian(starts + 8 * (i - 1), 8)
						    : INT64_MIN,
					      (int32_t)big_endian(type, 4) };
		snprintf(period.name, sizeof(period.name), "%.*s", ZONE_NAME_MAX - 1,
			 names + type[5]);
		GALE_APPEND(zone->periods, zone->count, period);
	}
	return true;
}

// Reads [+-]hh[:mm[:ss]].
static long scan_seconds(char **at)
{
	const long sign = **at == '-' ? -1 : 1;
	long seconds = (int16_t)strtol(*at, at, 10) * (long)HOUR;
	for (long unit = 60; unit > 0 && **at == ':'; unit /= 60)
		seconds += sign * unit * (int16_t)strtol(*at + 1, at, 10);
	return seconds;
}

// Reads CET-1 or <+03>-3. The period keeps its offset if none is written.
static void scan_period(char **at, struct zone_period *period)
{
	const bool bracketed = **at == '<';
	*at += bracketed;
	const size_t size = strcspn(*at, bracketed ? ">" : "+-,0123456789\n");
	snprintf(period->name, sizeof(period->name), "%.*s", (int)size, *at);
	*at += size + ((*at)[size] == '>');
	if (**at != ',')
		period->offset = (int32_t)-scan_seconds(at);
}

// Reads ,M3.5.0/2. No zone in the database writes its days in another way.
static bool scan_rule(char **at, struct zone_rule *rule)
{
	if (strncmp(*at, ",M", 2) != 0)
		return false;
	rule->month = strtol(*at + 2, at, 10);
	rule->week = **at == '.' ? strtol(*at + 1, at, 10) : 0;
	rule->weekday = **at == '.' ? strtol(*at + 1, at, 10) : -1;
	rule->seconds = **at == '/' ? (++*at, scan_seconds(at)) : 2L * HOUR;
	return rule->month >= 1 && rule->month <= 12 && rule->week >= 1 && rule->week <= 5 &&
	       rule->weekday >= 0 && rule->weekday <= 6;
}

static int64_t local_time_of(const struct zone_rule *rule, unsigned year)
{
	enum { WEEKDAY_OF_1970 = 4 };
	const unsigned month = 12 * (year - FIRST_YEAR) + (unsigned)rule->month - 1;
	int64_t day = calendar_days_to(month);
	day += (rule->weekday + 7 - (day + WEEKDAY_OF_1970) % 7) % 7 + 7 * (rule->week - 1);
	day -= day >= calendar_days_to(month + 1) ? 7 : 0;
	return day * DAY_SECONDS + rule->seconds;
}

// A file ends with a TZ string, which gives the changes after those that it lists.
static bool add_later_periods(struct zone *zone, char *at)
{
	struct zone_period periods[2] = { 0 }; // standard time and summer time
	struct zone_rule ends[2];
	if (strchr(at, ',') == NULL)
		return true;
	scan_period(&at, &periods[0]);
	periods[1].offset = periods[0].offset + HOUR;
	scan_period(&at, &periods[1]);
	if (!scan_rule(&at, &ends[0]) || !scan_rule(&at, &ends[1]))
		return false;
	for (unsigned year = 1970; year <= LAST_YEAR; year++) {
		for (unsigned i = 0; i < 2; i++) {
			const unsigned ending = i ^ (ends[0].month > ends[1].month);
			struct zone_period next = periods[!ending];
			next.start = local_time_of(&ends[ending], year) - periods[ending].offset;
			if (next.start > zone->periods[zone->count - 1].start)
				GALE_APPEND(zone->periods, zone->count, next);
		}
	}
	return true;
}

static bool load_file(struct zone *zone, const char *path)
{
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return false;
	GALE_AUTO_FREE uint8_t *data = gale_alloc(FILE_MAX + 1, 1);
	const uint8_t *end = data + fread(data, 1, FILE_MAX, file);
	fclose(file);

	// The data with times of 64 bits follows the same data with times of 32.
	size_t counts[COUNTS];
	const uint8_t *header = read_header(data, end, 4, counts);
	const uint8_t *footer = read_header(header, end, 8, counts);
	return footer != NULL && counts[LEAPS] == 0 &&
	       read_periods(zone, header + HEADER_SIZE, counts) &&
	       add_later_periods(zone, (char *)footer + 1);
}

static bool load_named(struct zone *zone, const char *name)
{
	GALE_AUTO_FREE char *path =
		gale_sprintf("%s/%s", secure_getenv("TZDIR") ?: "/usr/share/zoneinfo", name);
	return strstr(name, "..") == NULL && load_file(zone, path);
}

// Reads a TZ string, such as JST-9 or CET-1CEST,M3.5.0,M10.5.0/3.
static bool load_rules(struct zone *zone, const char *rules)
{
	GALE_AUTO_FREE char *copy = gale_strdup(rules);
	char *at = copy;
	struct zone_period standard = { INT64_MIN };
	scan_period(&at, &standard);
	GALE_APPEND(zone->periods, zone->count, standard);
	return strpbrk(rules, "0123456789") != NULL &&
	       (*at == '\0' || (strchr(at, ',') != NULL && add_later_periods(zone, copy)));
}

bool zone_load(struct zone *zone, const char *name)
{
	if (strcmp(name, "local") != 0)
		return load_named(zone, name);
	const char *local = secure_getenv("TZ") ?: "/etc/localtime";
	local += *local == ':';
	if (*local == '/')
		return load_file(zone, local);
	return *local == '\0' || load_named(zone, local) || load_rules(zone, local);
}

// Returns the last period that began at or before a local time, by its own clocks.
static const struct zone_period *period_at(const struct zone *zone, int64_t local)
{
	const struct zone_period *period = zone->periods;
	for (size_t left = zone->count; left > 1; left -= left / 2)
		if (period[left / 2].start <= local - period[left / 2].offset)
			period += left / 2;
	return period;
}

int64_t zone_resolve(const struct zone *zone, int64_t local, int64_t *earlier, int64_t *later)
{
	const struct zone_period *period = period_at(zone, local);
	*earlier = *later = local - period->offset;
	if (period > zone->periods && local - period[-1].offset < period->start)
		*earlier = local - period[-1].offset;
	return period->start;
}

bool zone_offset_named(const struct zone *zone, int64_t local, const char *name, int32_t *offset)
{
	for (size_t i = zone->count ? (size_t)(period_at(zone, local) - zone->periods) + 1 : 0;
	     i-- > 0;) {
		if (strcmp(zone->periods[i].name, name) == 0) {
			*offset = zone->periods[i].offset;
			return true;
		}
	}
	return false;
}

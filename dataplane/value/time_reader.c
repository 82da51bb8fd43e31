// SPDX-License-Identifier: BSD-3-Clause
// Reads the times that gale_parse_value does not settle: numbers in other units, other spellings, a
// user's format, and local times. strptime does the scanning, but for what it lacks or gets wrong
// here: it has no fractions, it ignores a zone's name, and its %s depends on the process's zone.
#include <ctype.h>
#include <locale.h>
#include <sys/param.h>
#include <time.h>

#include <gale/memory.h>
#include <gale/time_reader.h>

#include "dataplane/value/calendar.h"
#include "dataplane/value/zone.h"

enum { TEXT_MAX = 128, NO_YEAR = -1900, YEAR_SECONDS = 31556952, HOUR = 3600 };

// What a number without a unit may be, in seconds since 1970.
enum {
	// Small numbers are seconds from the start of a test or a recording. But a spreadsheet's
	// days from 1970 to 2099 lie among them.
	SMALL_BELOW = 100000,
	SERIAL_OF_1970 = 25569,
	SERIAL_OF_2100 = 73051,
	// Below this are dates such as 20231114, Julian days and uptimes.
	SECONDS_FROM = 100000000,
	// The finer units are recognised only in this century, which leaves out 202311142213,
	// Windows's file times and .NET's ticks.
	FINE_UNITS_FROM = 946684800,
};
#define FINE_UNITS_BELOW INT64_C(4102444800)

// In a repeated hour, a line may be this far out of order and still belong to the first pass.
// Once the second pass has begun, much less is allowed, since a quiet log is the likelier cause.
enum { DISORDER_SECONDS = 600, SECOND_PASS_DISORDER_SECONDS = 60 };

// With time_year, a line that is further before the last one than this belongs to the next year.
enum { YEAR_DISORDER_SECONDS = 7 * DAY_SECONDS };

static const struct time_unit {
	const char *name;
	int64_t ns;
	int64_t at_1970;
} units[] = {
	{ "seconds", GALE_SECOND },
	{ "milliseconds", GALE_MILLISECOND },
	{ "microseconds", GALE_MICROSECOND },
	{ "nanoseconds", 1 },
	{ "%s", GALE_SECOND },
	{ "spreadsheet", DAY_SECONDS *GALE_SECOND, SERIAL_OF_1970 }, // local days
};
enum { EPOCH_UNITS = 4 };

// Each may have a fraction after its seconds, and AM or PM and a zone at its end. No text fits two
// of them.
static const char *const spellings[] = {
	"%b %d %T", // syslog
	"%Y/%m/%d %T", // nginx's errors, Go
	"%Y-%m-%d %T", // PostgreSQL, with a zone's name
	"%a %b %d %T %Y", // Apache's errors, ctime
	"%a %b %d %T %Z %Y", // date
	"%a %b %d %I:%M:%S %p %Z %Y", // date, in the United States
	"%a %d %b %Y %T", // date, in other locales
	"%a, %d %b %Y %T", // HTTP, mail
	"%a %Y-%m-%d %T", // systemd
	"%b %d %Y %T", // Cisco ASA
	"%b %d %T %Y", // Junos, OpenSSL
	"%b %d, %Y %T", // Wireshark
	"%d %b %Y %T", // Redis
	"%d-%b-%Y %T", // BIND, PHP, Tomcat
	"%d/%b/%Y %T", // Django
	"%Y %b %d %T", // NX-OS
	"%Y.%m.%d %T", // ClickHouse
	"%Y%m%dT%H%M%S", // ISO 8601's basic form
	"%Y/%m/%d %R",
	"%Y/%m/%d",
	"%d %b %Y",
	"%d-%b-%Y",
	"%b %d, %Y",
};

static const char no_time[] = "a time such as 2024-05-01T12:00:00Z, seconds since 1970, or what "
			      "the option time_format describes";
static const char no_number[] = "a plausible time since 1970 (for this number, set time_format to "
				"seconds, milliseconds, microseconds, nanoseconds, spreadsheet or "
				"a format such as %Y%m%d)";

struct gale_time_format {
	gale_time_options options;
	const struct time_unit *unit; // or NULL
	struct zone zone; // without periods for UTC
	locale_t locale; // logs have English names, whatever the process's locale is
	char *expects; // if the user gave a format
};

// What a text says.
struct time_parts {
	struct tm tm;
	int64_t ns;
	bool has_offset;
	int32_t offset;
	char zone_name[ZONE_NAME_MAX];
};

// These scanners return where they stopped, or NULL if the text does not fit.

static const char *scan_fraction(const char *at, struct time_parts *parts)
{
	if (!isdigit((unsigned char)*at))
		return NULL;
	for (int64_t weight = GALE_SECOND / 10; isdigit((unsigned char)*at); weight /= 10)
		parts->ns += weight * (*at++ - '0');
	return at;
}

// Reads +0100, UTC, GMT+01:00, CET, or Go's +0100 CET.
static const char *scan_zone(const char *at, struct time_parts *parts)
{
	static const char capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	at += *at == ' ';
	size_t size = strspn(at, capitals);
	if (size >= ZONE_NAME_MAX)
		return NULL;
	*(char *)mempcpy(parts->zone_name, at, size) = '\0';
	at += size;
	const char *name = parts->zone_name;
	parts->has_offset = !strcmp(name, "UTC") || !strcmp(name, "GMT") || !strcmp(name, "Z");
	if ((*at != '+' && *at != '-') || (size > 0 && !parts->has_offset))
		return size > 0 ? at : NULL;
	struct tm tm = { 0 };
	at = strptime(at, "%z", &tm);
	parts->has_offset = true;
	parts->offset = (int32_t)tm.tm_gmtoff;
	size = at != NULL && *at == ' ' ? strspn(at + 1, capitals) : 0;
	return size > 0 && at[1 + size] == '\0' ? at + 1 + size : at;
}

// strptime applies %p only to an hour that it has read in the same call.
static const char *scan_half_day(const char *at, struct time_parts *parts, bool *afternoon)
{
	*afternoon = strncasecmp(at, "PM", 2) == 0;
	parts->tm.tm_hour %= 12;
	return *afternoon || strncasecmp(at, "AM", 2) == 0 ? at + 2 : NULL;
}

// strptime takes thousands of instructions to find a name, so it gets only the unusual spellings.
static const char *scan_month(const gale_time_format *format, const char *at, struct tm *tm)
{
	static const char names[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
	for (size_t i = 0; i < 12 && strnlen(at, 3) == 3 && !isalpha((unsigned char)at[3]); i++) {
		if (memcmp(at, names + 3 * i, 3) == 0) {
			tm->tm_mon = (int)i;
			return at + 3;
		}
	}
	return strptime_l(at, "%b", tm, format->locale);
}

// Gives the format to strptime in pieces, which end where there is something to scan here.
static const char *scan_format(const gale_time_format *format, const char *spelling, const char *at,
			       struct time_parts *parts)
{
	*parts = (struct time_parts){ .tm.tm_year = NO_YEAR };
	const bool has_fraction = strstr(spelling, "%f") != NULL;
	bool afternoon = false;
	while (at != NULL && *spelling != '\0') {
		char piece[TEXT_MAX], *end = piece, directive = '\0';
		while (*spelling != '\0' && directive == '\0') {
			if ((*end++ = *spelling++) != '%')
				continue;
			const char letter = *end++ = *spelling++;
			directive = strchr("STbfpzZ", letter) ? letter : '\0';
		}
		const bool seconds = directive == 'S' || directive == 'T';
		end[directive && !seconds ? -2 : 0] = '\0';
		at = strptime_l(at, piece, &parts->tm, format->locale);
		if (at == NULL || directive == '\0')
			break;
		if (directive == 'f')
			at = scan_fraction(at, parts);
		else if (directive == 'b')
			at = scan_month(format, at, &parts->tm);
		else if (directive == 'p')
			at = scan_half_day(at, parts, &afternoon);
		else if (!seconds)
			at = scan_zone(at, parts);
		else if (!has_fraction && (*at == '.' || *at == ','))
			at = scan_fraction(at + 1, parts) ?: at;
	}
	if (afternoon)
		parts->tm.tm_hour = parts->tm.tm_hour % 12 + 12;
	return at;
}

// Reads AM or PM, if one follows an hour from 1 to 12.
static const char *scan_optional_half_day(const char *at, struct time_parts *parts)
{
	struct time_parts changed = *parts;
	bool afternoon;
	const char *end = scan_half_day(at + (*at == ' '), &changed, &afternoon);
	if (end == NULL || isalpha((unsigned char)*end) || parts->tm.tm_hour < 1 ||
	    parts->tm.tm_hour > 12)
		return at;
	parts->tm.tm_hour = changed.tm.tm_hour + 12 * afternoon;
	return end;
}

static bool scan_spelling(gale_time_reader *reader, const char *text, struct time_parts *parts)
{
	for (unsigned tried = 0; tried < GALE_COUNT(spellings); tried++) {
		const unsigned i = (reader->spelling + tried) % GALE_COUNT(spellings);
		const char *at = scan_format(reader->format, spellings[i], text, parts);
		if (at != NULL && *at != '\0')
			at = scan_optional_half_day(at, parts);
		if (at != NULL && *at != '\0')
			at = scan_zone(at, parts);
		// "Nov 14 22:13:20" must not pass for the year 22, nor AM for a zone.
		if (at != NULL && *at == '\0' &&
		    (parts->tm.tm_year == NO_YEAR || parts->tm.tm_year + 1900 >= FIRST_YEAR) &&
		    strcmp(parts->zone_name, "AM") != 0 && strcmp(parts->zone_name, "PM") != 0) {
			reader->spelling = i;
			return true;
		}
	}
	return false;
}

static bool local_seconds(const struct tm *tm, int64_t year, int64_t *local)
{
	if (!calendar_midnight((unsigned)year, (unsigned)tm->tm_mon + 1, (unsigned)tm->tm_mday,
			       local))
		return false;
	*local += HOUR * tm->tm_hour + 60 * tm->tm_min + tm->tm_sec;
	return true;
}

// With time_year, a log runs forwards from that year, however long its gaps are.
static bool follow_year(const gale_time_reader *reader, const struct tm *tm, int64_t *local)
{
	if (reader->previous.ns == INT64_MIN)
		return local_seconds(tm, reader->format->options.time_year, local);
	const int64_t earliest = reader->previous.ns / GALE_SECOND - YEAR_DISORDER_SECONDS;
	for (int64_t year = 1968 + earliest / YEAR_SECONDS, left = 5; left > 0; year++, left--)
		if (local_seconds(tm, year, local) && *local >= earliest)
			return *local <= earliest + YEAR_SECONDS + DAY_SECONDS;
	return false;
}

static bool knows_year(const gale_time_reader *reader)
{
	return reader->previous.ns != INT64_MIN && !reader->year_from_clock;
}

// Otherwise this takes the latest year that puts the time at most a day after the clock, and at
// most half a year after a time before it that had a year. February 29 can be eight years back.
static bool choose_year(const gale_time_reader *reader, const struct tm *tm, int64_t *local)
{
	if (reader->format->options.time_year)
		return follow_year(reader, tm, local);
	int64_t latest = time(NULL) + DAY_SECONDS;
	if (knows_year(reader))
		latest = MIN(latest, reader->previous.ns / GALE_SECOND + YEAR_SECONDS / 2);
	for (int64_t year = 1971 + latest / YEAR_SECONDS, left = 10; left > 0; year--, left--)
		if (local_seconds(tm, year, local) && *local <= latest)
			return true;
	return false;
}

static int64_t zone_to_utc(const gale_time_reader *reader, int64_t local)
{
	if (reader->format->zone.count == 0)
		return local;
	int64_t earlier, later, previous = reader->previous.ns / GALE_SECOND;
	const int64_t change = zone_resolve(&reader->format->zone, local, &earlier, &later);
	const int64_t disorder =
		previous >= change ? SECOND_PASS_DISORDER_SECONDS : DISORDER_SECONDS;
	return previous > earlier + disorder && previous < later + HOUR ? later : earlier;
}

static bool store(__int128 ns, gale_time *time)
{
	time->ns = (int64_t)ns;
	return time->ns == ns;
}

static bool store_local(const gale_time_reader *reader, __int128 ns, gale_time *time)
{
	if (!store(ns, time))
		return false;
	const int64_t local = time->ns / GALE_SECOND - (time->ns % GALE_SECOND < 0);
	return store(ns + (zone_to_utc(reader, local) - local) * GALE_SECOND, time);
}

static const char *read_spelt(gale_time_reader *reader, gale_text text, gale_time *time,
			      bool *by_clock)
{
	const gale_time_format *format = reader->format;
	const char *given = format->options.time_format, *expects = format->expects ?: no_time;
	char copy[TEXT_MAX];
	if (text.size == 0 || text.size >= sizeof(copy) || memchr(text.data, '\0', text.size))
		return expects;
	*(char *)mempcpy(copy, text.data, text.size) = '\0';
	struct time_parts parts;
	if (given ? scan_format(format, given, copy, &parts) != copy + text.size
		  : !scan_spelling(reader, copy, &parts))
		return expects;

	int64_t local;
	const bool has_year = parts.tm.tm_year != NO_YEAR;
	if (!(has_year ? local_seconds(&parts.tm, parts.tm.tm_year + 1900, &local)
		       : choose_year(reader, &parts.tm, &local)))
		return expects;
	*by_clock = !has_year && !knows_year(reader) && !format->options.time_year;
	const bool named = !parts.has_offset && parts.zone_name[0] != '\0';
	if (named && !zone_offset_named(&format->zone, local, parts.zone_name, &parts.offset))
		return "a time in UTC, with an offset, or in the zone that the option time_zone "
		       "names";
	const int64_t utc =
		named || parts.has_offset ? local - parts.offset : zone_to_utc(reader, local);
	return store((__int128)utc * GALE_SECOND + parts.ns, time) ? NULL : expects;
}

// Reads a decimal number, which may have an exponent, as a count of billionths. A double would lose
// the last digits of a time.
static bool scan_number(gale_text text, __int128 *billionths)
{
	enum { MOST_DIGITS = 28 };
	const char *at = text.data, *end = at + text.size;
	const bool negative = at < end && *at == '-';
	at += at < end && (*at == '-' || *at == '+');
	const char *start = at, *point = NULL;
	uint64_t head = 0;
	for (; at < end && at - start < 19 && isdigit((unsigned char)*at); at++)
		head = head * 10 + (uint64_t)(*at - '0');
	if (at == start)
		return false;
	__int128 number = head;
	int scale = 9;
	for (; at < end && (isdigit((unsigned char)*at) || (!point && (*at == '.' || *at == ',')));
	     at++) {
		if (!isdigit((unsigned char)*at))
			point = at;
		else if (at - start < MOST_DIGITS + 1)
			number = number * 10 + (*at - '0'), scale -= point != NULL;
		else
			scale += point == NULL;
	}
	int32_t exponent = 0;
	if (at < end && ((*at | 0x20) != 'e' ||
			 !gale_parse_value(GALE_I32, at + 1, (size_t)(end - at - 1), &exponent) ||
			 exponent < -MOST_DIGITS || exponent > MOST_DIGITS))
		return false;
	for (scale += exponent; scale < 0; scale++)
		number /= 10;
	for (; scale > 0; scale--)
		if ((number *= 10) >> 100)
			return false;
	*billionths = negative ? -number : number;
	return point != end - 1;
}

static const char *read_number(const gale_time_reader *reader, __int128 billionths, gale_time *time)
{
	const struct time_unit *unit = reader->format->unit;
	if (unit != NULL && unit->at_1970 == 0)
		return store(billionths / (GALE_SECOND / unit->ns), time) ? NULL
									  : reader->format->expects;
	if (unit != NULL) {
		// A spreadsheet keeps about five decimals of a second, and shows three.
		const __int128 ns = billionths * DAY_SECONDS + GALE_MILLISECOND / 2;
		return store_local(reader, ns - ns % GALE_MILLISECOND - unit->at_1970 * unit->ns,
				   time)
			       ? NULL
			       : reader->format->expects;
	}
	if (store(billionths, time)) {
		const int64_t seconds = time->ns / GALE_SECOND;
		const bool serial = seconds >= SERIAL_OF_1970 && seconds < SERIAL_OF_2100;
		return seconds >= SECONDS_FROM || (seconds < SMALL_BELOW && !serial) ? NULL
										     : no_number;
	}
	for (unit = units + 1; unit < units + EPOCH_UNITS; unit++) {
		const int64_t each_second = GALE_SECOND / unit->ns;
		if (billionths >= (__int128)FINE_UNITS_FROM * GALE_SECOND * each_second &&
		    billionths < (__int128)FINE_UNITS_BELOW * GALE_SECOND * each_second) {
			time->ns = (int64_t)(billionths / each_second);
			return NULL;
		}
	}
	return no_number;
}

// Whether a date that gale_parse_value has read ends in a zone. Each date has 10 characters or
// more.
static bool has_zone(gale_text text)
{
	for (size_t i = 10; i < text.size; i++)
		if (text.data[i] == '+' || text.data[i] == '-' || (text.data[i] | 0x20) == 'z')
			return true;
	return false;
}

const char *gale_time_reader_examine(gale_time_reader *reader, gale_text text, bool parsed,
				     gale_time *time)
{
	const gale_time_format *format = reader->format;
	const bool automatic = format->options.time_format == NULL;
	const char *problem = NULL;
	bool by_clock = false;
	__int128 number;
	if ((automatic || format->unit) && scan_number(text, &number))
		problem = read_number(reader, number, time);
	else if (format->unit)
		problem = format->expects;
	else if (!automatic || !parsed)
		problem = read_spelt(reader, text, time, &by_clock);
	else if (!has_zone(text) && !store_local(reader, time->ns, time))
		problem = no_time;
	// A year that came from the clock is not passed on. Each line must get the same year
	// whichever came before it, and only a zone's repeated hour needs the time.
	if (problem == NULL && (!by_clock || format->zone.count > 0)) {
		reader->previous = *time;
		reader->year_from_clock = by_clock;
	}
	return problem;
}

gale_time_reader gale_time_reader_new(const gale_time_format *format)
{
	const bool plain = format->options.time_format == NULL && format->zone.count == 0;
	return (gale_time_reader){ format,
				   plain ? SECONDS_FROM * GALE_SECOND : INT64_MAX,
				   { INT64_MIN } };
}

static const char *check_format(const char *spelling)
{
	bool has_day = false, has_month = false;
	if (strlen(spelling) >= TEXT_MAX)
		return "a format may have at most 127 characters";
	for (const char *at = spelling; (at = strchr(at, '%')) != NULL; at += 2) {
		if (at[1] == '\0' || !strchr("%aAbBcCdDeFfhHIjklmMnprRStTyYzZ", at[1]))
			return "after each %, expected one of a A b B c C d D e F f h H I j k l m "
			       "M n p r R S t T y Y z Z %";
		has_day |= strchr("cdDeFj", at[1]) != NULL;
		has_month |= strchr("bBcDFhjm", at[1]) != NULL;
	}
	return has_day && has_month ? NULL
				    : "expected a format with a day and a month, such as "
				      "\"%d.%m.%Y %H:%M:%S\", or one of seconds, milliseconds, "
				      "microseconds, nanoseconds and spreadsheet";
}

const char *zone_from_option(struct zone *zone, const char *name)
{
	static const char expected[] = "expected a zone of the system's database (tzdata) such as "
				       "Europe/Berlin, an offset such as +02:00, or local";
	if (name == NULL || strcmp(name, "UTC") == 0)
		return NULL;
	if (name[0] != '+' && name[0] != '-')
		return zone_load(zone, name) ? NULL : expected;
	struct time_parts parts = { 0 };
	const char *end = scan_zone(name, &parts);
	GALE_APPEND(zone->periods, zone->count, (struct zone_period){ INT64_MIN, parts.offset });
	return end != NULL && *end == '\0' ? NULL : expected;
}

gale_time_format *gale_time_format_new(const gale_time_options *options, const char **option,
				       const char **problem)
{
	gale_time_format *format = gale_alloc(1, sizeof(*format));
	format->options = *options;
	format->locale = newlocale(LC_ALL_MASK, "C", NULL);
	*option = "time_format";
	*problem = NULL;
	if (options->time_format != NULL) {
		for (size_t i = 0; i < GALE_COUNT(units); i++)
			if (strcmp(options->time_format, units[i].name) == 0)
				format->unit = &units[i];
		format->expects = gale_sprintf("a time in the format \"%s\"", options->time_format);
		*problem = format->unit ? NULL : check_format(options->time_format);
	}
	if (*problem == NULL) {
		*option = "time_zone";
		*problem = zone_from_option(&format->zone, options->time_zone);
	}
	if (*problem == NULL)
		return format;
	gale_time_format_free(format);
	return NULL;
}

void gale_time_format_free(gale_time_format *format)
{
	if (format == NULL)
		return;
	freelocale(format->locale);
	free(format->zone.periods);
	free(format->expects);
	free(format);
}

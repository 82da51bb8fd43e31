// SPDX-License-Identifier: BSD-3-Clause
// Integers, times and addresses as text. Output is much of the time that a short run takes, so this
// does not go through printf.
#include <math.h>

#include "dataplane/value/put.h"

const char hex_digits[] = "0123456789abcdef";

enum { SECONDS_PER_DAY = 86400, DATE_AND_TIME_SIZE = sizeof "2000-01-01T00:00:00." - 1 };

static int64_t floor_divide(int64_t number, int64_t divisor, uint32_t *remainder)
{
	int64_t rest = number % divisor;
	*remainder = (uint32_t)(rest < 0 ? rest + divisor : rest);
	return number / divisor - (rest < 0);
}

static char *put_part(char *at, uint32_t number, unsigned digits, char separator)
{
	at = put_digits(at, eight_digits(number), digits);
	*at = separator;
	return at + 1;
}

// Years begin in March here, which puts the leap day last; they repeat every 146,097 days.
static void put_date_and_time(char *at, int64_t seconds)
{
	uint32_t clock;
	uint32_t days = (uint32_t)(floor_divide(seconds, SECONDS_PER_DAY, &clock) + 719468);
	uint32_t century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
	uint32_t year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
	uint32_t month = (5 * in_year + 2) / 153, day = (5 * in_year + 2) % 153 / 5;

	at = put_part(at, 100 * century + year + (month >= 10), 4, '-');
	at = put_part(at, (month + 2) % 12 + 1, 2, '-');
	at = put_part(at, day + 1, 2, 'T');
	at = put_part(at, clock / 3600, 2, ':');
	at = put_part(at, clock / 60 % 60, 2, ':');
	put_part(at, clock % 60, 2, '.');
}

static inline char *put_time(char *at, gale_time time, struct second_cache *cache)
{
	uint32_t ns;
	int64_t second = floor_divide(time.ns, GALE_SECOND, &ns);
	if (second == cache->second) {
		memcpy(at, cache->text, sizeof cache->text);
	} else {
		put_date_and_time(at, second);
		memcpy(cache->text, at, DATE_AND_TIME_SIZE);
		cache->second = second;
	}
	at += DATE_AND_TIME_SIZE;
	*at++ = (char)('0' + ns / 100000000);
	return put_part(at, ns % 100000000, 8, 'Z');
}

static inline char *put_ip4(char *at, const uint8_t *bytes)
{
	for (int i = 0; i < 4; i++) {
		uint32_t byte = bytes[i], size = 1 + (byte >= 10) + (byte >= 100);
		uint32_t text = ('.' << 24 | 0x303030) + byte / 100 + (byte / 10 % 10 << 8) +
				(byte % 10 << 16);
		text >>= 8 * (3 - size);
		memcpy(at, &text, sizeof text);
		at += size + 1;
	}
	return at - 1;
}

static char *put_group(char *at, unsigned group)
{
	unsigned size = 1 + (group >= 0x10) + (group >= 0x100) + (group >= 0x1000);
	group <<= 4 * (4 - size);
	for (int i = 0; i < 4; i++)
		at[i] = hex_digits[group >> (12 - 4 * i) & 15];
	return at + size;
}

// RFC 5952: the first of the longest runs of two or more zero groups becomes "::".
static char *put_ip6(char *at, const uint8_t *bytes)
{
	unsigned groups[8], gap_start = 8, gap_size = 1;
	for (unsigned i = 0, run = 0; i < 8; i++) {
		groups[i] = (unsigned)bytes[2 * i] << 8 | bytes[2 * i + 1];
		run = groups[i] ? 0 : run + 1;
		if (run > gap_size) {
			gap_start = i + 1 - run;
			gap_size = run;
		}
	}
	for (unsigned i = 0; i < 8;) {
		if (i == gap_start) {
			at = stpcpy(at, "::");
			i += gap_size;
			continue;
		}
		at = put_group(at, groups[i++]);
		if (i < 8 && i != gap_start)
			*at++ = ':';
	}
	return at;
}

static char *put_mac(char *at, const gale_mac *mac)
{
	for (size_t i = 0; i < sizeof mac->bytes; i++) {
		*at++ = hex_digits[mac->bytes[i] >> 4];
		*at++ = hex_digits[mac->bytes[i] & 15];
		*at++ = ':';
	}
	return at - 1;
}

static inline __attribute__((always_inline)) char *put(char *at, gale_kind kind, const void *value,
						       struct second_cache *cache)
{
	switch (kind) {
	case GALE_U8:
		return put_small(at, *(const uint8_t *)value);
	case GALE_U16:
		return put_small(at, *(const uint16_t *)value);
	case GALE_U32:
		return put_unsigned(at, *(const uint32_t *)value);
	case GALE_U64:
		return put_unsigned(at, *(const uint64_t *)value);
	case GALE_I32:
	case GALE_I64: {
		int64_t number = gale_load_integer(kind, value);
		*at = '-';
		return put_unsigned(at + (number < 0),
				    number < 0 ? -(uint64_t)number : (uint64_t)number);
	}
	case GALE_DOUBLE:
		return put_double(at, *(const double *)value);
	case GALE_BOOL:
		return stpcpy(at, *(const uint8_t *)value ? "true" : "false");
	case GALE_TIME:
		return put_time(at, *(const gale_time *)value, cache);
	case GALE_IP:
		return gale_ip_is4(value) ? put_ip4(at, (const uint8_t *)value + GALE_IP4_OFFSET)
					  : put_ip6(at, value);
	case GALE_MAC:
		return put_mac(at, value);
	default:
		return at;
	}
}

char *put_value(char *at, gale_kind kind, const void *value, struct second_cache *cache)
{
	return put(at, kind, value, cache);
}

char *put_json_value(char *at, gale_kind kind, const void *value, struct second_cache *cache)
{
	if (kind == GALE_DOUBLE && !isfinite(*(const double *)value))
		return stpcpy(at, "null");
	if (kind < GALE_TIME)
		return put(at, kind, value, cache);
	*at++ = '"';
	at = put(at, kind, value, cache);
	*at++ = '"';
	return at;
}

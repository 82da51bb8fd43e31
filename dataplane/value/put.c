// SPDX-License-Identifier: BSD-3-Clause
// Writes integers, times and addresses as text. Output is much of the time that a run takes, and
// printf and inet_ntop take nine times the instructions or more; gmtime_r also takes a lock.
#include <math.h>

#include "dataplane/value/put.h"

const char hex_digits[] = "0123456789abcdef";

enum { SECONDS_PER_DAY = 86400 };

static int64_t floor_divide(int64_t number, int64_t divisor, uint32_t *remainder)
{
	int64_t rest = number % divisor;
	*remainder = (uint32_t)(rest < 0 ? rest + divisor : rest);
	return number / divisor - (rest < 0);
}

// Returns the date as the number YYYYMMDD. The arithmetic starts each year in March, which puts the
// leap day last. The calendar repeats every 146,097 days.
static inline uint32_t date_of(int64_t days_since_epoch)
{
	uint32_t days = (uint32_t)(days_since_epoch + 719468);
	uint32_t century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
	uint32_t year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
	uint32_t month = (5 * in_year + 2) / 153, day = (5 * in_year + 2) % 153 / 5;
	return (100 * century + year) * 10000 + (month < 10 ? month + 3 : 100 + month - 9) * 100 +
	       day + 1;
}

// Writes `count` of eight digits, from the `first` on, and a separator.
static inline char *put_part(char *at, uint64_t digits, unsigned first, unsigned count,
			     char separator)
{
	put_digits(at, digits, 8 - first);
	at[count] = separator;
	return at + count + 1;
}

static inline __attribute__((always_inline)) char *put_time(char *at, gale_time time)
{
	uint32_t ns, second;
	int64_t days =
		floor_divide(floor_divide(time.ns, GALE_SECOND, &ns), SECONDS_PER_DAY, &second);
	uint64_t date = eight_digits(date_of(days));
	// HHMMSS, and the first digit of the fraction.
	uint32_t clock_number = second / 3600 * 10000 + second / 60 % 60 * 100 + second % 60;
	uint64_t clock = eight_digits(clock_number * 10 + ns / 100000000);

	at = put_part(at, date, 0, 4, '-');
	at = put_part(at, date, 4, 2, '-');
	at = put_part(at, date, 6, 2, 'T');
	at = put_part(at, clock, 1, 2, ':');
	at = put_part(at, clock, 3, 2, ':');
	at = put_part(at, clock, 5, 2, '.');
	at = put_digits(at, clock, 1);
	return put_part(at, eight_digits(ns % 100000000), 0, 8, 'Z');
}

// For each byte: its digits and a dot in the low 32 bits, and their length in the high 32 bits.
static uint64_t dotted[256];

__attribute__((constructor(101))) static void fill_dotted(void)
{
	for (uint32_t byte = 0; byte < GALE_COUNT(dotted); byte++) {
		char text[16], *end = stpcpy(put_small(text, byte), ".");
		uint32_t word;
		memcpy(&word, text, sizeof word);
		dotted[byte] = (uint64_t)(end - text) << 32 | word;
	}
}

static inline char *put_ip4(char *at, const uint8_t *bytes)
{
	const uint64_t parts[] = { dotted[bytes[0]], dotted[bytes[1]], dotted[bytes[2]],
				   dotted[bytes[3]] };
	for (size_t i = 0; i < GALE_COUNT(parts); i++) {
		memcpy(at, &parts[i], sizeof(uint32_t));
		at += parts[i] >> 32;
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

static inline __attribute__((always_inline)) char *put(char *at, gale_kind kind, const void *value)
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
		return put_time(at, *(const gale_time *)value);
	case GALE_IP:
		return gale_ip_is4(value) ? put_ip4(at, (const uint8_t *)value + GALE_IP4_OFFSET)
					  : put_ip6(at, value);
	case GALE_MAC:
		return put_mac(at, value);
	default:
		return at;
	}
}

char *put_value(char *at, gale_kind kind, const void *value)
{
	return put(at, kind, value);
}

static inline __attribute__((always_inline)) void
fill_cells(struct json_cell *cells, gale_kind kind, const char *value, size_t stride, size_t count)
{
	const bool quoted = kind >= GALE_TIME;
	for (struct json_cell *cell = cells; cell < cells + count; cell++, value += stride) {
		cell->text[0] = '"';
		char *end = kind == GALE_DOUBLE && !isfinite(*(const double *)value)
				    ? stpcpy(cell->text, "null")
				    : put(cell->text + quoted, kind, value);
		if (quoted)
			*end++ = '"';
		cell->size = (uint8_t)(end - cell->text);
	}
}

// Successive times mostly lie in one second, and then differ only in their fraction.
static void fill_time_cells(struct json_cell *cells, const char *value, size_t stride, size_t count)
{
	enum { FRACTION_AT = sizeof "\"2000-01-01T00:00:00." - 1, SIZE = FRACTION_AT + 11 };
	const struct json_cell *model = NULL;
	uint64_t second = 0;
	for (struct json_cell *cell = cells; cell < cells + count; cell++, value += stride) {
		const int64_t time = *(const int64_t *)value;
		const uint64_t ns = (uint64_t)time - second;
		if (model && ns < GALE_SECOND) {
			memcpy(cell->text, model->text, SIZE);
			cell->text[FRACTION_AT] = (char)('0' + (uint32_t)ns / 100000000);
			put_digits(cell->text + FRACTION_AT + 1,
				   eight_digits((uint32_t)ns % 100000000), 8);
			cell->size = SIZE;
			continue;
		}
		fill_cells(cell, GALE_TIME, value, 0, 1);
		// Before 1970 a remainder is negative, and in the last second the difference can
		// wrap.
		model = time >= 0 && time < INT64_MAX - GALE_SECOND ? cell : NULL;
		second = time - time % GALE_SECOND;
	}
}

void put_json_cells(struct json_cell *cells, gale_kind kind, const char *values, size_t stride,
		    size_t count)
{
#define WITH_CONSTANT(constant)                                                                    \
	case constant:                                                                             \
		fill_cells(cells, constant, values, stride, count);                                \
		break
	switch (kind) {
		WITH_CONSTANT(GALE_U8);
		WITH_CONSTANT(GALE_U16);
		WITH_CONSTANT(GALE_U32);
		WITH_CONSTANT(GALE_U64);
		WITH_CONSTANT(GALE_I64);
		WITH_CONSTANT(GALE_IP);
	case GALE_TIME:
		fill_time_cells(cells, values, stride, count);
		break;
	default:
		fill_cells(cells, kind, values, stride, count);
	}
}

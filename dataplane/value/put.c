// SPDX-License-Identifier: BSD-3-Clause
// Writes integers, times and addresses as text. Output is much of the time that a run takes, and
// printf and inet_ntop take nine times the instructions or more; gmtime_r also takes a lock.
#include <math.h>

#include "dataplane/value/put.h"

const char hex_digits[] = "0123456789abcdef";

enum { SECONDS_PER_DAY = 86400, THOUSAND = 1000, MILLION = 1000000 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are stored as words");
#define ZEROS UINT64_C(0x3030303030303030)

// The three digits of each number below 1,000, one a byte, the first in the lowest.
static uint32_t triples[THOUSAND];

// For each byte: its digits and a dot in the low 32 bits, and their length in the high 32 bits.
static uint64_t dotted[256];

static inline uint64_t six_digits(uint32_t number)
{
	return triples[number / THOUSAND] | (uint64_t)triples[number % THOUSAND] << 24;
}

static inline char *put_digits(char *at, uint64_t digits, unsigned count)
{
	digits |= ZEROS;
	memcpy(at, &digits, sizeof digits);
	return at + count;
}

// Writes a number below a million.
static inline char *put_small(char *at, uint32_t number)
{
	const uint64_t digits = six_digits(number);
	const unsigned zero_bits = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 40) & ~7U;
	return put_digits(at, digits >> zero_bits, 6 - zero_bits / 8);
}

static char *put_large(char *at, uint64_t number)
{
	const uint64_t high = number / MILLION;
	at = high < MILLION ? put_small(at, (uint32_t)high) : put_large(at, high);
	return put_digits(at, six_digits(number % MILLION), 6);
}

static inline char *put_unsigned(char *at, uint64_t number)
{
	return number < MILLION ? put_small(at, (uint32_t)number) : put_large(at, number);
}

__attribute__((constructor(101))) static void fill_tables(void)
{
	for (uint32_t number = 0; number < THOUSAND; number++)
		triples[number] = number / 100 | number / 10 % 10 << 8 | number % 10 << 16;
	for (uint32_t byte = 0; byte < GALE_COUNT(dotted); byte++) {
		char text[16], *end = stpcpy(put_small(text, byte), ".");
		uint32_t word;
		memcpy(&word, text, sizeof word);
		dotted[byte] = (uint64_t)(end - text) << 32 | word;
	}
}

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

static inline char *put_pair(char *at, uint32_t number, char separator)
{
	at = put_digits(at, triples[number] >> 8, 2);
	*at = separator;
	return at + 1;
}

// Writes nine digits and the Z, and nothing beyond them.
static inline char *put_fraction(char *at, uint32_t ns)
{
	const uint32_t us = ns / THOUSAND;
	const uint32_t last = triples[ns - us * THOUSAND] | (uint32_t)ZEROS >> 8 | 'Z' << 24;
	return mempcpy(put_digits(at, six_digits(us), 6), &last, sizeof last);
}

static char *put_time(char *at, gale_time time)
{
	uint32_t ns, second;
	const uint32_t date = date_of(
		floor_divide(floor_divide(time.ns, GALE_SECOND, &ns), SECONDS_PER_DAY, &second));
	at = put_pair(at, date / MILLION, '-') - 1;
	at = put_pair(at, date / 10000 % 100, '-');
	at = put_pair(at, date / 100 % 100, '-');
	at = put_pair(at, date % 100, 'T');
	at = put_pair(at, second / 3600, ':');
	at = put_pair(at, second / 60 % 60, ':');
	return put_fraction(put_pair(at, second % 60, '.'), ns);
}

static inline char *put_dotted(char *at, uint64_t part)
{
	memcpy(at, &part, sizeof(uint32_t));
	return at + (part >> 32);
}

static inline char *put_ip4(char *at, const uint8_t *bytes)
{
	const uint64_t parts[] = { dotted[bytes[0]], dotted[bytes[1]], dotted[bytes[2]],
				   dotted[bytes[3]] };
	for (size_t i = 0; i < GALE_COUNT(parts); i++)
		at = put_dotted(at, parts[i]);
	return at - 1;
}

// Writes a group and a colon. Its four digits are converted together, one in each byte.
static inline char *put_group(char *at, const uint8_t *bytes)
{
	const uint32_t pair = bytes[0] | (uint32_t)bytes[1] << 16;
	const uint32_t digits = (pair >> 4 | pair << 8) & 0x0f0f0f0f;
	const uint32_t letters = (digits + 0x06060606) >> 4 & 0x01010101;
	const unsigned zeros = (unsigned)__builtin_ctz(digits | 1 << 24) / 8;
	const uint64_t text =
		((uint64_t)':' << 32 | (digits + 0x30303030 + letters * ('a' - '9' - 1))) >>
		8 * zeros;
	memcpy(at, &text, sizeof text);
	return at + 5 - zeros;
}

// RFC 5952: the first of the longest runs of two or more zero groups becomes "::".
static char *put_ip6(char *at, const uint8_t *bytes)
{
	enum { GROUPS = 8 };
	unsigned zeros = 0;
	for (size_t i = 0; i < GROUPS; i++)
		zeros |= (unsigned)!(bytes[2 * i] | bytes[2 * i + 1]) << i;
	// Each round keeps the groups that begin a run which is longer by one.
	size_t gap_start = GROUPS, gap_size = 1;
	for (; zeros &= zeros >> 1; gap_size++)
		gap_start = __builtin_ctz(zeros);
	for (size_t i = 0; i < gap_start; i++)
		at = put_group(at, bytes + 2 * i);
	if (gap_start == GROUPS)
		return at - 1;
	at = mempcpy(at - (gap_start > 0), "::", 2);
	for (size_t i = gap_start + gap_size; i < GROUPS; i++)
		at = put_group(at, bytes + 2 * i);
	return at - (gap_start + gap_size < GROUPS);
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
		return put_dotted(at, dotted[*(const uint8_t *)value]) - 1;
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

static inline __attribute__((always_inline)) char *put_json(char *at, gale_kind kind,
							    const void *value)
{
	if (kind == GALE_DOUBLE && !isfinite(*(const double *)value))
		return stpcpy(at, "null");
	if (kind < GALE_TIME)
		return put(at, kind, value);
	*at = '"';
	at = put(at + 1, kind, value);
	*at = '"';
	return at + 1;
}

// Successive times mostly lie in one second, and then differ only in their fraction.
static void put_time_column(char **restrict ends, struct json_key key, const char *value,
			    size_t stride, size_t count)
{
	enum { FRACTION_AT = sizeof "\"2000-01-01T00:00:00." - 1, SIZE = FRACTION_AT + 11 };
	const char *model = NULL;
	uint64_t second = 0;
	int64_t model_time = 0;
	for (size_t i = 0; i < count; i++, value += stride) {
		const int64_t time = *(const int64_t *)value;
		const uint64_t ns = (uint64_t)time - second;
		char *at = put_key(ends[i], key);
		ends[i] = at + SIZE;
		if (model && ns < GALE_SECOND) {
			memcpy(at, model, SIZE);
			if (time != model_time)
				put_fraction(at + FRACTION_AT, (uint32_t)ns);
			continue;
		}
		put_json(at, GALE_TIME, value);
		// Before 1970 a remainder is negative, and in the last second the difference can
		// wrap.
		model = time >= 0 && time < INT64_MAX - GALE_SECOND ? at : NULL;
		model_time = time;
		second = time - time % GALE_SECOND;
	}
}

static inline __attribute__((always_inline)) void put_column(char **restrict ends,
							     struct json_key key, gale_kind kind,
							     const char *value, size_t stride,
							     size_t count)
{
	for (size_t i = 0; i < count; i++, value += stride)
		ends[i] = put_json(put_key(ends[i], key), kind, value);
}

void put_json_column(char **ends, struct json_key key, gale_kind kind, const char *values,
		     size_t stride, size_t count)
{
#define WITH_CONSTANT(constant)                                                                    \
	case constant:                                                                             \
		put_column(ends, key, constant, values, stride, count);                            \
		break
	switch (kind) {
		WITH_CONSTANT(GALE_U8);
		WITH_CONSTANT(GALE_U16);
		WITH_CONSTANT(GALE_U32);
		WITH_CONSTANT(GALE_U64);
		WITH_CONSTANT(GALE_I64);
		WITH_CONSTANT(GALE_IP);
	case GALE_TIME:
		put_time_column(ends, key, values, stride, count);
		break;
	default:
		put_column(ends, key, kind, values, stride, count);
	}
}

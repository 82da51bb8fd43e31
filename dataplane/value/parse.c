// SPDX-License-Identifier: BSD-3-Clause
// Reads text into a field of any kind. This runs for each field of each row, on text without a NUL.
// Integers, times and IPv4 addresses are scanned here, because strtoull, strptime and inet_pton
// take as many instructions or more even before the text is copied to add the NUL that they need.
#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include <gale/value.h>

#include "dataplane/value/calendar.h"
#include "dataplane/value/hex.h"

// The room for a copy with a NUL. It holds any address, and a double written out in full.
enum { TERMINATED_MAX = 400 };

struct value_scanner {
	const char *at, *end;
};

static bool accept_one_of(struct value_scanner *scan, const char *letters)
{
	for (; scan->at < scan->end && *letters; letters++)
		if (*scan->at == *letters)
			return scan->at++, true;
	return false;
}

static bool at_digit(const struct value_scanner *scan)
{
	return scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9';
}

// Returns whether the sign was a minus.
static bool scan_sign(struct value_scanner *scan)
{
	return !accept_one_of(scan, "+") && accept_one_of(scan, "-");
}

static bool scan_unsigned(struct value_scanner *scan, unsigned base, uint64_t *number)
{
	const char *start = scan->at;
	for (*number = 0; scan->at < scan->end; scan->at++) {
		unsigned digit = base == 10 ? (unsigned)*scan->at - '0' : hex_value(*scan->at);
		if (digit >= base)
			break;
		if (__builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit, number))
			return false;
	}
	return scan->at > start;
}

static bool parse_integer(gale_kind kind, struct value_scanner scan, void *value)
{
	bool negative = scan_sign(&scan);
	bool hex = scan.end - scan.at > 2 && scan.at[0] == '0' && (scan.at[1] | 0x20) == 'x';
	uint64_t magnitude;
	scan.at += hex ? 2 : 0;
	if (!(hex ? scan_unsigned(&scan, 16, &magnitude) : scan_unsigned(&scan, 10, &magnitude)))
		return false;
	// Programs that keep all numbers as doubles write 12.0. But 12.000 may be twelve thousand.
	if (!hex && scan.end - scan.at == 2 && memcmp(scan.at, ".0", 2) == 0)
		scan.at = scan.end;
	return scan.at == scan.end && gale_store_integer(kind, negative, magnitude, value);
}

static bool terminate(char copy[TERMINATED_MAX], const char *text, size_t size)
{
	if (size >= TERMINATED_MAX || memchr(text, '\0', size))
		return false;
	memcpy(copy, text, size);
	copy[size] = '\0';
	return true;
}

static bool parse_double(const char *text, size_t size, double *value)
{
	char copy[TERMINATED_MAX], *end;
	if (text[0] <= ' ' || !terminate(copy, text, size))
		return false;
	*value = strtod(copy, &end);
	return !*end && isfinite(*value);
}

static bool parse_bool(const char *text, size_t size, bool *value)
{
	static const char *const words[] = { "false", "true", "no", "yes", "0", "1" };
	for (size_t i = 0; i < GALE_COUNT(words); i++) {
		if (strlen(words[i]) == size && strncasecmp(text, words[i], size) == 0) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

static bool scan_fixed(struct value_scanner *scan, int digits, unsigned most, unsigned *number)
{
	for (*number = 0; digits--; scan->at++) {
		if (!at_digit(scan))
			return false;
		*number = *number * 10 + (unsigned)(*scan->at - '0');
	}
	return *number <= most;
}

// Digits past the ninth are dropped.
static bool scan_fraction(struct value_scanner *scan, int64_t *ns)
{
	if (!accept_one_of(scan, ".,"))
		return true;
	bool any = at_digit(scan);
	for (int64_t weight = GALE_SECOND / 10; at_digit(scan); weight /= 10)
		*ns += weight * (*scan->at++ - '0');
	return any;
}

// Reads a date as web servers log it: 10/Oct/2000.
static bool scan_log_date(struct value_scanner *scan, unsigned *year, unsigned *month,
			  unsigned *day)
{
	static const char names[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
	if (!scan_fixed(scan, 2, 31, day) || !accept_one_of(scan, "/") || scan->end - scan->at < 3)
		return false;
	for (*month = 12; *month && memcmp(names + 3 * (*month - 1), scan->at, 3) != 0;)
		--*month;
	scan->at += 3;
	return accept_one_of(scan, "/") && scan_fixed(scan, 4, 9999, year);
}

static bool scan_iso_date(struct value_scanner *scan, unsigned *year, unsigned *month,
			  unsigned *day)
{
	return scan_fixed(scan, 4, 9999, year) && accept_one_of(scan, "-") &&
	       scan_fixed(scan, 2, 12, month) && accept_one_of(scan, "-") &&
	       scan_fixed(scan, 2, 31, day);
}

static bool scan_date(struct value_scanner *scan, int64_t *seconds)
{
	unsigned year = 0, month = 0, day = 0;
	return (scan->at[2] == '/' ? scan_log_date(scan, &year, &month, &day)
				   : scan_iso_date(scan, &year, &month, &day)) &&
	       calendar_midnight(year, month, day, seconds);
}

static bool scan_clock(struct value_scanner *scan, int64_t *seconds, int64_t *ns)
{
	unsigned hour, minute, second = 0;
	if (!scan_fixed(scan, 2, 23, &hour) || !accept_one_of(scan, ":") ||
	    !scan_fixed(scan, 2, 59, &minute))
		return false;
	if (accept_one_of(scan, ":") &&
	    (!scan_fixed(scan, 2, 60, &second) || !scan_fraction(scan, ns)))
		return false;
	*seconds += 3600 * hour + 60 * minute + second;
	return true;
}

static bool scan_zone(struct value_scanner *scan, int64_t *seconds)
{
	if (scan->at == scan->end || accept_one_of(scan, "Zz"))
		return true;
	accept_one_of(scan, " ");
	bool ahead = accept_one_of(scan, "+");
	unsigned hour, minute = 0;
	if ((!ahead && !accept_one_of(scan, "-")) || !scan_fixed(scan, 2, 23, &hour))
		return false;
	if ((accept_one_of(scan, ":") || at_digit(scan)) && !scan_fixed(scan, 2, 59, &minute))
		return false;
	*seconds += (ahead ? -60 : 60) * (int64_t)(60 * hour + minute);
	return true;
}

static bool parse_time(struct value_scanner scan, gale_time *time)
{
	int64_t seconds = 0, ns = 0;
	__int128_t total;
	if (scan.end - scan.at > 4 && (scan.at[4] == '-' || scan.at[2] == '/')) {
		if (!scan_date(&scan, &seconds))
			return false;
		if (accept_one_of(&scan, "Tt :") &&
		    (!scan_clock(&scan, &seconds, &ns) || !scan_zone(&scan, &seconds)))
			return false;
		total = (__int128_t)seconds * GALE_SECOND + ns;
	} else {
		int sign = scan_sign(&scan) ? -1 : 1;
		uint64_t whole;
		if (!scan_unsigned(&scan, 10, &whole) || !scan_fraction(&scan, &ns))
			return false;
		total = sign * ((__int128_t)whole * GALE_SECOND + ns);
	}
	time->ns = (int64_t)total;
	return scan.at == scan.end && time->ns == total;
}

// Accepts exactly what inet_pton does, so no part may have a leading zero.
static bool parse_ip4(struct value_scanner scan, gale_ip *ip)
{
	uint32_t address = 0;
	for (int part = 0; part < 4; part++) {
		if (part && !accept_one_of(&scan, "."))
			return false;
		const char *start = scan.at;
		uint64_t number;
		if (!scan_unsigned(&scan, 10, &number) || number > UINT8_MAX ||
		    (*start == '0' && scan.at > start + 1))
			return false;
		address = address << 8 | (uint32_t)number;
	}
	if (scan.at != scan.end)
		return false;
	// It is built in place, since copying an address that was just written in parts would
	// stall.
	*ip = (gale_ip){ GALE_IP4_PREFIX };
	memcpy(ip->bytes + GALE_IP4_OFFSET, &(uint32_t){ htonl(address) }, sizeof address);
	return true;
}

static bool parse_ip6(const char *text, size_t size, gale_ip *ip)
{
	char copy[TERMINATED_MAX];
	return terminate(copy, text, size) && inet_pton(AF_INET6, copy, ip->bytes) == 1;
}

static bool parse_mac(const char *text, size_t size, gale_mac *mac)
{
	if (size != 3 * sizeof mac->bytes - 1 || (text[2] != ':' && text[2] != '-'))
		return false;
	for (size_t i = 0; i < sizeof mac->bytes; i++)
		if (!hex_byte(text + 3 * i, &mac->bytes[i]) || (i && text[3 * i - 1] != text[2]))
			return false;
	return true;
}

// `flatten` inlines every call in this function, so that the scanner stays in registers.
__attribute__((flatten)) bool gale_parse_value(gale_kind kind, const char *text, size_t size,
					       void *value)
{
	if (gale_kind_is_view(kind)) {
		*(gale_text *)value = (gale_text){ text, size };
		return true;
	}
	if (!size)
		return false;
	struct value_scanner scan = { text, text + size };
	switch (kind) {
	case GALE_DOUBLE:
		return parse_double(text, size, value);
	case GALE_BOOL:
		return parse_bool(text, size, value);
	case GALE_TIME:
		return parse_time(scan, value);
	case GALE_IP:
		return parse_ip4(scan, value) || parse_ip6(text, size, value);
	case GALE_MAC:
		return parse_mac(text, size, value);
	default:
		return parse_integer(kind, scan, value);
	}
}

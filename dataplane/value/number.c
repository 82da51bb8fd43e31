// SPDX-License-Identifier: BSD-3-Clause
// Stores and compares values of any kind, and formats quantities for people to read.
#include <math.h>
#include <stdio.h>

#include <gale/prefix.h>
#include <gale/value.h>

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

bool gale_kind_named(const char *name, gale_kind *kind)
{
	for (*kind = GALE_U8; *kind <= GALE_BYTES; (*kind)++)
		if (strcmp(name, gale_kind_name(*kind)) == 0)
			return true;
	return false;
}

bool gale_store_integer(gale_kind kind, bool negative, uint64_t magnitude, void *value)
{
	static const uint64_t greatest[GALE_BYTES + 1] = {
		[GALE_U8] = UINT8_MAX,   [GALE_U16] = UINT16_MAX, [GALE_U32] = UINT32_MAX,
		[GALE_U64] = UINT64_MAX, [GALE_I32] = INT32_MAX,  [GALE_I64] = INT64_MAX,
		[GALE_BOOL] = 1,
	};
	uint64_t limit = greatest[kind];
	if (negative)
		limit = kind == GALE_I32 || kind == GALE_I64 ? limit + 1 : 0;
	if (!greatest[kind] || magnitude > limit)
		return false;

	uint64_t bits = negative ? -magnitude : magnitude;
	if (kind == GALE_U8 || kind == GALE_BOOL)
		*(uint8_t *)value = (uint8_t)bits;
	else if (kind == GALE_U16)
		*(uint16_t *)value = (uint16_t)bits;
	else if (kind == GALE_U32 || kind == GALE_I32)
		*(uint32_t *)value = (uint32_t)bits;
	else
		*(uint64_t *)value = bits;
	return true;
}

static int compare_views(const gale_text *left, const gale_text *right)
{
	size_t common = left->size < right->size ? left->size : right->size;
	int order = common ? memcmp(left->data, right->data, common) : 0;
	return order ? order : ORDER(left->size, right->size);
}

int gale_compare(gale_kind kind, const void *left, const void *right)
{
	switch (kind) {
	case GALE_U64:
		return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
	case GALE_DOUBLE: {
		double a = *(const double *)left, b = *(const double *)right;
		return isunordered(a, b) ? !isnan(a) - !isnan(b) : ORDER(a, b);
	}
	case GALE_IP:
		return gale_ip_compare(left, right);
	case GALE_MAC:
		return memcmp(left, right, sizeof(gale_mac));
	case GALE_TEXT:
	case GALE_BYTES:
		return compare_views(left, right);
	default:
		return ORDER(gale_load_integer(kind, left), gale_load_integer(kind, right));
	}
}

static gale_shown three_digits(double amount, bool exact, const char *prefix, const char *unit)
{
	int decimals = exact || fabs(amount) >= 99.95 ? 0 : fabs(amount) >= 9.995 ? 1 : 2;
	gale_shown shown;
	// Decimals would show a huge number at length, and a tiny one as 0.00.
	const bool fixed = amount == 0 || (fabs(amount) >= 0.005 && fabs(amount) < 1e6);
	snprintf(shown.text, sizeof shown.text, fixed ? "%.*f%s%s%s" : "%.*g%s%s%s", decimals,
		 isnan(amount) ? NAN : amount, *prefix || *unit ? " " : "", prefix, unit);
	return shown;
}

gale_shown gale_human(double amount, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	size_t scale = 0;
	for (; isfinite(amount) && fabs(amount) >= 999.5 && scale + 1 < GALE_COUNT(prefixes);
	     scale++)
		amount /= 1000;
	return three_digits(amount, !scale && amount == floor(amount), prefixes[scale], unit);
}

gale_shown gale_human_duration(double ns)
{
	static const struct {
		const char *name;
		double ns, below;
	} units[] = {
		{ "ns", 1, 999.5 },         { "µs", 1e3, 999.5 }, { "ms", 1e6, 999.5 },
		{ "s", 1e9, 120 },          { "min", 60e9, 120 }, { "h", 3600e9, 48 },
		{ "d", 86400e9, INFINITY },
	};
	size_t i = 0;
	while (i + 1 < GALE_COUNT(units) && fabs(ns) / units[i].ns >= units[i].below)
		i++;
	return three_digits(ns / units[i].ns, i == 0, "", units[i].name);
}

// SPDX-License-Identifier: BSD-3-Clause
// Durations and sizes as people write them.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <gale/option.h>

struct unit {
	const char *name;
	int64_t worth;
};

// Reads digits with an optional fraction, and the spaces after them.
static bool read_amount(const char **text, long double *amount)
{
	char *end;
	*amount = strtold(*text, &end);
	if (end == *text || (size_t)(end - *text) != strspn(*text, "0123456789."))
		return false;
	*text = end + strspn(end, " ");
	return true;
}

static bool store(long double amount, int64_t *result)
{
	if (amount >= 0x1p63L)
		return false;
	*result = llroundl(amount);
	return true;
}

bool gale_parse_duration(const char *text, int64_t *ns)
{
	// A name comes before those that begin it.
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", GALE_MICROSECOND },
		{ "µs", GALE_MICROSECOND },
		{ "μs", GALE_MICROSECOND },
		{ "ms", GALE_MILLISECOND },
		{ "s", GALE_SECOND },
		{ "min", 60 * GALE_SECOND },
		{ "m", 60 * GALE_SECOND },
		{ "h", 3600 * GALE_SECOND },
		{ "d", 86400 * GALE_SECOND },
	};
	if (strcmp(text, "0") == 0)
		return store(0, ns);

	long double total = 0;
	do { // "1m30s"
		long double amount;
		if (!read_amount(&text, &amount))
			return false;
		const struct unit *unit = units;
		while (strncmp(text, unit->name, strlen(unit->name)) != 0)
			if (++unit == units + GALE_COUNT(units))
				return false;
		text += strlen(unit->name);
		total += amount * unit->worth;
	} while (*text);
	return store(total, ns);
}

bool gale_parse_size(const char *text, int64_t *bytes)
{
	static const char prefixes[] = "KkMmGgTt";
	long double amount;
	if (!read_amount(&text, &amount))
		return false;
	const char *prefix = *text ? strchr(prefixes, *text) : NULL;
	if (prefix) {
		amount = ldexpl(amount, 10 * (int)((prefix - prefixes) / 2 + 1));
		text += text[1] == 'i' ? 2 : 1;
	}
	return (!*text || strcasecmp(text, "B") == 0) && store(amount, bytes);
}

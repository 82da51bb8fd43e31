// SPDX-License-Identifier: BSD-3-Clause
// Turns the text given for options into the members of a struct.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"

// One option of one node, or one setting, being read.
struct reading {
	gale_topology *topology;
	const gale_node *node;
	const char *place;
};

static GALE_PRINTF(2, 3) bool refuse(const struct reading *reading, const char *format, ...)
{
	char *message = FORMAT_ARGUMENTS(format);
	const gale_node *node = reading->node;
	topology_refuse(reading->topology, reading->place ?: (node ? node->place : NULL), "%s%s%s",
			node ? node->component.name : "", node ? ": " : "", message);
	free(message);
	return false;
}

const gale_option *options_find(const gale_option_table *table, const char *name)
{
	for (uint32_t i = 0; i < table->count; i++)
		if (strcmp(table->items[i].name, name) == 0)
			return &table->items[i];
	return NULL;
}

const char *givens_place(const struct givens *givens, const char *option)
{
	const size_t name_size = strcspn(option, ".");
	const char *key = option[name_size] ? option + name_size + 1 : NULL;
	for (size_t i = givens->count; i--;) {
		const struct given *given = &givens->items[i];
		if (strlen(given->option) == name_size &&
		    memcmp(given->option, option, name_size) == 0 &&
		    (!key || (given->key && strcmp(given->key, key) == 0)))
			return given->place;
	}
	return NULL;
}

bool options_known(gale_topology *topology, gale_node *node, const struct givens *givens,
		   const gale_option_table *const *tables)
{
	for (size_t g = 0; g < givens->count; g++) {
		const struct given *given = &givens->items[g];
		const gale_option_table *const *table = tables;
		while (*table && !options_find(*table, given->option))
			table++;
		if (*table)
			continue;

		gale_speller speller = { .typed = given->option };
		for (table = tables; *table; table++)
			for (uint32_t i = 0; i < (*table)->count; i++)
				gale_speller_offer(&speller, (*table)->items[i].name);
		const struct reading reading = { topology, node, given->place };
		if (!node)
			return refuse(&reading, "unknown setting \"%s\"%s", given->option,
				      speller.hint);
		return refuse(&reading, "%s has no option \"%s\"%s", node->component.type->name,
			      given->option, speller.hint);
	}
	return true;
}

static bool parse_bool(const char *text, bool *value)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };
	for (size_t i = 0; i < GALE_COUNT(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

// Also 1_000_000 and 1e6, as YAML allows.
static bool parse_integer(const char *text, int64_t *value)
{
	char digits[64];
	size_t size = 0;
	for (; *text && size < sizeof digits - 1; text++)
		if (*text != '_' || !size)
			digits[size++] = *text;
	digits[size] = '\0';
	char *end;
	const long double number = strtold(digits, &end);
	if (*text || end == digits || *end || number != truncl(number) || fabsl(number) >= 0x1p63L)
		return false;
	*value = (int64_t)number;
	return true;
}

static bool parse_number(const char *text, double *value)
{
	char *end;
	*value = strtod(text, &end);
	return end != text && !*end && isfinite(*value);
}

// A bound, in the largest unit that divides it.
static const char *spell(const gale_option *option, int64_t value, char text[static 32])
{
	static const char *const times[] = { "ns", "us", "ms", "s" }, *const sizes[] = { "", "K",
											 "M", "G" };
	const bool duration = option->kind == GALE_OPTION_DURATION;
	const int step = duration ? 1000 : 1024;
	size_t unit = 0;
	for (; option->kind != GALE_OPTION_INTEGER && value && value % step == 0 && unit < 3;
	     unit++)
		value /= step;
	snprintf(text, 32, "%" PRId64 "%s", value, duration ? times[unit] : sizes[unit]);
	return text;
}

static bool check_range(const struct reading *reading, const gale_option *option, const char *text,
			int64_t value)
{
	const bool low = value < option->min;
	if (!low && (!option->max || value <= option->max))
		return true;
	char bound[32];
	return refuse(reading, "%s must be at %s %s, not %s", option->name, low ? "least" : "most",
		      spell(option, low ? option->min : option->max, bound), text);
}

static bool read_choice(const struct reading *reading, const gale_option *option, const char *text,
			int *value)
{
	gale_speller speller = { .typed = text };
	char all[512] = "";
	for (*value = 0; option->choices[*value]; ++*value) {
		const char *choice = option->choices[*value];
		if (strcmp(choice, text) == 0)
			return true;
		gale_speller_offer(&speller, choice);
		snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *value ? ", " : "",
			 choice);
	}
	return refuse(reading, "%s must be one of %s, not \"%s\"%s", option->name, all, text,
		      speller.hint);
}

static const char *locate(gale_topology *topology, const gale_option *option, const char *text)
{
	if (!option->resource || !topology->folder || text[0] == '/' || !text[0])
		return text;
	char *path = gale_sprintf("%s/%s", topology->folder, text);
	text = topology_copy(topology, path);
	free(path);
	return text;
}

static bool read_scalar(const struct reading *reading, const gale_option *option, const char *text,
			void *value)
{
	const char *expected;
	switch (option->kind) {
	case GALE_OPTION_BOOL:
		if (parse_bool(text, value))
			return true;
		expected = "true or false";
		break;
	case GALE_OPTION_NUMBER:
		if (parse_number(text, value))
			return true;
		expected = "a number";
		break;
	case GALE_OPTION_INTEGER:
		if (parse_integer(text, value))
			return check_range(reading, option, text, *(int64_t *)value);
		expected = "a whole number";
		break;
	case GALE_OPTION_DURATION:
		if (gale_parse_duration(text, value))
			return check_range(reading, option, text, *(int64_t *)value);
		expected = "a duration such as 100us, 1.5s or 5m";
		break;
	case GALE_OPTION_SIZE:
		if (gale_parse_size(text, value))
			return check_range(reading, option, text, *(int64_t *)value);
		expected = "a size such as 512M or 2G";
		break;
	case GALE_OPTION_CHOICE:
		return read_choice(reading, option, text, value);
	default:
		*(const char **)value = locate(reading->topology, option, text);
		return true;
	}
	return refuse(reading, "%s must be %s, not \"%s\"", option->name, expected, text);
}

static bool read_list(struct reading *reading, const gale_option *option,
		      const struct givens *givens, gale_list *list)
{
	const bool map = option->kind == GALE_OPTION_MAP;
	const char **items = topology_alloc(reading->topology, givens->count + 1, sizeof *items);
	const char **keys = topology_alloc(reading->topology, givens->count + 1, sizeof *keys);
	*list = (gale_list){ items, map ? keys : NULL, 0 };
	for (size_t g = 0; g < givens->count; g++) {
		const struct given *given = &givens->items[g];
		if (strcmp(given->option, option->name) != 0)
			continue;
		reading->place = given->place;
		for (size_t i = 0; map && i < list->count; i++)
			if (strcmp(keys[i], given->key) == 0)
				return refuse(reading, "%s has \"%s\" twice", option->name,
					      given->key);
		keys[list->count] = given->key;
		items[list->count++] = locate(reading->topology, option, given->value);
	}
	if (!list->count && option->fallback && !map)
		items[list->count++] = option->fallback;
	return true;
}

static bool read_option(struct reading *reading, const gale_option *option,
			const struct givens *givens, void *value)
{
	const bool map = option->kind == GALE_OPTION_MAP, list = option->kind == GALE_OPTION_LIST;
	const char *text = NULL;
	for (size_t g = 0; g < givens->count; g++) {
		const struct given *given = &givens->items[g];
		if (strcmp(given->option, option->name) != 0)
			continue;
		text = given->value;
		reading->place = given->place;
		if (map != (given->key != NULL))
			return refuse(reading, "%s must be %s", option->name,
				      map    ? "a map of names to values"
				      : list ? "a list, not a map"
					     : "one value, not a map");
	}
	if (!text && option->required)
		return refuse(reading, "%s is needed: %s", option->name, option->help);
	if (map || list)
		return read_list(reading, option, givens, value);
	text = text ?: option->fallback;
	return !text || read_scalar(reading, option, text, value);
}

bool options_fill(gale_topology *topology, gale_node *node, const struct givens *givens,
		  const gale_option_table *table, void *values)
{
	for (uint32_t i = 0; i < table->count; i++) {
		const gale_option *option = &table->items[i];
		struct reading reading = { topology, node, NULL };
		if (!read_option(&reading, option, givens, (char *)values + option->offset))
			return false;
	}
	return true;
}

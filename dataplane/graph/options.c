// SPDX-License-Identifier: BSD-3-Clause
// Parses the text of options and settings into the members of their structs.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"

// Where the option or setting that is being parsed was written, for error messages.
struct option_origin {
	gale_topology *topology;
	const gale_node *node; // NULL for a setting
	const char *place;
};

#define REFUSE(at, ...) node_refuse((at)->topology, (at)->node, (at)->place, __VA_ARGS__)

const gale_option *options_find(const gale_option_table *table, const char *name)
{
	for (uint32_t i = 0; i < table->count; i++)
		if (strcmp(table->items[i].name, name) == 0)
			return &table->items[i];
	return NULL;
}

const char *option_place(const struct raw_options *raw_options, const char *option)
{
	const size_t name_size = strcspn(option, ".");
	const char *key = option[name_size] ? option + name_size + 1 : NULL;
	for (size_t i = raw_options->count; i--;) {
		const struct raw_option *raw = &raw_options->items[i];
		if (strlen(raw->option) == name_size &&
		    memcmp(raw->option, option, name_size) == 0 &&
		    (!key || (raw->key && strcmp(raw->key, key) == 0)))
			return raw->place;
	}
	return NULL;
}

bool option_is_given(const struct raw_options *raw_options, const char *option)
{
	for (size_t i = 0; i < raw_options->count; i++)
		if (strcmp(raw_options->items[i].option, option) == 0)
			return true;
	return false;
}

static bool check_name(const struct option_origin *origin, const gale_option_table *table,
		       const char *name)
{
	const gale_node *node = origin->node;
	if (options_find(table, name) || (node && options_find(&common_option_table, name)))
		return true;
	gale_speller speller = { .typed = name };
	for (uint32_t i = 0; i < table->count; i++)
		gale_speller_offer(&speller, table->items[i].name);
	if (!node)
		return REFUSE(origin, "unknown setting \"%s\"%s", name, speller.hint);
	for (uint32_t i = 0; i < common_option_table.count; i++)
		gale_speller_offer(&speller, common_option_table.items[i].name);
	return REFUSE(origin, "%s has no option \"%s\"%s", node->component.type->name, name,
		      speller.hint);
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

// Accepts 1_000_000 and 1e6 too, as YAML does.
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

// Formats an option's minimum or maximum, in the largest unit that divides it.
static const char *format_limit(const gale_option *option, int64_t value, char text[static 32])
{
	static const char *const times[] = { "ns", "us", "ms", "s" };
	static const char *const sizes[] = { "", "K", "M", "G" };
	const bool duration = option->kind == GALE_OPTION_DURATION;
	const int step = duration ? 1000 : 1024;
	size_t unit = 0;
	for (; option->kind != GALE_OPTION_INTEGER && value && value % step == 0 && unit < 3;
	     unit++)
		value /= step;
	snprintf(text, 32, "%" PRId64 "%s", value, duration ? times[unit] : sizes[unit]);
	return text;
}

static bool check_range(const struct option_origin *origin, const gale_option *option,
			const char *text, int64_t value)
{
	const bool low = value < option->min;
	if (!low && (!option->max || value <= option->max))
		return true;
	char bound[32];
	return REFUSE(origin, "%s must be at %s %s, not %s", option->name, low ? "least" : "most",
		      format_limit(option, low ? option->min : option->max, bound), text);
}

static bool read_choice(const struct option_origin *origin, const gale_option *option,
			const char *text, int *value)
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
	return REFUSE(origin, "%s must be one of %s, not \"%s\"%s", option->name, all, text,
		      speller.hint);
}

static const char *resolve_resource(gale_topology *topology, const gale_option *option,
				    const char *text)
{
	if (!option->resource || !topology->folder || text[0] == '/' || !text[0])
		return text;
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", topology->folder, text);
	return topology_copy(topology, path);
}

static bool read_scalar(const struct option_origin *origin, const gale_option *option,
			const char *text, void *value)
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
			return check_range(origin, option, text, *(int64_t *)value);
		expected = "a whole number";
		break;
	case GALE_OPTION_DURATION:
		if (gale_parse_duration(text, value))
			return check_range(origin, option, text, *(int64_t *)value);
		expected = "a duration such as 100us, 1.5s or 5m";
		break;
	case GALE_OPTION_SIZE:
		if (gale_parse_size(text, value))
			return check_range(origin, option, text, *(int64_t *)value);
		expected = "a size such as 512M or 2G";
		break;
	case GALE_OPTION_CHOICE:
		return read_choice(origin, option, text, value);
	default:
		*(const char **)value = resolve_resource(origin->topology, option, text);
		return true;
	}
	return REFUSE(origin, "%s must be %s, not \"%s\"", option->name, expected, text);
}

static bool read_list(struct option_origin *origin, const gale_option *option,
		      const struct raw_options *raw_options, gale_list *list)
{
	const bool map = option->kind == GALE_OPTION_MAP;
	const char **items =
		topology_alloc(origin->topology, raw_options->count + 1, sizeof *items);
	const char **keys = topology_alloc(origin->topology, raw_options->count + 1, sizeof *keys);
	*list = (gale_list){ items, map ? keys : NULL, 0 };
	for (size_t g = 0; g < raw_options->count; g++) {
		const struct raw_option *raw = &raw_options->items[g];
		if (strcmp(raw->option, option->name) != 0)
			continue;
		origin->place = raw->place;
		for (size_t i = 0; map && i < list->count; i++)
			if (strcmp(keys[i], raw->key) == 0)
				return REFUSE(origin, "%s has \"%s\" twice", option->name,
					      raw->key);
		keys[list->count] = raw->key;
		items[list->count++] = resolve_resource(origin->topology, option, raw->value);
	}
	if (!list->count && option->fallback && !map)
		items[list->count++] = option->fallback;
	return true;
}

static bool read_option(struct option_origin *origin, const gale_option *option,
			const struct raw_options *raw_options, void *value)
{
	const bool map = option->kind == GALE_OPTION_MAP, list = option->kind == GALE_OPTION_LIST;
	const char *text = NULL;
	for (size_t g = 0; g < raw_options->count; g++) {
		const struct raw_option *raw = &raw_options->items[g];
		if (strcmp(raw->option, option->name) != 0)
			continue;
		text = raw->value;
		origin->place = raw->place;
		if (map != (raw->key != NULL))
			return REFUSE(origin, "%s must be %s", option->name,
				      map    ? "a map of names to values"
				      : list ? "a list, not a map"
					     : "one value, not a map");
	}
	if (!text && option->required)
		return REFUSE(origin, "%s is needed: %s", option->name, option->help);
	if (map || list)
		return read_list(origin, option, raw_options, value);
	text = text ?: option->fallback;
	return !text || read_scalar(origin, option, text, value);
}

static bool read_table(gale_topology *topology, gale_node *node,
		       const struct raw_options *raw_options, const gale_option_table *table,
		       char *values)
{
	for (uint32_t i = 0; i < table->count; i++)
		if (!read_option(&(struct option_origin){ topology, node }, &table->items[i],
				 raw_options, values + table->items[i].offset))
			return false;
	return true;
}

bool options_read(gale_topology *topology, gale_node *node, const gale_option_table *table,
		  void *values)
{
	const struct raw_options *raw_options = node ? &node->raw_options : &topology->raw_options;
	for (size_t i = 0; i < raw_options->count; i++)
		if (!check_name(
			    &(struct option_origin){ topology, node, raw_options->items[i].place },
			    table, raw_options->items[i].option))
			return false;
	return read_table(topology, node, raw_options, table, values) &&
	       (!node || read_table(topology, node, raw_options, &common_option_table,
				    (char *)&node->common));
}

// SPDX-License-Identifier: BSD-3-Clause
// Reading the statistics. A member that is missing or of another type reads as empty, so a view
// never fails on what another version of Gale wrote.
#pragma once

#include <stdbool.h>
#include <string.h>

#include <jansson.h>

static inline json_t *member(const json_t *object, const char *key)
{
	return json_object_get(object, key);
}

static inline double number_at(const json_t *object, const char *key)
{
	return json_number_value(member(object, key));
}

static inline long long integer_at(const json_t *object, const char *key)
{
	return json_integer_value(member(object, key));
}

static inline const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(member(object, key));
	return text ? text : "";
}

static inline bool text_is(const json_t *object, const char *key, const char *text)
{
	return strcmp(text_at(object, key), text) == 0;
}

// An item's measurements over "last_second", "last_minute" or, for NULL, the whole run.
static inline const json_t *period_of(const json_t *item, const char *period)
{
	return period ? member(item, period) : item;
}

// A new string in which bytes that are not UTF-8 are replaced, where json_string would fail.
json_t *lenient_string(const char *text);

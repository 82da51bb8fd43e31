// SPDX-License-Identifier: BSD-3-Clause
// Reads the JSON that another process sent. A member that is missing or of another type reads as
// empty, so that nothing fails on what another version of Gale wrote.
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

// A new string in which bytes that are not UTF-8 are replaced, where json_string would fail.
json_t *lenient_string(const char *text);

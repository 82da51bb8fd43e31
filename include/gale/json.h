// SPDX-License-Identifier: BSD-3-Clause
// Fields and rows to and from jansson's values. To only write JSON, gale/value.h is much faster.
#pragma once

#include <gale/schema.h>

struct json_t;

// These return new references. jansson's integers are signed, so a u64 above INT64_MAX becomes a
// real.
GALE_API struct json_t *gale_value_to_json(gale_kind kind, const void *value);
GALE_API struct json_t *gale_row_to_object(const gale_schema *schema, const void *row);
GALE_API struct json_t *gale_row_to_array(const gale_schema *schema, const void *row);

// Returns false unless `json` is a value of that kind, or a string that gale_parse_value reads as
// one. Text and bytes point into `json`; the hexadecimal of bytes is decoded in place.
GALE_API bool gale_value_from_json(struct json_t *json, gale_kind kind, void *value);

// Fills a row from an object by name, or from an array by position, skipping unused fields. Returns
// NULL, or the first field that is missing or of the wrong kind.
GALE_API const gale_field *gale_row_from_json(struct json_t *json, const gale_schema *schema,
					      void *row);

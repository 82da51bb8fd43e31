// SPDX-License-Identifier: BSD-3-Clause
// Fields and rows to and from jansson's values.
#include <jansson.h>
#include <math.h>

#include <gale/json.h>
#include <gale/value.h>

#include "dataplane/value/hex.h"

static json_t *view_to_json(gale_kind kind, const gale_text *view)
{
	json_t *json = kind == GALE_TEXT ? json_stringn(view->data, view->size) : NULL;
	if (json)
		return json;
	// Bytes, and text that is not UTF-8, become what gale_format_json makes of them.
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_format_json(&text, kind, view);
	json = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
	return json;
}

json_t *gale_value_to_json(gale_kind kind, const void *value)
{
	if (gale_kind_is_view(kind))
		return view_to_json(kind, value);
	if (kind == GALE_BOOL)
		return json_boolean(gale_load_integer(kind, value));
	if (!gale_kind_is_number(kind))
		return json_string_nocheck(gale_show(kind, value).text);
	if (kind != GALE_DOUBLE && (kind != GALE_U64 || gale_load_integer(kind, value) >= 0))
		return json_integer(gale_load_integer(kind, value));
	double number = gale_load_double(kind, value);
	return isfinite(number) ? json_real(number) : json_null();
}

static json_t *fill(json_t *json, const gale_schema *schema, const void *row)
{
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		if (field->unused)
			continue;
		json_t *value = gale_value_to_json(field->kind, gale_field_in(row, field));
		if (json_is_array(json))
			json_array_append_new(json, value);
		else
			json_object_set_new(json, field->name, value);
	}
	return json;
}

json_t *gale_row_to_object(const gale_schema *schema, const void *row)
{
	return fill(json_object(), schema, row);
}

json_t *gale_row_to_array(const gale_schema *schema, const void *row)
{
	return fill(json_array(), schema, row);
}

static bool decode_hex(json_t *json)
{
	const char *hex = json_string_value(json);
	size_t size = json_string_length(json) / 2;
	GALE_AUTO_BUFFER gale_buffer bytes = { 0 };
	uint8_t *at = (uint8_t *)gale_buffer_room(&bytes, size);
	bool valid = json_string_length(json) % 2 == 0;
	for (size_t i = 0; valid && i < size; i++)
		valid = hex_byte(hex + 2 * i, at + i);
	valid = valid && json_string_setn_nocheck(json, bytes.data, size) == 0;
	return valid;
}

bool gale_value_from_json(json_t *json, gale_kind kind, void *value)
{
	if (json_is_string(json))
		return (kind != GALE_BYTES || decode_hex(json)) &&
		       gale_parse_value(kind, json_string_value(json), json_string_length(json),
					value);
	if (json_is_boolean(json))
		return kind == GALE_BOOL &&
		       gale_store_integer(kind, false, json_is_true(json), value);
	if (!json_is_number(json) || (!gale_kind_is_number(kind) && kind != GALE_TIME))
		return false;

	gale_shown shown = json_is_integer(json)
				   ? gale_show(GALE_I64, &(int64_t){ json_integer_value(json) })
				   : gale_show(GALE_DOUBLE, &(double){ json_real_value(json) });
	return gale_parse_value(kind, shown.text, strlen(shown.text), value);
}

const gale_field *gale_row_from_json(json_t *json, const gale_schema *schema, void *row)
{
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		json_t *member = json_is_array(json) ? json_array_get(json, i)
						     : json_object_get(json, field->name);
		if (!field->unused &&
		    !gale_value_from_json(member, field->kind, (char *)row + field->offset))
			return field;
	}
	return NULL;
}

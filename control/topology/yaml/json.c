// SPDX-License-Identifier: BSD-3-Clause
// Turns a structure in a topology file into the text of a GALE_OPTION_JSON.
#include <jansson.h>

#include <gale/value.h>

#include "control/topology/yaml/loader.h"

// A parameter never makes a number or a bool, so its value cannot change what a receiver is sent.
static bool is_json_literal(const struct yaml_item *item)
{
	json_auto_t *value = item->plain ? json_loads(item->text, JSON_DECODE_ANY, NULL) : NULL;
	return json_is_number(value) || json_is_boolean(value);
}

static void add_string(gale_buffer *out, const char *text)
{
	gale_format_json_string(out, text, strlen(text));
}

// DOCUMENT_MAX_DEPTH bounds the recursion.
static void add_item(struct loader *loader, const struct yaml_item *item, gale_buffer *out)
{
	if (item->kind == ITEM_NULL) {
		gale_buffer_add_string(out, "null");
	} else if (item->kind == ITEM_TEXT && is_json_literal(item)) {
		gale_buffer_add_string(out, item->text);
	} else if (item->kind == ITEM_TEXT) {
		add_string(out, expand_text(loader, item, "text"));
	} else {
		const bool map = item->kind == ITEM_MAP;
		gale_buffer_add_char(out, map ? '{' : '[');
		for (size_t i = 0; i < item->count; i++) {
			const struct yaml_entry entry = item->entries[i];
			if (i > 0)
				gale_buffer_add_char(out, ',');
			if (map && item->count == 1 && item->plain &&
			    entry.value->kind == ITEM_NULL && !entry.value->text[0])
				loader_refuse(loader, item,
					      "YAML reads {%s} as a map; put it in quotes",
					      entry.key->text);
			if (map) {
				add_string(out, entry.key->text);
				gale_buffer_add_char(out, ':');
			}
			add_item(loader, entry.value, out);
		}
		gale_buffer_add_char(out, map ? '}' : ']');
	}
}

const char *expand_json(struct loader *loader, const struct yaml_item *item)
{
	GALE_AUTO_BUFFER gale_buffer out = { 0 };
	add_item(loader, item, &out);
	return topology_copy(loader->topology, gale_buffer_string(&out));
}

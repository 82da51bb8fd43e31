// SPDX-License-Identifier: BSD-3-Clause
// A YAML file as a tree whose nodes know their lines. Aliases and merge keys are resolved, keys are
// unique text, and the size is bounded however the tree is walked.
#pragma once

#include <gale/base.h>

enum {
	DOCUMENT_MAX_BYTES = 4 << 20,
	DOCUMENT_MAX_DEPTH = 32,
	DOCUMENT_MAX_ANCHORS = 1024,
	DOCUMENT_MAX_EXPANDED = 16 << 20, // bytes of text, with each value counted as 64 more
};

struct yaml_item {
	enum { ITEM_NULL, ITEM_TEXT, ITEM_LIST, ITEM_MAP } kind;
	unsigned line;
	bool plain; // text without quotes, or a collection in [] or {}
	const char *text;
	struct yaml_entry *entries; // of a list or a map
	size_t count;
	size_t expanded; // what each alias of this item counts against DOCUMENT_MAX_EXPANDED
};

struct yaml_entry {
	const struct yaml_item *key; // NULL in a list
	const struct yaml_item *value;
};

struct loader;

// Returns the root of a tree that lives as long as the loader's topology, or NULL after a refusal.
const struct yaml_item *document_parse(struct loader *loader, const char *bytes, size_t size);

const struct yaml_item *item_get(const struct yaml_item *map, const char *key); // or NULL
const char *item_kind_name(const struct yaml_item *item); // "a list", ...
bool text_is_null(const char *text); // whether YAML reads it as null without quotes

// These two treat a single value as a list of one, and NULL as an empty list.
static inline size_t item_count(const struct yaml_item *item)
{
	return item == NULL ? 0 : item->kind == ITEM_LIST ? item->count : 1;
}

static inline const struct yaml_item *item_at(const struct yaml_item *item, size_t index)
{
	return item->kind == ITEM_LIST ? item->entries[index].value : item;
}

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

struct item {
	enum { ITEM_NULL, ITEM_TEXT, ITEM_LIST, ITEM_MAP } kind;
	unsigned line;
	bool plain; // text without quotes, or a collection in [] or {}
	char *text;
	struct entry *entries;
	size_t count;
	size_t expanded;
	struct item *older; // all of a document's items, for freeing
};

struct entry {
	const struct item *key; // NULL in a list
	const struct item *value;
};

struct document {
	const struct item *root; // NULL after a fault
	struct item *newest;
	char *error;
	unsigned error_line;
};

void document_parse(struct document *document, const char *bytes, size_t size);
void document_free(struct document *document);

const struct item *item_get(const struct item *map, const char *key); // or NULL
const char *item_kind_name(const struct item *item); // "a list", ...
bool text_is_null(const char *text); // as YAML reads it without quotes

// SPDX-License-Identifier: BSD-3-Clause
// Builds the tree from libyaml's events. Its own loader bounds neither depth nor aliases.
#include "control/topology/yaml/document.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "dataplane/base/memory.h"

enum { ITEM_WEIGHT = 64, MAX_KEYS = 4096 };

struct reader {
	struct document *document;
	yaml_parser_t parser;
	yaml_event_t event;
	const char *bytes;
	size_t size;
	struct anchor {
		char *name;
		const struct item *item;
	} * anchors;
	size_t anchor_count;
	size_t expanded;
};

GALE_PRINTF(3, 4) static void *fault(struct reader *reader, size_t line, const char *format, ...)
{
	if (reader->document->error != NULL)
		return NULL;
	reader->document->error = FORMAT_ARGUMENTS(format);
	reader->document->error_line = (unsigned)line;
	return NULL;
}

// What most often lies behind a syntax error on a line.
static const char *syntax_hint(const struct reader *reader, size_t line)
{
	const char *start = reader->bytes, *end = start + reader->size;
	for (const char *next; --line > 0 && (next = memchr(start, '\n', (size_t)(end - start)));)
		start = next + 1;
	const char *stop = memchr(start, '\n', (size_t)(end - start));
	size_t size = (size_t)((stop ? stop : end) - start);
	if (memchr(start, '\t', size))
		return "; indent with spaces, not tabs";
	if (memmem(reader->bytes, (size_t)(start + size - reader->bytes), "\xc2\xa0", 2))
		return "; the file has no-break spaces, as pasted text often does: retype them";
	if (memmem(start, size, " ${", 3))
		return "; inside {} and [], write \"${name}\" in quotes";
	return memchr(start, '{', size) ? "; inside {}, quote text that has any of [ ] { } , :"
					: "";
}

static void refuse_syntax(struct reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	size_t line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR) {
		for (size_t i = 0; i < parser->problem_offset && i < reader->size; i++)
			line += reader->bytes[i] == '\n';
		fault(reader, line, "%s; save the file as UTF-8 text", parser->problem);
	} else if (parser->context != NULL && parser->context_mark.line + 1 != line) {
		fault(reader, line, "%s %s from line %zu%s", parser->problem, parser->context,
		      parser->context_mark.line + 1, syntax_hint(reader, line));
	} else {
		fault(reader, line, "%s%s", parser->problem, syntax_hint(reader, line));
	}
}

static bool advance(struct reader *reader)
{
	yaml_event_delete(&reader->event);
	if (yaml_parser_parse(&reader->parser, &reader->event))
		return true;
	refuse_syntax(reader);
	return false;
}

static size_t line_of(const struct reader *reader)
{
	return reader->event.start_mark.line + 1;
}

static bool weigh(struct reader *reader, size_t amount)
{
	reader->expanded += amount;
	return reader->expanded <= DOCUMENT_MAX_EXPANDED ||
	       fault(reader, line_of(reader), "with its aliases expanded, the file passes %d MiB",
		     DOCUMENT_MAX_EXPANDED >> 20);
}

bool text_is_null(const char *text)
{
	return text[0] == '\0' || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
	       strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0;
}

const struct item *item_get(const struct item *map, const char *key)
{
	for (size_t i = 0; map->kind == ITEM_MAP && i < map->count; i++)
		if (strcmp(map->entries[i].key->text, key) == 0)
			return map->entries[i].value;
	return NULL;
}

const char *item_kind_name(const struct item *item)
{
	return (const char *const[]){ "nothing", "a single value", "a list", "a map" }[item->kind];
}

static const struct item *read_alias(struct reader *reader)
{
	const char *name = (const char *)reader->event.data.alias.anchor;
	for (size_t i = reader->anchor_count; i-- > 0;) {
		const struct item *item = reader->anchors[i].item;
		if (strcmp(reader->anchors[i].name, name) == 0 && item != NULL)
			return weigh(reader, item->expanded) ? item : NULL;
	}
	return fault(reader, line_of(reader), "no anchor &%s ends before this alias", name);
}

static bool read_scalar(struct reader *reader, struct item *item)
{
	const char *text = (const char *)reader->event.data.scalar.value;
	size_t size = reader->event.data.scalar.length;
	if (strlen(text) != size)
		return fault(reader, item->line, "text cannot hold a NUL character");
	item->plain = reader->event.data.scalar.plain_implicit;
	item->kind = item->plain && text_is_null(text) ? ITEM_NULL : ITEM_TEXT;
	item->text = gale_strdup(text);
	return weigh(reader, size);
}

static bool has_open_parenthesis(const struct item *item)
{
	int open = 0;
	for (const char *at = item->kind == ITEM_TEXT && item->plain ? item->text : ""; *at; at++)
		open += (*at == '(') - (*at == ')');
	return open > 0;
}

// To YAML, {p99: quantile(bytes, 0.99)} has a second key, "0.99)". Nobody means that.
static bool mend_call(const struct item *collection, const struct item *piece)
{
	enum { MAX_MENDED = 4096 };
	if (!collection->plain || collection->count == 0 || !piece->plain)
		return false;
	struct item *before = (struct item *)collection->entries[collection->count - 1].value;
	if (!has_open_parenthesis(before) || strlen(before->text) > MAX_MENDED)
		return false;
	char *whole = gale_sprintf("%s, %s", before->text, piece->text);
	free(before->text);
	before->text = whole;
	return true;
}

static bool add_entry(struct reader *reader, struct item *map, struct entry entry)
{
	if (map->count == MAX_KEYS)
		return fault(reader, entry.key->line, "a map may have at most %d keys", MAX_KEYS);
	GALE_APPEND(map->entries, map->count, entry);
	return true;
}

// `<<: *other` adds the entries that the map does not have itself.
static bool merge(struct reader *reader, struct item *map, const struct item *others)
{
	bool several = others->kind == ITEM_LIST;
	for (size_t i = 0; i < (several ? others->count : 1); i++) {
		const struct item *other = several ? others->entries[i].value : others;
		if (other->kind != ITEM_MAP)
			return fault(reader, others->line, "expected a map to merge, found %s",
				     item_kind_name(other));
		for (size_t j = 0; j < other->count; j++)
			if (item_get(map, other->entries[j].key->text) == NULL &&
			    !add_entry(reader, map, other->entries[j]))
				return false;
	}
	return true;
}

// DOCUMENT_MAX_DEPTH bounds the recursion.

static const struct item *read_item(struct reader *reader, unsigned depth);

static bool read_list(struct reader *reader, struct item *list, unsigned depth)
{
	list->kind = ITEM_LIST;
	list->plain = reader->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
	while (advance(reader) && reader->event.type != YAML_SEQUENCE_END_EVENT) {
		const struct item *value = read_item(reader, depth + 1);
		if (value == NULL)
			return false;
		GALE_APPEND(list->entries, list->count, (struct entry){ NULL, value });
	}
	return reader->document->error == NULL;
}

static bool read_map(struct reader *reader, struct item *map, unsigned depth)
{
	map->kind = ITEM_MAP;
	map->plain = reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
	const struct item *merged = NULL;
	while (advance(reader) && reader->event.type != YAML_MAPPING_END_EVENT) {
		const struct item *key = read_item(reader, depth + 1);
		const struct item *value =
			key && advance(reader) ? read_item(reader, depth + 1) : NULL;
		if (value == NULL)
			return false;
		if (key->text == NULL)
			return fault(reader, key->line, "expected a name as key, found %s",
				     item_kind_name(key));
		if (value->kind == ITEM_NULL && mend_call(map, key))
			continue;
		bool merges = key->plain && strcmp(key->text, "<<") == 0;
		if (merges ? merged != NULL : item_get(map, key->text) != NULL)
			return fault(reader, key->line, "\"%s\" is given twice", key->text);
		if (merges)
			merged = value;
		else if (!add_entry(reader, map, (struct entry){ key, value }))
			return false;
	}
	return reader->document->error == NULL && (merged == NULL || merge(reader, map, merged));
}

// Reads the item that starts with the event in hand, and leaves its last event in hand.
static const struct item *read_item(struct reader *reader, unsigned depth)
{
	yaml_event_type_t type = reader->event.type;
	size_t line = line_of(reader), before = reader->expanded, anchor = reader->anchor_count;
	if (type == YAML_ALIAS_EVENT)
		return read_alias(reader);
	// Scalars, sequences and mappings all begin with these two members.
	const char *name = (const char *)reader->event.data.scalar.anchor;
	const char *tag = (const char *)reader->event.data.scalar.tag;
	if (depth == DOCUMENT_MAX_DEPTH)
		return fault(reader, line, "nested more than %d deep", DOCUMENT_MAX_DEPTH);
	if (tag != NULL && strncmp(tag, "tag:yaml.org,", strlen("tag:yaml.org,")) != 0)
		return fault(reader, line, "unknown tag %s; quote text that starts with \"!\"",
			     tag);
	if (name != NULL && anchor == DOCUMENT_MAX_ANCHORS)
		return fault(reader, line, "more than %d anchors", DOCUMENT_MAX_ANCHORS);
	bool anchored = name != NULL;
	if (anchored)
		GALE_APPEND(reader->anchors, reader->anchor_count,
			    (struct anchor){ gale_strdup(name) });

	struct item *item = gale_alloc(1, sizeof(*item));
	*item = (struct item){ .line = (unsigned)line, .older = reader->document->newest };
	reader->document->newest = item;
	bool read = type == YAML_SCALAR_EVENT           ? read_scalar(reader, item)
		    : type == YAML_SEQUENCE_START_EVENT ? read_list(reader, item, depth)
							: read_map(reader, item, depth);
	if (!read || !weigh(reader, ITEM_WEIGHT))
		return NULL;
	item->expanded = reader->expanded - before;
	if (anchored)
		reader->anchors[anchor].item = item;
	return item;
}

// Empty documents, as a stray `---` makes, are passed over.
static const struct item *read_stream(struct reader *reader)
{
	const struct item *root = NULL;
	while (advance(reader) && reader->event.type != YAML_STREAM_END_EVENT) {
		if (reader->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		const struct item *item = advance(reader) ? read_item(reader, 0) : NULL;
		if (item == NULL)
			return NULL;
		if (item->kind != ITEM_NULL && root != NULL)
			return fault(reader, item->line,
				     "a file holds one topology; here is a second");
		if (item->kind != ITEM_NULL)
			root = item;
	}
	return root && !reader->document->error ? root : fault(reader, 1, "the file is empty");
}

void document_parse(struct document *document, const char *bytes, size_t size)
{
	*document = (struct document){ 0 };
	struct reader reader = { .document = document, .bytes = bytes, .size = size };
	if (size > DOCUMENT_MAX_BYTES) {
		fault(&reader, 1, "a topology file may have at most %d MiB",
		      DOCUMENT_MAX_BYTES >> 20);
		return;
	}
	yaml_parser_initialize(&reader.parser);
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, size);
	document->root = read_stream(&reader);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	for (size_t i = 0; i < reader.anchor_count; i++)
		free(reader.anchors[i].name);
	free(reader.anchors);
}

void document_free(struct document *document)
{
	for (struct item *item = document->newest, *older; item != NULL; item = older) {
		older = item->older;
		free(item->entries);
		free(item->text);
		free(item);
	}
	free(document->error);
}

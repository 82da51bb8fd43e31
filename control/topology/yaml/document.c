// SPDX-License-Identifier: BSD-3-Clause
// Builds the tree from libyaml's events, because libyaml's own loader limits neither the depth nor
// the expansion of aliases.
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "control/topology/yaml/loader.h"
#include "dataplane/base/memory.h"

enum { ITEM_OVERHEAD = 64, MAX_KEYS = 4096 };

struct yaml_reader {
	struct loader *loader;
	yaml_parser_t parser;
	yaml_event_t event;
	const char *bytes;
	size_t size;
	struct yaml_anchor {
		const char *name;
		const struct yaml_item *item; // NULL until its end has been read
	} anchors[DOCUMENT_MAX_ANCHORS];
	size_t anchor_count;
	size_t expanded;
};

GALE_PRINTF(3, 4)
static void *refuse(struct yaml_reader *reader, size_t line, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	loader_refuse(reader->loader, &(struct yaml_item){ .line = (unsigned)line }, "%s", message);
	return NULL;
}

// Advice on the most likely cause of a syntax error on this line, or "".
static const char *syntax_hint(const struct yaml_reader *reader, size_t line)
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

static void refuse_syntax(struct yaml_reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	size_t line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR) {
		for (size_t i = 0; i < parser->problem_offset && i < reader->size; i++)
			line += reader->bytes[i] == '\n';
		refuse(reader, line, "%s; save the file as UTF-8 text", parser->problem);
	} else if (parser->context != NULL && parser->context_mark.line + 1 != line) {
		refuse(reader, line, "%s %s from line %zu%s", parser->problem, parser->context,
		       parser->context_mark.line + 1, syntax_hint(reader, line));
	} else {
		refuse(reader, line, "%s%s", parser->problem, syntax_hint(reader, line));
	}
}

static bool advance(struct yaml_reader *reader)
{
	yaml_event_delete(&reader->event);
	if (!yaml_parser_parse(&reader->parser, &reader->event))
		refuse_syntax(reader);
	return !loader_failed(reader->loader);
}

static size_t line_of(const struct yaml_reader *reader)
{
	return reader->event.start_mark.line + 1;
}

static bool count_expanded(struct yaml_reader *reader, size_t amount)
{
	reader->expanded += amount;
	return reader->expanded <= DOCUMENT_MAX_EXPANDED ||
	       refuse(reader, line_of(reader), "with its aliases expanded, the file passes %d MiB",
		      DOCUMENT_MAX_EXPANDED >> 20);
}

bool text_is_null(const char *text)
{
	return text[0] == '\0' || strcmp(text, "~") == 0 || strcmp(text, "null") == 0 ||
	       strcmp(text, "Null") == 0 || strcmp(text, "NULL") == 0;
}

const struct yaml_item *item_get(const struct yaml_item *map, const char *key)
{
	for (size_t i = 0; map->kind == ITEM_MAP && i < map->count; i++)
		if (strcmp(map->entries[i].key->text, key) == 0)
			return map->entries[i].value;
	return NULL;
}

const char *item_kind_name(const struct yaml_item *item)
{
	return (const char *const[]){ "nothing", "a single value", "a list", "a map" }[item->kind];
}

static const struct yaml_item *read_alias(struct yaml_reader *reader)
{
	const char *name = (const char *)reader->event.data.alias.anchor;
	for (size_t i = reader->anchor_count; i-- > 0;) {
		const struct yaml_item *item = reader->anchors[i].item;
		if (strcmp(reader->anchors[i].name, name) == 0 && item != NULL)
			return count_expanded(reader, item->expanded) ? item : NULL;
	}
	return refuse(reader, line_of(reader), "no anchor &%s ends before this alias", name);
}

static bool read_scalar(struct yaml_reader *reader, struct yaml_item *item)
{
	const char *text = (const char *)reader->event.data.scalar.value;
	size_t size = reader->event.data.scalar.length;
	if (strlen(text) != size)
		return refuse(reader, item->line, "text cannot hold a NUL character");
	item->plain = reader->event.data.scalar.plain_implicit;
	item->kind = item->plain && text_is_null(text) ? ITEM_NULL : ITEM_TEXT;
	item->text = topology_copy(reader->loader->topology, text);
	return count_expanded(reader, size);
}

static bool has_open_parenthesis(const struct yaml_item *item)
{
	int open = 0;
	for (const char *at = item->kind == ITEM_TEXT && item->plain ? item->text : ""; *at; at++)
		open += (*at == '(') - (*at == ')');
	return open > 0;
}

// To YAML, {p99: quantile(bytes, 0.99)} has a second key, "0.99)", without a value. Nobody means
// that, so such a key is joined to the value before it. Returns whether it was.
static bool rejoin_call(struct yaml_reader *reader, const struct yaml_item *map,
			const struct yaml_item *key)
{
	if (!map->plain || map->count == 0 || !key->plain)
		return false;
	struct yaml_item *before = (struct yaml_item *)map->entries[map->count - 1].value;
	if (!has_open_parenthesis(before) || !count_expanded(reader, strlen(before->text)))
		return false;
	GALE_AUTO_FREE char *whole = gale_sprintf("%s, %s", before->text, key->text);
	before->text = topology_copy(reader->loader->topology, whole);
	return true;
}

static bool add_entry(struct yaml_reader *reader, struct yaml_item *map, struct yaml_entry entry)
{
	if (map->count == MAX_KEYS)
		return refuse(reader, entry.key->line, "a map may have at most %d keys", MAX_KEYS);
	GALE_APPEND(map->entries, map->count, entry);
	return true;
}

// `<<: *other` adds the entries that the map does not have itself.
static bool merge(struct yaml_reader *reader, struct yaml_item *map, const struct yaml_item *others)
{
	for (size_t i = 0; i < item_count(others); i++) {
		const struct yaml_item *other = item_at(others, i);
		if (other->kind != ITEM_MAP)
			return refuse(reader, others->line, "expected a map to merge, found %s",
				      item_kind_name(other));
		for (size_t j = 0; j < other->count; j++)
			if (item_get(map, other->entries[j].key->text) == NULL &&
			    !add_entry(reader, map, other->entries[j]))
				return false;
	}
	return true;
}

// DOCUMENT_MAX_DEPTH bounds the recursion.
static const struct yaml_item *read_item(struct yaml_reader *reader, unsigned depth);

static bool read_list(struct yaml_reader *reader, struct yaml_item *list, unsigned depth)
{
	list->kind = ITEM_LIST;
	list->plain = reader->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
	while (advance(reader) && reader->event.type != YAML_SEQUENCE_END_EVENT) {
		const struct yaml_item *value = read_item(reader, depth + 1);
		if (value == NULL)
			return false;
		GALE_APPEND(list->entries, list->count, (struct yaml_entry){ NULL, value });
	}
	return !loader_failed(reader->loader);
}

static bool read_map(struct yaml_reader *reader, struct yaml_item *map, unsigned depth)
{
	map->kind = ITEM_MAP;
	map->plain = reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
	const struct yaml_item *merged = NULL;
	while (advance(reader) && reader->event.type != YAML_MAPPING_END_EVENT) {
		const struct yaml_item *key = read_item(reader, depth + 1);
		const struct yaml_item *value =
			key && advance(reader) ? read_item(reader, depth + 1) : NULL;
		if (value == NULL)
			return false;
		if (key->text == NULL)
			return refuse(reader, key->line, "expected a name as key, found %s",
				      item_kind_name(key));
		if (value->kind == ITEM_NULL && rejoin_call(reader, map, key))
			continue;
		bool merges = key->plain && strcmp(key->text, "<<") == 0;
		if (merges ? merged != NULL : item_get(map, key->text) != NULL)
			return refuse(reader, key->line, "\"%s\" is given twice", key->text);
		if (merges)
			merged = value;
		else if (!add_entry(reader, map, (struct yaml_entry){ key, value }))
			return false;
	}
	return !loader_failed(reader->loader) && (merged == NULL || merge(reader, map, merged));
}

// Reads the item that starts at the current event, and stops at the item's last event.
static const struct yaml_item *read_item(struct yaml_reader *reader, unsigned depth)
{
	yaml_event_type_t type = reader->event.type;
	size_t line = line_of(reader), before = reader->expanded, anchor = reader->anchor_count;
	if (type == YAML_ALIAS_EVENT)
		return read_alias(reader);
	// Scalars, sequences and mappings all begin with these two members.
	const char *name = (const char *)reader->event.data.scalar.anchor;
	const char *tag = (const char *)reader->event.data.scalar.tag;
	if (depth == DOCUMENT_MAX_DEPTH)
		return refuse(reader, line, "nested more than %d deep", DOCUMENT_MAX_DEPTH);
	if (tag != NULL && strncmp(tag, "tag:yaml.org,", strlen("tag:yaml.org,")) != 0)
		return refuse(reader, line, "unknown tag %s; quote text that starts with \"!\"",
			      tag);
	if (name != NULL && anchor == DOCUMENT_MAX_ANCHORS)
		return refuse(reader, line, "more than %d anchors", DOCUMENT_MAX_ANCHORS);
	gale_topology *topology = reader->loader->topology;
	const bool anchored = name != NULL;
	if (anchored)
		reader->anchors[reader->anchor_count++].name = topology_copy(topology, name);

	struct yaml_item *item = topology_alloc(topology, 1, sizeof(*item));
	item->line = (unsigned)line;
	bool read = type == YAML_SCALAR_EVENT           ? read_scalar(reader, item)
		    : type == YAML_SEQUENCE_START_EVENT ? read_list(reader, item, depth)
							: read_map(reader, item, depth);
	item->entries =
		loader_keep(reader->loader, item->entries, item->count * sizeof(*item->entries));
	if (!read || !count_expanded(reader, ITEM_OVERHEAD))
		return NULL;
	item->expanded = reader->expanded - before;
	if (anchored)
		reader->anchors[anchor].item = item;
	return item;
}

// Empty documents, such as a stray `---` makes, are skipped.
static const struct yaml_item *read_stream(struct yaml_reader *reader)
{
	const struct yaml_item *root = NULL;
	while (advance(reader) && reader->event.type != YAML_STREAM_END_EVENT) {
		if (reader->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		const struct yaml_item *item = advance(reader) ? read_item(reader, 0) : NULL;
		if (item == NULL)
			return NULL;
		if (item->kind != ITEM_NULL && root != NULL)
			return refuse(reader, item->line,
				      "a file holds one topology; here is a second");
		if (item->kind != ITEM_NULL)
			root = item;
	}
	return root && !loader_failed(reader->loader) ? root
						      : refuse(reader, 1, "the file is empty");
}

const struct yaml_item *document_parse(struct loader *loader, const char *bytes, size_t size)
{
	struct yaml_reader reader = { .loader = loader, .bytes = bytes, .size = size };
	if (size > DOCUMENT_MAX_BYTES)
		return refuse(&reader, 1, "a topology file may have at most %d MiB",
			      DOCUMENT_MAX_BYTES >> 20);
	yaml_parser_initialize(&reader.parser);
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, size);
	const struct yaml_item *root = read_stream(&reader);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	return root;
}

// SPDX-License-Identifier: BSD-3-Clause
// Turns the JSON in which cloud providers publish their ranges into a table. Each provider has its
// own structure, so this takes every string that is an address or a prefix, wherever it is. Its row
// has the plain members of the objects around it.
#include <jansson.h>

#include "address_cell.h"
#include "csv_layout.h"

// jansson cannot allocate from an account. These bound what it needs for an object or array, and
// for a member or element, besides their text.
enum { CONTAINER_COST = 384, ITEM_COST = 160 };

// An object around a value, and the member through which the value is reached.
struct json_scope {
	const struct json_scope *outer;
	json_t *object;
	const char *member;
};

struct json_table {
	struct lookup_table *table;
	json_t *columns; // an object, of which only the keys matter
	struct mapped_array text;
	bool writing; // the first pass only finds the columns
	bool one_document; // then the outermost object describes the file, not a row
};

static bool is_address(json_t *value)
{
	return json_is_string(value) &&
	       address_cell_is((gale_text){ json_string_value(value), json_string_length(value) });
}

static bool is_plain(json_t *value)
{
	return json_is_number(value) || json_is_boolean(value) || json_is_string(value);
}

static bool describes_rows(const struct json_table *json, const struct json_scope *scope)
{
	return scope->outer != NULL || !json->one_document;
}

static void write_cell(struct json_table *json, const char *text, char after)
{
	char *to = lookup_room(json->table, &json->text, 2 * strlen(text) + sizeof("\"\","));
	if (to == NULL)
		return;
	const size_t size = csv_write(to, 2 * strlen(text) + 2, text, strlen(text));
	to[size] = after;
	to[size + 1] = '\0';
	json->text.size += size + 1;
}

// Returns a new reference to the innermost member of this name. A list that is a member of the
// outermost object has nothing but its own name to tell it from the others.
static json_t *cell_of(const struct json_table *json, const struct json_scope *scope,
		       const char *name)
{
	if (scope != NULL && !describes_rows(json, scope))
		return strcmp(name, "list") == 0 ? json_string(scope->member) : NULL;
	for (; scope != NULL && describes_rows(json, scope); scope = scope->outer)
		if (is_plain(json_object_get(scope->object, name)))
			return json_incref(json_object_get(scope->object, name));
	return NULL;
}

static void write_row(struct json_table *json, const struct json_scope *scope, const char *prefix)
{
	write_cell(json, prefix, ',');
	const char *name;
	json_t *unused;
	json_object_foreach(json->columns, name, unused) {
		json_auto_t *cell = cell_of(json, scope, name);
		char number[GALE_SHOWN_MAX] = "";
		json_dumpb(json_is_string(cell) ? NULL : cell, number, sizeof(number) - 1,
			   JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
		write_cell(json, json_string_value(cell) ?: number, ',');
	}
	if (json->text.size > 0)
		json->text.data[json->text.size - 1] = '\n';
}

static void note_columns(struct json_table *json, const struct json_scope *scope)
{
	const char *name;
	json_t *value;
	if (scope != NULL && !describes_rows(json, scope))
		json_object_set_new(json->columns, "list", json_null());
	for (; scope != NULL && describes_rows(json, scope); scope = scope->outer) {
		json_object_foreach(scope->object, name, value) {
			if (is_plain(value) && strcmp(name, scope->member) != 0)
				json_object_set_new(json->columns, name, json_null());
		}
	}
	if (json_object_size(json->columns) >= CSV_MAX_COLUMNS)
		lookup_refuse(json->table, "more than %d columns", CSV_MAX_COLUMNS);
}

static void take_row(struct json_table *json, const struct json_scope *scope, const char *prefix)
{
	if (json->writing)
		write_row(json, scope, prefix);
	else
		note_columns(json, scope);
}

// Whether a member's name is a key. A single address that names a list of prefixes is their
// gateway.
static bool is_keyed_by_name(const char *name, json_t *member)
{
	const gale_text text = { name, strlen(name) };
	return address_cell_is(text) &&
	       !(address_cell_is_one(text) && is_address(json_array_get(member, 0)));
}

// Takes "PREFIX": VALUE. An object's members are the columns; anything else is the column "value".
static void take_named(struct json_table *json, const struct json_scope *outer, const char *prefix,
		       json_t *member)
{
	const struct json_scope document = { .member = "" };
	const size_t count = json_array_size(member);
	for (size_t i = 0; i < (count ?: 1); i++) {
		json_t *value = count > 0 ? json_array_get(member, i) : member;
		json_auto_t *object = json_is_object(value) ? json_incref(value)
							    : json_pack("{sO}", "value", value);
		take_row(json, &(struct json_scope){ outer ?: &document, object, "" }, prefix);
	}
}

// jansson limits the depth of a document, which bounds the recursion.
static void visit(struct json_table *json, const struct json_scope *scope, json_t *value)
{
	if (json->table->error != NULL)
		return;
	if (is_address(value))
		take_row(json, scope, json_string_value(value));
	for (size_t i = 0; i < json_array_size(value); i++)
		visit(json, scope, json_array_get(value, i));

	// An object's first address is its key. A later one, such as a next hop, is a column.
	struct json_scope inner = { scope, value };
	bool has_key = false;
	json_t *member;
	json_object_foreach(value, inner.member, member) {
		if (is_keyed_by_name(inner.member, member))
			take_named(json, scope, inner.member, member);
		else if (!has_key || !is_address(member))
			visit(json, &inner, member);
		has_key |= is_address(member);
	}
}

// Returns an array of the documents in a text, which may have one a line.
static json_t *load_documents(struct lookup_table *table, const char *start, const char *end)
{
	json_t *documents = json_array();
	for (const char *at = start; (at += strspn(at, " \t\r\n")) < end;) {
		json_error_t error;
		json_t *document =
			json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &error);
		if (json_array_append_new(documents, document) != 0) {
			for (table->line = (size_t)error.line; start < at; start++)
				table->line += *start == '\n';
			lookup_refuse(table, "broken JSON: %s", error.text);
			break;
		}
		at += error.position;
	}
	return documents;
}

bool csv_from_json(struct csv_reader *csv)
{
	struct lookup_table *table = csv->table;
	table->line = 0;
	while (csv_read_more(csv))
		continue;
	const char *start = csv->text.data + csv->next.offset,
		   *end = csv->text.data + csv->text.size;
	size_t cost = 4 * csv->text.size;
	for (const char *at = start; at < end; at++)
		cost += *at == '{' || *at == '[' ? CONTAINER_COST : *at == ',' ? ITEM_COST : 0;
	if (table->error != NULL || !lookup_charge(table, cost))
		return false;

	json_t *documents = load_documents(table, start, end),
	       *first = json_array_get(documents, 0);
	struct json_table json = { table, json_object(), { &table->account } };
	const char *name;
	json_t *member;
	json.one_document = json_array_size(documents) == 1 && json_is_object(first);
	json_object_foreach(first, name, member) {
		json.one_document &= !is_address(member);
	}
	visit(&json, NULL, documents);
	write_cell(&json, json_object_get(json.columns, "prefix") ? "key" : "prefix", ',');
	json_object_foreach(json.columns, name, member) {
		write_cell(&json, name, ',');
	}
	if (json.text.size > 0)
		json.text.data[json.text.size - 1] = '\n';
	json.writing = true;
	visit(&json, NULL, documents);
	json_decref(json.columns);
	json_decref(documents);
	gale_refund(&table->account, cost);

	mapped_array_free(&csv->text);
	csv->text = json.text;
	csv->next = (struct csv_position){ 0, 1 };
	csv->unnumbered = true;
	return table->error == NULL;
}

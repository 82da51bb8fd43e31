// SPDX-License-Identifier: BSD-3-Clause
// Builds a lookup's table from a sheet, and answers from it.
#include "directory.h"

#include <stdlib.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/prefix.h>
#include <gale/table.h>
#include <gale/value.h>

#define MAX_INDEX_BYTES ((size_t)2 << 30)

struct listed {
	uint32_t record, line;
};

struct directory {
	const struct directory_format *format;
	gale_account account;
	gale_table *keys; // of struct listed; kept only for exact matching
	gale_prefix_map *map; // for addresses
	gale_prefix *prefixes; // until the map is built
	gale_buffer records;
	size_t count;
	// Each text once, so that equal records are equal bytes, and the hot ones stay in the
	// cache.
	gale_table *known_texts; // of const char *
	char *texts;
	size_t texts_size;
};

static bool is_prefix(gale_text cell)
{
	const char *slash = memchr(cell.data, '/', cell.size);
	gale_ip ip;
	return gale_parse_value(GALE_IP, cell.data, slash ? (size_t)(slash - cell.data) : cell.size,
				&ip);
}

static size_t first_prefix(const struct sheet *sheet)
{
	size_t i = 0;
	while (i < sheet->cell_count && !is_prefix(sheet->cells[i]))
		i++;
	return i;
}

bool directory_key_column(struct sheet *sheet, const struct directory_format *format,
			  size_t *column)
{
	*column = 0;
	if (sheet->error != NULL)
		return false;
	if (format->key_kind == GALE_IP && first_prefix(sheet) < sheet->cell_count) {
		sheet_unread_header(sheet);
		return (sheet->cell_count == 1 && format->column_count == 0) ||
		       sheet_refuse(sheet, "expected a header that names the columns, found data");
	}
	if (format->key_column != NULL)
		return sheet_column(sheet, format->key_column, column);
	while (*column + 1 < sheet->name_count && sheet->names[*column][0] == '\0')
		++*column;
	if (format->key_kind == GALE_IP && sheet_next(sheet) &&
	    first_prefix(sheet) < sheet->cell_count)
		*column = first_prefix(sheet);
	sheet_unread_header(sheet);
	return sheet_next(sheet);
}

static bool refuse_cell(struct sheet *sheet, size_t column, const char *problem, const char *what)
{
	enum { SHOWN = 80 };
	gale_text cell = sheet->cells[column];
	gale_buffer shown = { 0 };
	gale_format_printable(&shown, cell.data, cell.size < SHOWN ? cell.size : SHOWN);
	sheet_refuse(sheet, "column %zu: %s%s, found \"%s\"", column + 1, problem, what,
		     gale_buffer_string(&shown));
	gale_buffer_free(&shown);
	return false;
}

static bool parse_cell(struct sheet *sheet, size_t column, gale_kind kind, void *value)
{
	gale_text cell = sheet->cells[column];
	// 12.000 is twelve to some spreadsheets, and twelve thousand to others.
	if (gale_kind_is_number(kind) && kind != GALE_DOUBLE && cell.size > 4 &&
	    memcmp(cell.data + cell.size - 4, ".000", 4) == 0)
		return refuse_cell(sheet, column, "expected ", "an integer without a point");
	return gale_parse_value(kind, cell.data, cell.size, value) ||
	       refuse_cell(sheet, column, "expected ", gale_kind_expects(kind));
}

static void keep_text(struct directory *directory, gale_text *text)
{
	void *value;
	gale_table_add(directory->known_texts, text, 0, 1, &value);
	const char **kept = value;
	if (*kept == NULL) {
		*kept = memcpy(directory->texts + directory->texts_size, text->data, text->size);
		directory->texts_size += text->size;
	}
	text->data = *kept;
}

static bool read_record(struct directory *directory, struct sheet *sheet, const size_t *places,
			char *record)
{
	const struct directory_format *format = directory->format;
	memcpy(record, format->defaults, format->record_size);
	for (size_t i = 0; i < format->column_count; i++) {
		const struct directory_column *column = &format->columns[i];
		if (sheet->cells[places[i]].size == 0 && column->has_default)
			continue;
		if (!parse_cell(sheet, places[i], column->kind, record + column->offset))
			return false;
		if (gale_kind_is_view(column->kind))
			keep_text(directory, (gale_text *)(record + column->offset));
	}
	return true;
}

union key {
	gale_prefix prefix;
	gale_text text;
	uint64_t word;
};

static bool read_key(const struct directory *directory, struct sheet *sheet, size_t column,
		     union key *key)
{
	gale_text cell = sheet->cells[column];
	if (directory->format->key_kind != GALE_IP)
		return parse_cell(sheet, column, directory->format->key_kind, key);
	const char *problem = gale_parse_prefix(cell.data, cell.size, &key->prefix);
	return problem == NULL || refuse_cell(sheet, column, problem, "");
}

// The last of `places` is the key's.
static bool read_row(struct directory *directory, struct sheet *sheet, const size_t *places)
{
	size_t columns = directory->format->column_count, size = directory->format->record_size;
	size_t filled = sheet->cell_count, needed = 0;
	while (sheet->cells[filled - 1].size == 0)
		filled--;
	for (size_t i = 0; i <= columns; i++)
		needed = places[i] >= needed ? places[i] + 1 : needed;
	if (sheet->cell_count < needed || filled > sheet->name_count)
		return sheet->row.data[0] == '#' ||
		       sheet_refuse(sheet, "expected %zu cells, as in the header, found %zu",
				    sheet->name_count, sheet->cell_count);
	if (directory->count == DIRECTORY_MAX_ROWS)
		return sheet_refuse(sheet, "a table may have at most %d rows", DIRECTORY_MAX_ROWS);

	union key key;
	char *record = gale_buffer_room(&directory->records, size);
	if (!read_key(directory, sheet, places[columns], &key) ||
	    !read_record(directory, sheet, places, record))
		return false;
	void *value;
	gale_table_add(directory->keys, &key, 0, 1, &value);
	struct listed *listed = value;
	if (listed->line != 0)
		return memcmp(directory->records.data + listed->record * size, record, size) == 0 ||
		       sheet_refuse(sheet, "line %u has the same key, with other values",
				    listed->line);
	*listed = (struct listed){ (uint32_t)directory->count, (uint32_t)sheet->line };
	directory->records.size += size;
	if (directory->format->key_kind == GALE_IP)
		GALE_APPEND(directory->prefixes, directory->count, key.prefix);
	else
		directory->count++;
	return true;
}

static struct directory *directory_new(const struct directory_format *format, size_t file_size)
{
	struct directory *directory = gale_alloc(1, sizeof(*directory));
	gale_kind kind = format->key_kind;
	size_t key_size = kind == GALE_IP           ? sizeof(gale_prefix)
			  : gale_kind_is_view(kind) ? GALE_TEXT_KEY
						    : gale_kind_size(kind);
	directory->format = format;
	directory->keys = gale_table_new_on(&directory->account, key_size, sizeof(struct listed));
	directory->known_texts =
		gale_table_new_on(&directory->account, GALE_TEXT_KEY, sizeof(const char *));
	directory->texts = gale_alloc(file_size + GALE_VIEW_PADDING, 1); // only touched as needed
	return directory;
}

static void finish(struct directory *directory, struct sheet *sheet)
{
	gale_table_free(directory->known_texts);
	directory->known_texts = NULL;
	if (directory->format->key_kind != GALE_IP)
		return;
	gale_table_free(directory->keys);
	directory->keys = NULL;
	directory->map = gale_prefix_map_new(directory->prefixes, (uint32_t)directory->count,
					     MAX_INDEX_BYTES);
	free(directory->prefixes);
	directory->prefixes = NULL;
	if (directory->map == NULL)
		sheet_refuse(sheet, "the index of these prefixes would pass %zu GiB",
			     MAX_INDEX_BYTES >> 30);
}

struct directory *directory_read(struct sheet *sheet, const struct directory_format *format)
{
	size_t places[GALE_MAX_FIELDS + 1];
	directory_key_column(sheet, format, &places[format->column_count]);
	for (size_t i = 0; i < format->column_count && sheet->error == NULL; i++)
		sheet_column(sheet, format->columns[i].name, &places[i]);
	if (sheet->error != NULL)
		return NULL;

	struct directory *directory = directory_new(format, sheet->text.size);
	if (gale_kind_is_view(format->key_kind))
		sheet->comment = "# "; // "#tag" may well be a key
	while (sheet_next(sheet) && read_row(directory, sheet, places))
		continue;
	if (sheet->error == NULL)
		finish(directory, sheet);
	if (sheet->error == NULL)
		return directory;
	directory_free(directory);
	return NULL;
}

void directory_free(struct directory *directory)
{
	if (directory == NULL)
		return;
	gale_table_free(directory->keys);
	gale_table_free(directory->known_texts);
	gale_prefix_map_free(directory->map);
	gale_buffer_free(&directory->records);
	free(directory->prefixes);
	free(directory->texts);
	free(directory);
}

size_t directory_rows(const struct directory *directory)
{
	return directory->count;
}

size_t directory_bytes(const struct directory *directory)
{
	return directory->records.size + directory->texts_size +
	       (directory->map ? gale_prefix_map_bytes(directory->map) : directory->account.used);
}

void directory_find(const struct directory *directory, const void *keys, size_t stride,
		    unsigned count, const void **records)
{
	const char *first = directory->records.data, *missing = directory->format->defaults;
	size_t size = directory->format->record_size;
	uint32_t found[GALE_BATCH_MAX];
	if (directory->map != NULL) {
		gale_prefix_map_find(directory->map, keys, stride, count, found);
	} else {
		void *values[GALE_BATCH_MAX];
		gale_table_find(directory->keys, keys, stride, count, values);
		for (unsigned i = 0; i < count; i++)
			found[i] =
				values[i] ? ((struct listed *)values[i])->record : GALE_NO_PREFIX;
	}
	for (unsigned i = 0; i < count; i++) {
		// Indexed, since a branch on hit or miss is a coin toss.
		const uintptr_t choices[] = { (uintptr_t)first + found[i] * size,
					      (uintptr_t)missing };
		records[i] = (const void *)choices[found[i] == GALE_NO_PREFIX];
		__builtin_prefetch(records[i]);
	}
}

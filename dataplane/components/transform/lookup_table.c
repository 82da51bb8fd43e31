// SPDX-License-Identifier: BSD-3-Clause
// Builds the lookup bolt's table from a CSV file, and finds keys in it.
#include "lookup_table.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/value.h>

#define MAX_INDEX_BYTES ((size_t)2 << 30)

// The value of a key in `keys`.
struct lookup_entry {
	uint32_t record, line;
};

// What is needed only while a table is being read.
struct lookup_builder {
	struct lookup_table *table;
	struct csv_reader *csv;
	size_t key_column, columns[GALE_MAX_FIELDS]; // in the file; by the format's columns
	gale_prefix *prefixes; // by record
	// Each text is stored once, so equal records are equal bytes and common texts stay in
	// cache.
	gale_table *known_texts; // from a text to its stored copy
	size_t texts_size;
};

static bool is_prefix(gale_text cell)
{
	const char *slash = memchr(cell.data, '/', cell.size);
	gale_ip ip;
	return gale_parse_value(GALE_IP, cell.data, slash ? (size_t)(slash - cell.data) : cell.size,
				&ip);
}

// The first column of the current row that holds an address, or the number of cells.
static size_t first_prefix(const struct csv_reader *csv)
{
	size_t i = 0;
	while (i < csv->cell_count && !is_prefix(csv->cells[i]))
		i++;
	return i;
}

bool lookup_table_key_column(struct csv_reader *csv, const struct lookup_format *format,
			     size_t *column)
{
	*column = 0;
	if (csv->error != NULL)
		return false;
	if (format->key_kind == GALE_IP && first_prefix(csv) < csv->cell_count) {
		csv->next = csv->header;
		return (csv->cell_count == 1 && format->column_count == 0) ||
		       csv_reader_refuse(csv,
					 "expected a header that names the columns, found data");
	}
	if (format->key_column != NULL)
		return csv_reader_column(csv, format->key_column, column);
	while (*column + 1 < csv->name_count && csv->names[*column][0] == '\0')
		++*column;
	if (format->key_kind == GALE_IP && csv_reader_next(csv) &&
	    first_prefix(csv) < csv->cell_count)
		*column = first_prefix(csv);
	csv->next = csv->header;
	return csv_reader_next(csv);
}

static bool refuse_cell(struct csv_reader *csv, size_t column, const char *problem,
			const char *what)
{
	enum { SHOWN = 80 };
	gale_text cell = csv->cells[column];
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, cell.data, cell.size < SHOWN ? cell.size : SHOWN);
	csv_reader_refuse(csv, "column %zu: %s%s, found \"%s\"", column + 1, problem, what,
			  gale_buffer_string(&shown));
	return false;
}

static bool parse_cell(struct csv_reader *csv, size_t column, gale_kind kind, void *value)
{
	gale_text cell = csv->cells[column];
	// 12.000 is twelve to some spreadsheets, and twelve thousand to others.
	if (gale_kind_is_number(kind) && kind != GALE_DOUBLE && cell.size > 4 &&
	    memcmp(cell.data + cell.size - 4, ".000", 4) == 0)
		return refuse_cell(csv, column, "expected ", "an integer without a point");
	return gale_parse_value(kind, cell.data, cell.size, value) ||
	       refuse_cell(csv, column, "expected ", gale_kind_expects(kind));
}

static void keep_text(struct lookup_builder *builder, gale_text *text)
{
	void *value;
	gale_table_add(builder->known_texts, text, 0, 1, &value);
	const char **kept = value;
	if (*kept == NULL) {
		*kept = memcpy(builder->table->texts + builder->texts_size, text->data, text->size);
		builder->texts_size += text->size;
	}
	text->data = *kept;
}

static bool read_record(struct lookup_builder *builder, char *record)
{
	const struct lookup_format *format = builder->table->format;
	memcpy(record, format->defaults, format->record_size);
	for (size_t i = 0; i < format->column_count; i++) {
		const struct lookup_column *column = &format->columns[i];
		if (builder->csv->cells[builder->columns[i]].size == 0 && column->has_default)
			continue;
		if (!parse_cell(builder->csv, builder->columns[i], column->kind,
				record + column->offset))
			return false;
		if (gale_kind_is_view(column->kind))
			keep_text(builder, (gale_text *)(record + column->offset));
	}
	return true;
}

static bool read_key(struct csv_reader *csv, size_t column, gale_kind kind, void *key)
{
	if (kind != GALE_IP)
		return parse_cell(csv, column, kind, key);
	const char *problem =
		gale_parse_prefix(csv->cells[column].data, csv->cells[column].size, key);
	return problem == NULL || refuse_cell(csv, column, problem, "");
}

static bool read_row(struct lookup_builder *builder)
{
	struct lookup_table *table = builder->table;
	struct csv_reader *csv = builder->csv;
	const struct lookup_format *format = table->format;
	size_t filled = csv->cell_count, last = builder->key_column, size = format->record_size;
	while (csv->cells[filled - 1].size == 0)
		filled--;
	for (size_t i = 0; i < format->column_count; i++)
		last = MAX(last, builder->columns[i]);
	if (last >= csv->cell_count || filled > csv->name_count)
		return csv->row.data[0] == '#' ||
		       csv_reader_refuse(csv, "expected %zu cells, as in the header, found %zu",
					 csv->name_count, csv->cell_count);
	if (table->rows == LOOKUP_MAX_ROWS)
		return csv_reader_refuse(csv, "a table may have at most %d rows", LOOKUP_MAX_ROWS);

	union {
		gale_prefix prefix;
		gale_text text; // as large and as aligned as any other kind
	} key;
	char *record = gale_buffer_room(&table->records, size);
	if (!read_key(csv, builder->key_column, format->key_kind, &key) ||
	    !read_record(builder, record))
		return false;
	void *value;
	gale_table_add(table->keys, &key, 0, 1, &value);
	struct lookup_entry *entry = value;
	if (entry->line != 0)
		return memcmp(table->records.data + entry->record * size, record, size) == 0 ||
		       csv_reader_refuse(csv, "line %u has the same key, with other values",
					 entry->line);
	*entry = (struct lookup_entry){ (uint32_t)table->rows, (uint32_t)csv->line };
	table->records.size += size;
	if (format->key_kind == GALE_IP)
		GALE_APPEND(builder->prefixes, table->rows, key.prefix);
	else
		table->rows++;
	return true;
}

struct lookup_table *lookup_table_read(struct csv_reader *csv, const struct lookup_format *format)
{
	struct lookup_builder builder = { .csv = csv };
	lookup_table_key_column(csv, format, &builder.key_column);
	for (size_t i = 0; i < format->column_count && csv->error == NULL; i++)
		csv_reader_column(csv, format->columns[i].name, &builder.columns[i]);

	const gale_kind kind = format->key_kind;
	const size_t key_size = kind == GALE_IP           ? sizeof(gale_prefix)
				: gale_kind_is_view(kind) ? GALE_TEXT_KEY
							  : gale_kind_size(kind);
	struct lookup_table *table = builder.table = gale_alloc(1, sizeof(*table));
	table->format = format;
	table->keys = gale_table_new_on(&table->account, key_size, sizeof(struct lookup_entry));
	// This is room for the worst case. Pages that are never written take no memory.
	table->texts = gale_alloc(csv->text.size + GALE_VIEW_PADDING, 1);
	builder.known_texts = gale_table_new_on(&table->account, GALE_TEXT_KEY, sizeof(char *));
	if (gale_kind_is_view(kind))
		csv->comment = "# "; // "#tag" may well be a key
	while (csv_reader_next(csv) && read_row(&builder))
		continue;
	gale_table_free(builder.known_texts);

	if (kind == GALE_IP && csv->error == NULL) {
		gale_table_free(table->keys); // it only served to find repeated prefixes
		table->keys = NULL;
		table->map = gale_prefix_map_new(builder.prefixes, (uint32_t)table->rows,
						 MAX_INDEX_BYTES);
		if (table->map == NULL)
			csv_reader_refuse(csv, "the index of these prefixes would pass %zu GiB",
					  MAX_INDEX_BYTES >> 30);
	}
	free(builder.prefixes);
	table->bytes = table->records.size + builder.texts_size +
		       (table->map ? gale_prefix_map_bytes(table->map) : table->account.used);
	if (csv->error == NULL)
		return table;
	lookup_table_free(table);
	return NULL;
}

void lookup_table_free(struct lookup_table *table)
{
	if (table == NULL)
		return;
	gale_table_free(table->keys);
	gale_prefix_map_free(table->map);
	gale_buffer_free(&table->records);
	free(table->texts);
	free(table);
}

void lookup_table_find(const struct lookup_table *table, const void *keys, size_t stride,
		       unsigned count, const void **records)
{
	const char *first = table->records.data, *missing = table->format->defaults;
	size_t size = table->format->record_size;
	uint32_t found[GALE_BATCH_MAX];
	if (table->map != NULL) {
		gale_prefix_map_find(table->map, keys, stride, count, found);
	} else {
		void *values[GALE_BATCH_MAX];
		gale_table_find(table->keys, keys, stride, count, values);
		for (unsigned i = 0; i < count; i++)
			found[i] = values[i] ? ((struct lookup_entry *)values[i])->record
					     : GALE_NO_PREFIX;
	}
	for (unsigned i = 0; i < count; i++) {
		// An index makes the choice, because a branch on hit or miss would often be
		// mispredicted.
		const uintptr_t choices[] = { (uintptr_t)first + found[i] * size,
					      (uintptr_t)missing };
		records[i] = (const void *)choices[found[i] == GALE_NO_PREFIX];
		__builtin_prefetch(records[i]);
	}
}

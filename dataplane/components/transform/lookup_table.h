// SPDX-License-Identifier: BSD-3-Clause
// The lookup bolt's table in memory: records found by longest prefix, or by exact key. It never
// changes once it is built, so every lcore reads the same one.
#pragma once

#include <gale/prefix.h>
#include <gale/table.h>

#include "csv_reader.h"

enum { LOOKUP_MAX_ROWS = 1 << 24 };

struct lookup_column {
	const char *name; // in the file
	gale_kind kind;
	uint32_t offset; // in a record
	bool has_default; // if so, an empty cell gets the default too
};

struct lookup_format {
	const char *key_column; // NULL for the first, or the first with an address
	gale_kind key_kind;
	const struct lookup_column *columns;
	size_t column_count;
	const void *defaults; // the record for a key that is not in the table
	size_t record_size;
};

struct lookup_table {
	const struct lookup_format *format;
	size_t rows, bytes;
	gale_buffer records;
	char *texts; // what the text fields of the records point to
	gale_prefix_map *map; // the index for addresses
	gale_table *keys; // the index for all other keys
	gale_account account; // of `keys`
};

// Finds the key's column. If the file is a bare list without a header, its first line is read
// again.
bool lookup_table_key_column(struct csv_reader *csv, const struct lookup_format *format,
			     size_t *column);

// Returns NULL with the cause in the reader's `error`.
struct lookup_table *lookup_table_read(struct csv_reader *csv, const struct lookup_format *format);
void lookup_table_free(struct lookup_table *table);

// Finds the record for each of a batch of keys. A miss gives the pointer `format->defaults`.
void lookup_table_find(const struct lookup_table *table, const void *keys, size_t stride,
		       unsigned count, const void **records);

// SPDX-License-Identifier: BSD-3-Clause
// A lookup's table in memory: records by longest prefix, or by exact key. It never changes once it
// is built, so every lcore reads the same one.
#pragma once

#include "sheet.h"

enum { DIRECTORY_MAX_ROWS = 1 << 24 };

struct directory_column {
	const char *name; // in the file
	gale_kind kind;
	uint32_t offset; // in a record
	bool has_default; // which then also stands for an empty cell
};

struct directory_format {
	const char *key_column; // NULL for the first, or the first with an address
	gale_kind key_kind;
	const struct directory_column *columns;
	size_t column_count;
	const void *defaults; // a record
	size_t record_size;
};

struct directory;

// Finds the key's column, and steps back if the sheet is a bare list without a header.
bool directory_key_column(struct sheet *sheet, const struct directory_format *format,
			  size_t *column);

// NULL, with the cause in the sheet.
struct directory *directory_read(struct sheet *sheet, const struct directory_format *format);
void directory_free(struct directory *directory);
size_t directory_rows(const struct directory *directory);
size_t directory_bytes(const struct directory *directory);

// The record of each of a batch of keys, or the format's `defaults` itself.
void directory_find(const struct directory *directory, const void *keys, size_t stride,
		    unsigned count, const void **records);

// SPDX-License-Identifier: BSD-3-Clause
// The lookup bolt's table in memory: records found by the narrowest range of addresses, or by exact
// key. One thread loads it from a source, which is a text file or a MaxMind database. After that it
// never changes, so every lcore reads the same one. All that loading needs is charged to its
// account.
#pragma once

#include <gale/option.h>
#include <gale/prefix.h>
#include <gale/table.h>
#include <gale/time_reader.h>

#include "mapped_array.h"

enum { LOOKUP_MAX_ROWS = 1 << 24 };

// The choices of the options `layout`, `repeats` and `decimal`.
enum lookup_layout { LAYOUT_AUTO, LAYOUT_PREFIX, LAYOUT_RANGE, LAYOUT_MASK, LAYOUT_COUNT };
enum lookup_repeats { REPEATS_AUTO, REPEATS_REFUSE, REPEATS_FIRST, REPEATS_LAST, REPEATS_JOIN };
enum lookup_decimal { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA };

struct lookup_column {
	const char *name; // in the file
	gale_kind kind;
	uint32_t offset; // in a record
};

// What the bolt's options say about the file, and about the records that are made from it.
struct lookup_format {
	const char *file, *key, *column, *second_column, *separator, *comment;
	gale_list columns; // names for those of a file without a header
	int layout, repeats, decimal;

	gale_kind key_kind;
	const gale_time_format *times;
	gale_list wanted; // the columns that the option `add` names
	const struct lookup_column *added;
	size_t added_count;
	const void *defaults; // the record for a key that is not in the table
	size_t record_size;
};

struct lookup_table {
	const struct lookup_format *format;
	gale_account account;
	size_t rows;
	struct mapped_array records;
	uint32_t missing; // the index of a last record, which has the defaults
	gale_arena texts; // what the text fields of the records point to
	gale_prefix_map *map; // the index for addresses
	gale_table *keys; // the index for all other keys, with a lookup_entry for each
	char keys_from[96]; // where in the file the keys are, for a message

	// These are for loading.
	char *error; // the first one, with its file and line
	char *warning; // the first one, likewise
	size_t line; // that is being read, or 0
	struct mapped_array ranges; // of gale_ip_range, whose value is a record's index
	gale_table *known_texts; // from a text to its stored copy
	char *text_room;
	size_t text_room_size, text_chunk_size;
};

struct lookup_entry {
	uint32_t record, line;
};

// A kind of file. After any call, the table's `error` says whether it failed.
struct lookup_source {
	void *(*open)(struct lookup_table *table); // returns a handle even if it fails
	// Returns the name of the nth column that is added by default, or NULL after the last.
	const char *(*default_column)(void *handle, size_t index);
	gale_kind (*kind_of)(void *handle, const char *column);
	void (*read)(void *handle); // fills the table, once the format has its added columns
	void (*close)(void *handle);
};

extern const struct lookup_source lookup_csv, lookup_mmdb;

bool lookup_is_mmdb(const char *path);

struct lookup_table *lookup_table_new(const struct lookup_format *format, gale_account account);
void lookup_table_free(struct lookup_table *table);

// Builds the index, after the source has been read and closed. Returns false after any error.
bool lookup_table_finish(struct lookup_table *table);

// Finds the index of the record for each of a batch of keys, and returns how many had one. The
// others get `missing`.
unsigned lookup_table_find(const struct lookup_table *table, const void *keys, size_t stride,
			   unsigned count, uint32_t *found);

// The rest is for sources. Each returns false or NULL once it has recorded an error.

bool lookup_refuse(struct lookup_table *table, const char *format, ...) GALE_PRINTF(2, 3);
void lookup_warn(struct lookup_table *table, const char *format, ...) GALE_PRINTF(2, 3);
bool lookup_refuse_memory(struct lookup_table *table);
bool lookup_charge(struct lookup_table *table, size_t bytes);
void *lookup_room(struct lookup_table *table, struct mapped_array *array, size_t more);
void *lookup_find_or_add(struct lookup_table *table, gale_table *index, const void *key);

// Returns room for the next record, filled with the defaults. Add its size to `records` to keep it.
char *lookup_next_record(struct lookup_table *table);

// Points a padded text at a copy that lives as long as the table. Each text is stored once, so
// equal records are equal bytes and common texts stay in the cache.
bool lookup_keep_text(struct lookup_table *table, gale_text *text);

bool lookup_add_range(struct lookup_table *table, const gale_ip_range *range);

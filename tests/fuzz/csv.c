// SPDX-License-Identifier: BSD-3-Clause
// Any file either becomes a lookup's table, or gets a message.
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/components/transform/lookup_table.h"

struct record {
	gale_text name;
	uint64_t number;
};

static void read_with(const char *path, gale_kind key_kind, size_t column_count)
{
	static const struct lookup_column columns[] = {
		{ "name", GALE_TEXT, offsetof(struct record, name) },
		{ "number", GALE_U64, offsetof(struct record, number), true },
	};
	static const struct record defaults;
	static const gale_ip key;
	struct lookup_format format = { NULL,         key_kind,  columns,
					column_count, &defaults, sizeof(defaults) };
	struct csv_reader *csv = csv_reader_open(
		path, (gale_list){ .items = &columns[0].name, .count = column_count > 0 });
	struct lookup_table *table = lookup_table_read(csv, &format);
	assert((table == NULL) != (csv->error == NULL));
	const void *record;
	if (table != NULL && key_kind != GALE_TEXT)
		lookup_table_find(table, &key, 0, 1, &record);
	lookup_table_free(table);
	csv_reader_close(csv);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int file = memfd_create("table", 0);
	const ssize_t written = write(file, data, size);
	assert(written == (ssize_t)size);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	read_with(path, GALE_IP, 2);
	read_with(path, GALE_IP, 0);
	read_with(path, GALE_TEXT, 1);
	read_with(path, GALE_U16, 2);
	close(file);
	return 0;
}

// SPDX-License-Identifier: BSD-3-Clause
// Any file either becomes a lookup's table, or gets a message.
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/components/transform/lookup_table.h"

struct record {
	gale_text name;
	double number;
};

static void read_with(const char *path, gale_kind key_kind, size_t column_count)
{
	static const struct lookup_column columns[] = {
		{ "name", GALE_TEXT, offsetof(struct record, name) },
		{ "column_2", GALE_DOUBLE, offsetof(struct record, number) },
	};
	static const struct record defaults;
	static const gale_ip key;
	const struct lookup_format format = {
		.file = path,
		.key = "key",
		.key_kind = key_kind,
		.wanted = { .items = &columns[0].name, .count = column_count > 1 },
		.added = columns + GALE_COUNT(columns) - column_count,
		.added_count = column_count,
		.defaults = &defaults,
		.record_size = sizeof(defaults),
	};
	struct lookup_table *table = lookup_table_new(&format, (gale_account){ .limit = 64 << 20 });
	const struct lookup_source *source = lookup_is_mmdb(path) ? &lookup_mmdb : &lookup_csv;
	void *handle = source->open(table);
	if (table->error == NULL)
		source->default_column(handle, 0);
	if (table->error == NULL)
		source->read(handle);
	source->close(handle);
	uint32_t record;
	if (lookup_table_finish(table) && key_kind != GALE_TEXT)
		lookup_table_find(table, &key, 0, 1, &record);
	lookup_table_free(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int file = memfd_create("table", 0);
	const ssize_t written = write(file, data, size);
	assert(written == (ssize_t)size);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	read_with(path, GALE_IP, 2);
	read_with(path, GALE_IP, 1);
	read_with(path, GALE_IP, 0);
	read_with(path, GALE_TEXT, 1);
	read_with(path, GALE_U16, 2);
	close(file);
	return 0;
}

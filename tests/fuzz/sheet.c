// SPDX-License-Identifier: BSD-3-Clause
// Any file either becomes a lookup's table, or gets a message.
#include <assert.h>

#include "dataplane/components/transform/directory.h"

struct record {
	gale_text name;
	uint64_t number;
};

static void read_with(const uint8_t *data, size_t size, gale_kind key_kind, size_t column_count)
{
	static const struct directory_column columns[] = {
		{ "name", GALE_TEXT, offsetof(struct record, name) },
		{ "number", GALE_U64, offsetof(struct record, number), true },
	};
	static const struct record defaults;
	static const gale_ip key;
	struct directory_format format = { NULL,         key_kind,  columns,
					   column_count, &defaults, sizeof(defaults) };
	gale_buffer text = { 0 };
	gale_buffer_add(&text, data, size);
	struct sheet *sheet = sheet_of(
		"file", text, (gale_list){ .items = &columns[0].name, .count = column_count > 0 });
	struct directory *directory = directory_read(sheet, &format);
	assert((directory == NULL) != (sheet->error == NULL));
	const void *record;
	if (directory != NULL && key_kind != GALE_TEXT)
		directory_find(directory, &key, 0, 1, &record);
	directory_free(directory);
	sheet_close(sheet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_with(data, size, GALE_IP, 2);
	read_with(data, size, GALE_IP, 0);
	read_with(data, size, GALE_TEXT, 1);
	read_with(data, size, GALE_U16, 2);
	return 0;
}

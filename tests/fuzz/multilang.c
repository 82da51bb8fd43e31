// SPDX-License-Identifier: BSD-3-Clause
// Whatever a child says is read or refused, and in the same way however the pipe cuts it.
#include <assert.h>
#include <sys/param.h>

#include "dataplane/plugins/multilang/protocol.h"

struct row {
	gale_text text;
	int64_t number;
	gale_bytes bytes;
	gale_ip address;
};

static const gale_schema schema = GALE_FIELDS(struct row, text, number, bytes, address);

// Returns a digest of the commands and tuples.
static uint64_t converse(const uint8_t *data, size_t size, size_t piece)
{
	struct multilang_reader reader = { 0 };
	uint64_t digest = 0;
	enum multilang_command command = MULTILANG_NONE;
	for (size_t fed = 0;
	     command != MULTILANG_BAD && (fed < size || command != MULTILANG_NONE);) {
		if (command == MULTILANG_NONE) {
			multilang_compact(&reader);
			gale_buffer_add(&reader.input, data + fed, MIN(piece, size - fed));
			fed += MIN(piece, size - fed);
		}
		struct multilang_message message;
		command = multilang_read(&reader, &message);
		if (command != MULTILANG_NONE)
			digest = digest * 31 + command;
		assert(command != MULTILANG_BAD || reader.fault[0]);
		struct row row;
		if (command == MULTILANG_EMIT &&
		    multilang_fill_row(&reader, message.values, &schema, &row))
			digest += row.text.size + row.bytes.size + (uint64_t)row.number +
				  (row.text.size ? (uint8_t)row.text.data[row.text.size - 1] : 0);
		json_decref(message.root);
	}
	gale_buffer_free(&reader.input);
	return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	assert(converse(data, size, size) == converse(data, size, 1 + size % 7));
	return 0;
}

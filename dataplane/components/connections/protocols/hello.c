// SPDX-License-Identifier: BSD-3-Clause
// The wire format of ClientHello and ServerHello.
#include "hello.h"

enum {
	RANDOM_SIZE = 32,
	HOST_NAME = 0,
	EXTENSION_GROUPS = 10,
	EXTENSION_POINT_FORMATS = 11,
	EXTENSION_SIGNATURE_ALGORITHMS = 13,
	EXTENSION_VERSIONS = 43,
};

static void read_server_name(struct wire_cursor data, struct tls_hello *hello)
{
	hello->has_server_name = true;
	for (struct wire_cursor list = cursor_vector(&data, 2);
	     list.size && !hello->server_name.size;) {
		const bool is_host = cursor_number(&list, 1) == HOST_NAME;
		const struct wire_cursor name = cursor_vector(&list, 2);
		if (is_host && !name.failed)
			hello->server_name = cursor_text(name);
	}
}

static void read_versions(struct wire_cursor list, struct tls_hello *hello)
{
	uint16_t highest = 0;
	while (list.size) {
		const uint16_t version = (uint16_t)cursor_number(&list, 2);
		// The drafts of TLS 1.3 have higher numbers than the standard that followed them.
		if (!is_grease(version) && highest != TLS_1_3)
			highest = version == TLS_1_3 ? version : MAX(highest, version);
	}
	hello->version = highest ?: hello->version;
}

void hello_read(gale_bytes message, bool until_name, struct tls_hello *hello)
{
	struct wire_cursor whole = cursor_over(message);
	const bool of_client = cursor_number(&whole, 1) == HELLO_OF_CLIENT;
	struct wire_cursor body = cursor_vector(&whole, 3);
	*hello = (struct tls_hello){ .complete = !whole.failed };
	// From here on, a cursor fails only where it meets the end of what there is.
	body.failed = false;
	hello->version = hello->legacy_version = (uint16_t)cursor_number(&body, 2);
	cursor_take(&body, RANDOM_SIZE);
	cursor_vector(&body, 1); // the session id
	hello->ciphers = of_client ? cursor_vector(&body, 2) : cursor_take(&body, 2);
	cursor_take(&body, of_client ? cursor_number(&body, 1) : 1); // compression
	if (body.size)
		hello->extensions = cursor_vector(&body, 2);
	hello->extensions.failed = false;

	struct wire_cursor extensions = hello->extensions;
	while (extensions.size && !(until_name && hello->server_name.size)) {
		const uint16_t type = (uint16_t)cursor_number(&extensions, 2);
		struct wire_cursor data = cursor_vector(&extensions, 2);
		if (data.failed)
			break;
		if (type == EXTENSION_SERVER_NAME)
			read_server_name(data, hello);
		else if (type == EXTENSION_VERSIONS)
			read_versions(of_client ? cursor_vector(&data, 1) : data, hello);
		else if (type == EXTENSION_ALPN)
			hello->alpn = cursor_vector(&data, 2);
		else if (type == EXTENSION_GROUPS)
			hello->groups = cursor_vector(&data, 2);
		else if (type == EXTENSION_POINT_FORMATS)
			hello->point_formats = cursor_vector(&data, 1);
		else if (type == EXTENSION_SIGNATURE_ALGORITHMS)
			hello->signature_algorithms = cursor_vector(&data, 2);
	}
	hello->valid = hello->complete && !body.failed && !extensions.failed;
}

// SPDX-License-Identifier: BSD-3-Clause
// Reads DNS messages (RFC 1035), which may be cut short. glibc's ns_initparse refuses those.
#pragma once

#include "cursor.h"

enum { DNS_HEADER_SIZE = 12, DNS_NAME_MAX = 255 };

struct dns_message {
	gale_bytes bytes;
	uint16_t id;
	bool is_response;
	uint8_t code;
	uint16_t questions, answers;
	// The first question's or, in a message without one, the first answer's. The name is in
	// lower case, and empty if it could not be read.
	uint16_t type;
	uint8_t name_size;
	char name[DNS_NAME_MAX];
};

// Tells DNS from other bytes. `size` is that of the whole message, or SIZE_MAX if it is not known,
// and `data` may be only its start.
enum protocol_match dns_message_match(gale_bytes data, size_t size);

// Returns false if not even the header is there.
bool dns_message_read(gale_bytes data, struct dns_message *message);

// Appends the records of the answer section, with commas between them, until `out` has `limit`
// bytes. Returns false if any are left out, for that reason or because the message lacks them.
bool dns_format_answers(const struct dns_message *message, gale_buffer *out, size_t limit);

// These return a mnemonic, or write one such as TYPE999 to `spare`.
typedef char dns_mnemonic[sizeof("RCODE65535")];
gale_text dns_type_name(uint16_t type, dns_mnemonic spare);
gale_text dns_code_name(uint8_t code, dns_mnemonic spare);

// SPDX-License-Identifier: BSD-3-Clause
// Reads the head of an HTTP/1 request or response (RFC 9112), or as much of it as there is.
#pragma once

#include "cursor.h"

struct http_head {
	size_t size; // with the empty line that ends it; 0 if that has not come
	gale_text method, target, host, user_agent;
	bool headerless; // a request of HTTP/0.9, whose response has no head
	uint16_t status;
	enum { BODY_UNSPECIFIED, BODY_OF_LENGTH, BODY_CHUNKED, BODY_OF_UNKNOWN_LENGTH } body;
	uint64_t length;
};

// Says whose head `data` begins with. Only if it is a client's or a server's is `head` filled.
// With `cut`, no more bytes will come.
enum protocol_match http_head_read(gale_bytes data, bool cut, struct http_head *head);

// Takes a line from `rest`, and gives it without its ending. Returns false if it has none yet.
bool http_take_line(gale_text *rest, gale_text *line);

// Reads digits of base 10 or 16 from the start of `text`. Returns how many, or 0 if too many.
size_t http_read_number(gale_text text, unsigned base, uint64_t *number);

bool http_text_is(gale_text text, const char *word); // whatever the case
gale_text http_host_without_port(gale_text host);

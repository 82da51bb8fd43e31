// SPDX-License-Identifier: BSD-3-Clause
// Decides who may see results over HTTP. They hold addresses and text from the wire, so they are
// more private than statistics. With a token, only requests that carry it get them. Without one,
// only a server on loopback gives them out, and only to requests that look as if they began here.
#pragma once

#include <gale/net.h>

#define WEB_TOKEN_VARIABLE "GALE_HTTP_TOKEN"

struct web_access {
	bool on_loopback, has_token;
	unsigned char token_digest[32];
};

// Reads the token from the environment. Returns NULL, or what is wrong with it.
const char *web_access_init(struct web_access *access, const gale_address *bound);

// Returns NULL if the request may see results, else a sentence that says what is needed.
const char *web_access_refusal(const struct web_access *access, struct evhttp_request *request);

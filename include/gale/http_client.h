// SPDX-License-Identifier: BSD-3-Clause
// An HTTP client that makes one request at a time, and blocks until it has the response. It keeps
// its connection for as long as requests succeed. The thread must block or ignore SIGPIPE; I/O
// threads block it.
#pragma once

#include <gale/net.h>
#include <gale/option.h>
#include <gale/schema.h>

typedef struct gale_http_client gale_http_client;

// `url` names the server, and must outlive the client. For `ca_file`, see gale_http_connect. NULL,
// and errno, on failure. gale_http_client_free accepts that.
GALE_API gale_http_client *gale_http_client_new(const gale_url *url, const char *ca_file);
GALE_API void gale_http_client_free(gale_http_client *client);

typedef struct {
	const char *target; // path and query; NULL for those of the URL
	gale_list headers[2]; // maps; an entry replaces any earlier one of its name
	gale_text body;
	int64_t timeout; // for the whole exchange
	size_t response_max; // so much of the response's body is kept, and the rest is dropped
} gale_http_request;

typedef struct {
	int status; // 0 if no response came
	const char *error; // why none came; NULL if the time ran out or the thread has to stop
	bool bad_certificate; // that is because the server's is not trusted
	int64_t retry_after; // what the header Retry-After asks for, or 0
	gale_text body; // it ends with a NUL, and lasts until the next request
	bool cut; // the body was longer than `response_max`
} gale_http_response;

// `io` is the calling thread, whose stop ends the wait, or NULL.
GALE_API gale_http_response gale_http_post(gale_http_client *client, gale_io *io,
					   const gale_http_request *request);

// Whether the same request may succeed later.
static inline bool gale_http_is_temporary(int status)
{
	return !status || status >= 500 || status == 408 || status == 429;
}

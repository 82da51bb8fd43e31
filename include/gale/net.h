// SPDX-License-Identifier: BSD-3-Clause
// Networking for I/O threads: addresses, back-off, TCP and TLS connections, and libevent's loop,
// HTTP server and HTTP client. Where a function says why it failed, that text is a constant.
#pragma once

#include <sys/socket.h>

#include <gale/io.h>

struct bio_st;
struct event_base;
struct evhttp;
struct evhttp_connection;
struct evhttp_request;
struct ssl_st;

enum { GALE_HOST_MAX = 256 };

typedef struct {
	char host[GALE_HOST_MAX]; // a name or an address, without brackets
	uint16_t port;
	char text[GALE_HOST_MAX + 8]; // HOST:PORT, for messages
} gale_address;

// Reads HOST:PORT, [IPV6]:PORT, or PORT or :PORT for loopback; with a default port other than 0,
// also HOST alone. It looks nothing up. Returns NULL, or what is wrong.
GALE_API const char *gale_parse_address(const char *text, uint16_t default_port,
					gale_address *address);

typedef struct {
	union {
		struct sockaddr any;
		struct sockaddr_storage storage;
	};
	socklen_t size;
} gale_endpoint;

// Looks the host up, which blocks. `attempt` picks one of its addresses, IPv4 first, so that a
// client that counts its failures tries each in turn. Returns NULL, or why it failed.
GALE_API const char *gale_resolve(const gale_address *address, unsigned attempt,
				  gale_endpoint *endpoint);

// The wait after this many failures in a row, from 1: it doubles from `first` up to `most`, less a
// random quarter so that clients do not return in step.
GALE_API int64_t gale_backoff(unsigned failures, int64_t first, int64_t most);

// A TCP connection, with or without TLS, for one thread at a time. Set `timeout` and `io`, and zero
// the rest. The thread must block or ignore SIGPIPE; I/O threads block it.
typedef struct {
	int64_t timeout; // for connecting, for the TLS handshake, and for each silence of the peer
	gale_io *io; // or NULL; once it is stopping, the timeout is one second

	const char *error; // why the last call failed; the socket must then be closed
	bool bad_certificate; // ours cannot be read or the peer's is not trusted
	int fd;
	struct bio_st *bio; // NULL while the socket is closed
	struct ssl_st *tls;
} gale_socket;

typedef struct {
	const char *ca_file; // the authorities to trust; NULL for the system's
	const char *cert_file, *key_file; // a client certificate or NULL, and its key if elsewhere
} gale_tls_files;

// These block, and return false or 0 on failure. For `attempt`, see gale_resolve. With TLS, the
// server's certificate must be that of `host`. A write sends all, and a read at least one byte.
GALE_API bool gale_socket_connect(gale_socket *sock, const gale_address *address, unsigned attempt);
GALE_API bool gale_socket_start_tls(gale_socket *sock, const char *host, gale_tls_files files);
GALE_API bool gale_socket_write(gale_socket *sock, const void *data, size_t size);
GALE_API size_t gale_socket_read(gale_socket *sock, void *data, size_t size);
GALE_API void gale_socket_close(gale_socket *sock); // it can then connect again

// Runs an event loop on an I/O thread, until gale_io_stop or event_base_loopbreak. `on_task` is
// called at the start and whenever the task has sent, received or stopped: look at the rings there.
GALE_API void gale_io_dispatch(gale_io *io, struct event_base *base, void (*on_task)(void *),
			       void *argument);

typedef struct {
	void (*handle)(struct evhttp_request *request, void *argument);
	void *argument;
	size_t max_body; // a larger one gets 413; with 0, only GET and HEAD are allowed
	int timeout_seconds; // for a silent client; 0 means 30
	uint16_t port; // set to the port that was bound, which matters if 0 was asked for
} gale_http_server;

// Binds at once, so call it where a failure can be reported. Headers are limited to 64 KiB.
// Once half of the process's descriptors are in use, each new connection closes the one that has
// been idle longest. Release with evhttp_free. NULL, and *why, on failure.
GALE_API struct evhttp *gale_http_listen(struct event_base *base, const gale_address *address,
					 gale_http_server *server, const char **why);

// Replies with a body that browsers will neither cache nor take for another type.
GALE_API void gale_http_reply(struct evhttp_request *request, int status, const char *content_type,
			      const void *body, size_t size);

// Against DNS rebinding: on a loopback listener, Host must be an IP address or localhost. If it
// is not, this replies 403 and returns false.
GALE_API bool gale_http_check_host(struct evhttp_request *request, const gale_address *bound);

enum { GALE_URL_MAX = 4096 };

typedef struct {
	bool tls;
	gale_address address;
	char target[GALE_URL_MAX]; // path and query
	char authorization[GALE_URL_MAX / 4]; // "Basic ...", if the URL has a user
} gale_url;

// Parses an http or https URL. Returns NULL, or what is wrong.
GALE_API const char *gale_parse_url(const char *text, gale_url *url);

// A connection for evhttp_make_request; it blocks to resolve the name (see gale_resolve). With TLS,
// the server's certificate must match the host and be signed from `ca_file`, or by the system's
// authorities if that is NULL. After a failure, free it and make another. NULL, and *why, on
// failure.
GALE_API struct evhttp_connection *gale_http_connect(struct event_base *base, const gale_url *url,
						     const char *ca_file, unsigned attempt,
						     const char **why);

// The same with the name already resolved, so that it does not block.
GALE_API struct evhttp_connection *gale_http_connect_to(struct event_base *base,
							const gale_url *url,
							const gale_endpoint *endpoint,
							const char *ca_file, const char **why);

// An OpenSSL client that makes the same checks, for a protocol that gale_socket does not suit.
// NULL if `ca_file` cannot be read.
GALE_API struct ssl_st *gale_tls_client(const char *host, const char *ca_file);

// Adds Host, User-Agent and the URL's Authorization.
GALE_API void gale_http_add_headers(struct evhttp_request *request, const gale_url *url);

// In the callback of a request that got no response: the cause, as far as it is known.
GALE_API const char *gale_http_failure(struct evhttp_connection *connection);

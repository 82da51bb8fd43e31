// SPDX-License-Identifier: BSD-3-Clause
// An HTTP listener with limits.
#include "dataplane/io/net/http_server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <gale/net.h>
#include <gale/value.h>

#include "dataplane/io/net/http_limit.h"
#include "dataplane/io/net/loop.h"

enum { HEADERS_MAX = 64 << 10, DEFAULT_TIMEOUT_SECONDS = 30 };

static uint16_t bound_port(int fd)
{
	struct sockaddr_in6 bound = { 0 }; // its port is where IPv4 has it
	getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){ sizeof bound });
	return ntohs(bound.sin6_port);
}

struct evhttp *gale_http_listen(struct event_base *base, const gale_address *address,
				gale_http_server *server, const char **why)
{
	gale_endpoint endpoint;
	*why = gale_resolve(address, 0, &endpoint);
	if (*why)
		return NULL;
	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
		SOMAXCONN, &endpoint.any, (int)endpoint.size);
	if (!listener) {
		*why = strerror(errno);
		return NULL;
	}
	int fd = evconnlistener_get_fd(listener);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	server->port = bound_port(fd);

	struct evhttp *http = evhttp_new(base);
	evhttp_bind_listener(http, listener);
	evconnlistener_set_error_cb(listener, event_loop_accept_failed);
	http_limit_connections(http, listener, server);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD |
						 (server->max_body ? EVHTTP_REQ_POST : 0));
	evhttp_set_max_headers_size(http, HEADERS_MAX);
	evhttp_set_max_body_size(http, (ev_ssize_t)server->max_body);
	// A client that is still sending would otherwise see a reset, and not the 413.
	evhttp_set_flags(http, EVHTTP_SERVER_LINGERING_CLOSE);
	evhttp_set_timeout(http, server->timeout_seconds ? server->timeout_seconds
							 : DEFAULT_TIMEOUT_SECONDS);
	return http;
}

void gale_http_reply(struct evhttp_request *request, int status, const char *content_type,
		     const void *body, size_t size)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	evhttp_add_header(headers, "Content-Type", content_type);
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "Cache-Control", "no-store");
	if (size && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
	evhttp_send_reply(request, status, NULL, NULL);
}

static bool parse_host(const gale_address *address, gale_ip *ip)
{
	return gale_parse_value(GALE_IP, address->host, strlen(address->host), ip);
}

bool http_is_loopback(const gale_address *address)
{
	gale_ip ip;
	if (!parse_host(address, &ip))
		return strcasecmp(address->host, "localhost") == 0;
	return gale_ip_is4(&ip) ? ip.bytes[GALE_IP4_OFFSET] == IN_LOOPBACKNET
				: memcmp(&ip, &in6addr_loopback, sizeof ip) == 0;
}

bool gale_http_check_host(struct evhttp_request *request, const gale_address *bound)
{
	static const char refusal[] = "Use localhost or an IP address to reach this server.\n";
	const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
	gale_address named;
	gale_ip ip;
	if (!http_is_loopback(bound) || !host ||
	    (!gale_parse_address(host, 80, &named) &&
	     (http_is_loopback(&named) || parse_host(&named, &ip))))
		return true;
	gale_http_reply(request, 403, "text/plain", refusal, sizeof refusal - 1);
	return false;
}

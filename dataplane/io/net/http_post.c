// SPDX-License-Identifier: BSD-3-Clause
// A blocking HTTP client, which runs an event loop of its own for the length of each request.
#include <sys/param.h>

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/http_struct.h>
#include <openssl/ssl.h>

#include <gale/buffer.h>
#include <gale/duration.h>
#include <gale/http_client.h>
#include <gale/memory.h>
#include <gale/value.h>

struct gale_http_client {
	const gale_url *url;
	const char *ca_file;
	struct event_base *base;
	struct event *timer;
	struct evhttp_connection *connection;
	bool connected;
	bool reusable; // the server keeps the connection open after its response
	bool sending; // libevent still refers to the caller's body
	unsigned address; // which of the host's addresses to try

	gale_http_response response;
	gale_buffer body;
	size_t body_max;
};

static int64_t retry_after(struct evhttp_request *request)
{
	const char *text =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
	uint32_t seconds = 0;
	if (text)
		gale_parse_value(GALE_U32, text, strlen(text), &seconds);
	return seconds * GALE_SECOND;
}

// An HTTP/1.0 server closes the connection unless it says otherwise, which libevent overlooks.
static bool persists(struct evhttp_request *request)
{
	const char *wish =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Connection");
	return request->major > 1 || request->minor > 0 || (wish && strcasestr(wish, "keep-alive"));
}

static void on_response(struct evhttp_request *request, void *argument)
{
	gale_http_client *client = argument;
	client->response.status = request ? evhttp_request_get_response_code(request) : 0;
	if (client->response.status) {
		client->response.retry_after = retry_after(request);
		client->reusable = persists(request);
	} else {
		const SSL *ssl = bufferevent_openssl_get_ssl(
			evhttp_connection_get_bufferevent(client->connection));
		client->response.bad_certificate = ssl && SSL_get_verify_result(ssl) != X509_V_OK;
		client->response.error = gale_http_failure(client->connection);
	}
	event_base_loopbreak(client->base);
}

static void on_timeout(evutil_socket_t fd, short events, void *base)
{
	(void)fd, (void)events;
	event_base_loopbreak(base);
}

// libevent drops whatever this leaves in the input buffer.
static void on_body(struct evhttp_request *request, void *argument)
{
	gale_http_client *client = argument;
	struct evbuffer *input = evhttp_request_get_input_buffer(request);
	const size_t size = MIN(evbuffer_get_length(input), client->body_max - client->body.size);
	evbuffer_remove(input, gale_buffer_room(&client->body, size), size);
	client->body.size += size;
	client->response.cut |= evbuffer_get_length(input) > 0;
}

static void on_sent(const void *body, size_t size, void *client)
{
	(void)body, (void)size;
	((gale_http_client *)client)->sending = false;
}

static void on_close(struct evhttp_connection *connection, void *client)
{
	(void)connection;
	((gale_http_client *)client)->connected = false;
}

static void disconnect(gale_http_client *client)
{
	if (client->connection)
		evhttp_connection_free(client->connection);
	client->connection = NULL;
	client->connected = false;
	// libevent frees a connection's buffers in a later turn of its loop.
	event_base_loop(client->base, EVLOOP_NONBLOCK);
}

static bool ensure_connection(gale_http_client *client)
{
	// The server may have closed the connection while it was idle.
	event_base_loop(client->base, EVLOOP_NONBLOCK);
	if (client->connected)
		return true;
	disconnect(client);
	client->connection = gale_http_connect(client->base, client->url, client->ca_file,
					       client->address, &client->response.error);
	if (!client->connection)
		return false;
	evhttp_connection_set_closecb(client->connection, on_close, client);
	return client->connected = true;
}

static void exchange(gale_http_client *client, gale_io *io, const gale_http_request *wanted)
{
	struct evhttp_request *request = evhttp_request_new(on_response, client);
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	gale_http_add_headers(request, client->url);
	for (size_t i = 0; i < GALE_COUNT(wanted->headers); i++) {
		const gale_list *map = &wanted->headers[i];
		for (size_t j = 0; j < map->count; j++) {
			evhttp_remove_header(headers, map->keys[j]);
			evhttp_add_header(headers, map->keys[j], map->items[j]);
		}
	}
	evhttp_request_set_chunked_cb(request, on_body);
	client->sending = wanted->body.size > 0;
	if (client->sending)
		evbuffer_add_reference(evhttp_request_get_output_buffer(request), wanted->body.data,
				       wanted->body.size, on_sent, client);
	// libevent's own limit is for one silence, and must not come before the timer.
	evhttp_connection_set_timeout(client->connection, (int)(wanted->timeout / GALE_SECOND) + 1);
	evhttp_make_request(client->connection, request, EVHTTP_REQ_POST,
			    wanted->target ?: client->url->target);
	if (client->response.error) // a connection can fail at once
		return;

	const struct timeval timeout = gale_timeval(wanted->timeout);
	evtimer_add(client->timer, &timeout);
	if (io)
		gale_io_dispatch(io, client->base, NULL, NULL);
	else
		event_base_dispatch(client->base);
	evtimer_del(client->timer);
}

gale_http_response gale_http_post(gale_http_client *client, gale_io *io,
				  const gale_http_request *request)
{
	client->response = (gale_http_response){ 0 };
	client->body.size = 0;
	client->body_max = request->response_max;
	if (ensure_connection(client))
		exchange(client, io, request);
	if (client->response.status / 100 != 2 || client->sending || !client->reusable)
		disconnect(client);
	client->address += !client->response.status;
	client->response.body = (gale_text){ gale_buffer_string(&client->body), client->body.size };
	return client->response;
}

gale_http_client *gale_http_client_new(const gale_url *url, const char *ca_file)
{
	struct event_base *base = event_base_new();
	if (!base)
		return NULL;
	gale_http_client *client = gale_alloc(1, sizeof *client);
	*client = (gale_http_client){ url, ca_file, base, evtimer_new(base, on_timeout, base) };
	return client;
}

void gale_http_client_free(gale_http_client *client)
{
	if (!client)
		return;
	disconnect(client);
	event_free(client->timer);
	event_base_free(client->base);
	gale_buffer_free(&client->body);
	free(client);
}

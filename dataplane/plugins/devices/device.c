// SPDX-License-Identifier: BSD-3-Clause
// Connects to one device and reads its lines.
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>

#include <gale/duration.h>

#include "device.h"

#define CONNECT_LIMIT (10 * GALE_SECOND)
#define LOOKUP_POLL (5 * GALE_MILLISECOND)
#define FIRST_PAUSE (100 * GALE_MILLISECOND)
#define LONGEST_PAUSE (5 * GALE_SECOND)
#define TCP_SCHEME "tcp://"

enum { KEEPALIVE_IDLE_SECONDS = 15, KEEPALIVE_SECONDS = 5, KEEPALIVE_PROBES = 3 };

const char *device_parse(const struct devices_options *options, const char *entry, bool *http,
			 gale_url *url)
{
	if (strncmp(entry, TCP_SCHEME, strlen(TCP_SCHEME)) == 0)
		entry += strlen(TCP_SCHEME);
	*http = strstr(entry, "://");
	if (!*http && options->track.count)
		return "only an HTTP source can track terms";
	return *http ? gale_parse_url(entry, url) : gale_parse_address(entry, 0, &url->address);
}

static void wake_after(struct devices_source *device, int64_t ns)
{
	const struct timeval wait = gale_timeval(ns);
	evtimer_add(device->timer, &wait);
}

static void set_state(struct devices_source *device, unsigned state)
{
	gale_counter *connected = device->spout->connected;
	gale_counter_set(connected, gale_counter_get(connected) + (state == DEVICE_CONNECTED) -
					    (device->state == DEVICE_CONNECTED));
	device->state = state;
	device->since = gale_clock();
	device->spout->changed = true;
}

static int descriptor_of(const struct devices_source *device)
{
	struct bufferevent *channel =
		device->connection ? evhttp_connection_get_bufferevent(device->connection)
				   : device->socket;
	return channel ? bufferevent_getfd(channel) : -1;
}

// It frees the connection, so no callback of that connection may call it.
static void disconnect(struct devices_source *device)
{
	// libevent closes the socket in a later turn of its loop, which back-pressure can delay.
	if (descriptor_of(device) >= 0)
		shutdown(descriptor_of(device), SHUT_RDWR);
	if (device->socket)
		bufferevent_free(device->socket);
	if (device->connection)
		evhttp_connection_free(device->connection);
	lookup_release(device->lookup);
	device->socket = NULL;
	device->connection = NULL;
	device->lookup = NULL;
	gale_buffer_free(&device->lines.pending);
	device->lines = (gale_line_reader){ .limit = device->spout->options->max_line };
}

// Schedules a reconnect. An unfinished line is dropped, so that it cannot be joined to what the
// next connection sends.
static void connection_lost(struct devices_source *device, const char *why)
{
	struct devices_task *spout = device->spout;
	if (device->state == DEVICE_WAITING)
		return;
	bool broken = device->lines.start < device->lines.pending.size && !device->lines.skipping;
	gale_count(spout->broken_lines, broken);
	gale_count(spout->errors, 1);
	gale_warn(spout->task, "%s: %s%s", device->url.address.text, why,
		  broken ? ", within a line" : "");
	set_state(device, DEVICE_WAITING);
	device->retry_at =
		device->since + gale_backoff(++device->failures, FIRST_PAUSE, LONGEST_PAUSE);
	wake_after(device, 0);
}

static void take_lines(struct devices_source *device, struct evbuffer *input, bool ended)
{
	struct devices_task *spout = device->spout;
	if (device->state != DEVICE_CONNECTED)
		return;
	size_t size = evbuffer_get_length(input);
	evbuffer_remove(input, gale_lines_room(&device->lines, size), size);
	device->lines.pending.size += size;
	device->since = gale_clock();

	gale_parcel *parcel = gale_parcel_new(device->name);
	gale_text line;
	for (gale_line_status status; (status = gale_lines_next(&device->lines, ended, &line));) {
		device->failures = 0;
		if (status == GALE_LINE_CUT) {
			gale_count(spout->too_long, 1);
			gale_warn(spout->task, "left out a line of %s that exceeds max_line",
				  device->url.address.text);
		} else if (line.size || !device->http) { // HTTP streams keep alive with empty lines
			gale_parcel_add(parcel, line.data, line.size);
		}
	}
	if (parcel->count) {
		gale_feed_put(spout->thread_feed, parcel);
		event_active(spout->after_put, 0, 0);
	} else {
		gale_parcel_free(parcel);
	}
}

// Keep-alive notices a device that lost power, and so never closed.
static void established(struct devices_source *device)
{
	int fd = descriptor_of(device);
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_IDLE_SECONDS }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ KEEPALIVE_PROBES }, sizeof(int));
	gale_count(device->spout->connects, 1);
	set_state(device, DEVICE_CONNECTED);
}

static void socket_readable(struct bufferevent *socket, void *device)
{
	take_lines(device, bufferevent_get_input(socket), false);
}

static void socket_changed(struct bufferevent *socket, short events, void *argument)
{
	(void)socket;
	struct devices_source *device = argument;
	if (!(events & BEV_EVENT_CONNECTED))
		connection_lost(device, events & BEV_EVENT_EOF ? "it closed the connection"
							       : strerror(errno));
	else if (device->state == DEVICE_CONNECTING)
		established(device);
}

static void watch_socket(struct devices_source *device, int fd)
{
	device->socket = bufferevent_socket_new(device->spout->base, fd, BEV_OPT_CLOSE_ON_FREE);
	bufferevent_setcb(device->socket, socket_readable, NULL, socket_changed, device);
	bufferevent_enable(device->socket, EV_READ);
}

static void connect_socket(struct devices_source *device, const gale_endpoint *endpoint)
{
	int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0) {
		connection_lost(device, strerror(errno));
		return;
	}
	watch_socket(device, fd);
	if (bufferevent_socket_connect(device->socket, &endpoint->any, (int)endpoint->size) < 0)
		connection_lost(device, strerror(errno));
}

static int response_began(struct evhttp_request *request, void *argument)
{
	struct devices_source *device = argument;
	int status = evhttp_request_get_response_code(request);
	if (status == HTTP_OK && device->state == DEVICE_CONNECTING) {
		established(device);
	} else if (status >= HTTP_OK) {
		GALE_AUTO_FREE char *why = gale_sprintf("it answered with status %d", status);
		connection_lost(device, why);
	}
	return 0;
}

static void response_went_on(struct evhttp_request *request, void *device)
{
	take_lines(device, evhttp_request_get_input_buffer(request), false);
}

// Only a body with a length or in chunks shows that its last line is whole.
static void response_ended(struct evhttp_request *request, void *argument)
{
	struct devices_source *device = argument;
	if (device->state != DEVICE_CONNECTED) {
		connection_lost(device, gale_http_failure(device->connection));
		return;
	}
	if (request) {
		struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
		take_lines(device, evhttp_request_get_input_buffer(request),
			   evhttp_find_header(headers, "Content-Length") ||
				   evhttp_find_header(headers, "Transfer-Encoding"));
	}
	connection_lost(device, request ? "the stream ended" : "the stream broke off");
}

static void connect_http(struct devices_source *device, const gale_endpoint *endpoint)
{
	const struct devices_task *spout = device->spout;
	const struct devices_options *options = spout->options;
	const char *why;
	device->connection = gale_http_connect_to(spout->base, &device->url, endpoint,
						  options->roster.server.ca_file, &why);
	if (!device->connection) {
		connection_lost(device, why);
		return;
	}
	evhttp_connection_set_timeout(device->connection, INT32_MAX); // device_check has the limits
	struct evhttp_request *request = evhttp_request_new(response_ended, device);
	evhttp_request_set_header_cb(request, response_began);
	evhttp_request_set_chunked_cb(request, response_went_on);
	gale_http_add_headers(request, &device->url);
	for (size_t i = 0; i < options->headers.count; i++) {
		struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
		evhttp_remove_header(headers, options->headers.keys[i]);
		evhttp_add_header(headers, options->headers.keys[i], options->headers.items[i]);
	}
	const char *path = device->url.target;
	GALE_AUTO_FREE char *target =
		spout->terms
			? gale_sprintf("%s%c%s", path, strchr(path, '?') ? '&' : '?', spout->terms)
			: gale_strdup(path);
	if (evhttp_make_request(device->connection, request, EVHTTP_REQ_GET, target) < 0)
		connection_lost(device, "cannot send the request");
}

static void reconnect(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct devices_source *device = argument;
	if (device->state == DEVICE_WAITING) {
		disconnect(device);
		int64_t pause = device->retry_at - gale_clock();
		if (pause > 0) {
			wake_after(device, pause);
			return;
		}
		set_state(device, DEVICE_RESOLVING);
		device->lookup = lookup_start(&device->url.address, device->failures);
	}
	gale_endpoint endpoint;
	const char *why;
	if (!lookup_result(device->lookup, &endpoint, &why)) {
		wake_after(device, LOOKUP_POLL);
	} else if (why) {
		connection_lost(device, why);
	} else {
		set_state(device, DEVICE_CONNECTING);
		(device->http ? connect_http : connect_socket)(device, &endpoint);
	}
}

void device_check(struct devices_source *device)
{
	int64_t quiet = gale_clock() - MAX(device->since, device->spout->listening_since);
	int64_t silence = device->spout->options->silence;
	if (device->state == DEVICE_CONNECTING && quiet > CONNECT_LIMIT)
		connection_lost(device, "it does not answer");
	else if (device->state == DEVICE_CONNECTED && silence && quiet > silence)
		connection_lost(device, "it has fallen silent");
}

void *device_add(void *state, const char *entry)
{
	struct devices_task *spout = state;
	struct devices_source *device = gale_alloc(1, sizeof *device);
	const gale_url *url = &device->url;
	const char *why = device_parse(spout->options, entry, &device->http, &device->url);
	if (why) {
		// What comes before an @ may be a password, and what follows the host a token.
		const char *shown = strrchr(entry, '@') ? strrchr(entry, '@') : entry;
		const char *host =
			strstr(shown, "://") ? strstr(shown, "://") + strlen("://") : shown;
		gale_warn(spout->task, "left out the source %.*s: %s",
			  (int)(host - shown + strcspn(host, "/?")), shown, why);
		gale_count(spout->errors, 1);
		free(device);
		return NULL;
	}
	device->spout = spout;
	device->name = device->http ? gale_sprintf("http%s://%s%.*s", url->tls ? "s" : "",
						   url->address.text,
						   (int)strcspn(url->target, "?"), url->target)
				    : gale_strdup(url->address.text);
	device->timer = evtimer_new(spout->base, reconnect, device);
	TAILQ_INSERT_TAIL(&spout->devices, device, link);
	set_state(device, DEVICE_WAITING);
	wake_after(device, 0);
	return device;
}

void device_remove(void *source)
{
	struct devices_source *device = source;
	set_state(device, DEVICE_WAITING);
	disconnect(device);
	TAILQ_REMOVE(&device->spout->devices, device, link);
	event_free(device->timer);
	free(device->name);
	free(device);
}

// A TCP connection goes on under the new event loop, with its unfinished line. libevent cannot move
// an HTTP response, so such a source connects again.
struct roster *device_move(void *source, gale_task *heir)
{
	struct devices_source *device = source;
	struct devices_task *spout = gale_state(heir);
	if (device->connection) {
		connection_lost(device, "a rebalance has moved it to another task");
		disconnect(device);
	}
	const unsigned state = device->state;
	set_state(device, DEVICE_WAITING);
	TAILQ_REMOVE(&device->spout->devices, device, link);
	TAILQ_INSERT_TAIL(&spout->devices, device, link);
	device->spout = spout;
	set_state(device, state);
	event_free(device->timer);
	device->timer = evtimer_new(spout->base, reconnect, device);
	if (state == DEVICE_WAITING || state == DEVICE_RESOLVING) {
		if (state == DEVICE_WAITING)
			disconnect(device);
		wake_after(device, 0);
		return spout->roster;
	}
	const int fd = descriptor_of(device);
	bufferevent_setfd(device->socket, -1);
	bufferevent_free(device->socket);
	watch_socket(device, fd);
	if (state == DEVICE_CONNECTING)
		bufferevent_socket_connect(device->socket, NULL, 0);
	return spout->roster;
}

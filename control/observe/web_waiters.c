// SPDX-License-Identifier: BSD-3-Clause
// Keeps requests open until the run ends.
#include "control/observe/web_waiters.h"

#include <stdlib.h>

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <gale/memory.h>
#include <gale/net.h>
#include <gale/task.h>

#include "control/observe/ending.h"

enum { WAITERS_MAX = 64, HEARTBEAT_SECONDS = 2 };

struct web_waiters {
	struct event *heartbeat;
	unsigned count;
	struct web_waiter {
		struct evhttp_request *request;
		bool trusted;
	} items[WAITERS_MAX];
};

static void send_text(struct evhttp_request *request, const char *text)
{
	struct evbuffer *chunk = evbuffer_new();
	evbuffer_add(chunk, text, strlen(text));
	evhttp_send_reply_chunk(request, chunk);
	evbuffer_free(chunk);
}

// The spaces keep proxies from timing out, and libevent notices only by writing that a client has
// gone. It then takes the request's connection away, and leaves the request for us to end.
static void on_heartbeat(int fd, short what, void *argument)
{
	(void)fd, (void)what;
	struct web_waiters *waiters = argument;
	for (unsigned i = waiters->count; i--;) {
		struct evhttp_request *request = waiters->items[i].request;
		if (evhttp_request_get_connection(request)) {
			send_text(request, " ");
		} else {
			evhttp_send_reply_end(request);
			waiters->items[i] = waiters->items[--waiters->count];
		}
	}
	if (waiters->count == 0)
		event_del(waiters->heartbeat);
}

struct web_waiters *web_waiters_new(struct event_base *base)
{
	struct web_waiters *waiters = gale_alloc(1, sizeof(*waiters));
	waiters->heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, waiters);
	return waiters;
}

void web_waiters_add(struct web_waiters *waiters, struct evhttp_request *request, bool trusted)
{
	// A reply to HEAD has no body, so no write would ever show that its client has gone.
	const bool head = evhttp_request_get_command(request) == EVHTTP_REQ_HEAD;
	if (head || waiters->count == WAITERS_MAX) {
		gale_http_reply(request, head ? HTTP_OK : HTTP_SERVUNAVAIL, "application/json", "",
				0);
		return;
	}
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	evhttp_add_header(headers, "Content-Type", "application/json");
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_add_header(headers, "Cache-Control", "no-store");
	evhttp_add_header(headers, "X-Accel-Buffering", "no");
	evhttp_send_reply_start(request, HTTP_OK, NULL);
	send_text(request, " ");
	if (waiters->count == 0)
		event_add(waiters->heartbeat, &(struct timeval){ .tv_sec = HEARTBEAT_SECONDS });
	waiters->items[waiters->count++] = (struct web_waiter){ request, trusted };
}

void web_waiters_finish(struct web_waiters *waiters, char *(*reply)(void *context, bool trusted),
			void *context)
{
	char *texts[2] = { 0 }; // by `trusted`
	const int64_t deadline = gale_clock() + ENDING_PATIENCE;
	for (const struct web_waiter *waiter = waiters->items;
	     waiter < waiters->items + waiters->count; waiter++) {
		struct evhttp_connection *connection =
			evhttp_request_get_connection(waiter->request);
		char **text = &texts[waiter->trusted];
		if (connection) {
			*text = *text ?: reply(context, waiter->trusted);
			send_text(waiter->request, *text);
		}
		evhttp_send_reply_end(waiter->request);
		if (connection)
			ending_flush(evhttp_connection_get_bufferevent(connection), deadline);
	}
	free(texts[false]);
	free(texts[true]);
	event_free(waiters->heartbeat);
	free(waiters);
}

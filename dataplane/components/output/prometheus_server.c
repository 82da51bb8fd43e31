// SPDX-License-Identifier: BSD-3-Clause
// Serves /metrics. Scrapes that arrive while a page is being made share it.
#include <stdlib.h>

#include <event2/event.h>
#include <event2/http.h>

#include "prometheus.h"

enum { WAITING_MAX = 64 };

static void reply_plainly(struct evhttp_request *request, int status, const char *text)
{
	gale_http_reply(request, status, "text/plain", text, strlen(text));
}

static void handle(struct evhttp_request *request, void *argument)
{
	struct exposition *exposition = argument;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	if (!gale_http_check_host(request, exposition->address))
		return;
	if (!path || strcmp(path, "/metrics") != 0) {
		reply_plainly(request, HTTP_NOTFOUND, "The metrics are at /metrics.\n");
	} else if (exposition->waiting_count == WAITING_MAX) {
		reply_plainly(request, HTTP_SERVUNAVAIL, "Too many scrapes at once.\n");
	} else {
		GALE_APPEND(exposition->waiting, exposition->waiting_count, request);
		if (exposition->waiting_count == 1)
			gale_io_try_put(exposition->own_io, &exposition->page);
	}
}

static void on_last_page_sent(struct evhttp_request *request, void *argument)
{
	(void)request;
	struct exposition *exposition = argument;
	__atomic_store_n(&exposition->answered, true, __ATOMIC_RELAXED);
	gale_wake(gale_io_task(exposition->own_io));
}

static void answer(void *argument)
{
	struct exposition *exposition = argument;
	const gale_buffer *page = gale_io_try_take(exposition->own_io);
	if (!page && !gale_io_stopping(exposition->own_io))
		return;
	for (size_t i = 0; i < exposition->waiting_count; i++) {
		struct evhttp_request *request = exposition->waiting[i];
		if (page && exposition->last_page)
			evhttp_request_set_on_complete_cb(request, on_last_page_sent, exposition);
		if (page)
			gale_http_reply(request, HTTP_OK, PROMETHEUS_CONTENT_TYPE, page->data,
					page->size);
		else
			reply_plainly(request, HTTP_SERVUNAVAIL, "The topology has stopped.\n");
	}
	free(exposition->waiting);
	exposition->waiting = NULL;
	exposition->waiting_count = 0;
}

static void serve(gale_io *io, void *argument)
{
	struct exposition *exposition = argument;
	exposition->own_io = io;
	gale_io_dispatch(io, exposition->base, answer, exposition);
}

bool exposition_start(struct exposition *exposition, gale_task *task, const gale_address *address)
{
	const char *why;
	exposition->address = address;
	exposition->base = event_base_new();
	exposition->http = gale_http_listen(exposition->base, address,
					    &(gale_http_server){ handle, exposition }, &why);
	if (!exposition->http)
		return gale_abort(task, "cannot listen on %s: %s", address->text, why);
	exposition->io = gale_io_start(task, 1, serve, exposition);
	return exposition->io != NULL;
}

void exposition_stop(struct exposition *exposition)
{
	gale_io_stop(exposition->io, NULL);
	if (exposition->http)
		evhttp_free(exposition->http);
	event_base_free(exposition->base);
	gale_buffer_free(&exposition->page);
}

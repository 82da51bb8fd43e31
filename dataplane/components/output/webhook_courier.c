// SPDX-License-Identifier: BSD-3-Clause
// Posts parcels, and tries again while that may help. Each step runs from one timer, since libevent
// does not let a request's callback free its connection.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <gale/duration.h>
#include <gale/value.h>

#include "outbox.h"
#include "webhook.h"

#define FIRST_WAIT (250 * GALE_MILLISECOND)
#define LONGEST_WAIT (60 * GALE_SECOND)

struct delivery {
	const struct courier *courier;
	const struct webhook_options *options;
	gale_io *io;
	struct event_base *base;
	struct event *timer; // the next attempt, or the end of the patience for this one
	struct evhttp_connection *connection;
	bool reusable, in_progress;
	bool hopeless; // the last row used up its retries, and a run on files must come to an end
	unsigned address; // which of the name's to try

	struct parcel *parcel;
	unsigned failures;
	char key[33]; // the same in each attempt, so that the server can drop repeats
};

static void set_timer(struct delivery *delivery, int64_t ns)
{
	const struct timeval wait = gale_timeval(ns);
	evtimer_add(delivery->timer, &wait);
}

static void take_next(void *argument)
{
	struct delivery *delivery = argument;
	if (delivery->parcel || !(delivery->parcel = gale_io_try_take(delivery->io)))
		return;
	uint64_t random[2];
	arc4random_buf(random, sizeof random);
	snprintf(delivery->key, sizeof delivery->key, "%016" PRIx64 "%016" PRIx64, random[0],
		 random[1]);
	delivery->failures = 0;
	set_timer(delivery, 0);
}

static void finish(struct delivery *delivery, bool delivered)
{
	gale_count(delivered ? delivery->courier->posted : delivery->courier->undelivered, 1);
	delivery->parcel->failed = !delivered;
	gale_io_try_put(delivery->io, delivery->parcel);
	delivery->parcel = NULL;
	evtimer_del(delivery->timer);
	take_next(delivery);
}

// The URL's path is often a secret, so messages name only the host.
static void failed(struct delivery *delivery, const char *cause, bool may_pass, int64_t least_wait)
{
	gale_task *task = gale_io_task(delivery->io);
	const char *host = delivery->options->parsed.address.text;
	delivery->in_progress = delivery->reusable = false;
	if (may_pass && !delivery->hopeless && ++delivery->failures <= delivery->options->retries) {
		int64_t wait = gale_backoff(delivery->failures, FIRST_WAIT, LONGEST_WAIT);
		gale_warn(task, "%s: %s; trying again", host, cause);
		gale_count(delivery->courier->retried, 1);
		set_timer(delivery, wait > least_wait ? wait : least_wait);
		return;
	}
	// The row goes to the log, since that is now the only trace of it.
	const gale_buffer *body = &delivery->parcel->data;
	gale_warn(task, "%s: %s; gave up on %.*s", host, cause,
		  (int)(body->size < 1024 ? body->size - 1 : 1024), body->data);
	if (!delivery->courier->tracked)
		gale_fault(task, "rows were not delivered to %s: %s", host, cause);
	delivery->hopeless = may_pass && !delivery->courier->live;
	finish(delivery, false);
}

static int64_t retry_after(struct evhttp_request *request)
{
	const char *text =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
	uint32_t seconds = 0;
	if (text)
		gale_parse_value(GALE_U32, text, strlen(text), &seconds);
	return seconds < LONGEST_WAIT / GALE_SECOND ? seconds * GALE_SECOND : LONGEST_WAIT;
}

static void responded(struct evhttp_request *request, void *argument)
{
	struct delivery *delivery = argument;
	int status = request ? evhttp_request_get_response_code(request) : 0;
	if (status / 100 == 2) {
		delivery->in_progress = delivery->hopeless = false;
		finish(delivery, true);
	} else if (status) {
		char cause[64];
		snprintf(cause, sizeof cause, "HTTP status %d%s", status,
			 status / 100 == 3 ? " (redirects are not followed)" : "");
		failed(delivery, cause, status >= 500 || status == 408 || status == 429,
		       retry_after(request));
	} else {
		delivery->address++;
		failed(delivery, gale_http_failure(delivery->connection), true, 0);
	}
}

// With this callback set, libevent drops the body as it arrives.
static void ignore_body(struct evhttp_request *request, void *argument)
{
	(void)request, (void)argument;
}

static void closed(struct evhttp_connection *connection, void *argument)
{
	(void)connection;
	((struct delivery *)argument)->reusable = false;
}

static void disconnect(struct delivery *delivery)
{
	if (delivery->connection)
		evhttp_connection_free(delivery->connection);
	delivery->connection = NULL;
}

static void post(struct delivery *delivery)
{
	const struct webhook_options *options = delivery->options;
	struct evhttp_request *request = evhttp_request_new(responded, delivery);
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	gale_http_add_headers(request, &options->parsed);
	evhttp_add_header(headers, "Content-Type", "application/json");
	evhttp_add_header(headers, "Idempotency-Key", delivery->key);
	for (size_t i = 0; i < options->headers.count; i++) {
		evhttp_remove_header(headers, options->headers.keys[i]);
		evhttp_add_header(headers, options->headers.keys[i], options->headers.items[i]);
	}
	evhttp_request_set_chunked_cb(request, ignore_body);
	evbuffer_add(evhttp_request_get_output_buffer(request), delivery->parcel->data.data,
		     delivery->parcel->data.size);
	delivery->in_progress = true;
	set_timer(delivery, options->timeout);
	evhttp_make_request(delivery->connection, request, EVHTTP_REQ_POST, options->parsed.target);
}

static void timer_fired(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct delivery *delivery = argument;
	const struct webhook_options *options = delivery->options;
	if (delivery->in_progress) {
		disconnect(delivery);
		delivery->address++;
		failed(delivery, "no response in time", true, 0);
		return;
	}
	if (!delivery->reusable) {
		const char *why;
		disconnect(delivery);
		delivery->connection = gale_http_connect(delivery->base, &options->parsed,
							 options->ca_file, delivery->address, &why);
		if (!delivery->connection) {
			failed(delivery, why, true, 0);
			return;
		}
		evhttp_connection_set_closecb(delivery->connection, closed, delivery);
		evhttp_connection_set_timeout(delivery->connection,
					      (int)(options->timeout / GALE_SECOND) + 1);
		delivery->reusable = true;
	}
	post(delivery);
}

void courier_run(gale_io *io, void *argument)
{
	const struct courier *courier = argument;
	struct delivery delivery = { courier, courier->options, io, event_base_new() };
	delivery.timer = evtimer_new(delivery.base, timer_fired, &delivery);
	gale_io_dispatch(io, delivery.base, take_next, &delivery);
	if (delivery.parcel)
		gale_io_try_put(io, delivery.parcel);
	disconnect(&delivery);
	event_free(delivery.timer);
	event_base_free(delivery.base);
}

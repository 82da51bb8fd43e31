// SPDX-License-Identifier: BSD-3-Clause
// HTTP requests that wait for the end of the run that serves them. Each gets its headers at once,
// a space now and then, and at last a JSON reply, before which spaces are allowed.
#pragma once

#include <stdbool.h>

struct event_base;
struct evhttp_request;
struct web_waiters;

struct web_waiters *web_waiters_new(struct event_base *base);

// `trusted` says whether the request may see results.
void web_waiters_add(struct web_waiters *waiters, struct evhttp_request *request, bool trusted);

// Call it after the event loop has stopped, and before evhttp_free. It answers each request with
// the text that `reply` allocates for it, and frees `waiters`.
void web_waiters_finish(struct web_waiters *waiters, char *(*reply)(void *context, bool trusted),
			void *context);

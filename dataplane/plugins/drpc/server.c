// SPDX-License-Identifier: BSD-3-Clause
// Storm's HTTP interface for DRPC: POST /drpc/FUNCTION and GET /drpc/FUNCTION[/ARGS].
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>

#include <gale/duration.h>
#include <gale/value.h>

#include "drpc.h"

#define PREFIX "/drpc/"

enum { HTTP_GATEWAY_TIMEOUT = 504, IDLE_SECONDS = 30, LINGER_US = 20000 };

struct drpc_waiter {
	uint64_t request; // first, as the tree's key
	struct drpc_server *server;
	struct evhttp_request *http;
	struct event *timer;
};

void drpc_call_free(void *message)
{
	struct drpc_call *call = message;
	gale_unreserve(call->task, call->size);
	free(call);
}

static void reply_error(struct evhttp_request *http, int status, const char *type, gale_text why)
{
	GALE_AUTO_BUFFER gale_buffer body = { 0 };
	gale_buffer_printf(&body, "{\"error\":\"%s\",\"errorMessage\":", type);
	gale_format_json_string(&body, why.data, why.size);
	gale_buffer_add_char(&body, '}');
	gale_http_reply(http, status, "application/json", body.data, body.size);
}

static gale_text text_of(const char *string)
{
	return (gale_text){ string, strlen(string) };
}

static void refuse(struct drpc_server *server, struct evhttp_request *http, int status,
		   const char *why)
{
	gale_count(server->refused, 1);
	reply_error(http, status, status == HTTP_SERVUNAVAIL ? "SERVER_SHUTDOWN" : "FAILED_REQUEST",
		    text_of(why));
}

static int compare_requests(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

// Frees the waiter, and returns its HTTP request, which still needs a reply.
static struct evhttp_request *free_waiter(struct drpc_waiter *waiter)
{
	struct drpc_server *server = waiter->server;
	struct evhttp_request *http = waiter->http;
	gale_counter_set(server->pending, gale_counter_get(server->pending) - 1);
	event_free(waiter->timer);
	free(waiter);
	return http;
}

static void reply(struct drpc_waiter *waiter, enum drpc_outcome outcome, gale_text text)
{
	struct drpc_server *server = waiter->server;
	tdelete(waiter, &server->waiting, compare_requests);
	struct evhttp_request *http = free_waiter(waiter);
	struct evhttp_connection *connection = evhttp_request_get_connection(http);
	int fd = connection ? bufferevent_getfd(evhttp_connection_get_bufferevent(connection)) : -1;
	switch (outcome) {
	case OUTCOME_RESULT:
		gale_count(server->answered, 1);
		gale_http_reply(http, HTTP_OK, "text/plain; charset=utf-8", text.data, text.size);
		break;
	case OUTCOME_FAILED:
		gale_count(server->failed, 1);
		reply_error(http, HTTP_BADREQUEST, "FAILED_REQUEST", text);
		break;
	case OUTCOME_TIMED_OUT:
		gale_count(server->timed_out, 1);
		reply_error(http, HTTP_GATEWAY_TIMEOUT, "SERVER_TIMEOUT", text_of("Timed Out"));
		break;
	}
	// The socket nearly always has room, and asking epoll first would cost two system calls.
	if (fd >= 0)
		event_base_active_by_fd(server->base, fd, EV_WRITE);
}

static void expire(evutil_socket_t fd, short events, void *waiter)
{
	(void)fd, (void)events;
	reply(waiter, OUTCOME_TIMED_OUT, (gale_text){ 0 });
}

static void take_answers(evutil_socket_t fd, short events, void *argument)
{
	(void)fd, (void)events;
	struct drpc_server *server = argument;
	for (struct drpc_answer *answer = mailbox_take(), *next; answer; answer = next) {
		struct drpc_waiter **found =
			tfind(&answer->request, &server->waiting, compare_requests);
		if (found)
			reply(*found, answer->outcome, (gale_text){ answer->text, answer->size });
		next = answer->next;
		free(answer);
	}
}

static bool submit(struct drpc_server *server, struct evhttp_request *http, unsigned function,
		   gale_text args)
{
	if (gale_counter_get(server->pending) >= server->max_pending ||
	    !gale_reserve(server->task, args.size))
		return false;
	uint64_t deadline = (gale_now().ns + server->options->timeout) / GALE_MICROSECOND;
	uint64_t request = server->last_request = MAX(server->last_request + 1, deadline);
	struct drpc_call *call = gale_resize(NULL, 1, sizeof *call + args.size);
	*call = (struct drpc_call){ server->task, request, function, args.size };
	if (args.size)
		memcpy(call->args, args.data, args.size);
	if (!gale_io_try_put(server->io, call)) {
		drpc_call_free(call);
		return false;
	}
	struct drpc_waiter *waiter = gale_alloc(1, sizeof *waiter);
	*waiter = (struct drpc_waiter){ request, server, http,
					evtimer_new(server->base, expire, waiter) };
	evtimer_add(waiter->timer, server->timeout);
	tsearch(waiter, &server->waiting, compare_requests);
	gale_count(server->pending, 1);
	return true;
}

// Returns what follows the function's name in the path, or NULL if no such function is served.
static const char *find_function(gale_list functions, const char *path, unsigned *function)
{
	if (!path || strncmp(path, PREFIX, strlen(PREFIX)) != 0)
		return NULL;
	path += strlen(PREFIX);
	size_t size = strcspn(path, "/");
	for (*function = 0; *function < functions.count; ++*function) {
		const char *name = functions.items[*function];
		if (strncmp(name, path, size) == 0 && !name[size])
			return path + size + (path[size] == '/');
	}
	return NULL;
}

static void handle(struct evhttp_request *http, void *argument)
{
	struct drpc_server *server = argument;
	const struct drpc_options *options = server->options;
	gale_count(server->requests, 1);
	if (!gale_http_check_host(http, &options->address))
		return;
	unsigned function;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
	const char *rest = find_function(options->functions, path, &function);
	bool posted = evhttp_request_get_command(http) == EVHTTP_REQ_POST;
	if (!rest || (posted && *rest)) {
		refuse(server, http, HTTP_NOTFOUND, "No such function");
		return;
	}
	struct evbuffer *body = evhttp_request_get_input_buffer(http);
	gale_text args = { (char *)evbuffer_pullup(body, -1), evbuffer_get_length(body) };
	GALE_AUTO_FREE char *decoded = NULL;
	if (!posted)
		decoded = evhttp_uridecode(rest, 0, &args.size);
	args.data = decoded ?: args.data;
	if (args.size > (size_t)options->max_args)
		refuse(server, http, HTTP_ENTITYTOOLARGE, "The argument exceeds max_args");
	else if (server->paused)
		refuse(server, http, HTTP_SERVUNAVAIL, "The topology is not active");
	else if (!submit(server, http, function, args))
		refuse(server, http, HTTP_SERVUNAVAIL, "Too many requests are pending");
}

static void refuse_waiter(void *waiter)
{
	struct drpc_server *server = ((struct drpc_waiter *)waiter)->server;
	refuse(server, free_waiter(waiter), HTTP_SERVUNAVAIL, "Server Shutting Down");
}

// Answers all open requests. libevent writes replies only from its loop, so that runs a little
// more.
static void shut_down(struct drpc_server *server)
{
	server->paused = true;
	take_answers(-1, 0, server);
	tdestroy(server->waiting, refuse_waiter);
	server->waiting = NULL;
	event_base_loopexit(server->base, &(struct timeval){ .tv_usec = LINGER_US });
	event_base_dispatch(server->base);
}

static void stop_loop(evutil_socket_t fd, short events, void *base)
{
	(void)fd, (void)events;
	event_base_loopbreak(base);
}

void drpc_server_run(gale_io *io, void *argument)
{
	struct drpc_server *server = argument;
	server->io = io;
	struct event *answers = event_new(server->base, server->doorbell, EV_READ | EV_PERSIST,
					  take_answers, server);
	event_add(answers, NULL);
	// gale_io_dispatch would arm this descriptor, and then each call that the task takes would
	// wake the thread. Unarmed, it becomes readable only at a stop.
	struct event *stop =
		event_new(server->base, gale_io_fd(io), EV_READ, stop_loop, server->base);
	event_add(stop, NULL);
	event_base_dispatch(server->base);
	event_free(stop);
	event_free(answers);
	shut_down(server);
}

bool drpc_server_open(struct drpc_server *server, gale_task *task)
{
	const struct drpc_options *options = gale_options(task);
	struct rlimit descriptors;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	*server = (struct drpc_server){
		.task = task,
		.options = options,
		// Each pending request keeps a descriptor, and the rest of the run needs some too.
		.max_pending = MIN((uint64_t)options->max_requests, descriptors.rlim_cur / 4 * 3),
		.settings = { .handle = handle,
			      .argument = server,
			      .max_body = options->max_args,
			      .timeout_seconds = IDLE_SECONDS + options->timeout / GALE_SECOND },
		.requests = gale_counter_new(task, "requests"),
		.answered = gale_counter_new(task, "answered"),
		.failed = gale_counter_new(task, "failed_requests"),
		.timed_out = gale_counter_new(task, "timed_out"),
		.refused = gale_counter_new(task, "refused"),
		.pending = gale_gauge_new(task, "pending_requests"),
	};
	server->doorbell = mailbox_open();
	if (server->doorbell < 0 && errno == EBUSY)
		return gale_abort(task,
				  "there can be only one drpc spout; give it all the functions");
	if (server->doorbell < 0)
		return gale_abort(task, "cannot make an eventfd: %s", strerror(errno));
	struct event_config *config = event_config_new();
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
	server->base = event_base_new_with_config(config);
	event_config_free(config);
	const char *why = "cannot make an event loop";
	if (server->base)
		server->http =
			gale_http_listen(server->base, &options->address, &server->settings, &why);
	if (!server->http)
		return gale_abort(task, "cannot listen on %s: %s", options->address.text, why);
	const struct timeval timeout = gale_timeval(options->timeout);
	server->timeout = event_base_init_common_timeout(server->base, &timeout);
	gale_note(task, "state", "listening on %.*s:%u",
		  (int)(strrchr(options->address.text, ':') - options->address.text),
		  options->address.text, server->settings.port);
	return true;
}

void drpc_server_close(struct drpc_server *server)
{
	if (server->http)
		evhttp_free(server->http);
	if (server->base)
		event_base_free(server->base);
	if (server->doorbell >= 0)
		mailbox_close();
}

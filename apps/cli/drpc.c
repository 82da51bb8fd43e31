// SPDX-License-Identifier: BSD-3-Clause
// `gale drpc`: calls a function of a DRPC server.
#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/net.h>
#include <gale/value.h>

#include "apps/cli/cli.h"

enum { DEFAULT_PORT = 3774, ANSWER_MAX = 64 << 20 };

struct drpc_exchange {
	const cli_call *call;
	gale_url server;
	struct event_base *base;
	struct evhttp_connection *connection;
	int status;
};

static int print_result(const cli_call *call, gale_text result)
{
	gale_buffer out = { 0 };
	if (isatty(STDOUT_FILENO))
		gale_format_printable(&out, result.data, result.size);
	else
		gale_buffer_add(&out, result.data, result.size);
	gale_buffer_add_char(&out, '\n');
	bool written = fwrite(out.data, out.size, 1, stdout) == 1 && fflush(stdout) == 0;
	gale_buffer_free(&out);
	return written ? CLI_OK : cli_fail(call, "cannot write the result: %s", strerror(errno));
}

static int print_error(const cli_call *call, struct evhttp_request *response, gale_text body)
{
	json_auto_t *error = json_loadb(body.data ?: "", body.size, 0, NULL);
	const char *why = json_string_value(json_object_get(error, "errorMessage"))
				  ?: evhttp_request_get_response_code_line(response) ?: "";
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, why, strlen(why));
	cli_fail(call, "%s: %s (status %d)", call->arguments.items[0], gale_buffer_string(&shown),
		 evhttp_request_get_response_code(response));
	return CLI_FAILED;
}

static void on_response(struct evhttp_request *response, void *argument)
{
	struct drpc_exchange *exchange = argument;
	event_base_loopexit(exchange->base, NULL);
	int status = response ? evhttp_request_get_response_code(response) : 0;
	if (!status) {
		cli_fail(exchange->call, "%s: %s", exchange->server.address.text,
			 gale_http_failure(exchange->connection));
		return;
	}
	struct evbuffer *input = evhttp_request_get_input_buffer(response);
	gale_text body = { (char *)evbuffer_pullup(input, -1), evbuffer_get_length(input) };
	exchange->status = status == HTTP_OK ? print_result(exchange->call, body)
					     : print_error(exchange->call, response, body);
}

static bool add_argument(const cli_call *call, struct evbuffer *body)
{
	const char *argument = call->arguments.count > 1 ? call->arguments.items[1] : "";
	if (strcmp(argument, "-") != 0)
		return evbuffer_add(body, argument, strlen(argument)) == 0;
	char block[BUFSIZ];
	for (size_t size; (size = fread(block, 1, sizeof block, stdin));)
		evbuffer_add(body, block, size);
	return !ferror(stdin);
}

static void post(struct drpc_exchange *exchange, int64_t timeout)
{
	const cli_call *call = exchange->call;
	evhttp_connection_set_max_body_size(exchange->connection, ANSWER_MAX);
	const struct timeval limit = gale_timeval(timeout);
	evhttp_connection_set_timeout_tv(exchange->connection, &limit);
	struct evhttp_request *request = evhttp_request_new(on_response, exchange);
	gale_http_add_headers(request, &exchange->server);
	if (!add_argument(call, evhttp_request_get_output_buffer(request))) {
		cli_fail(call, "cannot read the argument: %s", strerror(errno));
		evhttp_request_free(request);
		return;
	}
	GALE_AUTO_FREE char *function = evhttp_uriencode(call->arguments.items[0], -1, 0);
	GALE_AUTO_FREE char *target = gale_sprintf("/drpc/%s", function);
	if (evhttp_make_request(exchange->connection, request, EVHTTP_REQ_POST, target) == 0)
		event_base_dispatch(exchange->base);
	else
		cli_fail(call, "cannot reach %s", exchange->server.address.text);
}

static int run(const cli_call *call)
{
	struct drpc_exchange exchange = { call, .status = CLI_FAILED };
	const char *server = cli_value(call, "server") ?: "127.0.0.1";
	const char *why = gale_parse_address(server, DEFAULT_PORT, &exchange.server.address);
	if (why)
		return cli_usage_error(call, "--server %s: %s", server, why);
	int64_t timeout = 600 * GALE_SECOND;
	if (!cli_duration(call, "timeout", &timeout))
		return CLI_USAGE;
	signal(SIGPIPE, SIG_IGN);
	exchange.base = event_base_new();
	exchange.connection = gale_http_connect(exchange.base, &exchange.server, NULL, 0, &why);
	if (exchange.connection) {
		post(&exchange, timeout);
		evhttp_connection_free(exchange.connection);
	} else {
		cli_fail(call, "%s: %s", server, why);
	}
	event_base_free(exchange.base);
	return exchange.status;
}

static const cli_option options[] = {
	{ "server", "HOST:PORT", "where the drpc spout listens (127.0.0.1:3774)" },
	{ "timeout", "DURATION", "how long to wait for the server (10m)" },
	{ 0 },
};

CLI_VERB(drpc, .section = CLI_OPERATE, .summary = "call a function that a topology serves",
	 .arguments = "FUNCTION [ARGUMENT]", .min_arguments = 1, .max_arguments = 2,
	 .description =
		 "Prints the result and a line end. An ARGUMENT of - is read from standard input.",
	 .options = CLI_OPTIONS(options),
	 .examples = CLI_EXAMPLES({ "drpc exclaim hello",
				    "ask drpc-exclaim.yaml, which says hello!" }),
	 .run = run);

// SPDX-License-Identifier: BSD-3-Clause
// `gale drpc`: calls a function of a DRPC server.
#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/http.h>

#include <gale/duration.h>
#include <gale/http_client.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "apps/cli/cli.h"

enum { DEFAULT_PORT = 3774, ANSWER_MAX = 64 << 20 };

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

static int print_error(const cli_call *call, const gale_http_response *response)
{
	json_auto_t *error = json_loadb(response->body.data, response->body.size, 0, NULL);
	const char *why = json_string_value(json_object_get(error, "errorMessage")) ?: "refused";
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, why, strlen(why));
	return cli_fail(call, "%s: %s (status %d)", call->arguments.items[0],
			gale_buffer_string(&shown), response->status);
}

static bool read_argument(const cli_call *call, gale_buffer *body)
{
	const char *argument = call->arguments.count > 1 ? call->arguments.items[1] : "";
	if (strcmp(argument, "-") != 0) {
		gale_buffer_add_string(body, argument);
		return true;
	}
	for (size_t size; (size = fread(gale_buffer_room(body, BUFSIZ), 1, BUFSIZ, stdin));)
		body->size += size;
	return !ferror(stdin);
}

static int post(const cli_call *call, gale_http_client *client, const char *server, int64_t timeout)
{
	GALE_AUTO_BUFFER gale_buffer body = { 0 };
	if (!read_argument(call, &body))
		return cli_fail(call, "cannot read the argument: %s", strerror(errno));
	GALE_AUTO_FREE char *function = evhttp_uriencode(call->arguments.items[0], -1, 0);
	GALE_AUTO_FREE char *target = gale_sprintf("/drpc/%s", function);
	const gale_http_request request = {
		.target = target,
		.body = { gale_buffer_string(&body), body.size },
		.timeout = timeout,
		.response_max = ANSWER_MAX,
	};
	const gale_http_response response = gale_http_post(client, NULL, &request);
	if (!response.status)
		return cli_fail(call, "%s: %s", server, response.error ?: "no response in time");
	if (response.cut)
		return cli_fail(call, "the result is longer than %d MiB", ANSWER_MAX >> 20);
	return response.status == HTTP_OK ? print_result(call, response.body)
					  : print_error(call, &response);
}

static int run(const cli_call *call)
{
	gale_url url = { 0 };
	const char *server = cli_value(call, "server") ?: "127.0.0.1";
	const char *why = gale_parse_address(server, DEFAULT_PORT, &url.address);
	if (why)
		return cli_usage_error(call, "--server %s: %s", server, why);
	int64_t timeout = 600 * GALE_SECOND;
	if (!cli_duration(call, "timeout", &timeout))
		return CLI_USAGE;
	signal(SIGPIPE, SIG_IGN);
	gale_http_client *client = gale_http_client_new(&url, NULL);
	if (!client)
		return cli_fail(call, "cannot make an event loop: %s", strerror(errno));
	const int status = post(call, client, url.address.text, timeout);
	gale_http_client_free(client);
	return status;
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

// SPDX-License-Identifier: BSD-3-Clause
// What all clients share: building requests and failed replies.
#include "control/observe/client.h"

#include <unistd.h>

#include <gale/value.h>

#include "control/observe/fields.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"

enum { FOLLOW_PAUSE_US = 2000, FOLLOW_SECONDS = 600 };

json_t *lenient_string(const char *text)
{
	json_t *string = json_string(text);
	if (string)
		return string;
	GALE_AUTO_BUFFER gale_buffer quoted = { 0 };
	gale_format_json_string(&quoted, text, strlen(text));
	string = json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY, NULL);
	return string;
}

void client_close(struct client *client)
{
	if (client && client->close)
		client->close(client);
}

json_t *client_ask(struct client *client, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	json_t *request = json_vpack_ex(NULL, 0, format, arguments);
	va_end(arguments);
	if (request == NULL)
		return reply_refusal("a name is not valid UTF-8");
	json_t *reply = client->call(client, request);
	json_decref(request);
	return reply;
}

json_t *client_follow(json_t *reply, json_t *(*ask)(void *context, const json_t *request),
		      void *context)
{
	const int64_t deadline = gale_clock() + FOLLOW_SECONDS * GALE_SECOND;
	while (member(reply, "then")) {
		json_auto_t *last = reply;
		usleep(FOLLOW_PAUSE_US);
		reply = gale_clock() < deadline
				? ask(context, member(last, "then"))
				: reply_failure("it is still under way after %d s", FOLLOW_SECONDS);
	}
	return reply;
}

// Frees `message`.
static json_t *failed_reply(char *message, json_t *usage)
{
	json_t *reply = json_pack("{so so*}", "error", lenient_string(message), "usage", usage);
	free(message);
	return reply;
}

json_t *reply_failure(const char *format, ...)
{
	return failed_reply(FORMAT_ARGUMENTS(format), NULL);
}

json_t *reply_refusal(const char *format, ...)
{
	return failed_reply(FORMAT_ARGUMENTS(format), json_true());
}

const char *reply_error(const json_t *reply)
{
	return json_string_value(member(reply, "error"));
}

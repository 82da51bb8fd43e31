// SPDX-License-Identifier: BSD-3-Clause
// What all clients share: building requests and failed replies.
#include "control/observe/client.h"

#include <stdarg.h>
#include <stdio.h>

#include <gale/value.h>

#include "control/observe/fields.h"

enum { MESSAGE_MAX = 1024 };

json_t *lenient_string(const char *text)
{
	json_t *string = json_string(text);
	if (string)
		return string;
	gale_buffer quoted = { 0 };
	gale_format_json_string(&quoted, text, strlen(text));
	string = json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY, NULL);
	gale_buffer_free(&quoted);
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

GALE_PRINTF(2, 0) static json_t *failed_reply(bool usage, const char *format, va_list arguments)
{
	char message[MESSAGE_MAX];
	vsnprintf(message, sizeof(message), format, arguments);
	return json_pack("{so so*}", "error", lenient_string(message), "usage",
			 usage ? json_true() : NULL);
}

json_t *reply_failure(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	json_t *reply = failed_reply(false, format, arguments);
	va_end(arguments);
	return reply;
}

json_t *reply_refusal(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	json_t *reply = failed_reply(true, format, arguments);
	va_end(arguments);
	return reply;
}

const char *reply_error(const json_t *reply)
{
	return json_string_value(member(reply, "error"));
}

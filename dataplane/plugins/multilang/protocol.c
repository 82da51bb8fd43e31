// SPDX-License-Identifier: BSD-3-Clause
// Framing and checking of a child's messages.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/json.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "protocol.h"

enum { QUOTE_MAX = 60 };

static enum multilang_command complain(struct multilang_reader *reader, const char *why,
				       gale_text about)
{
	GALE_AUTO_BUFFER gale_buffer quote = { 0 };
	gale_format_printable(&quote, about.data, MIN(about.size, QUOTE_MAX));
	snprintf(reader->fault, sizeof reader->fault, "sent %s: %s%s", why,
		 gale_buffer_string(&quote), about.size > QUOTE_MAX ? "..." : "");
	return MULTILANG_BAD;
}

static bool cut_message(struct multilang_reader *reader, gale_text *text)
{
	const char *data = reader->input.data;
	while (reader->searched < reader->input.size) {
		const char *end = memchr(data + reader->searched, '\n',
					 reader->input.size - reader->searched);
		if (!end)
			break;
		const char *line = data + reader->line;
		reader->line = reader->searched = end + 1 - data;
		if ((end - line == 3 || (end - line == 4 && end[-1] == '\r')) &&
		    memcmp(line, "end", 3) == 0) {
			*text = (gale_text){ data + reader->start, line - data - reader->start };
			reader->start = reader->line;
			return true;
		}
	}
	reader->searched = reader->input.size;
	return false;
}

void multilang_compact(struct multilang_reader *reader)
{
	gale_buffer_drop(&reader->input, reader->start);
	reader->line -= reader->start;
	reader->searched -= reader->start;
	reader->start = 0;
}

static json_t *member(const json_t *root, const char *name)
{
	json_t *value = json_object_get(root, name);
	return json_is_null(value) ? NULL : value;
}

static enum multilang_command command_named(const char *name)
{
	static const char *const names[] = {
		[MULTILANG_EMIT] = "emit",       [MULTILANG_ACK] = "ack",
		[MULTILANG_FAIL] = "fail",       [MULTILANG_SYNC] = "sync",
		[MULTILANG_LOG] = "log",         [MULTILANG_ERROR] = "error",
		[MULTILANG_METRICS] = "metrics",
	};
	enum multilang_command command = MULTILANG_EMIT;
	while (command < MULTILANG_OTHER && strcmp(names[command], name) != 0)
		command++;
	return command;
}

// These return NULL, or what is wrong.
static const char *read_emit(struct multilang_message *message)
{
	json_t *stream = member(message->root, "stream"), *task = member(message->root, "task");
	message->values = member(message->root, "tuple");
	message->anchors = member(message->root, "anchors");
	message->name = stream ? json_string_value(stream) : "default";
	message->number = json_integer_value(task);
	message->needs_task_ids =
		!message->number && !json_is_false(member(message->root, "need_task_ids"));
	if (!json_is_array(message->values))
		return "an emit whose tuple is no list";
	return !message->name || (task && !json_is_integer(task))
		       ? "an emit with a bad stream or task"
		       : NULL;
}

static const char *read_members(enum multilang_command command, struct multilang_message *message)
{
	json_t *root = message->root;
	message->id = member(root, "id");
	if (command == MULTILANG_EMIT)
		return read_emit(message);
	if (command == MULTILANG_LOG || command == MULTILANG_ERROR) {
		json_t *text = member(root, "msg"), *level = member(root, "level");
		message->text = json_is_string(text) ? (gale_text){ json_string_value(text),
								    json_string_length(text) }
						     : message->text;
		message->number =
			json_is_integer(level) ? json_integer_value(level) : MULTILANG_INFO;
	} else if (command == MULTILANG_METRICS) {
		message->values = member(root, "params");
		message->name = json_string_value(member(root, "name"));
		return message->name ? NULL : "a metric with no name";
	} else if ((command == MULTILANG_ACK || command == MULTILANG_FAIL) && !message->id) {
		return "an ack or fail with no id";
	}
	return NULL;
}

enum multilang_command multilang_read(struct multilang_reader *reader,
				      struct multilang_message *message)
{
	*message = (struct multilang_message){ 0 };
	gale_text text;
	const bool whole = cut_message(reader, &text);
	if (!whole)
		text = (gale_text){ reader->input.data + reader->start,
				    reader->input.size - reader->start };
	if (text.size > MULTILANG_MESSAGE_MAX)
		return complain(reader, "a message of more than 64 MiB", text);
	if (!whole)
		return MULTILANG_NONE;
	message->text = text;
	message->root = multilang_parse(text);
	if (!json_is_object(message->root))
		return complain(reader, "what is no JSON object (print to stderr instead)", text);
	const char *name = json_string_value(member(message->root, "command"));
	if (!name) {
		message->number = json_integer_value(member(message->root, "pid"));
		return message->number > 0 ? MULTILANG_PID : complain(reader, "no command", text);
	}
	enum multilang_command command = command_named(name);
	const char *why = read_members(command, message);
	return why ? complain(reader, why, text) : command;
}

static void make_string(json_t *tuple, size_t index)
{
	GALE_AUTO_FREE char *text =
		json_dumps(json_array_get(tuple, index), JSON_COMPACT | JSON_ENCODE_ANY);
	json_array_set_new(tuple, index, json_string_nocheck(text));
}

bool multilang_fill_row(struct multilang_reader *reader, json_t *tuple, const gale_schema *schema,
			void *row)
{
	if (json_array_size(tuple) != schema->count) {
		snprintf(reader->fault, sizeof reader->fault, "emitted %zu values for %u fields",
			 json_array_size(tuple), schema->count);
		return false;
	}
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		if (!field->unused && field->kind == GALE_TEXT &&
		    !json_is_string(json_array_get(tuple, i)))
			make_string(tuple, i);
	}
	const gale_field *bad_field = gale_row_from_json(tuple, schema, row);
	if (bad_field)
		snprintf(reader->fault, sizeof reader->fault, "emitted a %s that is not %s",
			 bad_field->name, gale_kind_expects(bad_field->kind));
	return !bad_field;
}

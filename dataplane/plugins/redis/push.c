// SPDX-License-Identifier: BSD-3-Clause
// The redis_push sink: appends rows to lists, in turn or by a hash of fields.
#include <stdlib.h>

#include <gale/deal.h>
#include <gale/value.h>

#include "writer.h"

static const char script[] = WRITER_PREAMBLE "redis.call('RPUSH', KEYS[1], unpack(ARGV, 2))\n"
					     "written()\n";

struct redis_push_options {
	struct redis_options server;
	gale_list lists, by;
	const char *field;
};

struct redis_push {
	struct redis_writer writer;
	const gale_field *field; // or the whole row, through `json`
	gale_json_writer *json;
	const gale_field **by;
	size_t by_count;
	gale_buffer key;
	uint64_t turn;
};

static unsigned choose_list(struct redis_push *pusher, const void *row)
{
	size_t lists = pusher->writer.keys.count;
	if (!pusher->by_count)
		return pusher->turn++ % lists;
	pusher->key.size = 0;
	for (size_t i = 0; i < pusher->by_count; i++) {
		gale_format_text(&pusher->key, pusher->by[i]->kind,
				 gale_field_in(row, pusher->by[i]));
		gale_buffer_add_char(&pusher->key, '\0');
	}
	return gale_stable_hash(pusher->key.data, pusher->key.size) % lists;
}

static void add_row(void *state, gale_buffer *text, const void *row)
{
	struct redis_push *pusher = state;
	const gale_field *field = pusher->field;
	if (field) {
		gale_kind kind = field->kind == GALE_BYTES ? GALE_TEXT : field->kind;
		gale_format_text(text, kind, gale_field_in(row, field));
	} else {
		gale_json_write(pusher->json, text, row, 1);
		text->size--; // the line end
	}
	writer_end_argument(&pusher->writer, text, choose_list(pusher, row));
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct redis_push *pusher = gale_state(task);
	if (gale_sink_skips_totals(pusher->writer.sink))
		return count;
	return writer_execute(task, rows, count, add_row);
}

static bool declare(gale_node *node, void *declared)
{
	struct redis_push_options *options = declared;
	if (!options->lists.count)
		return gale_refuse(node, "lists", "name at least one list");
	// The second command for the same list would be taken for a repeat of the batch.
	for (size_t i = 0; i < options->lists.count; i++)
		for (size_t j = 0; j < i; j++)
			if (strcmp(options->lists.items[i], options->lists.items[j]) == 0)
				return gale_refuse(node, "lists", "%s is named twice",
						   options->lists.items[i]);
	for (size_t i = 0; i < options->by.count; i++)
		if (!gale_use(node, "by", options->by.items[i]))
			return false;
	if (!options->field) {
		gale_use_all(node);
		gale_use_role(node, GALE_MARK_PARTIAL);
		gale_use_role(node, GALE_MARK_LOSSY);
		gale_use_role(node, GALE_MARK_SAMPLED);
	}
	return (!options->field || gale_use(node, "field", options->field)) &&
	       redis_declare(node, &options->server, false);
}

static bool prepare(gale_task *task)
{
	const struct redis_push_options *options = gale_options(task);
	const gale_schema *input = gale_input(task);
	struct redis_push *pusher = gale_state(task);
	if (options->field)
		pusher->field = gale_schema_find(input, options->field);
	else
		pusher->json = gale_json_writer_new(input);
	for (size_t i = 0; i < options->by.count; i++)
		GALE_APPEND(pusher->by, pusher->by_count,
			    gale_schema_find(input, options->by.items[i]));
	return writer_prepare(task, options->lists, script, NULL);
}

static void cleanup(gale_task *task)
{
	struct redis_push *pusher = gale_state(task);
	writer_cleanup(task);
	free(pusher->json);
	free(pusher->by);
	gale_buffer_free(&pusher->key);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct redis_push_options, lists, LIST, "the lists to append to",
		    .required = true),
	GALE_OPTION(struct redis_push_options, field, TEXT,
		    "the field to push; default the row, as JSON"),
	GALE_OPTION(struct redis_push_options, by, LIST,
		    "fields whose hash picks the list; default in turn"),
	REDIS_OPTIONS,
};

GALE_BOLT(redis_push, .help = "appends rows to Redis lists", .traits = GALE_EXTERNAL,
	  .options = GALE_OPTIONS(struct redis_push_options, option_table),
	  .state_size = sizeof(struct redis_push), .declare = declare, .prepare = prepare,
	  .execute = execute, .cleanup = cleanup, GALE_SINK_CALLBACKS);
GALE_EXPORT(redis_push_bolt)

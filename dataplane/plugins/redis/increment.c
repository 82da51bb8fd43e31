// SPDX-License-Identifier: BSD-3-Clause
// The redis_increment sink: adds to the counters of a Redis hash.
#include <gale/value.h>

#include "writer.h"

// Errors come before any change: HLEN fails on a key of another type, and written() on a server
// that is out of memory.
#define SCRIPT(command)                                                                            \
	WRITER_PREAMBLE "redis.call('HLEN', KEYS[1])\n"                                            \
			"written()\n"                                                              \
			"local why\n"                                                              \
			"for i = 2, #ARGV, 2 do\n"                                                 \
			"  local reply = redis.pcall('" command                                    \
			"', KEYS[1], ARGV[i], ARGV[i + 1])\n"                                      \
			"  if type(reply) == 'table' then why = reply.err end\n"                   \
			"end\n"                                                                    \
			"return why\n"

struct redis_increment_options {
	struct redis_options server;
	const char *hash, *field, *amount;
};

struct redis_increment {
	struct redis_writer writer;
	const gale_field *field, *amount;
};

static void add_row(void *state, gale_buffer *text, const void *row)
{
	struct redis_increment *incrementer = state;
	const gale_field *field = incrementer->field, *amount = incrementer->amount;
	gale_format_text(text, field->kind, gale_field_in(row, field));
	writer_end_argument(&incrementer->writer, text, 0);
	if (amount)
		gale_format_text(text, amount->kind, gale_field_in(row, amount));
	else
		gale_buffer_add_char(text, '1');
	writer_end_argument(&incrementer->writer, text, 0);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	return writer_execute(task, rows, count, add_row);
}

static bool declare(gale_node *node, void *declared)
{
	struct redis_increment_options *options = declared;
	if (options->amount) {
		const gale_field *amount = gale_use(node, "amount", options->amount);
		if (!amount)
			return false;
		if (!gale_kind_is_number(amount->kind))
			return gale_refuse(node, "amount", "%s is %s, not a number", amount->name,
					   gale_kind_name(amount->kind));
	}
	return gale_use(node, "field", options->field) &&
	       redis_declare(node, &options->server, false);
}

static bool prepare(gale_task *task)
{
	const struct redis_increment_options *options = gale_options(task);
	struct redis_increment *incrementer = gale_state(task);
	incrementer->field = gale_schema_find(gale_input(task), options->field);
	if (options->amount)
		incrementer->amount = gale_schema_find(gale_input(task), options->amount);
	bool fractions = incrementer->amount && incrementer->amount->kind == GALE_DOUBLE;
	return writer_prepare(task, (gale_list){ .items = &options->hash, .count = 1 },
			      fractions ? SCRIPT("HINCRBYFLOAT") : SCRIPT("HINCRBY"));
}

static const gale_option option_table[] = {
	GALE_OPTION(struct redis_increment_options, hash, TEXT, "the hash's key", .required = true),
	GALE_OPTION(struct redis_increment_options, field, TEXT,
		    "the field whose value names the counter", .required = true),
	GALE_OPTION(struct redis_increment_options, amount, TEXT,
		    "the field to add; default 1 for each row"),
	REDIS_OPTIONS,
};

GALE_BOLT(redis_increment, .help = "adds to the counters of a Redis hash",
	  .traits = GALE_EXTERNAL | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct redis_increment_options, option_table),
	  .state_size = sizeof(struct redis_increment), .declare = declare, .prepare = prepare,
	  .execute = execute, .cleanup = writer_cleanup, .migrate = writer_migrate,
	  GALE_SINK_CALLBACKS);
GALE_EXPORT(redis_increment_bolt)

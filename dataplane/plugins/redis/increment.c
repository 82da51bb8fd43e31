// SPDX-License-Identifier: BSD-3-Clause
// The redis_increment sink: adds to the counters of a Redis hash.
//
// What comes after a run's last checkpoint, such as totals, comes again in the next run. So it is
// also added to the hash KEY:gale1:provisional:TOPOLOGY:COMPONENT, which that run subtracts.
#include <pthread.h>

#include <gale/value.h>

#include "writer.h"

// Errors come before any change: HLEN fails on a key of another type, and written() on a server
// that is out of memory.
#define SCRIPT(command)                                                                            \
	WRITER_PREAMBLE "redis.call('HLEN', KEYS[3])\n"                                            \
			"written()\n"                                                              \
			"local why\n"                                                              \
			"for i = 2, #ARGV, 2 do\n"                                                 \
			"  local reply = redis.pcall('" command                                    \
			"', KEYS[3], ARGV[i], ARGV[i + 1])\n"                                      \
			"  if type(reply) == 'table' then why = reply.err\n"                       \
			"  elseif KEYS[1] ~= KEYS[3] then\n"                                       \
			"    redis.pcall('" command "', KEYS[1], ARGV[i], ARGV[i + 1])\n"          \
			"  end\n"                                                                  \
			"end\n"                                                                    \
			"return why\n"

// A counter that is no longer there has been taken by its user, and stays away.
static const char subtract_script[] =
	"local added = redis.call('HGETALL', KEYS[2])\n"
	"redis.call('DEL', KEYS[2])\n"
	"for i = 1, #added, 2 do\n"
	"  local field, amount = added[i], added[i + 1]\n"
	"  amount = amount:sub(1, 1) == '-' and amount:sub(2) or '-' .. amount\n"
	"  if redis.call('HEXISTS', KEYS[1], field) == 1 and\n"
	"     type(redis.pcall('HINCRBY', KEYS[1], field, amount)) == 'table' then\n"
	"    redis.pcall('HINCRBYFLOAT', KEYS[1], field, amount)\n"
	"  end\n"
	"end\n";

enum { KEY_HASH, KEY_PROVISIONAL, KEY_COUNT };

struct redis_increment_options {
	struct redis_options server;
	const char *hash, *field, *amount;
};

struct redis_increment {
	struct redis_writer writer;
	const gale_field *field, *amount;
	const char *keys[KEY_COUNT];
	unsigned key; // for the current rows
};

// No task may add provisional amounts until one has subtracted those of the last run.
struct redis_increment_shared {
	pthread_mutex_t lock;
	bool subtracted;
};

static bool setup(gale_task *task)
{
	pthread_mutex_init(&((struct redis_increment_shared *)gale_shared(task))->lock, NULL);
	return true;
}

// A run that starts afresh repeats nothing, so the earlier amounts stand.
static bool subtract_provisional(struct redis_writer *writer)
{
	gale_task *task = gale_io_task(writer->redis.io);
	struct redis_increment_shared *shared = gale_shared(task);
	const char *const *keys = writer->keys.items;
	if (!gale_sink_lock(writer->redis.io, &shared->lock))
		return false;
	if (!shared->subtracted && gale_is_restored(task))
		redis_send(&writer->redis, "EVAL %s 2 %s %s", subtract_script, keys[KEY_HASH],
			   keys[KEY_PROVISIONAL]);
	else if (!shared->subtracted)
		redis_send(&writer->redis, "DEL %s", keys[KEY_PROVISIONAL]);
	const bool done = shared->subtracted =
		shared->subtracted || redis_confirm(&writer->redis, 1);
	pthread_mutex_unlock(&shared->lock);
	return done;
}

static void add_row(void *state, gale_buffer *text, const void *row)
{
	struct redis_increment *incrementer = state;
	const gale_field *field = incrementer->field, *amount = incrementer->amount;
	gale_format_text(text, field->kind, gale_field_in(row, field));
	writer_end_argument(&incrementer->writer, text, incrementer->key);
	if (amount)
		gale_format_text(text, amount->kind, gale_field_in(row, amount));
	else
		gale_buffer_add_char(text, '1');
	writer_end_argument(&incrementer->writer, text, incrementer->key);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct redis_increment *incrementer = gale_state(task);
	incrementer->key = gale_is_saved(task) ? KEY_PROVISIONAL : KEY_HASH;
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
	const bool saves = gale_takes_checkpoints(task);
	incrementer->keys[KEY_HASH] = options->hash;
	incrementer->keys[KEY_PROVISIONAL] =
		gale_sprintf("%s" REDIS_OWN "provisional:%s:%s", options->hash,
			     gale_topology_name(task), gale_component_name(task));
	return writer_prepare(task,
			      (gale_list){ incrementer->keys, .count = saves ? KEY_COUNT : 1 },
			      fractions ? SCRIPT("HINCRBYFLOAT") : SCRIPT("HINCRBY"),
			      saves ? subtract_provisional : NULL);
}

static void cleanup(gale_task *task)
{
	writer_cleanup(task);
	free((char *)((struct redis_increment *)gale_state(task))->keys[KEY_PROVISIONAL]);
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
	  .state_size = sizeof(struct redis_increment),
	  .shared_size = sizeof(struct redis_increment_shared), .declare = declare, .setup = setup,
	  .prepare = prepare, .execute = execute, .cleanup = cleanup, GALE_SINK_CALLBACKS);
GALE_EXPORT(redis_increment_bolt)

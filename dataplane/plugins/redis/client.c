// SPDX-License-Identifier: BSD-3-Clause
// Connecting to Redis, and exchanging commands and replies.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"

#define TIMEOUT (10 * GALE_SECOND)
enum { DEFAULT_PORT = 6379, READ_SIZE = 64 << 10 };

bool redis_declare(gale_node *node, struct redis_options *options, bool shared)
{
	const char *why = gale_parse_address(options->redis, DEFAULT_PORT, &options->address);
	if (why)
		return gale_refuse(node, "redis", "bad address of Redis: %s", why);
	if (options->user && !options->password)
		return gale_refuse(node, "user", "a user needs a password");
	if (options->key_file && !options->cert_file)
		return gale_refuse(node, "key_file", "a key needs its cert_file");
	if (!options->tls && (options->cert_file || (options->ca_file && !shared)))
		return gale_refuse(node, "tls", "certificates are used only with tls: true");
	return true;
}

void redis_init(struct redis *redis, gale_task *task, const char *note)
{
	*redis = (struct redis){ .options = gale_options(task),
				 .note = note,
				 .errors = gale_counter_new(task, "redis_errors") };
	uint64_t random;
	arc4random_buf(&random, sizeof random);
	snprintf(redis->name, sizeof redis->name, "gale-%016" PRIx64, random);
	gale_note(task, note, "connecting to %s", redis->options->address.text);
}

static void disconnect(struct redis *redis)
{
	gale_socket_close(&redis->socket);
	redis->channel = NULL;
	if (redis->reader)
		redisReaderFree(redis->reader);
	redis->reader = NULL;
	redis->requests.size = 0;
}

void redis_free(struct redis *redis)
{
	disconnect(redis);
	gale_buffer_free(&redis->requests);
}

// Closes the connection, starts the back-off and returns false. If the server `refused` settings
// that have never worked, waiting will not help, so the run is aborted.
static bool fail(struct redis *redis, const char *why, bool refused)
{
	gale_task *task = gale_io_task(redis->io);
	const char *server = redis->options->address.text;
	if (refused && !redis->has_worked)
		gale_abort(task, "Redis at %s: %s", server, why);
	else
		gale_warn(task, "Redis at %s: %s", server, why);
	gale_note(task, redis->note, "reconnecting to %s", server);
	gale_count(redis->errors, 1);
	disconnect(redis);
	redis->retry_at = gale_clock() +
			  gale_backoff(++redis->failures, 20 * GALE_MILLISECOND, 2 * GALE_SECOND);
	return false;
}

static bool fail_socket(struct redis *redis)
{
	return fail(redis, redis->socket.error, redis->socket.bad_certificate);
}

redisReply *redis_receive_any(struct redis *redis)
{
	if (!redis->channel)
		return NULL;
	size_t size = redis->requests.size;
	redis->requests.size = 0;
	for (bool ok = gale_socket_write(&redis->socket, redis->requests.data, size); ok;) {
		void *reply;
		if (redisReaderGetReply(redis->reader, &reply) != REDIS_OK) {
			fail(redis, "its answer is not in the Redis protocol", false);
			return NULL;
		}
		if (reply)
			return reply;
		char block[READ_SIZE];
		size = gale_socket_read(&redis->socket, block, sizeof block);
		redisReaderFeed(redis->reader, block, size);
		ok = size > 0;
	}
	fail_socket(redis);
	return NULL;
}

static bool is_refusal(const char *error)
{
	static const char *const starts[] = { "NOAUTH",   "WRONGPASS",    "NOPERM",
					      "ERR AUTH", "ERR DB index", "ERR invalid password" };
	for (size_t i = 0; i < GALE_COUNT(starts); i++)
		if (strncmp(error, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

redisReply *redis_receive(struct redis *redis)
{
	redisReply *reply = redis_receive_any(redis);
	if (!reply || reply->type != REDIS_REPLY_ERROR)
		return reply;
	fail(redis, reply->str, is_refusal(reply->str));
	freeReplyObject(reply);
	return NULL;
}

bool redis_confirm(struct redis *redis, size_t count)
{
	while (count-- && redis->channel)
		freeReplyObject(redis_receive(redis));
	return redis->channel;
}

static void queue(struct redis *redis, char *command, int size)
{
	if (size < 0)
		abort(); // the heap is exhausted
	if (redis->channel)
		gale_buffer_add(&redis->requests, command, size);
	redisFreeCommand(command);
}

void redis_send(struct redis *redis, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *command;
	int size = redisvFormatCommand(&command, format, arguments);
	va_end(arguments);
	queue(redis, command, size);
}

void redis_add_word(struct redis_words *words, const char *word, size_t size)
{
	words->sizes = gale_grow(words->sizes, words->count, sizeof *words->sizes);
	words->sizes[words->count] = size;
	GALE_APPEND(words->items, words->count, word);
}

void redis_send_words(struct redis *redis, struct redis_words *words)
{
	char *command;
	int size = redisFormatCommandArgv(&command, (int)words->count, words->items, words->sizes);
	queue(redis, command, size);
	free(words->items);
	free(words->sizes);
	*words = (struct redis_words){ 0 };
}

static bool open_socket(struct redis *redis)
{
	const struct redis_options *options = redis->options;
	const gale_tls_files files = { options->ca_file, options->cert_file, options->key_file };
	redis->socket = (gale_socket){ .timeout = TIMEOUT, .io = redis->io };
	if (!gale_socket_connect(&redis->socket, &options->address, redis->failures) ||
	    (options->tls && !gale_socket_start_tls(&redis->socket, options->address.host, files)))
		return fail_socket(redis);
	redis->channel = &redis->socket;
	redis->reader = redisReaderCreate();
	redis->reader->maxbuf = 4 * READ_SIZE;
	return true;
}

static bool log_in(struct redis *redis)
{
	const struct redis_options *options = redis->options;
	if (options->user)
		redis_send(redis, "AUTH %s %s", options->user, options->password);
	else if (options->password)
		redis_send(redis, "AUTH %s", options->password);
	if (options->database)
		redis_send(redis, "SELECT %lld", (long long)options->database);
	redis_send(redis, "CLIENT SETNAME %s", redis->name);
	return redis_confirm(redis, 1 + (options->password != NULL) + (options->database != 0));
}

bool redis_connect(struct redis *redis)
{
	if (redis->channel)
		return true;
	if (redis_pause(redis) && !gale_io_stopping(redis->io))
		return false;
	return open_socket(redis) && log_in(redis);
}

int64_t redis_pause(const struct redis *redis)
{
	int64_t left = redis->retry_at - gale_clock();
	return redis->channel || left < 0 ? 0 : left;
}

void redis_succeeded(struct redis *redis)
{
	if (redis->failures || !redis->has_worked)
		gale_note(gale_io_task(redis->io), redis->note, "connected to %s",
			  redis->options->address.text);
	redis->failures = 0;
	redis->has_worked = true;
}

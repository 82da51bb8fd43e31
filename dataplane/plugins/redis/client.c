// SPDX-License-Identifier: BSD-3-Clause
// The Redis client.
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "client.h"

enum {
	DEFAULT_PORT = 6379,
	READ_SIZE = 64 << 10,
	POLL_MS = 100,
	SILENCE_MS = 10000,
	SILENCE_AT_STOP_MS = 1000,
};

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
	BIO_free_all(redis->channel);
	redis->channel = NULL;
	if (redis->reader)
		redisReaderFree(redis->reader);
	redis->reader = NULL;
	redis->requests.size = 0;
	ERR_clear_error();
}

void redis_free(struct redis *redis)
{
	disconnect(redis);
	gale_buffer_free(&redis->requests);
}

// A refusal of settings that have never worked will not go away by waiting.
static bool lose(struct redis *redis, const char *why, bool refused)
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

// It goes on for a while when the task stops, as the last acks are yet to be written.
static bool await(struct redis *redis, short events)
{
	struct pollfd wanted = { .fd = redis->fd, .events = events };
	for (int waited = 0;
	     waited < (gale_io_stopping(redis->io) ? SILENCE_AT_STOP_MS : SILENCE_MS);
	     waited += POLL_MS)
		if (poll(&wanted, 1, POLL_MS) > 0)
			return true;
	return lose(redis, "it does not answer", false);
}

// After a read or write that moved nothing: true if it is worth another try.
static bool recover(struct redis *redis, int result)
{
	int error = errno;
	if (BIO_should_retry(redis->channel))
		return await(redis, BIO_should_read(redis->channel) ? POLLIN : POLLOUT);
	SSL *ssl = NULL;
	BIO_get_ssl(redis->channel, &ssl);
	if (ssl && SSL_get_verify_result(ssl) != X509_V_OK)
		return lose(redis, X509_verify_cert_error_string(SSL_get_verify_result(ssl)), true);
	const char *reason = ERR_reason_error_string(ERR_peek_error());
	if (!reason)
		reason = result < 0 ? strerror(error) : "it closed the connection";
	return lose(redis, reason, false);
}

static bool write_requests(struct redis *redis)
{
	for (size_t sent = 0; sent < redis->requests.size;) {
		int result = BIO_write(redis->channel, redis->requests.data + sent,
				       (int)MIN(redis->requests.size - sent, INT_MAX));
		if (result > 0)
			sent += result;
		else if (!recover(redis, result))
			return false;
	}
	redis->requests.size = 0;
	return true;
}

redisReply *redis_receive_any(struct redis *redis)
{
	if (!redis->channel || !write_requests(redis))
		return NULL;
	for (;;) {
		void *reply;
		if (redisReaderGetReply(redis->reader, &reply) != REDIS_OK) {
			lose(redis, "its answer is not in the Redis protocol", false);
			return NULL;
		}
		if (reply)
			return reply;
		char block[READ_SIZE];
		int result = BIO_read(redis->channel, block, sizeof block);
		if (result > 0)
			redisReaderFeed(redis->reader, block, result);
		else if (!recover(redis, result))
			return NULL;
	}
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
	lose(redis, reply->str, is_refusal(reply->str));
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
	gale_endpoint server;
	const char *why = gale_resolve(&redis->options->address, redis->failures, &server);
	if (why)
		return lose(redis, why, false);
	redis->fd = socket(server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (redis->fd < 0)
		return lose(redis, strerror(errno), false);
	redis->channel = BIO_new_socket(redis->fd, BIO_CLOSE);
	redis->reader = redisReaderCreate();
	redis->reader->maxbuf = 4 * READ_SIZE;
	setsockopt(redis->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (connect(redis->fd, &server.any, server.size) < 0 && errno != EINPROGRESS)
		return lose(redis, strerror(errno), false);
	return await(redis, POLLOUT); // a failure shows at the first write
}

static bool add_tls(struct redis *redis)
{
	const struct redis_options *options = redis->options;
	SSL *ssl = gale_tls_client(options->address.host, options->ca_file);
	if (!ssl)
		return lose(redis, "cannot read ca_file", true);
	SSL_set_connect_state(ssl);
	BIO *filter = BIO_new(BIO_f_ssl());
	BIO_set_ssl(filter, ssl, BIO_CLOSE);
	redis->channel = BIO_push(filter, redis->channel);
	const char *key = options->key_file ? options->key_file : options->cert_file;
	if (key && (SSL_use_certificate_chain_file(ssl, options->cert_file) != 1 ||
		    SSL_use_PrivateKey_file(ssl, key, SSL_FILETYPE_PEM) != 1))
		return lose(redis, "cert_file and key_file are no PEM certificate and its key",
			    true);
	return true;
}

static bool greet(struct redis *redis)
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
	return open_socket(redis) && (!redis->options->tls || add_tls(redis)) && greet(redis);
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

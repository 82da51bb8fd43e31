// SPDX-License-Identifier: BSD-3-Clause
// A pipelining Redis client for an I/O thread. hiredis speaks the protocol and OpenSSL carries it,
// since hiredis 0.14 has no TLS. Any error closes the connection, is reported, and starts a
// back-off.
#pragma once

#include <hiredis/hiredis.h>

#include <gale/buffer.h>
#include <gale/gale.h>
#include <gale/net.h>

// The options of every component that uses Redis begin with this.
struct redis_options {
	const char *redis, *user, *password, *ca_file, *cert_file, *key_file;
	int64_t database;
	bool tls;
	gale_address address;
};

// clang-format off
#define REDIS_OPTIONS                                                                              \
	GALE_OPTION(struct redis_options, redis, TEXT, "the Redis server, as HOST:PORT",           \
		    .fallback = "127.0.0.1:6379"),                                                 \
	GALE_OPTION(struct redis_options, user, TEXT, "a Redis ACL user"),                         \
	GALE_OPTION(struct redis_options, password, TEXT, "the password for Redis",                \
		    .secret = true),                                                               \
	GALE_OPTION(struct redis_options, database, INTEGER, "the Redis database's number"),       \
	GALE_OPTION(struct redis_options, tls, BOOL, "speak to Redis over TLS"),                   \
	GALE_OPTION(struct redis_options, ca_file, TEXT,                                           \
		    "trust these authorities instead of the system's", .resource = true),          \
	GALE_OPTION(struct redis_options, cert_file, TEXT, "a client certificate for Redis",       \
		    .resource = true),                                                             \
	GALE_OPTION(struct redis_options, key_file, TEXT, "its key, if in another file",           \
		    .resource = true)
// clang-format on

// Gale's own keys are named KEY:gale1:..., after the user's key and the version of their layout.
#define REDIS_OWN ":gale1:"

enum { REDIS_NAME_SIZE = sizeof "gale-" + 16 };

struct redis {
	gale_io *io;
	const struct redis_options *options;
	const char *note; // the name under which its state is shown
	char name[REDIS_NAME_SIZE]; // random; the server knows the connection by it
	long long id; // the server's number for the connection, if it was asked for; else 0
	gale_socket socket;
	gale_socket *channel; // that socket, or NULL while it is not connected
	redisReader *reader;
	gale_buffer requests;
	unsigned failures;
	int64_t retry_at;
	bool has_worked;
	gale_counter *errors;
};

// A command of any number of words, which must stay in place until it is sent.
struct redis_words {
	const char **items;
	size_t *sizes;
	unsigned count;
};

// `shared` says that the component also uses ca_file for other connections.
bool redis_declare(gale_node *node, struct redis_options *options, bool shared);

// Call redis_init from open, and set `io` on the thread.
void redis_init(struct redis *redis, gale_task *task, const char *note);
void redis_free(struct redis *redis);

// True if connected. Otherwise it tries once, if the back-off has passed or the task is stopping.
bool redis_connect(struct redis *redis);
// How long the back-off has yet to run.
int64_t redis_pause(const struct redis *redis);
// Call when a whole exchange has succeeded: it ends the back-off.
void redis_succeeded(struct redis *redis);

// These queue a command; the format is hiredis's. redis_send_words empties `words`.
void redis_send(struct redis *redis, const char *format, ...);
void redis_add_word(struct redis_words *words, const char *word, size_t size);
void redis_send_words(struct redis *redis, struct redis_words *words);

// The next reply, for freeReplyObject, or NULL if the connection is lost.
redisReply *redis_receive_any(struct redis *redis);
// The same, where an error reply also ends the connection.
redisReply *redis_receive(struct redis *redis);
// Reads and frees so many replies; false unless all were good.
bool redis_confirm(struct redis *redis, size_t count);

// An element of an array reply, as text.
static inline gale_text redis_element(const redisReply *array, size_t index)
{
	const redisReply *element = array->element[index];
	return (gale_text){ element->str ? element->str : "", element->len };
}

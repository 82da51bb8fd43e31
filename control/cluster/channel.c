// SPDX-License-Identifier: BSD-3-Clause
// TLS with a pre-shared key on non-blocking sockets, and the messages of requests and replies.
#include "control/cluster/channel.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <gale/memory.h>

#include "control/observe/client.h"

// Names the version of messages, so that a peer of another one is refused in the handshake.
#define IDENTITY "gale-cluster-1"
#define HANDSHAKE_TIME (3 * GALE_SECOND)
#define PATIENCE (10 * GALE_SECOND)
enum { MAX_MESSAGE = 64 << 20 };

struct channel {
	SSL *tls;
	int fd;
	const struct cluster_key *key;
	int64_t patience;
};

struct message_header {
	uint32_t json_size, blob_size; // little-endian
};

static SSL_CTX *context;

static SSL_SESSION *keyed_session(SSL *tls)
{
	static const uint8_t aes_128_gcm_sha256[] = { 0x13, 0x01 };
	const struct channel *channel = SSL_get_app_data(tls);
	SSL_SESSION *session = SSL_SESSION_new();
	if (session == NULL ||
	    !SSL_SESSION_set1_master_key(session, channel->key->connections, KEY_SIZE) ||
	    !SSL_SESSION_set_cipher(session, SSL_CIPHER_find(tls, aes_128_gcm_sha256)) ||
	    !SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		abort();
	return session;
}

static int offer_key(SSL *tls, const EVP_MD *digest, const uint8_t **identity, size_t *size,
		     SSL_SESSION **session)
{
	(void)digest;
	*identity = (const uint8_t *)IDENTITY;
	*size = strlen(IDENTITY);
	*session = keyed_session(tls);
	return 1;
}

static int find_key(SSL *tls, const uint8_t *identity, size_t size, SSL_SESSION **session)
{
	if (size != strlen(IDENTITY) || memcmp(identity, IDENTITY, size) != 0)
		return 0;
	*session = keyed_session(tls);
	return 1;
}

static void make_context(void)
{
	signal(SIGPIPE, SIG_IGN); // OpenSSL writes to sockets with write(2)
	// Threads that serve requests may still be in a handshake when the process exits.
	OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
	context = SSL_CTX_new(TLS_method());
	if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"))
		abort();
	SSL_CTX_set_psk_use_session_callback(context, offer_key);
	SSL_CTX_set_psk_find_session_callback(context, find_key);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_mode(context,
			 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	// Into a buffer of one record: OpenSSL moves all that follows each record it decrypts.
	SSL_CTX_set_read_ahead(context, 1);
}

static bool await(int fd, short events, int64_t deadline)
{
	int64_t left = deadline - boot_clock();
	struct pollfd watched = { fd, events };
	errno = ETIMEDOUT;
	return left > 0 && poll(&watched, 1, (int)(left / GALE_MILLISECOND) + 1) != 0;
}

// What an unfinished TLS call waits for, or 0 if it has failed.
static short awaited_events(const struct channel *channel, int result)
{
	int cause = SSL_get_error(channel->tls, result);
	ERR_clear_error();
	return cause == SSL_ERROR_WANT_READ ? POLLIN : cause == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

static struct channel *shake_hands(const struct cluster_key *key, int fd, int (*step)(SSL *),
				   char **error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_context);
	struct channel *channel = gale_alloc(1, sizeof(*channel));
	*channel = (struct channel){ SSL_new(context), fd, key, PATIENCE };
	if (channel->tls == NULL || !SSL_set_fd(channel->tls, fd))
		abort();
	SSL_set_app_data(channel->tls, channel);
	// No authority is trusted, so a server that shows a certificate in place of the key fails.
	if (step == SSL_connect)
		SSL_set_verify(channel->tls, SSL_VERIFY_PEER, NULL);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

	int64_t deadline = boot_clock() + HANDSHAKE_TIME;
	const char *fault = NULL;
	for (int result; fault == NULL && (result = step(channel->tls)) != 1;) {
		short events = awaited_events(channel, result);
		if (events == 0)
			fault = "the TLS handshake failed, as it does without this cluster's key";
		else if (!await(fd, events, deadline))
			fault = "the TLS handshake timed out";
	}
	if (fault == NULL && SSL_session_reused(channel->tls))
		return channel;
	set_error(error, "%s", fault != NULL ? fault : "the peer did not use the cluster key");
	channel_close(channel);
	return NULL;
}

struct channel *channel_accept(const struct cluster_key *key, int fd, char **error)
{
	return shake_hands(key, fd, SSL_accept, error);
}

// Returns 0 or an errno.
static int connect_in_time(int fd, const gale_endpoint *endpoint)
{
	if (connect(fd, &endpoint->any, endpoint->size) != 0 && errno != EINPROGRESS)
		return errno;
	int fault = ETIMEDOUT;
	if (await(fd, POLLOUT, boot_clock() + HANDSHAKE_TIME))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){ sizeof(fault) });
	return fault;
}

struct channel *channel_dial(const struct cluster_key *key, const char *address, char **error)
{
	gale_address parsed;
	gale_endpoint endpoint;
	const char *why = gale_parse_address(address, 0, &parsed);
	if (why == NULL)
		why = gale_resolve(&parsed, 0, &endpoint);
	if (why != NULL) {
		set_error(error, "%s", why);
		return NULL;
	}
	int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int fault = fd < 0 ? errno : connect_in_time(fd, &endpoint);
	if (fault == 0)
		return shake_hands(key, fd, SSL_connect, error);
	set_error(error, "%s", strerror(fault));
	if (fd >= 0)
		close(fd);
	return NULL;
}

void channel_close(struct channel *channel)
{
	if (channel == NULL)
		return;
	SSL_free(channel->tls);
	close(channel->fd);
	free(channel);
}

void channel_set_patience(struct channel *channel, int64_t ns)
{
	channel->patience = ns;
}

int channel_fd(const struct channel *channel)
{
	return channel->fd;
}

ssize_t channel_read(struct channel *channel, void *data, size_t size)
{
	size_t moved;
	if (SSL_read_ex(channel->tls, data, size, &moved))
		return (ssize_t)moved;
	return awaited_events(channel, 0) ? 0 : -1;
}

static void cork(const struct channel *channel, int corked)
{
	setsockopt(channel->fd, IPPROTO_TCP, TCP_CORK, &corked, sizeof(corked));
}

// OpenSSL writes one record at a time, and each would otherwise cross the kernel by itself.
ssize_t channel_write(struct channel *channel, const void *data, size_t size)
{
	const bool bulk = size > 2 * SSL3_RT_MAX_PLAIN_LENGTH;
	if (bulk)
		cork(channel, true);
	size_t total = 0, moved;
	while (total < size &&
	       SSL_write_ex(channel->tls, (const char *)data + total, size - total, &moved))
		total += moved;
	const bool broken = total < size && !awaited_events(channel, 0);
	if (bulk)
		cork(channel, false);
	return broken && total == 0 ? -1 : (ssize_t)total;
}

static bool transfer(struct channel *channel, short direction, void *data, size_t size)
{
	for (char *next = data; size > 0;) {
		ssize_t moved = direction == POLLIN ? channel_read(channel, next, size)
						    : channel_write(channel, next, size);
		if (moved < 0 || (moved == 0 &&
				  !await(channel->fd, direction, boot_clock() + channel->patience)))
			return false;
		next += moved;
		size -= (size_t)moved;
	}
	return true;
}

bool channel_send(struct channel *channel, const json_t *message, const gale_buffer *blob)
{
	char *json = json_dumps(message, JSON_COMPACT);
	if (json == NULL)
		return false;
	size_t json_size = strlen(json), blob_size = blob != NULL ? blob->size : 0;
	struct message_header header = { htole32(json_size), htole32(blob_size) };
	bool sent = transfer(channel, POLLOUT, &header, sizeof(header)) &&
		    transfer(channel, POLLOUT, json, json_size) &&
		    (blob_size == 0 || transfer(channel, POLLOUT, blob->data, blob_size));
	free(json);
	return sent;
}

static bool receive_part(struct channel *channel, gale_buffer *part, size_t size, size_t limit)
{
	if (size > limit || !transfer(channel, POLLIN, gale_buffer_room(part, size), size))
		return false;
	part->size += size;
	return true;
}

json_t *channel_receive(struct channel *channel, gale_buffer *blob)
{
	struct message_header header;
	gale_buffer json = { 0 };
	json_t *message = NULL;
	if (blob != NULL)
		blob->size = 0;
	if (transfer(channel, POLLIN, &header, sizeof(header)) &&
	    receive_part(channel, &json, le32toh(header.json_size), MAX_MESSAGE) &&
	    (header.blob_size == 0 ||
	     (blob && receive_part(channel, blob, le32toh(header.blob_size), CHANNEL_MAX_BLOB))))
		message = json_loadb(json.data, json.size, 0, NULL);
	gale_buffer_free(&json);
	return message;
}

json_t *channel_ask(const struct cluster_key *key, const char *address, const json_t *request,
		    gale_buffer *blob)
{
	char *error = NULL;
	struct channel *channel = channel_dial(key, address, &error);
	json_t *reply = NULL;
	if (channel != NULL && channel_send(channel, request, blob))
		reply = channel_receive(channel, blob);
	if (reply == NULL) {
		reply = reply_failure("cannot reach %s: %s", address, error ? error : "no reply");
		json_object_set_new(reply, "unreachable", json_true());
	}
	channel_close(channel);
	free(error);
	return reply;
}

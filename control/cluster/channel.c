// SPDX-License-Identifier: BSD-3-Clause
// Sets up TLS with a pre-shared key, and frames the messages of requests and replies.
#include "control/cluster/channel.h"

#include <endian.h>
#include <pthread.h>

#include <openssl/ssl.h>

// The key's identity names the protocol's version, so a peer with another one fails the handshake.
#define IDENTITY "gale-cluster-1"
#define HANDSHAKE_TIME (3 * GALE_SECOND)
#define MESSAGE_TIMEOUT (10 * GALE_SECOND)
enum { MAX_MESSAGE = 64 << 20 };

struct channel_header {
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
	// Threads that serve requests may still be in a handshake when the process exits.
	OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
	context = SSL_CTX_new(TLS_method());
	if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"))
		abort();
	SSL_CTX_set_psk_use_session_callback(context, offer_key);
	SSL_CTX_set_psk_find_session_callback(context, find_key);
	SSL_CTX_set_num_tickets(context, 0);
	// The read buffer keeps its size of one record, because OpenSSL moves all the bytes that
	// follow each record it decrypts.
	SSL_CTX_set_read_ahead(context, 1);
}

// Returns the channel, or closes it and returns NULL.
static struct channel *handshake(struct channel *channel, bool as_client, char **error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_context);
	SSL *tls = SSL_new(context);
	if (tls == NULL)
		abort();
	SSL_set_app_data(tls, channel);
	(as_client ? SSL_set_connect_state : SSL_set_accept_state)(tls);
	// No authority is trusted, so a server that shows a certificate in place of the key fails.
	if (as_client)
		SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);

	const int64_t deadline = boot_clock() + HANDSHAKE_TIME;
	if (socket_handshake(&channel->socket, tls) && SSL_session_reused(tls)) {
		channel->socket.timeout = MESSAGE_TIMEOUT;
		return channel;
	}
	set_error(error, "the TLS handshake %s",
		  boot_clock() < deadline ? "failed, as it does without this cluster's key"
					  : "timed out");
	channel_close(channel);
	return NULL;
}

struct channel *channel_accept(const struct cluster_key *key, int fd, char **error)
{
	struct channel *channel = gale_alloc(1, sizeof(*channel));
	*channel = (struct channel){ .socket.timeout = HANDSHAKE_TIME, .key = key };
	socket_adopt(&channel->socket, fd);
	return handshake(channel, false, error);
}

struct channel *channel_dial(const struct cluster_key *key, const char *address, char **error)
{
	struct channel *channel = gale_alloc(1, sizeof(*channel));
	*channel = (struct channel){ .socket.timeout = HANDSHAKE_TIME, .key = key };
	gale_address parsed;
	const char *why = gale_parse_address(address, 0, &parsed);
	if (why == NULL && gale_socket_connect(&channel->socket, &parsed, 0))
		return handshake(channel, true, error);
	set_error(error, "%s", why ?: channel->socket.error);
	channel_close(channel);
	return NULL;
}

void channel_close(struct channel *channel)
{
	if (channel != NULL)
		gale_socket_close(&channel->socket);
	free(channel);
}

bool channel_send(struct channel *channel, const json_t *message, const gale_buffer *blob)
{
	GALE_AUTO_FREE char *json = json_dumps(message, JSON_COMPACT);
	if (json == NULL)
		return false;
	size_t json_size = strlen(json), blob_size = blob != NULL ? blob->size : 0;
	struct channel_header header = { htole32(json_size), htole32(blob_size) };
	return gale_socket_write(&channel->socket, &header, sizeof(header)) &&
	       gale_socket_write(&channel->socket, json, json_size) &&
	       (blob_size == 0 || gale_socket_write(&channel->socket, blob->data, blob_size));
}

static bool read_exactly(struct channel *channel, void *data, size_t size)
{
	for (size_t done = 0, got; done < size; done += got)
		if ((got = gale_socket_read(&channel->socket, (char *)data + done, size - done)) ==
		    0)
			return false;
	return true;
}

static bool receive_part(struct channel *channel, gale_buffer *part, size_t size, size_t limit)
{
	if (size > limit || !read_exactly(channel, gale_buffer_room(part, size), size))
		return false;
	part->size += size;
	return true;
}

json_t *channel_receive(struct channel *channel, gale_buffer *blob)
{
	struct channel_header header;
	GALE_AUTO_BUFFER gale_buffer json = { 0 };
	if (blob != NULL)
		blob->size = 0;
	if (read_exactly(channel, &header, sizeof(header)) &&
	    receive_part(channel, &json, le32toh(header.json_size), MAX_MESSAGE) &&
	    (header.blob_size == 0 ||
	     (blob && receive_part(channel, blob, le32toh(header.blob_size), CHANNEL_MAX_BLOB))))
		return json_loadb(json.data, json.size, 0, NULL);
	return NULL;
}

json_t *channel_ask(const struct cluster_key *key, const char *address, const json_t *request,
		    const gale_buffer *blob, gale_buffer *reply_blob)
{
	GALE_AUTO_FREE char *error = NULL;
	struct channel *channel = channel_dial(key, address, &error);
	json_t *reply = NULL;
	if (channel != NULL && channel_send(channel, request, blob))
		reply = channel_receive(channel, reply_blob);
	if (reply == NULL) {
		reply = reply_failure("cannot reach %s: %s", address, error ? error : "no reply");
		json_object_set_new(reply, "unreachable", json_true());
	}
	channel_close(channel);
	return reply;
}

json_t *reply_retry(const char *why)
{
	return json_pack("{ss sb}", "error", why, "retry", true);
}

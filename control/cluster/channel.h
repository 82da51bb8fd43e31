// SPDX-License-Identifier: BSD-3-Clause
// Every connection between Gale's processes is a channel: TLS 1.3 with a pre-shared key from the
// cluster key, and an ephemeral key exchange. Neither end has a certificate, so each knows after
// the handshake that the other holds the key. One thread at a time may use a channel.
#pragma once

#include "control/cluster/key.h"
#include "control/cluster/support.h"
#include "dataplane/io/net/socket.h"

enum { CHANNEL_MAX_BLOB = 512 << 20 };

struct channel {
	gale_socket socket;
	const struct cluster_key *key; // must outlast the channel
};

// These block, and return NULL on failure. channel_accept takes over `fd`.
struct channel *channel_dial(const struct cluster_key *key, const char *address, char **error);
struct channel *channel_accept(const struct cluster_key *key, int fd, char **error);
void channel_close(struct channel *channel); // accepts NULL

// A message is a JSON object and a blob, which may be NULL. These block, and fail once the peer has
// been silent for the socket's timeout.
bool channel_send(struct channel *channel, const json_t *message, const gale_buffer *blob);
json_t *channel_receive(struct channel *channel, gale_buffer *blob);

// Sends one request on a new channel. Either blob may be NULL. The reply is never NULL: it may be
// {error: text}, with `unreachable: true` if the peer gave none.
json_t *channel_ask(const struct cluster_key *key, const char *address, const json_t *request,
		    const gale_buffer *blob, gale_buffer *reply_blob);

// Returns a failed reply with `retry: true`, which tells the client that it may ask again.
json_t *reply_retry(const char *why);

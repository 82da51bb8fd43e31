// SPDX-License-Identifier: BSD-3-Clause
// Every connection between Gale's processes is a channel: TLS 1.3 with a pre-shared key from the
// cluster key, and an ephemeral key exchange. Neither end has a certificate, so each knows after
// the handshake that the other holds the key. One thread at a time may use a channel.
#pragma once

#include <gale/net.h>

#include "control/cluster/key.h"
#include "control/cluster/support.h"

enum { CHANNEL_MAX_BLOB = 512 << 20 };

struct channel;

// These block, and return NULL on failure. The key must outlast the channel.
struct channel *channel_dial(const struct cluster_key *key, const char *address, char **error);
struct channel *channel_accept(const struct cluster_key *key, int fd, char **error); // takes fd
void channel_close(struct channel *channel); // accepts NULL

// A message is a JSON object and a blob, which may be NULL. These block, and fail once the peer has
// been silent for the channel's patience.
void channel_set_patience(struct channel *channel, int64_t ns);
bool channel_send(struct channel *channel, const json_t *message, const gale_buffer *blob);
json_t *channel_receive(struct channel *channel, gale_buffer *blob);

// One request on a channel of its own. The reply is never NULL: it may be {error: text}, with
// `unreachable: true` if the peer gave none. `blob` (or NULL) is sent and then holds the reply's.
json_t *channel_ask(const struct cluster_key *key, const char *address, const json_t *request,
		    gale_buffer *blob);

// For a stream of bytes. These never block, and return how many bytes moved, or -1 if the channel
// is broken. After a short write, the next must offer at least the rest.
int channel_fd(const struct channel *channel);
ssize_t channel_read(struct channel *channel, void *data, size_t size);
ssize_t channel_write(struct channel *channel, const void *data, size_t size);

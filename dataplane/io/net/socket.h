// SPDX-License-Identifier: BSD-3-Clause
// The parts of gale_socket (gale/net.h) for a server, for TLS without certificates, and for a
// thread that polls many sockets itself.
#pragma once

#include <gale/net.h>

// Takes over a connected, non-blocking TCP socket.
void socket_adopt(gale_socket *sock, int fd);

// Takes over `tls`, on which SSL_set_connect_state or SSL_set_accept_state was called, and
// completes its handshake within the socket's timeout.
bool socket_handshake(gale_socket *sock, struct ssl_st *tls);

// These never block. They return how many bytes moved, which may be 0, or -1 if the connection is
// broken or closed. After a short write, the next one must offer at least the remaining bytes.
ssize_t socket_try_read(gale_socket *sock, void *data, size_t size);
ssize_t socket_try_write(gale_socket *sock, const void *data, size_t size);

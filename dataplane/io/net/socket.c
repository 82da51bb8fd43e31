// SPDX-License-Identifier: BSD-3-Clause
// TCP connections with or without TLS. Both kinds are read and written through an OpenSSL BIO.
#include "dataplane/io/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "dataplane/base/clock.h"

#define TIMEOUT_WHEN_STOPPING GALE_SECOND
enum { POLL_MS = 100 }; // how soon a wait notices that its task is stopping

SSL *gale_tls_client(const char *host, const char *ca_file)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	// HTTP and Redis frame their own messages, and many servers close without a close_notify.
	SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
	int loaded = ca_file ? SSL_CTX_load_verify_file(context, ca_file)
			     : SSL_CTX_set_default_verify_paths(context);
	SSL *ssl = loaded ? SSL_new(context) : NULL;
	SSL_CTX_free(context);
	if (ssl && !X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) {
		SSL_set1_host(ssl, host);
		SSL_set_tlsext_host_name(ssl, host);
	}
	ERR_clear_error();
	return ssl;
}

static bool fail(gale_socket *sock, const char *why, bool bad_certificate)
{
	sock->error = why;
	sock->bad_certificate = bad_certificate;
	ERR_clear_error();
	return false;
}

// Waits until the socket is ready, or until its timeout has passed since `start`.
static bool await(gale_socket *sock, short events, int64_t start)
{
	for (;;) {
		const bool stopping = sock->io && gale_io_stopping(sock->io);
		const int64_t timeout = stopping ? TIMEOUT_WHEN_STOPPING : sock->timeout;
		if (clock_read(CLOCK_MONOTONIC) - start >= timeout)
			return fail(sock, "it does not answer", false);
		if (poll(&(struct pollfd){ sock->fd, events }, 1, POLL_MS) > 0)
			return true;
	}
}

static bool await_retry(gale_socket *sock, int64_t start)
{
	return await(sock, BIO_should_read(sock->bio) ? POLLIN : POLLOUT, start);
}

// After a call of the BIO that moved nothing: true if it would have blocked, false if it failed.
static bool would_block(gale_socket *sock, long result)
{
	const int error = errno;
	if (BIO_should_retry(sock->bio))
		return true;
	if (sock->tls && SSL_get_verify_result(sock->tls) != X509_V_OK)
		return fail(sock, X509_verify_cert_error_string(SSL_get_verify_result(sock->tls)),
			    true);
	const char *why = result < 0 ? strerror(error) : "it closed the connection";
	return fail(sock, ERR_reason_error_string(ERR_peek_error()) ?: why, false);
}

void socket_adopt(gale_socket *sock, int fd)
{
	sock->fd = fd;
	sock->bio = BIO_new_socket(fd, BIO_CLOSE);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

bool gale_socket_connect(gale_socket *sock, const gale_address *address, unsigned attempt)
{
	gale_endpoint peer;
	const char *why = gale_resolve(address, attempt, &peer);
	if (why)
		return fail(sock, why, false);
	const int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return fail(sock, strerror(errno), false);
	socket_adopt(sock, fd);
	if (connect(fd, &peer.any, peer.size) != 0 && errno != EINPROGRESS)
		return fail(sock, strerror(errno), false);
	if (!await(sock, POLLOUT, clock_read(CLOCK_MONOTONIC)))
		return false;
	int error = 0;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	return !error || fail(sock, strerror(error), false);
}

bool socket_handshake(gale_socket *sock, SSL *tls)
{
	SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	BIO *filter = BIO_new(BIO_f_ssl());
	BIO_set_ssl(filter, tls, BIO_CLOSE);
	sock->bio = BIO_push(filter, sock->bio);
	sock->tls = tls;
	const int64_t start = clock_read(CLOCK_MONOTONIC);
	for (long result; (result = BIO_do_handshake(sock->bio)) != 1;)
		if (!would_block(sock, result) || !await_retry(sock, start))
			return false;
	return true;
}

bool gale_socket_start_tls(gale_socket *sock, const char *host, gale_tls_files files)
{
	SSL *tls = gale_tls_client(host, files.ca_file);
	if (!tls)
		return fail(sock, "cannot read ca_file", true);
	const char *key_file = files.key_file ?: files.cert_file;
	if (files.cert_file && (SSL_use_certificate_chain_file(tls, files.cert_file) != 1 ||
				SSL_use_PrivateKey_file(tls, key_file, SSL_FILETYPE_PEM) != 1)) {
		SSL_free(tls);
		return fail(sock, "cert_file and key_file are no PEM certificate and its key",
			    true);
	}
	SSL_set_connect_state(tls);
	return socket_handshake(sock, tls);
}

void gale_socket_close(gale_socket *sock)
{
	// No close_notify is sent: the peer may be gone, and each protocol frames its messages.
	if (sock->tls)
		SSL_set_quiet_shutdown(sock->tls, 1);
	BIO_free_all(sock->bio);
	sock->bio = NULL;
	sock->tls = NULL;
	ERR_clear_error();
}

ssize_t socket_try_read(gale_socket *sock, void *data, size_t size)
{
	const int result = BIO_read(sock->bio, data, (int)MIN(size, INT_MAX));
	return result > 0 ? result : would_block(sock, result) ? 0 : -1;
}

ssize_t socket_try_write(gale_socket *sock, const void *data, size_t size)
{
	// OpenSSL writes one record at a time. Corked, the kernel sends them in large segments.
	const bool cork = sock->tls && size > 2 * SSL3_RT_MAX_PLAIN_LENGTH;
	if (cork)
		setsockopt(sock->fd, IPPROTO_TCP, TCP_CORK, &(int){ 1 }, sizeof(int));
	size_t sent = 0;
	int result = 0;
	while (sent < size && (result = BIO_write(sock->bio, (const char *)data + sent,
						  (int)MIN(size - sent, INT_MAX))) > 0)
		sent += result;
	const bool broken = sent < size && !would_block(sock, result);
	if (cork)
		setsockopt(sock->fd, IPPROTO_TCP, TCP_CORK, &(int){ 0 }, sizeof(int));
	return broken ? -1 : (ssize_t)sent;
}

size_t gale_socket_read(gale_socket *sock, void *data, size_t size)
{
	ssize_t got;
	while ((got = socket_try_read(sock, data, size)) == 0)
		if (!await_retry(sock, clock_read(CLOCK_MONOTONIC)))
			return 0;
	return MAX(got, 0);
}

bool gale_socket_write(gale_socket *sock, const void *data, size_t size)
{
	for (size_t sent = 0; sent < size;) {
		const ssize_t put = socket_try_write(sock, (const char *)data + sent, size - sent);
		if (put < 0)
			return false;
		sent += put;
		if (sent < size && !await_retry(sock, clock_read(CLOCK_MONOTONIC)))
			return false;
	}
	return true;
}

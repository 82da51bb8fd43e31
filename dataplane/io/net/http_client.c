// SPDX-License-Identifier: BSD-3-Clause
// URLs, and HTTP connections with or without TLS.
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <gale/memory.h>
#include <gale/net.h>

enum { HEADERS_MAX = 64 << 10, HTTP_PORT = 80, HTTPS_PORT = 443 };

static bool set_authorization(gale_url *url, const char *user_info)
{
	size_t size;
	GALE_AUTO_FREE char *plain = evhttp_uridecode(user_info, 0, &size);
	if (!strchr(user_info, ':'))
		plain[size++] = ':';
	char *at = stpcpy(url->authorization, "Basic ");
	bool fits = (size + 2) / 3 * 4 < sizeof url->authorization - strlen(url->authorization);
	if (fits)
		EVP_EncodeBlock((unsigned char *)at, (const unsigned char *)plain, (int)size);
	return fits;
}

static const char *url_from_uri(const struct evhttp_uri *uri, gale_url *url)
{
	const char *scheme = evhttp_uri_get_scheme(uri), *host = evhttp_uri_get_host(uri);
	if (!scheme || (strcasecmp(scheme, "http") != 0 && strcasecmp(scheme, "https") != 0))
		return "it must begin with http:// or https://";
	if (!host || !*host)
		return "the host is missing";
	*url = (gale_url){ .tls = strcasecmp(scheme, "https") == 0 };

	int port = evhttp_uri_get_port(uri), usual_port = url->tls ? HTTPS_PORT : HTTP_PORT;
	char *authority = gale_sprintf("%s:%d", host, port < 0 ? usual_port : port);
	const char *fault = gale_parse_address(authority, 0, &url->address);
	free(authority);

	const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
	snprintf(url->target, sizeof url->target, "%s%s%s", *path ? path : "/", query ? "?" : "",
		 query ? query : "");
	const char *user_info = evhttp_uri_get_userinfo(uri);
	if (user_info && !set_authorization(url, user_info))
		return "the user and password are too long";
	return fault;
}

const char *gale_parse_url(const char *text, gale_url *url)
{
	if (strlen(text) >= GALE_URL_MAX)
		return "it is longer than 4095 bytes";
	struct evhttp_uri *uri = evhttp_uri_parse(text);
	if (!uri)
		return "it is no URL; write spaces and other special characters as %XX";
	const char *fault = url_from_uri(uri, url);
	evhttp_uri_free(uri);
	return fault;
}

static struct bufferevent *tls_channel(struct event_base *base, const char *host,
				       const char *ca_file)
{
	SSL *ssl = gale_tls_client(host, ca_file);
	if (!ssl)
		return NULL;
	return bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_CONNECTING,
					      BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
}

struct evhttp_connection *gale_http_connect(struct event_base *base, const gale_url *url,
					    const char *ca_file, unsigned attempt, const char **why)
{
	gale_endpoint endpoint;
	*why = gale_resolve(&url->address, attempt, &endpoint);
	return *why ? NULL : gale_http_connect_to(base, url, &endpoint, ca_file, why);
}

struct evhttp_connection *gale_http_connect_to(struct event_base *base, const gale_url *url,
					       const gale_endpoint *endpoint, const char *ca_file,
					       const char **why)
{
	char numeric[NI_MAXHOST] = "";
	getnameinfo(&endpoint->any, endpoint->size, numeric, sizeof numeric, NULL, 0,
		    NI_NUMERICHOST);

	struct bufferevent *channel =
		url->tls ? tls_channel(base, url->address.host, ca_file) : NULL;
	if (url->tls && !channel) {
		*why = "cannot read the file of certificate authorities";
		return NULL;
	}
	struct evhttp_connection *connection = evhttp_connection_base_bufferevent_new(
		base, NULL, channel, numeric, url->address.port);
	evhttp_connection_set_max_headers_size(connection, HEADERS_MAX);
	return connection;
}

void gale_http_add_headers(struct evhttp_request *request, const gale_url *url)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	gale_address host = url->address;
	if (host.port == (url->tls ? HTTPS_PORT : HTTP_PORT))
		*strrchr(host.text, ':') = '\0';
	evhttp_add_header(headers, "Host", host.text);
	evhttp_add_header(headers, "User-Agent", "gale/" GALE_VERSION);
	if (url->authorization[0])
		evhttp_add_header(headers, "Authorization", url->authorization);
}

const char *gale_http_failure(struct evhttp_connection *connection)
{
	struct bufferevent *channel = evhttp_connection_get_bufferevent(connection);
	SSL *ssl = bufferevent_openssl_get_ssl(channel);
	if (ssl && SSL_get_verify_result(ssl) != X509_V_OK)
		return X509_verify_cert_error_string(SSL_get_verify_result(ssl));
	for (unsigned long error; ssl && (error = bufferevent_get_openssl_error(channel));)
		if (ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_reason_error_string(error))
			return ERR_reason_error_string(error);
	return "no response: the connection was refused, closed or timed out";
}

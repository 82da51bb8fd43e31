// SPDX-License-Identifier: BSD-3-Clause
// Checks a request's token or, where there is none, its origin.
#include "control/observe/web_access.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <event2/http.h>
#include <event2/http_struct.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "dataplane/io/net/http_server.h"

enum { TOKEN_MIN = 16, TOKEN_MAX = 1024 };

const char *web_access_init(struct web_access *access, const gale_address *bound)
{
	const char *token = getenv(WEB_TOKEN_VARIABLE);
	*access = (struct web_access){ http_is_loopback(bound), .has_token = token != NULL };
	if (token == NULL)
		return NULL;
	size_t size = 0;
	while (isascii(token[size]) && isgraph((unsigned char)token[size]))
		size++;
	if (token[size] || size < TOKEN_MIN || size > TOKEN_MAX)
		return WEB_TOKEN_VARIABLE " must be 16 to 1024 ASCII characters without spaces, as "
					  "`openssl rand -hex 16` prints";
	SHA256((const unsigned char *)token, size, access->token_digest);
	return NULL;
}

static const char *header(struct evhttp_request *request, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

// The page sends Gale-Token, which leaves Authorization to a proxy that has a login of its own.
static const char *offered_token(struct evhttp_request *request)
{
	static const char scheme[] = "Bearer ";
	const char *authorization = header(request, "Authorization") ?: "";
	const bool bearer = strncasecmp(authorization, scheme, strlen(scheme)) == 0;
	return header(request, "Gale-Token") ?: bearer ? authorization + strlen(scheme) : "";
}

// Digests are compared, so that the time taken tells nothing of the token's length either.
static bool has_token(const struct web_access *access, struct evhttp_request *request)
{
	const char *offered = offered_token(request);
	unsigned char digest[SHA256_DIGEST_LENGTH];
	SHA256((const unsigned char *)offered, strlen(offered), digest);
	return CRYPTO_memcmp(digest, access->token_digest, sizeof(digest)) == 0;
}

// A proxy on this machine connects from loopback, on behalf of anyone. Most add a header. nginx
// adds none unless told to, but speaks HTTP/1.0, which no browser does.
static bool is_proxied(struct evhttp_request *request)
{
	static const char *const signs[] = {
		"Forwarded",        "Via",       "X-Forwarded-For",
		"X-Forwarded-Host", "X-Real-IP", "X-Forwarded-Proto",
	};
	bool proxied = request->minor == 0;
	for (size_t i = 0; i < GALE_COUNT(signs); i++)
		proxied |= header(request, signs[i]) != NULL;
	return proxied;
}

static bool is_absent_or_on(const char *url, const gale_address *host)
{
	gale_url parsed;
	return url == NULL || (gale_parse_url(url, &parsed) == NULL &&
			       strcasecmp(parsed.address.text, host->text) == 0);
}

// Host gives away a name that was rebound to loopback. The other headers give away another site's
// page, and our own page behind a proxy that has rewritten Host.
static bool began_here(struct evhttp_request *request)
{
	const char *site = header(request, "Sec-Fetch-Site") ?: "none";
	gale_address host;
	return gale_parse_address(header(request, "Host") ?: "", 80, &host) == NULL &&
	       http_is_loopback(&host) && is_absent_or_on(header(request, "Origin"), &host) &&
	       is_absent_or_on(header(request, "Referer"), &host) &&
	       (strcmp(site, "none") == 0 || strcmp(site, "same-origin") == 0) &&
	       !is_proxied(request);
}

const char *web_access_refusal(const struct web_access *access, struct evhttp_request *request)
{
	if (access->has_token)
		return has_token(access, request) ? NULL
		       : *offered_token(request)  ? "That is not this server's token."
						  : "Results need this server's token.";
	return access->on_loopback && began_here(request)
		       ? NULL
		       : "Results are served beyond loopback, or through a proxy, only with a "
			 "token. "
			 "Start Gale with one in " WEB_TOKEN_VARIABLE ".";
}

// SPDX-License-Identifier: BSD-3-Clause
// Addresses as users write them, their look-up, and the wait before trying one again.
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/net.h>
#include <gale/value.h>

#define DIGITS "0123456789"
#define HOST_LETTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:%"

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

// `port` is NULL if the text has none.
static const char *split_address(const char *text, gale_text *host, const char **port)
{
	const char *colon = strchr(text, ':');
	struct in6_addr bare;
	*host = (gale_text){ text, strlen(text) };
	*port = NULL;
	if (text[0] == '[') {
		const char *end = strchr(text, ']');
		if (!end || end == text + 1 || (end[1] && end[1] != ':'))
			return "expected [ADDRESS]:PORT";
		*host = (gale_text){ text + 1, (size_t)(end - text - 1) };
		*port = end[1] ? end + 2 : NULL;
	} else if (is_number(text)) {
		host->size = 0;
		*port = text;
	} else if (colon && !strchr(colon + 1, ':')) {
		host->size = (size_t)(colon - text);
		*port = colon + 1;
	} else if (!*text || (colon && inet_pton(AF_INET6, text, &bare) != 1)) {
		return "expected HOST:PORT or [IPV6]:PORT";
	}
	return NULL;
}

const char *gale_parse_address(const char *text, uint16_t default_port, gale_address *address)
{
	gale_text host;
	const char *port, *fault = split_address(text, &host, &port);
	if (fault)
		return fault;
	if (!host.size)
		host = (gale_text){ "127.0.0.1", sizeof "127.0.0.1" - 1 };
	if (host.size >= GALE_HOST_MAX || strspn(host.data, HOST_LETTERS) < host.size)
		return "that is no host name or address";

	*address = (gale_address){ .port = default_port };
	if (!port && !default_port)
		return "the port is missing; expected HOST:PORT or [IPV6]:PORT";
	if (port &&
	    (!is_number(port) || !gale_parse_value(GALE_U16, port, strlen(port), &address->port)))
		return "the port must be a number up to 65535";
	memcpy(address->host, host.data, host.size);
	snprintf(address->text, sizeof address->text,
		 strchr(address->host, ':') ? "[%s]:%hu" : "%s:%hu", address->host, address->port);
	return NULL;
}

static const struct addrinfo *choose(const struct addrinfo *found, unsigned attempt)
{
	const struct addrinfo *ordered[16] = { found };
	unsigned count = 0;
	for (int pass = 0; pass < 2; pass++) {
		const struct addrinfo *each = found;
		do {
			if ((each->ai_family == AF_INET) == (pass == 0) &&
			    count < GALE_COUNT(ordered))
				ordered[count++] = each;
		} while ((each = each->ai_next));
	}
	return ordered[count ? attempt % count : 0];
}

const char *gale_resolve(const gale_address *address, unsigned attempt, gale_endpoint *endpoint)
{
	struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	int error = getaddrinfo(address->host, gale_show(GALE_U16, &address->port).text, &hints,
				&found);
	if (error)
		return error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error);

	const struct addrinfo *chosen = choose(found, attempt);
	endpoint->size = chosen->ai_addrlen;
	memcpy(&endpoint->storage, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(found);
	return NULL;
}

int64_t gale_backoff(unsigned failures, int64_t first, int64_t most)
{
	int64_t wait = first;
	for (unsigned i = 1; i < failures && wait > 0 && wait < most; i++)
		wait = wait > most / 2 ? most : 2 * wait;
	wait = wait < most ? wait : most;
	return wait - wait / 4096 * arc4random_uniform(1024);
}

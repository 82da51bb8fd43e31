// SPDX-License-Identifier: BSD-3-Clause
// The syntax of HTTP/1 heads. Like most servers, it accepts a bare LF as the end of a line.
#include "http_head.h"

#include <strings.h>

enum { METHOD_MIN = 3, METHOD_MAX = 20, MOST_HEADERS = 500 };

static gale_text text_after(gale_text text, size_t count)
{
	return (gale_text){ text.data + count, text.size - count };
}

bool http_text_is(gale_text text, const char *word)
{
	return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

static gale_text trimmed(gale_text text)
{
	while (text.size && is_blank(text.data[0]))
		text = text_after(text, 1);
	while (text.size && is_blank(text.data[text.size - 1]))
		text.size--;
	return text;
}

bool http_take_line(gale_text *rest, gale_text *line)
{
	const char *end = memchr(rest->data, '\n', rest->size);
	if (!end)
		return false;
	const size_t size = (size_t)(end - rest->data);
	*line = (gale_text){ rest->data, size - (size && end[-1] == '\r') };
	*rest = text_after(*rest, size + 1);
	return true;
}

size_t http_read_number(gale_text text, unsigned base, uint64_t *number)
{
	size_t count = 0;
	for (*number = 0; count < text.size; count++) {
		const unsigned byte = (uint8_t)text.data[count];
		const unsigned letter = (byte | 0x20) - 'a';
		const unsigned digit = byte - '0' < 10 ? byte - '0'
				       : letter < 6    ? letter + 10
						       : base;
		if (digit >= base)
			break;
		if (*number >> 56)
			return 0;
		*number = *number * base + digit;
	}
	return count;
}

gale_text http_host_without_port(gale_text host)
{
	size_t end = host.size;
	while (end > 0 && host.data[end - 1] >= '0' && host.data[end - 1] <= '9')
		end--;
	// An IPv6 address has colons of its own, but then ends with a bracket.
	if (end > 0 && host.data[end - 1] == ':' &&
	    (host.data[0] == '[' || !memchr(host.data, ':', end - 1)))
		host.size = end - 1;
	return host;
}

// Whether the text agrees with the pattern as far as both go. A # stands for a digit.
static bool agrees_with(gale_text text, const char *pattern)
{
	for (size_t i = 0; i < text.size && pattern[i]; i++)
		if (pattern[i] == '#' ? text.data[i] < '0' || text.data[i] > '9'
				      : text.data[i] != pattern[i])
			return false;
	return true;
}

static enum protocol_match read_status_line(gale_text text, struct http_head *head)
{
	static const char pattern[] = "HTTP/1.# ###";
	const size_t size = sizeof(pattern) - 1;
	if (!agrees_with(text, pattern))
		return MATCH_NO;
	if (text.size < size)
		return MATCH_NEEDS_MORE;
	uint64_t status;
	http_read_number((gale_text){ text.data + size - 3, 3 }, 10, &status);
	head->status = (uint16_t)status;
	return MATCH_SERVER;
}

// SIP and RTSP have the same form, so only the version at the line's end settles it.
static enum protocol_match read_request_line(gale_text text, bool cut, struct http_head *head)
{
	size_t at = 0;
	while (at < text.size && at <= METHOD_MAX &&
	       ((text.data[at] >= 'A' && text.data[at] <= 'Z') ||
		(at > 0 && (text.data[at] == '-' || text.data[at] == '_'))))
		at++;
	if (at == text.size && at <= METHOD_MAX)
		return MATCH_NEEDS_MORE;
	if (at < METHOD_MIN || at > METHOD_MAX || text.data[at] != ' ')
		return MATCH_NO;
	head->method = (gale_text){ text.data, at };
	const gale_text rest = text_after(text, at + 1);
	for (at = 0; at < rest.size && (uint8_t)rest.data[at] > ' ';)
		at++;
	head->target = (gale_text){ rest.data, at };
	const bool has_path = at > 0 && rest.data[0] == '/';

	static const char pattern[] = " HTTP/1.#";
	const gale_text version = text_after(rest, at);
	if (agrees_with(version, pattern)) {
		if (version.size >= sizeof(pattern) - 1)
			return at > 0 ? MATCH_CLIENT : MATCH_NO;
		return cut && has_path ? MATCH_CLIENT : MATCH_NEEDS_MORE;
	}
	head->headerless = has_path && http_text_is(head->method, "GET") &&
			   (version.data[0] == '\r' || version.data[0] == '\n');
	return head->headerless ? MATCH_CLIENT : MATCH_NO;
}

static void read_header(gale_text line, struct http_head *head)
{
	const char *colon = memchr(line.data, ':', line.size);
	if (!colon)
		return;
	const gale_text name = { line.data, (size_t)(colon - line.data) };
	const gale_text value = trimmed(text_after(line, name.size + 1));
	if (http_text_is(name, "host")) {
		head->host = head->host.size ? head->host : value;
	} else if (http_text_is(name, "user-agent")) {
		head->user_agent = value;
	} else if (http_text_is(name, "transfer-encoding")) {
		// It overrides a length, and only its last coding says where the body ends.
		const size_t last = value.size - MIN(value.size, strlen("chunked"));
		head->body = http_text_is(text_after(value, last), "chunked")
				     ? BODY_CHUNKED
				     : BODY_OF_UNKNOWN_LENGTH;
	} else if (http_text_is(name, "content-length") && head->body == BODY_UNSPECIFIED) {
		head->body = http_read_number(value, 10, &head->length) ? BODY_OF_LENGTH
									: BODY_OF_UNKNOWN_LENGTH;
	}
}

// The host in the target of a request to a proxy, or nothing.
static gale_text host_in_target(const struct http_head *head)
{
	gale_text target = head->target;
	if (http_text_is(head->method, "CONNECT"))
		return target;
	if (target.size < strlen("http://") || !agrees_with(target, "http://"))
		return (gale_text){ 0 };
	target = text_after(target, strlen("http://"));
	size_t end = 0;
	while (end < target.size && target.data[end] != '/' && target.data[end] != '?')
		end++;
	target.size = end;
	const char *user_end = memrchr(target.data, '@', target.size);
	return user_end ? text_after(target, (size_t)(user_end + 1 - target.data)) : target;
}

enum protocol_match http_head_read(gale_bytes data, bool cut, struct http_head *head)
{
	gale_text line, rest = { (const char *)data.data, data.size };
	*head = (struct http_head){ 0 };
	enum protocol_match match = read_status_line(rest, head);
	if (match == MATCH_NO)
		match = read_request_line(rest, cut, head);
	if (match < MATCH_CLIENT)
		return cut ? MATCH_NO : match;
	if (!http_take_line(&rest, &line))
		return match;
	for (unsigned count = 0; !head->headerless && line.size; count++) {
		if (count > MOST_HEADERS)
			return MATCH_NO;
		if (!http_take_line(&rest, &line))
			return match;
		read_header(line, head);
	}
	head->size = data.size - rest.size;
	if (match == MATCH_CLIENT && !head->host.size)
		head->host = host_in_target(head);
	return match;
}

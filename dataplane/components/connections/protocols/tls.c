// SPDX-License-Identifier: BSD-3-Clause
// Takes the two hellos of a TLS handshake from TCP's records or from QUIC, and logs them as one
// row.
#include <stdio.h>

#include "hello.h"
#include "session.h"

enum { RECORD_ALERT = 21, RECORD_HANDSHAKE = 22, RECORD_HEADER_SIZE = 5, RECORD_MAX = 16 << 10 };
enum { HELLO_MIN = 38, HELLO_MAX = 64 << 10 };
enum { SERVER_NAME, ALPN, JA3, JA4 };

static bool is_record(gale_bytes data, uint8_t type)
{
	const uint8_t *header = data.data;
	return header[0] == type && (data.size < 2 || header[1] == 3) &&
	       (data.size < 3 || header[2] <= 4) &&
	       (data.size < RECORD_HEADER_SIZE ||
		(gale_load_be16(header + 3) > 0 && gale_load_be16(header + 3) <= RECORD_MAX));
}

// Copies the content of the leading handshake records, up to `room` bytes. Returns its size.
static size_t join_records(gale_bytes data, uint8_t *out, size_t room)
{
	size_t size = 0;
	for (struct wire_cursor cursor = cursor_over(data);
	     size < room && cursor.size > RECORD_HEADER_SIZE &&
	     is_record((gale_bytes){ cursor.data, cursor.size }, RECORD_HANDSHAKE);) {
		cursor_take(&cursor, RECORD_HEADER_SIZE - 2);
		const struct wire_cursor content = cursor_vector(&cursor, 2);
		const size_t part = MIN(content.size, room - size);
		memcpy(out + size, content.data, part);
		size += part;
	}
	return size;
}

enum protocol_match tls_match(gale_bytes data, bool cut)
{
	if (!is_record(data, RECORD_HANDSHAKE))
		return MATCH_NO;
	// The message's type and length, and the first byte of its version.
	uint8_t start[HANDSHAKE_HEADER_SIZE + 1];
	if (join_records(data, start, sizeof(start)) < sizeof(start))
		return cut || data.size >= sizeof(start) * (RECORD_HEADER_SIZE + 1)
			       ? MATCH_NO
			       : MATCH_NEEDS_MORE;
	const uint32_t length = gale_load_be32(start) & 0xffffff;
	if (length < HELLO_MIN || length > HELLO_MAX || start[HANDSHAKE_HEADER_SIZE] != 3)
		return MATCH_NO;
	if (start[0] == HELLO_OF_CLIENT)
		return MATCH_CLIENT;
	return start[0] == HELLO_OF_SERVER ? MATCH_SERVER : MATCH_NO;
}

// Returns as much of the first handshake message as there is, for data that tls_match accepts. It
// is copied only if it goes on in a second record.
static gale_bytes first_message(gale_bytes data, gale_buffer *scratch)
{
	const size_t record = gale_load_be16(data.data + 3);
	const gale_bytes content = bytes_after(data, RECORD_HEADER_SIZE);
	if (content.size <= record ||
	    (record >= HANDSHAKE_HEADER_SIZE &&
	     HANDSHAKE_HEADER_SIZE + (gale_load_be32(content.data) & 0xffffff) <= record))
		return content;
	scratch->size = 0;
	uint8_t *joined = (uint8_t *)gale_buffer_room(scratch, data.size);
	return (gale_bytes){ joined, join_records(data, joined, data.size) };
}

void tls_log(struct inspection *in, const struct protocol_request *request)
{
	static const char *const names[] = { "SSLv3", "TLSv10", "TLSv11", "TLSv12", "TLSv13" };
	const struct protocol_progress *progress = &in->session->progress;
	struct protocol_row row = { .answered = progress->tls.has_answer };
	if (request) {
		row.name = request->texts[SERVER_NAME];
		row.alpn = request->texts[ALPN];
		row.ja3 = request->texts[JA3];
		row.ja4 = request->texts[JA4];
	}
	const uint16_t version = progress->tls.version ?: request ? (uint16_t)request->tag : 0;
	char number[sizeof("0x0000")];
	if (version - 0x0300U < GALE_COUNT(names))
		row.version = text_of_string(names[version - 0x0300]);
	else if (version)
		row.version = (gale_text){ number, (size_t)sprintf(number, "0x%04x", version) };
	log_row(in, LOG_OF_TLS, &row, request, progress->tls.answer_time);
}

static gale_text join_protocols(struct wire_cursor list, gale_buffer *text)
{
	for (text->size = 0; list.size;) {
		const struct wire_cursor protocol = cursor_vector(&list, 1);
		gale_buffer_add(text, protocol.data, protocol.size);
		if (list.size)
			gale_buffer_add_char(text, ',');
	}
	return text_of_buffer(text);
}

bool tls_take_hello(struct inspection *in, gale_bytes message, bool cut)
{
	struct protocols *protocols = in->protocols;
	struct tls_hello hello;
	hello_read(message, !protocols->wants.logs[LOG_OF_TLS], &hello);
	set_name(protocols, in->state, hello.server_name);
	const bool ended = hello.complete || cut;
	if (!protocols->wants.logs[LOG_OF_TLS])
		return in->state->done = ended || hello.has_server_name;
	if (!ended)
		return false;

	// Part of a hello may lack the extension with the real version, and has no fingerprint.
	struct protocol_request request = { position_of(in)->time, hello.valid ? hello.version : 0,
					    in->side };
	char ja3[JA3_SIZE], ja4[JA4_SIZE];
	if (hello.valid && protocols->wants.ja3) {
		fingerprint_ja3(&hello, &protocols->crypto, &protocols->text, ja3);
		request.texts[JA3] = (gale_text){ ja3, sizeof(ja3) };
	}
	if (hello.valid && protocols->wants.ja4) {
		fingerprint_ja4(&hello, in->state->service == SERVICE_QUIC, &protocols->crypto,
				&protocols->text, &protocols->list, ja4);
		request.texts[JA4] = (gale_text){ ja4, sizeof(ja4) };
	}
	request.texts[SERVER_NAME] = hello.server_name;
	request.texts[ALPN] = join_protocols(hello.alpn, &protocols->text);
	in->session->progress.tls.has_hello = true;
	await_answer(in, &request);
	in->state->done = in->session->progress.tls.has_answer || !in->session->oldest;
	return true;
}

// The row is logged when the session is finished, which `done` brings about.
void tls_take_answer(struct inspection *in, uint16_t version)
{
	struct protocol_progress *progress = &in->session->progress;
	progress->tls.has_answer = true;
	progress->tls.version = version;
	progress->tls.answer_time = position_of(in)->time;
	in->state->done = progress->tls.has_hello;
}

uint64_t tls_parse_stream(struct inspection *in, gale_bytes data, bool cut)
{
	const struct protocol_progress *progress = &in->session->progress;
	const bool from_server = is_from_server(in);
	if (from_server ? progress->tls.has_answer || !in->protocols->wants.logs[LOG_OF_TLS]
			: progress->tls.has_hello)
		return search_next_segment(in, data);
	// A server that refuses the hello sends a fatal alert, and one that only warns goes on.
	if (from_server && is_record(data, RECORD_ALERT)) {
		enum { ALERT_SIZE = RECORD_HEADER_SIZE + 2, FATAL = 2 };
		if (data.size < ALERT_SIZE)
			return 0;
		in->state->done = progress->tls.has_hello && data.data[RECORD_HEADER_SIZE] == FATAL;
		return ALERT_SIZE;
	}
	const enum protocol_match match = tls_match(data, cut);
	if (match == MATCH_NEEDS_MORE)
		return 0;
	if (match != (from_server ? MATCH_SERVER : MATCH_CLIENT))
		return search_next_segment(in, data);
	const gale_bytes message = first_message(data, &in->protocols->message);
	if (!from_server)
		return tls_take_hello(in, message, cut) ? search_next_segment(in, data) : 0;
	struct tls_hello hello;
	hello_read(message, false, &hello);
	if (!hello.complete && !cut)
		return 0;
	// TLS 1.3 poses as 1.2 until an extension says otherwise, so a part of a hello can mislead.
	const bool certain = hello.complete || hello.version != TLS_1_3 - 1;
	tls_take_answer(in, certain ? hello.version : 0);
	return search_next_segment(in, data);
}

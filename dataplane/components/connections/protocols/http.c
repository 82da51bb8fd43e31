// SPDX-License-Identifier: BSD-3-Clause
// Follows the messages of an HTTP/1 connection, and pairs responses with requests. Bodies are
// passed over by their lengths, and a row is logged as soon as the head of the final response is
// there.
#include "http_head.h"
#include "session.h"

enum http_phase { AT_HEAD, AT_CHUNK, IN_TRAILER, AT_POSSIBLE_BODY };
enum { METHOD, HOST, PATH, USER_AGENT };
enum { SWITCHING_PROTOCOLS = 101, OK = 200, NO_CONTENT = 204, NOT_MODIFIED = 304 };
enum { CHUNK_LINE_MAX = 4096 };

enum protocol_match http_match(gale_bytes data, bool cut)
{
	struct http_head head;
	return http_head_read(data, cut, &head);
}

static void log_exchange(struct inspection *in, const struct protocol_request *request,
			 uint16_t status, bool answered)
{
	struct protocol_row row = { .status = status, .answered = answered };
	if (request) {
		row.method = request->texts[METHOD];
		row.host = request->texts[HOST];
		row.name = http_host_without_port(row.host);
		row.path = request->texts[PATH];
		row.user_agent = request->texts[USER_AGENT];
	}
	log_row(in, LOG_OF_HTTP, &row, request, position_of(in)->time);
}

void http_log_unanswered(struct inspection *in, const struct protocol_request *request)
{
	log_exchange(in, request, 0, false);
}

// Returns the size of the head and of as much of the body as its length is known for.
static uint64_t pass_message(struct inspection *in, const struct http_head *head)
{
	struct protocol_stream_position *at = position_of(in);
	at->phase = head->body == BODY_CHUNKED ? AT_CHUNK : AT_HEAD;
	at->searching = head->body == BODY_OF_UNKNOWN_LENGTH;
	return head->size + (head->body == BODY_OF_LENGTH ? head->length : 0);
}

static uint64_t take_request(struct inspection *in, const struct http_head *head, bool cut)
{
	set_name(in->protocols, in->state, http_host_without_port(head->host));
	const bool ended = head->size || cut;
	if (!in->protocols->wants.logs[LOG_OF_HTTP]) {
		in->state->done = head->host.size;
	} else if (ended) {
		await_answer(in, &(struct protocol_request){ position_of(in)->time,
							     in->ack,
							     in->side,
							     { head->method, head->host,
							       head->target, head->user_agent } });
		in->state->done = head->headerless;
	}
	return head->size ? pass_message(in, head) : 0;
}

// After a gap, some responses may be missing. A client that does not pipeline sends a request once
// it has all earlier responses, so the request's ack says where its own response begins.
static void skip_answered_requests(struct inspection *in)
{
	const struct waiting_request *match = in->session->oldest;
	for (const struct waiting_request *later = match; later; later = later->next)
		if (later->request.tag != match->request.tag && later->request.tag &&
		    (int32_t)(in->seq - later->request.tag) >= 0)
			match = later;
	while (in->session->oldest != match)
		give_up_oldest(in);
}

static uint64_t take_response(struct inspection *in, struct http_head *head, bool cut)
{
	struct protocol_session *session = in->session;
	if (!head->size && !cut)
		return 0;
	session->progress.http.out_of_step |= position_of(in)->searching;
	if (head->status < OK && head->status != SWITCHING_PROTOCOLS)
		return head->size;
	if (session->progress.http.out_of_step)
		skip_answered_requests(in);
	const struct protocol_request *request = session->oldest ? &session->oldest->request : NULL;
	const gale_text method = request ? request->texts[METHOD] : (gale_text){ 0 };
	const bool opens_tunnel = head->status == SWITCHING_PROTOCOLS ||
				  (http_text_is(method, "CONNECT") && head->status / 100 == 2);
	const bool has_body = !http_text_is(method, "HEAD") && head->status != NO_CONTENT &&
			      head->status != NOT_MODIFIED;
	const bool paired = request != NULL;
	log_exchange(in, request, head->status, true);
	if (paired)
		session_remove_request(in->protocols, session, NULL);
	session->progress.http.out_of_step = !paired;

	// A body without a length ends with the connection.
	const bool is_last =
		paired && has_body && head->size &&
		(head->body == BODY_UNSPECIFIED || head->body == BODY_OF_UNKNOWN_LENGTH);
	in->state->done = opens_tunnel || is_last;
	if (!head->size)
		return 0;
	if (!has_body)
		head->body = BODY_UNSPECIFIED;
	const uint64_t size = pass_message(in, head);
	if (paired || size == head->size)
		return size;
	position_of(in)->phase = AT_POSSIBLE_BODY;
	session->progress.http.possible_body = head->length;
	return head->size;
}

static uint64_t take_head(struct inspection *in, gale_bytes data, bool cut)
{
	struct protocol_stream_position *at = position_of(in);
	const bool from_server = is_from_server(in), may_be_body = at->phase == AT_POSSIBLE_BODY;
	// Some clients send an empty line after a body.
	if (!at->searching && !may_be_body && (data.data[0] == '\r' || data.data[0] == '\n'))
		return 1;
	struct http_head head;
	const enum protocol_match match = http_head_read(data, cut, &head);
	if (match == MATCH_NEEDS_MORE)
		return 0;
	at->phase = AT_HEAD;
	if (match == (from_server ? MATCH_SERVER : MATCH_CLIENT))
		return from_server ? take_response(in, &head, cut) : take_request(in, &head, cut);
	return may_be_body ? in->session->progress.http.possible_body
			   : search_next_segment(in, data);
}

uint64_t http_parse_stream(struct inspection *in, gale_bytes data, bool cut)
{
	struct protocol_stream_position *at = position_of(in);
	if (is_from_server(in) && !in->protocols->wants.logs[LOG_OF_HTTP])
		return search_next_segment(in, data);
	if (at->phase != AT_CHUNK && at->phase != IN_TRAILER)
		return take_head(in, data, cut);

	gale_text line, rest = { (const char *)data.data, data.size };
	uint64_t size = 0;
	const bool is_chunk = at->phase == AT_CHUNK;
	const bool has_line = http_take_line(&rest, &line);
	if ((is_chunk &&
	     !http_read_number((gale_text){ (const char *)data.data, data.size }, 16, &size)) ||
	    (!has_line && data.size > CHUNK_LINE_MAX)) {
		at->phase = AT_HEAD;
		return take_head(in, data, cut);
	}
	if (!has_line)
		return 0;
	if (is_chunk ? size == 0 : line.size == 0)
		at->phase = is_chunk ? IN_TRAILER : AT_HEAD;
	return data.size - rest.size + (size ? size + strlen("\r\n") : 0);
}

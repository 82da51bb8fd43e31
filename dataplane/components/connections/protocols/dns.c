// SPDX-License-Identifier: BSD-3-Clause
// Finds DNS messages in datagrams, IP fragments and TCP streams, and pairs answers with questions.
#include <netinet/udp.h>

#include "dns_message.h"
#include "session.h"

#define ANSWER_TIMEOUT (30 * GALE_SECOND)
enum { LENGTH_SIZE = 2, USUAL_SIZE_MAX = 2048, QUESTION = 0 };

enum protocol_match dns_match_datagram(gale_bytes data, bool cut)
{
	return dns_message_match(data, cut ? SIZE_MAX : data.size);
}

enum protocol_match dns_match_segment(gale_bytes data, bool cut)
{
	struct wire_cursor cursor = cursor_over(data);
	const size_t size = cursor_number(&cursor, LENGTH_SIZE);
	const enum protocol_match match =
		cursor.failed ? MATCH_NEEDS_MORE
			      : dns_message_match(
					(gale_bytes){ cursor.data, MIN(cursor.size, size) }, size);
	// Any few bytes could begin a message, so the rest is awaited only if it would be short.
	// That rules out text.
	const bool may_wait = !cut && data.data[0] < USUAL_SIZE_MAX >> 8;
	return match == MATCH_NEEDS_MORE && !may_wait ? MATCH_NO : match;
}

static struct protocol_request request_of(const struct inspection *in,
					  const struct dns_message *message)
{
	return (struct protocol_request){
		.time = position_of(in)->time,
		.tag = (uint32_t)message->type << 16 | message->id,
		.side = in->side,
		.texts[QUESTION] = { message->name, message->name_size },
	};
}

static struct protocol_row row_of(const struct protocol_request *request, dns_mnemonic spare)
{
	return (struct protocol_row){
		.id = (uint16_t)request->tag,
		.name = request->texts[QUESTION],
		.question = request->texts[QUESTION],
		.type = dns_type_name((uint16_t)(request->tag >> 16), spare),
	};
}

void dns_log_unanswered(struct inspection *in, const struct protocol_request *request)
{
	dns_mnemonic type;
	struct protocol_row row = row_of(request, type);
	log_row(in, LOG_OF_DNS, &row, request, 0);
}

// An error response may leave the question out, and a snap length may cut it.
static bool answers_question(const struct protocol_request *answer, bool repeats_question,
			     const struct protocol_request *question)
{
	if (answer->side == question->side || (uint16_t)answer->tag != (uint16_t)question->tag)
		return false;
	const gale_text asked = question->texts[QUESTION], repeated = answer->texts[QUESTION];
	return !repeats_question || (answer->tag == question->tag && asked.size == repeated.size &&
				     memcmp(asked.data, repeated.data, asked.size) == 0);
}

static void take_answer(struct inspection *in, const struct dns_message *message)
{
	const struct protocol_request answer = request_of(in, message);
	struct waiting_request *previous = NULL, *found = in->session->oldest;
	for (; found &&
	       !answers_question(&answer, message->questions && message->type, &found->request);
	     found = found->next)
		previous = found;

	gale_buffer *answers = &in->protocols->text;
	answers->size = 0;
	const bool whole = !in->protocols->wants.answers ||
			   dns_format_answers(message, answers, REQUEST_TEXT_MAX);
	dns_mnemonic type, code;
	struct protocol_row row = row_of(found ? &found->request : &answer, type);
	row.answered = true;
	row.partial = !whole;
	row.code = dns_code_name(message->code, code);
	row.answers = text_of_buffer(answers);
	log_row(in, LOG_OF_DNS, &row, found ? &found->request : NULL, answer.time);
	if (found)
		session_remove_request(in->protocols, in->session, previous);
}

// Without `complete`, more of the message is to come, so it can only name the connection.
static void take_message(struct inspection *in, gale_bytes data, bool complete)
{
	struct dns_message message;
	if (!dns_message_read(data, &message))
		return;
	const bool has_question = message.questions && message.name_size;
	if (has_question)
		set_name(in->protocols, in->state, (gale_text){ message.name, message.name_size });
	if (!in->protocols->wants.logs[LOG_OF_DNS]) {
		in->state->done = has_question;
		return;
	}
	if (!complete)
		return;
	while (in->session->oldest && in->session->oldest->request.time < in->now - ANSWER_TIMEOUT)
		give_up_oldest(in);
	if (message.is_response) {
		take_answer(in, &message);
	} else if (has_question) {
		const struct protocol_request request = request_of(in, &message);
		await_answer(in, &request);
	}
}

uint64_t dns_parse_stream(struct inspection *in, gale_bytes data, bool cut)
{
	struct protocol_stream_position *at = position_of(in);
	if (at->searching) {
		const enum protocol_match match = dns_match_segment(data, cut);
		if (match < MATCH_CLIENT)
			return match == MATCH_NO ? search_next_segment(in, data) : 0;
		at->searching = false;
	}
	if (data.size < LENGTH_SIZE)
		return 0;
	struct wire_cursor cursor = cursor_over(data);
	const struct wire_cursor message = cursor_vector(&cursor, LENGTH_SIZE);
	const bool complete = !message.failed || cut;
	take_message(in, (gale_bytes){ message.data, message.size }, complete);
	return complete ? (uint64_t)LENGTH_SIZE + gale_load_be16(data.data) : 0;
}

void dns_finish_fragments(struct inspection *in)
{
	struct reassembly *held = &in->session->streams[in->side].held;
	take_message(in, reassembly_front(held), true);
	reassembly_clear(held, &in->protocols->account);
}

// `place` counts from the UDP header, and `size` is what the fragment had on the wire. Returns
// false if there is no room.
static bool hold_fragment(struct inspection *in, size_t place, bool more, size_t size,
			  gale_bytes data)
{
	struct protocol_stream *stream = &in->session->streams[in->side];
	const size_t offset = place - MIN(place, sizeof(struct udphdr));
	if (!more)
		stream->at.size = (uint32_t)(offset + size);
	if (reassembly_add(&stream->held, &in->protocols->account, offset, data))
		return true;
	count_over_budget(in->protocols);
	return false;
}

// Each side reassembles one datagram at a time. Its first fragment brings those that came earlier.
void dns_add_datagram(struct inspection *in, const struct protocol_payload *payload)
{
	struct protocol_stream *stream = &in->session->streams[in->side];
	const gale_bytes data = { payload->data, payload->captured };
	const bool is_first = payload->fragment_offset == 0;
	const bool continues = (!is_first || payload->more_fragments) && stream->held.data &&
			       stream->at.next == payload->fragment_id;
	if (!continues && !is_first)
		return;
	if (!continues && stream->held.data)
		dns_finish_fragments(in);
	stream->at.time = payload->time;
	if (is_first && !continues) {
		const bool awaits_more = payload->more_fragments &&
					 payload->captured == payload->size &&
					 in->protocols->wants.logs[LOG_OF_DNS];
		take_message(in, data, !awaits_more);
		if (!awaits_more)
			return;
		stream->at.next = payload->fragment_id;
		stream->at.size = 0;
	}
	if (!hold_fragment(in, payload->fragment_offset, payload->more_fragments, payload->size,
			   data) &&
	    !stream->held.data) {
		take_message(in, data, true);
		return;
	}
	for (struct wire_cursor early = cursor_over(payload->early_fragments); early.size;) {
		const unsigned place = (unsigned)cursor_number(&early, 2);
		const struct wire_cursor part = cursor_vector(&early, 2);
		hold_fragment(in, place & ~1U, place & 1, part.size,
			      (gale_bytes){ part.data, part.size });
	}
	if (stream->at.size && reassembly_front(&stream->held).size >= stream->at.size)
		dns_finish_fragments(in);
}

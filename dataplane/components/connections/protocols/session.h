// SPDX-License-Identifier: BSD-3-Clause
// What the parsers share: a task's settings, a connection's session, and the requests that wait in
// it. A session begins on the stack, and moves to the heap only if it must outlast the packet, so
// a connection whose first payload has its name allocates nothing else.
#pragma once

#include <sys/queue.h>

#include <gale/counter.h>

#include "crypto.h"
#include "cursor.h"
#include "logs.h"
#include "protocols.h"
#include "reassembly.h"

enum { REQUEST_TEXTS = 4, REQUEST_TEXT_MAX = 8 << 10 };

// A DNS question, a client's hello or an HTTP request. Its log gives the texts their meaning.
struct protocol_request {
	int64_t time;
	uint32_t tag; // DNS: the type and the id; TLS: the highest version; HTTP: the segment's ack
	bool side;
	gale_text texts[REQUEST_TEXTS];
};

struct waiting_request {
	struct waiting_request *next;
	struct protocol_request request;
	char storage[]; // for the texts
};

// What one side has sent and a parser has not yet used.
struct protocol_stream {
	struct reassembly held;
	struct protocol_stream_position {
		int64_t time; // of the latest payload
		uint64_t skip; // TCP: bytes to pass over, from `next` on
		// TCP: the sequence number where `held` begins. UDP: the fragments' id.
		uint32_t next;
		// TCP: how many bytes were too few to recognise. UDP: the datagram's size, once
		// known.
		uint32_t size;
		uint32_t reparsed; // TCP: bytes that the parser was given since it last used any
		uint8_t phase; // for the parser's own use; a gap resets it to 0
		bool started;
		bool searching; // it is not known where the next message begins
	} at;
};

// Checkpoints hold this struct and the one above as they are: see SAVED_VERSION.
struct protocol_progress {
	gale_flow_key key; // `src` is side 0
	union {
		struct {
			int64_t answer_time;
			struct quic_keys keys;
			uint16_t version; // that the server chose, or 0
			bool has_keys, has_hello, has_answer;
		} tls;
		struct {
			uint64_t possible_body; // of a response that may be to an unseen HEAD
			bool out_of_step; // the next response need not be to the oldest request
		} http;
	};
};

struct protocol_session {
	LIST_ENTRY(protocol_session) link;
	struct waiting_request *oldest, *newest;
	uint32_t waiting;
	struct protocol_stream streams[2];
	struct protocol_progress progress;
};

// What the topology reads.
struct protocol_wants {
	bool service, name, logs[LOG_COUNT];
	bool answers, ja3, ja4;
};

struct protocols {
	struct protocol_wants wants;
	gale_arena names;
	gale_account account; // of the sessions
	LIST_HEAD(, protocol_session) sessions;
	struct protocol_crypto crypto;
	gale_buffer message, text, list; // scratch for one payload
	gale_counter *over_budget, *gaps;
	atomic_bool *warned;
	struct protocol_logs logs;
	// This is logs_emit, except in the fuzz targets, which have no task.
	void (*emit)(struct protocol_logs *logs, enum protocol_log log, struct protocol_row *row);
};

// One call of protocols_inspect or protocols_close.
struct inspection {
	struct protocols *protocols;
	struct protocol_state *state;
	struct protocol_session *session;
	int64_t now;
	bool side; // whose bytes are being parsed
	bool cut_short; // requests are given up before their answers were due
	uint32_t seq, ack; // TCP: where the message begins, and what its sender had received
};

// Prepares the cryptography that `wants` needs. Returns NULL, or the algorithm that is missing.
const char *protocols_prepare(struct protocols *protocols);

static inline struct protocol_stream_position *position_of(const struct inspection *in)
{
	return &in->session->streams[in->side].at;
}

static inline bool is_from_server(const struct inspection *in)
{
	return in->state->server == 1 + in->side;
}

// Whether anything is wanted of a connection once its service is known.
bool needs_parsing(const struct protocols *protocols, enum protocol_service service);

void count_over_budget(struct protocols *protocols);

// Names the connection, unless it has a name or this one is empty.
void set_name(struct protocols *protocols, struct protocol_state *state, gale_text name);

// Moves a session from the stack to the heap. Returns NULL, and counts that, if there is no room.
struct protocol_session *session_keep(struct protocols *protocols,
				      const struct protocol_session *session);
void session_clear(struct protocols *protocols, struct protocol_session *session);
void session_free(struct protocols *protocols, struct protocol_session *session);

// Appends a copy of a request. Returns false, and counts that, if there is no room.
bool session_add_request(struct protocols *protocols, struct protocol_session *session,
			 const struct protocol_request *request);
// Removes the request that follows `previous`, or the oldest if that is NULL.
void session_remove_request(struct protocols *protocols, struct protocol_session *session,
			    struct waiting_request *previous);

// Lets a request wait for its answer. If too many wait, the oldest is logged as unanswered; if
// there is no room, this one is.
void await_answer(struct inspection *in, const struct protocol_request *request);
void give_up_oldest(struct inspection *in);

// Adds the fields that all logs share, and emits the row. `request` is NULL if only the answer was
// seen, which then came from `in->side`. `answer_time` matters only if `row->answered` is set.
void log_row(struct inspection *in, enum protocol_log log, struct protocol_row *row,
	     const struct protocol_request *request, int64_t answer_time);

// A parser of messages in a TCP stream. `data` begins where a message should. It returns how many
// bytes to pass over, which may be more than there are, or 0 to be called again with more. With
// `cut` no more will come, so it makes what it can of an incomplete message.
typedef uint64_t stream_parser(struct inspection *in, gale_bytes data, bool cut);

// Calls the parser of the connection's service, which it first recognises if need be.
stream_parser parse_stream;

// For a parser that finds no message at the start of `data`. It is next called for a later segment.
static inline uint64_t search_next_segment(struct inspection *in, gale_bytes data)
{
	position_of(in)->searching = true;
	return data.size;
}

void tcp_add_segment(struct inspection *in, const struct protocol_payload *payload);
void tcp_finish(struct inspection *in); // parses what `in->side` still holds

enum protocol_match dns_match_segment(gale_bytes data, bool cut);
enum protocol_match dns_match_datagram(gale_bytes data, bool cut);
stream_parser dns_parse_stream;
void dns_add_datagram(struct inspection *in, const struct protocol_payload *payload);
void dns_finish_fragments(struct inspection *in);
void dns_log_unanswered(struct inspection *in, const struct protocol_request *request);

enum protocol_match tls_match(gale_bytes data, bool cut);
stream_parser tls_parse_stream;
// Takes the start of a client's handshake. Returns false if it needs more of it.
bool tls_take_hello(struct inspection *in, gale_bytes message, bool cut);
void tls_take_answer(struct inspection *in, uint16_t version);
// `request` is NULL for an answer whose hello was not seen.
void tls_log(struct inspection *in, const struct protocol_request *request);

bool quic_match(gale_bytes datagram);
void quic_add_datagram(struct inspection *in, gale_bytes datagram);
void quic_finish(struct inspection *in);

enum protocol_match http_match(gale_bytes data, bool cut);
stream_parser http_parse_stream;
void http_log_unanswered(struct inspection *in, const struct protocol_request *request);

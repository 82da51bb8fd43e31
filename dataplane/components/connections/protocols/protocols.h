// SPDX-License-Identifier: BSD-3-Clause
// Recognises DNS, TLS, QUIC, HTTP/1 and SSH in a connection's payload, finds the name that the
// connection is for, and emits the rows of the streams `dns`, `tls` and `http`
// (docs/reference/protocols.md).
//
// The tracker keeps a zeroed protocol_state in each connection. For each TCP or UDP packet that has
// payload, repeats included, it does this:
//
//	if (protocols_want(&connection->protocol))
//		protocols_inspect(protocols, &connection->protocol, &payload);
//
// It calls protocols_close when the connection ends, and protocols_flush before each callback
// returns. A `struct protocols` and the states that it has filled belong to one task.
#pragma once

#include <stdatomic.h>

#include <gale/arena.h>
#include <gale/buffer.h>
#include <gale/packet.h>

enum protocol_service {
	SERVICE_UNKNOWN,
	SERVICE_DNS,
	SERVICE_TLS,
	SERVICE_QUIC,
	SERVICE_HTTP,
	SERVICE_SSH,
	SERVICE_COUNT,
};

// The tracker may read `service`. It may move a state with memcpy within its task.
struct protocol_state {
	char *name;
	struct protocol_session *session; // only while it reassembles, or waits for an answer
	uint8_t name_size;
	uint8_t service; // an enum protocol_service
	uint8_t server; // 1 + the side that the content shows to be the server, or 0
	uint8_t payloads[2]; // how many of each side were inspected, up to 255
	bool done;
};

struct protocol_payload {
	const gale_flow_key *key; // as in this packet, so `src` is its sender
	const uint8_t
		*data; // what follows the TCP or UDP header; in a later fragment, all its data
	uint32_t captured; // bytes at `data`
	uint32_t size; // bytes that this packet had there on the wire
	int64_t time;
	// For TCP: the sequence number of data[0] and, if `has_start`, that of the first byte that
	// this side sent, which is its SYN's plus one.
	uint32_t seq, start;
	uint32_t ack; // the segment's acknowledgement number, or 0 if it has no ACK flag
	bool has_start;
	bool side; // either value, as long as each end keeps its own for the connection's life
	// For UDP in IP fragments, else 0. The offset is that of the IP header, in bytes.
	bool more_fragments;
	uint16_t fragment_offset;
	uint32_t fragment_id;
	gale_bytes early_fragments; // as in that field of `packets`
};

// Declares the streams dns, tls and http. Returns the index of the first.
unsigned protocols_declare(gale_node *node);

struct protocols_config {
	gale_task *task;
	// It pays for names, and must outlive the result. Sessions have an account of their own,
	// with a quarter of the budget, so that they cannot crowd out connections.
	gale_account *account;
	unsigned first_stream; // from protocols_declare
	bool service, name; // whether anything reads these fields of a connection
	atomic_bool *warned; // of a lack of memory, by any task of the bolt
};

// Returns NULL after gale_abort if OpenSSL lacks an algorithm.
struct protocols *protocols_new(const struct protocols_config *config);
// Also frees what every state holds, so states need not be closed first. Accepts NULL.
void protocols_free(struct protocols *protocols);

// False if no field or stream needs payload. The tracker then need not call protocols_inspect.
bool protocols_enabled(const struct protocols *protocols);

static inline bool protocols_want(const struct protocol_state *state)
{
	return !state->done;
}

void protocols_inspect(struct protocols *protocols, struct protocol_state *state,
		       const struct protocol_payload *payload);

// Emits the requests that were never answered, with the event time `now`, then frees what the
// state holds and zeroes it. Copy the name first. With `cut`, answers might yet have come, so those
// rows are partial. protocols_forget emits nothing, for a state that was saved and lives on
// elsewhere.
void protocols_close(struct protocols *protocols, struct protocol_state *state, int64_t now,
		     bool cut);
void protocols_forget(struct protocols *protocols, struct protocol_state *state);

// Sends the rows emitted so far. Call it before gale_advance too. Returns true if output is
// blocked.
bool protocols_flush(struct protocols *protocols);

// A constant text followed by GALE_VIEW_PADDING readable bytes; empty for SERVICE_UNKNOWN.
gale_text protocols_service(const struct protocol_state *state);

// The text is valid until the state is closed, and is followed by GALE_VIEW_PADDING readable bytes
// unless it is empty.
static inline gale_text protocols_name(const struct protocol_state *state)
{
	return (gale_text){ state->name, state->name_size };
}

// protocols_save appends a state to `out`. protocols_load overwrites `state` from the start of
// `*in`, and advances that. It returns false if the bytes are not a saved state. If the budget is
// short it gives up on the name or the session, counts that, and returns true.
void protocols_save(const struct protocol_state *state, gale_buffer *out);
bool protocols_load(struct protocols *protocols, struct protocol_state *state, gale_bytes *in);

// Writes version 1 of the Community ID, with seed 0 and no NUL. The key may be in either direction.
// For ICMP and ICMPv6, `sport` is the type and `dport` the code of a message that `src` sent.
enum { COMMUNITY_ID_SIZE = 30 };
void protocols_community_id(struct protocols *protocols, const gale_flow_key *key,
			    char id[COMMUNITY_ID_SIZE]);

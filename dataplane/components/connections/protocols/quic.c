// SPDX-License-Identifier: BSD-3-Clause
// Decrypts a client's QUIC Initial packets (RFC 9000, 9001 and 9369), whose keys follow from their
// own header, and puts the ClientHello together from their CRYPTO frames.
#include "hello.h"
#include "session.h"

enum { LONG_HEADER = 0x80, CONNECTION_ID_MAX = 20, PACKET_NUMBER_MAX = 4 };
enum { NUMBER_OF_V1 = 1, NUMBER_OF_V2 = 0x6b3343cf };
enum quic_packet_type { INITIAL, ZERO_RTT, HANDSHAKE, RETRY };
enum { FRAME_PADDING, FRAME_PING, FRAME_ACK, FRAME_ACK_ECN, FRAME_CRYPTO = 6 };

struct quic_packet {
	enum quic_version version;
	enum quic_packet_type type;
	gale_bytes destination_id;
	gale_bytes captured; // from its first byte on
	size_t header_size; // up to the packet number
	uint64_t length; // from the packet number on, by the header
};

static uint64_t take_varint(struct wire_cursor *cursor)
{
	const uint64_t first = cursor_number(cursor, 1);
	const unsigned more = (1U << (first >> 6)) - 1;
	return (first & 0x3f) << 8 * more | cursor_number(cursor, more);
}

// Takes the datagram's next packet, if it has a long header of a known version.
static bool take_packet(struct wire_cursor *datagram, struct quic_packet *packet)
{
	const uint8_t *start = datagram->data;
	const uint8_t first = (uint8_t)cursor_number(datagram, 1);
	const uint64_t version = cursor_number(datagram, 4);
	if (!(first & LONG_HEADER) || (version != NUMBER_OF_V1 && version != NUMBER_OF_V2))
		return false;
	packet->version = version == NUMBER_OF_V2 ? QUIC_V2 : QUIC_V1;
	// Version 2 numbers the types from one, so that middleboxes cannot rely on them.
	packet->type = ((first >> 4) - (packet->version == QUIC_V2)) & 3;
	const struct wire_cursor destination = cursor_vector(datagram, 1);
	const struct wire_cursor source = cursor_vector(datagram, 1);
	if (packet->type == INITIAL)
		cursor_take(datagram, take_varint(datagram)); // the token
	packet->length = packet->type == RETRY ? datagram->size : take_varint(datagram);
	if (datagram->failed || MAX(destination.size, source.size) > CONNECTION_ID_MAX ||
	    packet->length <= QUIC_TAG_SIZE || packet->length > UINT16_MAX)
		return false;
	packet->destination_id = (gale_bytes){ destination.data, destination.size };
	packet->header_size = (size_t)(datagram->data - start);
	packet->captured =
		(gale_bytes){ start,
			      packet->header_size + cursor_take(datagram, packet->length).size };
	return true;
}

bool quic_match(gale_bytes datagram)
{
	struct wire_cursor cursor = cursor_over(datagram);
	struct quic_packet packet;
	return take_packet(&cursor, &packet) && packet.type != RETRY;
}

// Decrypts a packet into the scratch buffer, and gives its frames. Returns false for wrong keys.
static bool decrypt(struct protocols *protocols, const struct quic_packet *packet,
		    const struct quic_keys *keys, struct wire_cursor *frames)
{
	const size_t sample = packet->header_size + PACKET_NUMBER_MAX;
	uint8_t mask[QUIC_SAMPLE_SIZE];
	if (packet->captured.size < sample + QUIC_SAMPLE_SIZE ||
	    !crypto_quic_mask(&protocols->crypto, keys, packet->captured.data + sample, mask))
		return false;
	protocols->message.size = 0;
	uint8_t *copy = memcpy(gale_buffer_room(&protocols->message, packet->captured.size),
			       packet->captured.data, packet->captured.size);
	copy[0] ^= mask[0] & 0x0f;
	const size_t header_size = packet->header_size + (copy[0] & 3) + 1;
	uint32_t number = 0;
	for (size_t at = packet->header_size; at < header_size; at++) {
		copy[at] ^= mask[1 + at - packet->header_size];
		number = number << 8 | copy[at];
	}
	const size_t tag = packet->header_size + packet->length - QUIC_TAG_SIZE;
	const bool has_tag = packet->captured.size == tag + QUIC_TAG_SIZE;
	*frames = (struct wire_cursor){ copy + header_size,
					MIN(tag, packet->captured.size) - header_size };
	// Without a tag, only the two reserved bits and the first frame's type can betray wrong
	// keys.
	return crypto_quic_decrypt(&protocols->crypto, keys, number,
				   (gale_bytes){ copy, header_size }, copy + header_size,
				   frames->size, has_tag ? copy + tag : NULL) &&
	       (has_tag || (!(copy[0] & 0x0c) && (copy[header_size] <= FRAME_PING ||
						  copy[header_size] == FRAME_CRYPTO)));
}

// The keys come from the destination id of the client's first packet. They stay when the server
// chooses another id, but a Retry or another version starts afresh, so both are tried.
static bool open_initial(struct inspection *in, const struct quic_packet *packet,
			 struct wire_cursor *frames)
{
	struct protocol_progress *progress = &in->session->progress;
	if (progress->tls.has_keys && decrypt(in->protocols, packet, &progress->tls.keys, frames))
		return true;
	struct quic_keys keys;
	if (!crypto_quic_keys(&in->protocols->crypto, packet->version, packet->destination_id,
			      &keys) ||
	    !decrypt(in->protocols, packet, &keys, frames))
		return false;
	progress->tls.keys = keys;
	progress->tls.has_keys = true;
	reassembly_clear(&in->session->streams[in->side].held, &in->protocols->account);
	return true;
}

static void skip_ack(struct wire_cursor *frames, bool with_ecn)
{
	take_varint(frames); // the largest number acknowledged
	take_varint(frames); // the delay
	const uint64_t ranges = take_varint(frames);
	for (uint64_t left = 1 + 2 * ranges + (with_ecn ? 3 : 0); left > 0 && frames->size; left--)
		take_varint(frames);
}

static void collect_frames(struct inspection *in, struct wire_cursor frames)
{
	struct reassembly *held = &in->session->streams[in->side].held;
	while (frames.size) {
		// Padding fills most of many packets.
		if (frames.size >= sizeof(uint64_t) && GALE_LOAD(uint64_t, frames.data) == 0) {
			cursor_take(&frames, sizeof(uint64_t));
			continue;
		}
		const uint64_t type = cursor_number(&frames, 1);
		if (type == FRAME_ACK || type == FRAME_ACK_ECN) {
			skip_ack(&frames, type == FRAME_ACK_ECN);
		} else if (type == FRAME_CRYPTO) {
			const uint64_t offset = take_varint(&frames);
			const struct wire_cursor data = cursor_take(&frames, take_varint(&frames));
			if (offset + data.size <= REASSEMBLY_MAX &&
			    !reassembly_add(held, &in->protocols->account, offset,
					    (gale_bytes){ data.data, data.size }))
				count_over_budget(in->protocols);
		} else if (type > FRAME_PING) {
			return;
		}
	}
}

static void take_hello(struct inspection *in, bool cut)
{
	struct reassembly *held = &in->session->streams[in->side].held;
	const gale_bytes message = reassembly_front(held);
	if (message.size && message.data[0] == HELLO_OF_CLIENT && tls_take_hello(in, message, cut))
		reassembly_clear(held, &in->protocols->account);
}

void quic_finish(struct inspection *in)
{
	take_hello(in, true);
}

void quic_add_datagram(struct inspection *in, gale_bytes datagram)
{
	const struct protocol_progress *progress = &in->session->progress;
	struct wire_cursor frames, cursor = cursor_over(datagram);
	for (struct quic_packet packet; !in->state->done && take_packet(&cursor, &packet);) {
		if (is_from_server(in)) {
			// QUIC always uses TLS 1.3, so the server's packets need no decrypting.
			if (packet.type != RETRY && !progress->tls.has_answer)
				tls_take_answer(in, TLS_1_3);
		} else if (packet.type == INITIAL && !progress->tls.has_hello &&
			   open_initial(in, &packet, &frames)) {
			in->state->server = 1 + !in->side;
			collect_frames(in, frames);
			take_hello(in, false);
		}
	}
}

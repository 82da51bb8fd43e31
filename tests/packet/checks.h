// SPDX-License-Identifier: BSD-3-Clause
// What must hold for any bytes at all. The unit tests and the fuzzers share it.
#pragma once

#include <stdlib.h>

#include <gale/packet_inline.h>

#include "dataplane/packet/parser.h"

static inline bool same_packet(const gale_packet *a, const gale_packet *b)
{
	return memcmp(&a->key, &b->key, offsetof(gale_flow_key, proto) + 1) == 0 &&
	       a->bytes == b->bytes && a->ip == b->ip && a->transport == b->transport &&
	       a->end == b->end && a->tunnel == b->tunnel && a->fragment == b->fragment &&
	       a->undecoded == b->undecoded && a->split == b->split && a->version == b->version &&
	       a->vlan == b->vlan && a->ethertype == b->ethertype;
}

// Where the short way through tunnels gives an answer, it is that of the long one.
static inline bool vxlan_agrees(const gale_frame *frame, const gale_packet *inner)
{
	gale_flow_key key;
	uint32_t bytes;
	const uint8_t *ip = gale_decode_key(frame, true, &key, &bytes);
	return !ip || (ip == frame->data + inner->ip && bytes == inner->bytes &&
		       memcmp(&key, &inner->key, offsetof(gale_flow_key, proto) + 1) == 0);
}

// Every place lies in the frame, the short decoder agrees with the long one, and looking inside
// tunnels does not change the frame's class.
static inline bool decodes_soundly(const gale_frame *frame)
{
	gale_packet outer, inner, common;
	gale_frame_class found = gale_decode(frame, false, &outer);
	if (gale_decode(frame, true, &inner) != found)
		return false;
	if (!gale_undecoded_describe(inner.undecoded).name[0])
		return false;
	if (found != GALE_FRAME_IP)
		return outer.undecoded && !gale_decode_common(frame, false, &common);
	gale_bytes payload = gale_packet_payload(frame, &inner);
	return vxlan_agrees(frame, &inner) &&
	       (!gale_decode_common(frame, false, &common) || same_packet(&common, &outer)) &&
	       outer.ip <= inner.ip && inner.ip + GALE_IPV4_HEADER <= inner.transport &&
	       inner.transport <= inner.end && inner.end <= outer.end &&
	       outer.end <= frame->captured && inner.end - inner.ip <= inner.bytes &&
	       payload.data >= frame->data + inner.transport &&
	       payload.data + payload.size == frame->data + inner.end;
}

struct reading {
	uint64_t packets, digest; // of the frames, and of how the capture ended
	enum capture_state state;
};

static inline void digest(struct reading *reading, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		reading->digest =
			(reading->digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3 + 1;
}

static inline struct reading read_in_pieces(const uint8_t *bytes, size_t size, size_t piece)
{
	struct reading reading = { 0 };
	struct capture_parser parser = { 0 };
	struct slab *slab = slab_new();
	for (size_t at = 0; at < size && parser.state == CAPTURE_GOOD; at += slab->size) {
		slab->size = MIN(piece, size - at);
		memcpy(slab->bytes, bytes + at, slab->size);
		capture_parser_feed(&parser, slab);
		for (const gale_frame *frame = slab->frames; frame < slab->frames + slab->count;
		     frame++) {
			const int64_t facts[] = { frame->time, frame->wire, frame->port,
						  frame->link };
			if (frame->time < 0 || frame->time > GALE_FRAME_TIME_MAX)
				abort();
			digest(&reading, facts, sizeof facts);
			digest(&reading, frame->data, frame->captured);
		}
		for (uint32_t i = 1; i < slab->ascending; i++)
			if (i >= slab->count || slab->frames[i].time < slab->frames[i - 1].time)
				abort();
		reading.packets += slab->count;
	}
	capture_parser_finish(&parser, NULL);
	digest(&reading, parser.error, strlen(parser.error));
	reading.state = parser.state;
	capture_parser_release(&parser);
	slab_free(slab);
	return reading;
}

// Where a capture is cut into pieces makes no difference.
static inline bool reads_alike(const uint8_t *bytes, size_t size, size_t piece)
{
	struct reading whole = read_in_pieces(bytes, size, SLAB_BYTES);
	struct reading cut = read_in_pieces(bytes, size, piece);
	return whole.packets == cut.packets && whole.digest == cut.digest &&
	       whole.state == cut.state;
}

// SPDX-License-Identifier: BSD-3-Clause
// Fingerprints are kept in two tables, so that a whole generation of them expires at once.
#include <limits.h>
#include <stdlib.h>

#include <gale/dedupe.h>
#include <gale/memory.h>
#include <gale/packet_inline.h>
#include <gale/table.h>

#include "dataplane/state/hash.h"

// A generation lasts for at least the window and at least this many frames. The second bound finds
// copies in input that is out of order, as from several queues or interfaces.
enum { GENERATION_FRAMES = 1 << 14, LOOKUP_BATCH = 128 };

// See compared_size.
enum { LINK_HEADERS_MAX = ETHER_HDR_LEN + 5 * GALE_VLAN_TAG, TRANSPORT_HEADER = 20 };

struct gale_dedupe {
	// These three are constant, and any thread may read them.
	struct hash_seed seed; // it is secret, so that nobody can hide a packet behind a collision
	int64_t window;
	const gale_tunnels *tunnels;

	// These belong to the caller of gale_dedupe_mark.
	gale_account account;
	gale_table *young, *old; // from a fingerprint to 1 + the time of its latest frame
	int64_t young_since;
	uint32_t frames_left; // until the young generation's age is next checked
};

static gale_table *new_generation(gale_dedupe *dedupe)
{
	return gale_table_new_on(&dedupe->account, sizeof(uint64_t), sizeof(int64_t));
}

gale_dedupe *gale_dedupe_new(gale_task *task, int64_t window, const gale_tunnels *tunnels)
{
	gale_dedupe *dedupe = gale_alloc(1, sizeof *dedupe);
	*dedupe = (gale_dedupe){ .window = window, .tunnels = tunnels, .account = { task } };
	arc4random_buf(&dedupe->seed, sizeof dedupe->seed);
	dedupe->young = new_generation(dedupe);
	dedupe->old = new_generation(dedupe);
	return dedupe;
}

void gale_dedupe_free(gale_dedupe *dedupe)
{
	if (!dedupe)
		return;
	gale_table_free(dedupe->young);
	gale_table_free(dedupe->old);
	free(dedupe);
}

// A snap length leaves less of a copy that has more tags. So of a packet that was cut, only as much
// is compared as any copy will have. That includes the checksum of TCP or UDP over the rest.
static uint32_t compared_size(const gale_frame *frame, const gale_packet *packet, uint32_t from)
{
	const uint32_t captured = packet->end - from;
	if (packet->end - packet->ip == packet->bytes)
		return captured;
	const int64_t common = (int64_t)frame->captured - LINK_HEADERS_MAX - (from - packet->ip);
	return MIN(captured, MAX(common, TRANSPORT_HEADER));
}

static uint64_t hash_packet(const struct hash_seed *seed, const gale_frame *frame,
			    const gale_packet *packet)
{
	const uint8_t *ip = frame->data + packet->ip;
	const bool ipv4 = packet->version == 4;
	// IPv4 has its id and fragment offset here, and IPv6 its flow label.
	const uint32_t identity = ipv4 ? gale_load_be32(ip + 4) : gale_load_be32(ip) & 0xfffff;
	const uint32_t from = ipv4 ? packet->transport : packet->ip + GALE_IPV6_HEADER;
	const uint8_t *src = (const uint8_t *)&packet->key.src,
		      *dst = (const uint8_t *)&packet->key.dst;
	const uint64_t body = hash_bytes(seed, (const char *)frame->data + from,
					 compared_size(frame, packet, from));
	return hash_pair(seed, 1, load_word(src), load_word(src + 8)) +
	       hash_pair(seed, 2, load_word(dst), load_word(dst + 8)) +
	       hash_pair(seed, 3, (uint64_t)identity << 32 | packet->bytes,
			 body + packet->key.proto);
}

void gale_dedupe_fingerprint(const gale_dedupe *dedupe, const gale_frame *frames, uint32_t count,
			     int64_t shift, uint64_t *fingerprints)
{
	const gale_tunnels *tunnels = dedupe->tunnels;
	for (const gale_frame *frame = frames; frame < frames + count; frame++) {
		gale_packet packet;
		const bool is_ip = gale_decode_common_through(frame, tunnels, &packet) ||
				   gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0,
						       &packet) == GALE_FRAME_IP;
		*fingerprints++ =
			shift + (is_ip ? hash_packet(&dedupe->seed, frame, &packet)
				       : hash_bytes(&dedupe->seed, (const char *)frame->data,
						    frame->captured));
	}
}

static void rotate(gale_dedupe *dedupe, int64_t time)
{
	gale_table_free(dedupe->old);
	dedupe->old = dedupe->young;
	dedupe->young = new_generation(dedupe);
	dedupe->young_since = time;
}

static bool mark_batch(gale_dedupe *dedupe, const gale_frame *frames, const uint64_t *fingerprints,
		       uint32_t count, int64_t shift, bool *is_copy)
{
	void *young[LOOKUP_BATCH], *old[LOOKUP_BATCH];
	gale_table_find(dedupe->old, fingerprints, sizeof *fingerprints, count, old);
	const bool fits =
		gale_table_add(dedupe->young, fingerprints, sizeof *fingerprints, count, young);
	for (uint32_t i = 0; i < count; i++) {
		int64_t *latest = young[i];
		const int64_t *seen = latest && *latest ? latest : old[i];
		const int64_t time = frames[i].time + shift + 1;
		is_copy[i] = seen && llabs(time - *seen) <= dedupe->window;
		if (latest)
			*latest = time;
	}
	if (!fits)
		rotate(dedupe, frames->time + shift);
	return fits;
}

bool gale_dedupe_mark(gale_dedupe *dedupe, const gale_frame *frames, const uint64_t *fingerprints,
		      uint32_t count, int64_t shift, bool *is_copy)
{
	bool fits = true;
	for (uint32_t at = 0, batch; at < count; at += batch) {
		if (dedupe->frames_left == 0) {
			dedupe->frames_left = GENERATION_FRAMES;
			if (llabs(frames[at].time + shift - dedupe->young_since) > dedupe->window)
				rotate(dedupe, frames[at].time + shift);
		}
		batch = MIN(MIN(count - at, dedupe->frames_left), LOOKUP_BATCH);
		dedupe->frames_left -= batch;
		fits &= mark_batch(dedupe, frames + at, fingerprints + at, batch, shift,
				   is_copy + at);
	}
	return fits;
}

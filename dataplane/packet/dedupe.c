// SPDX-License-Identifier: BSD-3-Clause
// Fingerprints are kept in two tables, so that a whole generation of them expires at once.
#include <limits.h>
#include <stdlib.h>

#include <gale/dedupe.h>
#include <gale/memory.h>
#include <gale/packet_inline.h>
#include <gale/table_pool.h>
#include <gale/task.h>

#include "dataplane/packet/saved_tables.h"
#include "dataplane/state/hash.h"

// A generation lasts for at least the window and at least this many frames. The second bound finds
// copies in input that is out of order, as from several queues or interfaces.
enum { GENERATION_FRAMES = 1 << 14, LOOKUP_BATCH = 128 };

// A table up to this size is emptied and used again, which spares it page faults and growth.
enum { SPARE_BYTES = 4 << 20 };

// Checkpoints hold the seed, the tables and dedupe_progress. Change this with them or the
// fingerprints.
enum { STORE_VERSION = 1 };

// A copy with more tags or a tunnel's header is cut earlier in the packet, by at most CUT_TAIL
// bytes if it is to be found. Both must have the first CUT_HEAD bytes behind the IP header.
enum { CUT_HEAD = 20, CUT_TAIL = 100 };

// The latest packet with a certain IP header and head. A hash cannot be shortened, so the bytes
// that a copy may lack are kept as they are.
struct dedupe_cut {
	int64_t time;
	uint64_t hash; // of the bytes before the tail
	uint32_t size;
	uint8_t tail[CUT_TAIL];
};

struct dedupe_generation {
	gale_table *times; // from a fingerprint to 1 + the time of its latest frame
	gale_table *cuts; // of struct dedupe_cut; NULL until it is needed
	int64_t latest; // no frame in it has a later time
};

struct gale_dedupe {
	// These three are constant, and any thread may read them.
	struct hash_seed seed; // it is secret, so that nobody can hide a packet behind a collision
	int64_t window;
	const gale_tunnels *tunnels;

	// These belong to the caller of gale_dedupe_mark.
	gale_account account;
	struct dedupe_generation young, old;
	gale_table_pool spare_times, spare_cuts;
	struct dedupe_progress {
		uint32_t shortest_cut, longest_cut; // the sizes of the cut packets so far, or 0
		int64_t young_since;
		uint32_t frames_left; // until the young generation's age is next checked
	} progress;

	struct saved_struct saved_seed, saved_progress;
	struct saved_tables saved_times, saved_cuts;
};

static struct dedupe_generation new_generation(gale_dedupe *dedupe)
{
	return (struct dedupe_generation){ gale_table_pool_take(&dedupe->spare_times),
					   .latest = INT64_MIN };
}

static void retire(gale_dedupe *dedupe, struct dedupe_generation generation)
{
	while (!gale_table_pool_give(&dedupe->spare_times, generation.times))
		;
	while (generation.cuts && !gale_table_pool_give(&dedupe->spare_cuts, generation.cuts))
		;
}

static void free_spares(gale_dedupe *dedupe)
{
	while (!gale_table_pool_dismantle(&dedupe->spare_times) ||
	       !gale_table_pool_dismantle(&dedupe->spare_cuts))
		;
}

gale_dedupe *gale_dedupe_new(gale_task *task, int64_t window, const gale_tunnels *tunnels)
{
	gale_dedupe *dedupe = gale_alloc(1, sizeof *dedupe);
	*dedupe = (gale_dedupe){ .window = window, .tunnels = tunnels, .account = { task } };
	arc4random_buf(&dedupe->seed, sizeof dedupe->seed);
	dedupe->spare_times = (gale_table_pool){ &dedupe->account, sizeof(uint64_t),
						 sizeof(int64_t), SPARE_BYTES };
	dedupe->spare_cuts = (gale_table_pool){ &dedupe->account, sizeof(uint64_t),
						sizeof(struct dedupe_cut), SPARE_BYTES };
	dedupe->young = new_generation(dedupe);
	dedupe->old = new_generation(dedupe);
	// A checkpoint may fill these two, and does not have their times.
	dedupe->young.latest = dedupe->old.latest = INT64_MAX;
	dedupe->saved_seed = (struct saved_struct){ &dedupe->seed, sizeof dedupe->seed };
	dedupe->saved_progress =
		(struct saved_struct){ &dedupe->progress, sizeof dedupe->progress };
	dedupe->saved_times = (struct saved_tables){ { &dedupe->young.times, &dedupe->old.times },
						     &dedupe->account,
						     sizeof(uint64_t),
						     sizeof(int64_t) };
	dedupe->saved_cuts = (struct saved_tables){ { &dedupe->young.cuts, &dedupe->old.cuts },
						    &dedupe->account,
						    sizeof(uint64_t),
						    sizeof(struct dedupe_cut) };
	return dedupe;
}

void gale_dedupe_keep(gale_dedupe *dedupe, gale_task *task)
{
	const bool loads = gale_task_index(task) == 0;
	saved_struct_keep(&dedupe->saved_seed, task, "seed of dedupe", STORE_VERSION, loads);
	saved_struct_keep(&dedupe->saved_progress, task, "progress of dedupe", STORE_VERSION,
			  loads);
	saved_tables_keep(&dedupe->saved_times, task, "fingerprints", STORE_VERSION, loads);
	saved_tables_keep(&dedupe->saved_cuts, task, "cut packets", STORE_VERSION, loads);
}

void gale_dedupe_free(gale_dedupe *dedupe)
{
	if (!dedupe)
		return;
	retire(dedupe, dedupe->young);
	retire(dedupe, dedupe->old);
	free_spares(dedupe);
	free(dedupe);
}

// Whether the captured headers have a field that differs between the packets of a flow.
static bool is_distinctive(const gale_frame *frame, const gale_packet *packet)
{
	enum { TCP_THROUGH_CHECKSUM = 18, SCTP_HEADER = 12, ICMP_OR_ESP_HEADER = 8 };
	if (packet->fragment != GALE_UNFRAGMENTED ||
	    (packet->version == 4 && gale_load_be16(frame->data + packet->ip + 4)))
		return true;
	const uint32_t captured = packet->end - packet->transport;
	switch (packet->key.proto) {
	case IPPROTO_TCP:
		return captured >= TCP_THROUGH_CHECKSUM;
	case IPPROTO_UDP:
		return captured >= GALE_UDP_HEADER &&
		       gale_load_be16(frame->data + packet->transport + 6);
	case IPPROTO_SCTP:
		return captured >= SCTP_HEADER;
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
	case IPPROTO_ESP:
		return captured >= ICMP_OR_ESP_HEADER;
	default:
		return false;
	}
}

// A tunnel's own headers often have neither an id nor a checksum, but the packet inside may.
static __attribute__((noinline)) bool can_be_told_apart(const gale_frame *frame,
							const gale_packet *packet)
{
	gale_packet inner;
	return is_distinctive(frame, packet) ||
	       (gale_decode(frame, true, &inner) == GALE_FRAME_IP && is_distinctive(frame, &inner));
}

static uint64_t hash_body(const struct hash_seed *seed, const gale_frame *frame,
			  const gale_fingerprint *print, uint32_t size)
{
	return print->header_hash + hash_bytes(seed, (const char *)frame->data + print->from, size);
}

static void describe_packet(const struct hash_seed *seed, const gale_frame *frame,
			    const gale_packet *packet, gale_fingerprint *print)
{
	const uint8_t *ip = frame->data + packet->ip;
	const bool ipv4 = packet->version == 4;
	// IPv4 has its id and fragment offset here, and IPv6 its flow label.
	const uint32_t identity = ipv4 ? gale_load_be32(ip + 4) : gale_load_be32(ip) & 0xfffff;
	const uint8_t *src = (const uint8_t *)&packet->key.src,
		      *dst = (const uint8_t *)&packet->key.dst;
	print->from = ipv4 ? packet->transport : packet->ip + GALE_IPV6_HEADER;
	// A router may add or remove options, so the length leaves them out too.
	const uint32_t length = packet->bytes - (print->from - packet->ip);
	print->header_hash +=
		hash_pair(seed, 1, load_word(src + 8), load_word(dst + 8)) +
		hash_pair(seed, 3, (uint64_t)identity << 32 | length, packet->key.proto);
	// The first half of an IPv4 address is constant.
	if (!ipv4)
		print->header_hash += hash_pair(seed, 2, load_word(src), load_word(dst));
	print->size = packet->end - print->from;
	print->first_fragment =
		packet->fragment == GALE_FIRST_FRAGMENT || packet->split == GALE_IN_FIRST_FRAGMENT;
	if (packet->end - packet->ip != packet->bytes)
		print->kind =
			can_be_told_apart(frame, packet) ? GALE_PRINT_CUT : GALE_PRINT_UNCERTAIN;
}

void gale_dedupe_fingerprint(const gale_dedupe *dedupe, const gale_frame *frames, uint32_t count,
			     int64_t shift, gale_fingerprint *fingerprints)
{
	const gale_tunnels *tunnels = dedupe->tunnels;
	for (const gale_frame *frame = frames; frame < frames + count; frame++) {
		gale_fingerprint *print = fingerprints++;
		*print = (gale_fingerprint){ .header_hash = shift, .size = frame->captured };
		gale_packet packet;
		if (gale_decode_common_through(frame, tunnels, &packet) ||
		    gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0, &packet) ==
			    GALE_FRAME_IP)
			describe_packet(&dedupe->seed, frame, &packet, print);
		print->hash = hash_body(&dedupe->seed, frame, print, print->size);
	}
}

uint64_t gale_packet_identity(const gale_frame *frame, const gale_packet *packet, uint32_t limit,
			      bool *cut)
{
	enum { TCP_CHECKSUM_AT = 16, UDP_CHECKSUM_AT = 6 };
	gale_fingerprint print = { 0 };
	describe_packet(&fixed_seed, frame, packet, &print);
	*cut = print.kind != GALE_PRINT_WHOLE && print.size < limit;
	const uint8_t proto = packet->fragment == GALE_LATER_FRAGMENT ? 0 : packet->key.proto;
	const uint32_t end = print.from + MIN(print.size, limit);
	const uint32_t checksum = proto == IPPROTO_TCP   ? packet->transport + TCP_CHECKSUM_AT
				  : proto == IPPROTO_UDP ? packet->transport + UDP_CHECKSUM_AT
							 : end;
	const uint32_t rest = MIN(checksum + (uint32_t)sizeof(uint16_t), end);
	return hash_pair(&fixed_seed, 2,
			 hash_body(&fixed_seed, frame, &print, MIN(checksum, end) - print.from),
			 hash_bytes(&fixed_seed, (const char *)frame->data + rest, end - rest));
}

static void rotate(gale_dedupe *dedupe, int64_t time)
{
	retire(dedupe, dedupe->old);
	dedupe->old = dedupe->young;
	dedupe->young = new_generation(dedupe);
	dedupe->progress.young_since = time;
}

static uint32_t tail_start(uint32_t size)
{
	return size - MIN(size, CUT_TAIL);
}

// Whether the packet agrees with the earlier one in every byte that both have.
static bool agrees(const gale_dedupe *dedupe, const struct dedupe_cut *earlier,
		   const gale_frame *frame, const gale_fingerprint *print)
{
	const uint32_t start = tail_start(earlier->size), common = MIN(earlier->size, print->size);
	return common >= start &&
	       memcmp(earlier->tail, frame->data + print->from + start, common - start) == 0 &&
	       earlier->hash == hash_body(&dedupe->seed, frame, print, start);
}

// Whether a packet may be, or have, a copy that was cut at another point.
static bool may_be_cut_elsewhere(struct dedupe_progress *progress, const gale_fingerprint *print)
{
	if (print->kind == GALE_PRINT_UNCERTAIN || print->size < CUT_HEAD)
		return false;
	if (print->kind == GALE_PRINT_WHOLE)
		return print->size > progress->shortest_cut &&
		       print->size <= progress->longest_cut + CUT_TAIL && progress->longest_cut;
	progress->shortest_cut = MIN(progress->shortest_cut ?: UINT32_MAX, print->size);
	progress->longest_cut = MAX(progress->longest_cut, print->size);
	return true;
}

// Looks for copies that were cut at another point. Returns false if the budget had no room.
static __attribute__((noinline)) bool mark_cuts(gale_dedupe *dedupe, const gale_frame *frames,
						const gale_fingerprint *prints, uint32_t count,
						int64_t shift, bool near_old, bool *is_copy)
{
	uint64_t heads[LOOKUP_BATCH];
	uint32_t places[LOOKUP_BATCH], listed = 0;
	for (uint32_t i = 0; i < count; i++) {
		is_copy[i] &= prints[i].kind != GALE_PRINT_UNCERTAIN;
		places[listed] = i;
		listed += may_be_cut_elsewhere(&dedupe->progress, &prints[i]);
	}
	if (!listed)
		return true;
	for (uint32_t n = 0; n < listed; n++)
		heads[n] =
			hash_body(&dedupe->seed, &frames[places[n]], &prints[places[n]], CUT_HEAD);
	void *young[LOOKUP_BATCH], *old[LOOKUP_BATCH] = { 0 };
	dedupe->young.cuts = dedupe->young.cuts ?: gale_table_pool_take(&dedupe->spare_cuts);
	const bool fits = gale_table_add(dedupe->young.cuts, heads, sizeof *heads, listed, young);
	if (near_old && dedupe->old.cuts)
		gale_table_find(dedupe->old.cuts, heads, sizeof *heads, listed, old);
	for (uint32_t n = 0; n < listed; n++) {
		const gale_frame *frame = &frames[places[n]];
		const gale_fingerprint *print = &prints[places[n]];
		const int64_t time = frame->time + shift;
		struct dedupe_cut *latest = young[n];
		if (!latest)
			continue;
		const struct dedupe_cut *earlier = latest->size ? latest : old[n];
		if (earlier && earlier->size != print->size &&
		    llabs(time - earlier->time) <= dedupe->window &&
		    agrees(dedupe, earlier, frame, print))
			is_copy[places[n]] = true;
		const uint32_t start = tail_start(print->size);
		latest->time = time;
		latest->size = print->size;
		latest->hash = hash_body(&dedupe->seed, frame, print, start);
		memcpy(latest->tail, frame->data + print->from + start, print->size - start);
	}
	return fits;
}

static bool mark_batch(gale_dedupe *dedupe, const gale_frame *frames,
		       const gale_fingerprint *prints, uint32_t count, int64_t shift, bool *is_copy)
{
	void *young[LOOKUP_BATCH], *old[LOOKUP_BATCH] = { 0 };
	int64_t earliest = INT64_MAX, last = dedupe->young.latest;
	for (uint32_t i = 0; i < count; i++) {
		earliest = MIN(earliest, frames[i].time + shift);
		last = MAX(last, frames[i].time + shift);
	}
	dedupe->young.latest = last;
	// Most of a generation lies more than a window after the one before.
	const bool near_old = (__int128)earliest - dedupe->window <= dedupe->old.latest;
	if (near_old)
		gale_table_find(dedupe->old.times, &prints->hash, sizeof *prints, count, old);
	bool fits =
		gale_table_add(dedupe->young.times, &prints->hash, sizeof *prints, count, young);
	unsigned kinds = GALE_PRINT_WHOLE;
	for (uint32_t i = 0; i < count; i++) {
		int64_t *latest = young[i];
		const int64_t *seen = latest && *latest ? latest : old[i];
		const int64_t time = frames[i].time + shift + 1;
		is_copy[i] = seen && llabs(time - *seen) <= dedupe->window;
		if (latest)
			*latest = time;
		kinds |= prints[i].kind;
	}
	if (kinds != GALE_PRINT_WHOLE || dedupe->progress.longest_cut)
		fits &= mark_cuts(dedupe, frames, prints, count, shift, near_old, is_copy);
	if (!fits) {
		rotate(dedupe, frames->time + shift);
		free_spares(dedupe);
	}
	return fits;
}

bool gale_dedupe_mark(gale_dedupe *dedupe, const gale_frame *frames,
		      const gale_fingerprint *fingerprints, uint32_t count, int64_t shift,
		      bool *is_copy)
{
	bool fits = true;
	for (uint32_t at = 0, batch; at < count; at += batch) {
		if (dedupe->progress.frames_left == 0) {
			dedupe->progress.frames_left = GENERATION_FRAMES;
			if (llabs(frames[at].time + shift - dedupe->progress.young_since) >
			    dedupe->window)
				rotate(dedupe, frames[at].time + shift);
		}
		batch = MIN(MIN(count - at, dedupe->progress.frames_left), LOOKUP_BATCH);
		dedupe->progress.frames_left -= batch;
		fits &= mark_batch(dedupe, frames + at, fingerprints + at, batch, shift,
				   is_copy + at);
	}
	return fits;
}

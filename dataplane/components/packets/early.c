// SPDX-License-Identifier: BSD-3-Clause
// Each fragment is kept in the form that the field has, which docs/reference/packets.md describes.
#include "early.h"

#include <netinet/in.h>
#include <stdlib.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/task.h>

// IPv4's ids soon repeat, so a fragment that has waited longer may be another datagram's.
#define LONGEST_WAIT GALE_SECOND

struct early_fragment {
	gale_ip src, dst;
	int64_t time;
	uint32_t id, size; // the size is that of `record`
	uint8_t record[];
};

static void forget(struct early_fragments *early, unsigned index)
{
	struct early_fragment *kept = early->kept[index];
	if (kept)
		gale_refund(&early->account, sizeof *kept + kept->size);
	free(kept);
	early->kept[index] = NULL;
}

static void keep(struct early_fragments *early, const gale_timed_packet *fragment)
{
	const gale_packet *packet = &fragment->packet;
	const gale_bytes data = gale_packet_payload(fragment->frame, packet);
	// A fragment that the snap length has cut does not show where the datagram ends.
	const bool more = packet->more_fragments || packet->end - packet->ip < packet->bytes;
	const uint16_t header[] = { htons(packet->fragment_offset | more), htons(data.size) };
	const uint32_t size = sizeof header + data.size;
	forget(early, early->oldest);
	if (!gale_charge(&early->account, sizeof(struct early_fragment) + size))
		return;
	struct early_fragment *kept = gale_alloc(1, sizeof *kept + size);
	*kept = (struct early_fragment){ packet->key.src, packet->key.dst, fragment->time,
					 packet->fragment_id, size };
	memcpy(mempcpy(kept->record, header, sizeof header), data.data, data.size);
	early->kept[early->oldest] = kept;
	early->oldest = (early->oldest + 1) % EARLY_FRAGMENTS_KEPT;
}

static bool belongs_to(const struct early_fragment *kept, const gale_timed_packet *first)
{
	const gale_packet *packet = &first->packet;
	return kept && kept->id == packet->fragment_id &&
	       llabs(first->time - kept->time) <= LONGEST_WAIT &&
	       memcmp(&kept->src, &packet->key.src, sizeof kept->src) == 0 &&
	       memcmp(&kept->dst, &packet->key.dst, sizeof kept->dst) == 0;
}

static gale_bytes take(struct early_fragments *early, const gale_timed_packet *first)
{
	if (!early->account.used)
		return (gale_bytes){ 0 };
	unsigned found[EARLY_FRAGMENTS_KEPT], count = 0;
	size_t size = 0;
	for (unsigned age = 0; age < EARLY_FRAGMENTS_KEPT; age++) {
		const unsigned index = (early->oldest + age) % EARLY_FRAGMENTS_KEPT;
		if (belongs_to(early->kept[index], first))
			size += early->kept[found[count++] = index]->size;
	}
	uint8_t *records = gale_scratch(early->account.task, size), *at = records;
	for (unsigned i = 0; i < count; i++) {
		at = mempcpy(at, early->kept[found[i]]->record, early->kept[found[i]]->size);
		forget(early, found[i]);
	}
	return (gale_bytes){ records, size };
}

gale_bytes early_fragments_see(struct early_fragments *early, const gale_timed_packet *fragment)
{
	const gale_packet *packet = &fragment->packet;
	if (packet->key.proto != IPPROTO_UDP)
		return (gale_bytes){ 0 };
	if (packet->fragment == GALE_FIRST_FRAGMENT)
		return take(early, fragment);
	if (packet->fragment == GALE_LATER_FRAGMENT && !packet->key.sport && !packet->key.dport)
		keep(early, fragment);
	return (gale_bytes){ 0 };
}

void early_fragments_clear(struct early_fragments *early)
{
	for (unsigned i = 0; i < EARLY_FRAGMENTS_KEPT; i++)
		forget(early, i);
}

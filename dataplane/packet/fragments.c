// SPDX-License-Identifier: BSD-3-Clause
// Two generations of first fragments.
#include <stdlib.h>

#include <gale/task.h>

#include "dataplane/packet/fragments.h"

#define LIFETIME (60 * GALE_SECOND)
// The slack is for packets that are ahead of the watermark, or behind it.
#define GENERATION (2 * LIFETIME)
enum { GENERATION_MAX = 1 << 18 };

struct datagram {
	gale_ip src, dst;
	uint32_t id, proto;
};

struct first {
	int64_t time;
	uint16_t sport, dport;
};

static struct datagram datagram_of(const struct decoded *packet)
{
	const struct flow_key *key = &packet->key;
	return (struct datagram){ key->src, key->dst, packet->fragment_id, key->proto };
}

static struct first *find(const gale_table *table, const struct datagram *datagram)
{
	void *first = NULL;
	if (table)
		gale_table_find(table, datagram, 0, 1, &first);
	return first;
}

static void age(struct fragments *fragments, int64_t watermark)
{
	if (fragments->young && watermark - fragments->young_since < GENERATION &&
	    gale_table_count(fragments->young) < GENERATION_MAX)
		return;
	if (fragments->old)
		gale_table_free(fragments->old);
	fragments->old = fragments->young;
	fragments->account.task = fragments->task;
	fragments->account.eager_huge_pages = !gale_is_live(fragments->task);
	fragments->young = gale_table_new_on(&fragments->account, sizeof(struct datagram),
					     sizeof(struct first));
	fragments->young_since = watermark;
}

bool fragments_resolve(struct fragments *fragments, struct decoded *packet, int64_t time,
		       int64_t watermark)
{
	struct flow_key *key = &packet->key;
	const struct datagram datagram = datagram_of(packet);
	if (!proto_has_ports(key->proto))
		return true;
	if (packet->fragment == FRAGMENT_LATER) {
		const struct first *first =
			find(fragments->young, &datagram) ?: find(fragments->old, &datagram);
		if (first && llabs(time - first->time) <= LIFETIME) {
			key->sport = first->sport;
			key->dport = first->dport;
		}
		return true;
	}
	age(fragments, watermark);
	void *first;
	if (!gale_table_add(fragments->young, &datagram, 0, 1, &first))
		return false;
	*(struct first *)first = (struct first){ time, key->sport, key->dport };
	return true;
}

void fragments_prefetch(const struct fragments *fragments, const struct decoded *packets,
			size_t stride, unsigned count)
{
	struct datagram datagrams[FRAGMENTS_FETCHED];
	void *firsts[FRAGMENTS_FETCHED];
	for (unsigned i = 0; i < count; i++)
		datagrams[i] =
			datagram_of((const struct decoded *)((const char *)packets + i * stride));
	if (fragments->young && count)
		gale_table_find(fragments->young, datagrams, sizeof *datagrams, count, firsts);
}

void fragments_release(struct fragments *fragments)
{
	if (fragments->young)
		gale_table_free(fragments->young);
	if (fragments->old)
		gale_table_free(fragments->old);
}

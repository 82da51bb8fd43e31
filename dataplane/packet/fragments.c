// SPDX-License-Identifier: BSD-3-Clause
// First fragments are kept in two tables, so that a whole generation of them expires at once.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/fragments.h>
#include <gale/memory.h>
#include <gale/table.h>
#include <gale/task.h>
#include <gale/time.h>

#define LIFETIME (60 * GALE_SECOND)
// A generation lasts longer than that, for packets that are ahead of the clock or behind it.
#define GENERATION (2 * LIFETIME)
enum { GENERATION_MAX = 1 << 18, PREFETCHED = 128 };

struct gale_fragments {
	gale_account account;
	gale_table *young, *old;
	gale_event_clock clock; // of the first fragments, so that stray stamps expire nothing
	int64_t young_since;
};

struct fragment_key {
	gale_ip src, dst;
	uint32_t id, proto;
};

struct fragment_ports {
	int64_t time;
	uint16_t sport, dport;
};

gale_fragments *gale_fragments_new(gale_task *task)
{
	gale_fragments *table = gale_alloc(1, sizeof *table);
	table->account = (gale_account){ task, .eager_huge_pages = !gale_is_live(task) };
	table->clock = gale_event_clock_new(0);
	return table;
}

void gale_fragments_free(gale_fragments *table)
{
	if (table && table->young)
		gale_table_free(table->young);
	if (table && table->old)
		gale_table_free(table->old);
	free(table);
}

static struct fragment_ports *find(const gale_table *generation, const struct fragment_key *key)
{
	void *first = NULL;
	if (generation)
		gale_table_find(generation, key, 0, 1, &first);
	return first;
}

static void rotate_if_due(gale_fragments *table, int64_t time)
{
	gale_event_clock_see(&table->clock, (gale_time){ time });
	const int64_t watermark = gale_event_clock_watermark(&table->clock).ns;
	// The generation's age is counted afresh once the clock has started or has stepped back.
	if (table->young_since == INT64_MIN || watermark < table->young_since)
		table->young_since = watermark;
	if (table->young && watermark - table->young_since < GENERATION &&
	    gale_table_count(table->young) < GENERATION_MAX)
		return;
	if (table->old)
		gale_table_free(table->old);
	table->old = table->young;
	table->young = gale_table_new_on(&table->account, sizeof(struct fragment_key),
					 sizeof(struct fragment_ports));
	table->young_since = watermark;
}

static bool resolve(gale_fragments *table, gale_timed_packet *fragment,
		    const struct fragment_key *key)
{
	gale_flow_key *flow = &fragment->packet.key;
	if (!gale_proto_has_ports(flow->proto))
		return true;
	if (fragment->packet.fragment == GALE_LATER_FRAGMENT) {
		const struct fragment_ports *first =
			find(table->young, key) ?: find(table->old, key);
		if (first && llabs(fragment->time - first->time) <= LIFETIME) {
			flow->sport = first->sport;
			flow->dport = first->dport;
		}
		return true;
	}
	rotate_if_due(table, fragment->time);
	void *first;
	if (!gale_table_add(table->young, key, 0, 1, &first))
		return false;
	*(struct fragment_ports *)first =
		(struct fragment_ports){ fragment->time, flow->sport, flow->dport };
	return true;
}

bool gale_fragments_resolve(gale_fragments *table, gale_timed_packet *fragments, size_t count)
{
	bool fits = true;
	for (size_t size; (size = MIN(count, PREFETCHED)); fragments += size, count -= size) {
		struct fragment_key keys[PREFETCHED];
		for (size_t i = 0; i < size; i++) {
			const gale_packet *packet = &fragments[i].packet;
			keys[i] = (struct fragment_key){ packet->key.src, packet->key.dst,
							 packet->fragment_id, packet->key.proto };
		}
		// This look-up only overlaps the cache misses. A fragment may depend on the one
		// before it, so they are then resolved one by one.
		void *unused[PREFETCHED];
		if (table->young && size > 1)
			gale_table_find(table->young, keys, sizeof *keys, size, unused);
		for (size_t i = 0; i < size; i++)
			fits &= resolve(table, &fragments[i], &keys[i]);
	}
	return fits;
}

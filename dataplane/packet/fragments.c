// SPDX-License-Identifier: BSD-3-Clause
// First fragments are kept in two tables, so that a whole generation of them expires at once.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/fragments.h>
#include <gale/memory.h>
#include <gale/table.h>
#include <gale/task.h>
#include <gale/time.h>

#include "dataplane/packet/saved_tables.h"
#include "dataplane/packet/walk.h"

#define LIFETIME (60 * GALE_SECOND)
// A generation lasts longer than that, for packets that are ahead of the clock or behind it.
#define GENERATION (2 * LIFETIME)
enum { ENTRY_VERSION = 1 }; // of fragment_key and fragment_ports, in checkpoints
enum { GENERATION_MAX = 1 << 18, PREFETCHED = 128, LOOK_AHEAD = 16 };

struct gale_fragments {
	gale_account account;
	gale_table *young, *old;
	struct fragments_age {
		gale_event_clock
			clock; // of the first fragments, so that stray stamps expire nothing
		int64_t young_since;
	} age;
	const gale_tunnels *tunnels;
	struct saved_tables saved_tables;
	struct saved_struct saved_age;
};

struct fragment_key {
	gale_ip src, dst;
	uint32_t id, proto;
};

struct fragment_ports {
	int64_t time;
	uint16_t sport, dport;
	enum __attribute__((packed)) {
		FIRST_PLAIN,
		FIRST_OPENED, // it was counted as the packet that it carries
		FIRST_MISSING, // only a later fragment has come
	} first;
};

gale_fragments *gale_fragments_new(gale_task *task)
{
	gale_fragments *table = gale_alloc(1, sizeof *table);
	table->account = (gale_account){ task, .eager_huge_pages = !gale_is_live(task) };
	table->age.clock = gale_event_clock_new(0);
	table->saved_tables = (struct saved_tables){ { &table->young, &table->old },
						     &table->account,
						     sizeof(struct fragment_key),
						     sizeof(struct fragment_ports) };
	table->saved_age = (struct saved_struct){ &table->age, sizeof table->age };
	return table;
}

void gale_fragments_keep(gale_fragments *table, gale_task *task, bool shared)
{
	const bool loads = !shared || gale_task_index(task) == 0;
	saved_struct_keep(&table->saved_age, task, "age of fragments", GALE_EVENT_CLOCK_VERSION,
			  loads);
	saved_tables_keep(&table->saved_tables, task, "fragments", ENTRY_VERSION, loads);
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
	gale_event_clock_see(&table->age.clock, (gale_time){ time });
	const int64_t watermark = gale_event_clock_watermark(&table->age.clock).ns;
	// The generation's age is counted afresh once the clock has started or has stepped back.
	if (table->age.young_since == INT64_MIN || watermark < table->age.young_since)
		table->age.young_since = watermark;
	if (table->young && watermark - table->age.young_since < GENERATION &&
	    gale_table_count(table->young) < GENERATION_MAX)
		return;
	if (table->old)
		gale_table_free(table->old);
	table->old = table->young;
	table->young = gale_table_new_on(&table->account, sizeof(struct fragment_key),
					 sizeof(struct fragment_ports));
	table->age.young_since = watermark;
}

static struct fragment_key key_of(const gale_packet *packet)
{
	return (struct fragment_key){ packet->key.src, packet->key.dst, packet->fragment_id,
				      packet->key.proto };
}

// The key of a part of a frame that CAPWAP has split. Returns false if the packet is none.
static bool part_key(const gale_frame *frame, const gale_packet *packet, struct fragment_key *key)
{
	enum { BEYOND_REVERSED_PROTOCOLS = 2 * (UINT8_MAX + 1) };
	*key = (struct fragment_key){ packet->key.src, packet->key.dst, 0,
				      BEYOND_REVERSED_PROTOCOLS };
	return tunnel_part_id(frame, packet, &key->id);
}

// Some senders emit the first fragment last. An entry under this key says that a tunnel's does.
static struct fragment_key reversed_key(struct fragment_key key)
{
	return (struct fragment_key){ key.src, key.dst, 0, key.proto + UINT8_MAX + 1 };
}

static const struct fragment_ports *recall(const gale_fragments *table,
					   const struct fragment_key *key, int64_t time)
{
	const struct fragment_ports *entry = find(table->young, key) ?: find(table->old, key);
	return entry && llabs(time - entry->time) <= LIFETIME ? entry : NULL;
}

static bool remember(gale_fragments *table, const struct fragment_key *key,
		     struct fragment_ports entry)
{
	rotate_if_due(table, entry.time);
	void *value;
	if (!gale_table_add(table->young, key, 0, 1, &value))
		return false;
	*(struct fragment_ports *)value = entry;
	return true;
}

// Finds the next first fragment that encloses the packet. `step` starts at 0, and takes two values
// for each depth of tunnels, since both IP and CAPWAP may have split the packet there.
static bool next_enclosing(const gale_fragments *table, const gale_timed_packet *inner,
			   unsigned *step, struct fragment_key *key)
{
	gale_packet outer;
	while (inner->packet.split == GALE_IN_FIRST_FRAGMENT &&
	       gale_decode_through(inner->frame, table->tunnels, *step / 2, &outer) ==
		       GALE_FRAME_IP &&
	       outer.ip < inner->packet.ip) {
		if (*step % 2 == 0) {
			++*step;
			*key = key_of(&outer);
			if (outer.fragment == GALE_FIRST_FRAGMENT)
				return true;
		}
		++*step;
		if (part_key(inner->frame, &outer, key))
			return true;
	}
	return false;
}

static bool remember_enclosing(gale_fragments *table, const gale_timed_packet *inner)
{
	const struct fragment_ports opened = { inner->time, .first = FIRST_OPENED };
	bool fits = true;
	struct fragment_key key;
	for (unsigned step = 0; next_enclosing(table, inner, &step, &key);) {
		const struct fragment_ports *earlier = recall(table, &key, inner->time);
		const struct fragment_key reversed = reversed_key(key);
		if (earlier && earlier->first == FIRST_MISSING)
			fits &= remember(table, &reversed, opened);
		fits &= remember(table, &key, opened);
	}
	return fits;
}

// Whether a later fragment with no first one so far is part of a tunnel's packet all the same.
static bool opened_first_follows(const gale_fragments *table, const gale_timed_packet *fragment,
				 const struct fragment_key *key, size_t following)
{
	const struct fragment_key reversed = reversed_key(*key);
	if (recall(table, &reversed, fragment->time))
		return true;
	struct fragment_key first;
	for (size_t i = 1; i <= MIN(following, LOOK_AHEAD); i++)
		for (unsigned step = 0; next_enclosing(table, fragment + i, &step, &first);)
			if (memcmp(&first, key, sizeof first) == 0)
				return true;
	return false;
}

static bool resolve_later(gale_fragments *table, gale_timed_packet *fragment,
			  const struct fragment_key *key, size_t following)
{
	gale_packet *packet = &fragment->packet;
	const struct fragment_ports *entry = recall(table, key, fragment->time);
	if (entry && entry->first != FIRST_MISSING) {
		packet->key.sport = entry->sport;
		packet->key.dport = entry->dport;
		packet->split = entry->first == FIRST_OPENED ? GALE_LATER_PART : packet->split;
		return true;
	}
	if (!table->tunnels)
		return true;
	if (opened_first_follows(table, fragment, key, following))
		packet->split = GALE_LATER_PART;
	return remember(table, key,
			(struct fragment_ports){ fragment->time, .first = FIRST_MISSING });
}

static bool has_opened_first_part(const gale_fragments *table, const gale_timed_packet *part,
				  size_t following)
{
	struct fragment_key key;
	return part_key(part->frame, &part->packet, &key) &&
	       (recall(table, &key, part->time) ||
		opened_first_follows(table, part, &key, following));
}

// `following` is the number of fragments that come after this one in the caller's array.
static bool resolve(gale_fragments *table, gale_timed_packet *fragment,
		    const struct fragment_key *key, size_t following)
{
	gale_packet *packet = &fragment->packet;
	if (table->tunnels && packet->split == GALE_LATER_PART &&
	    !has_opened_first_part(table, fragment, following))
		packet->split = GALE_UNSPLIT;
	const bool fits = !table->tunnels || remember_enclosing(table, fragment);
	if (packet->fragment == GALE_UNFRAGMENTED ||
	    (!table->tunnels && !gale_proto_has_ports(packet->key.proto)))
		return fits;
	if (packet->fragment == GALE_LATER_FRAGMENT)
		return resolve_later(table, fragment, key, following) && fits;
	return remember(table, key,
			(struct fragment_ports){
				fragment->time, packet->key.sport, packet->key.dport,
				packet->split == GALE_LATER_PART ? FIRST_OPENED : FIRST_PLAIN }) &&
	       fits;
}

void gale_fragments_follow_tunnels(gale_fragments *table, const gale_tunnels *tunnels)
{
	table->tunnels = tunnels;
}

bool gale_fragments_resolve(gale_fragments *table, gale_timed_packet *fragments, size_t count)
{
	bool fits = true;
	for (size_t size; (size = MIN(count, PREFETCHED)); fragments += size, count -= size) {
		struct fragment_key keys[PREFETCHED];
		for (size_t i = 0; i < size; i++)
			keys[i] = key_of(&fragments[i].packet);
		// This look-up only overlaps the cache misses. A fragment may depend on the one
		// before it, so they are then resolved one by one.
		void *unused[PREFETCHED];
		if (table->young && size > 1)
			gale_table_find(table->young, keys, sizeof *keys, size, unused);
		for (size_t i = 0; i < size; i++)
			fits &= resolve(table, &fragments[i], &keys[i], count - i - 1);
	}
	return fits;
}

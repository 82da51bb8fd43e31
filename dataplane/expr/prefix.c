// SPDX-License-Identifier: BSD-3-Clause
// Prefixes, and the longest-prefix map. rte_lpm and rte_fib need EAL's heap, which a run on files
// does not have, and their first level has 2^24 entries however small the table is.
//
// The prefixes of a family divide the address space into intervals with one answer each, and a cut
// is the address where an interval starts. A node divides the span from its first cut to its last
// into equal slots, several for each cut. A slot holds either an answer, or a node for the cuts
// inside it. So a full IPv4 table becomes one array indexed by 24 bits, a small table fits in the
// cache, and a sparse IPv6 table skips the bits that its prefixes share.
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/prefix.h>
#include <gale/value.h>

typedef unsigned __int128 address;

enum { ROOT_SLOTS_PER_CUT = 16, SLOTS_PER_CUT = 4 };
#define NODE_BIT UINT32_C(0x80000000)

struct __attribute__((packed, aligned(4))) prefix_node {
	address base;
	uint32_t shift, last;
	uint32_t slots[]; // the first is for addresses below base, the last for all beyond the rest
};

struct gale_prefix_map {
	uint32_t *words; // the nodes; a slot with NODE_BIT has the index of one
	size_t count, capacity, limit;
	uint32_t roots[2]; // by gale_ip_is4
};

struct prefix_cut {
	address start;
	uint32_t answer;
};

struct prefix_route {
	address first, last;
	uint32_t index;
};

static inline address address_of(const gale_ip *ip)
{
	uint64_t halves[2];
	memcpy(halves, ip, sizeof(halves));
	return (address)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static inline address host_bits(const gale_ip *ip, unsigned length)
{
	unsigned width = gale_ip_is4(ip) ? 32 : 128;
	return length >= width ? 0 : ~(address)0 >> (128 - width + length);
}

gale_ip gale_ip_mask(const gale_ip *ip, unsigned length)
{
	address kept = address_of(ip) & ~host_bits(ip, length);
	uint64_t halves[2] = { htobe64((uint64_t)(kept >> 64)), htobe64((uint64_t)kept) };
	gale_ip masked;
	memcpy(&masked, halves, sizeof(masked));
	return masked;
}

const char *gale_parse_prefix(const char *text, size_t size, gale_prefix *prefix)
{
	const char *slash = memchr(text, '/', size);
	size_t ip_size = slash ? (size_t)(slash - text) : size;
	if (!gale_parse_value(GALE_IP, text, ip_size, &prefix->ip))
		return "expected an address or a prefix such as 192.0.2.0/24";
	bool is4 = gale_ip_is4(&prefix->ip);
	uint8_t width = is4 ? 32 : 128;
	prefix->length = width;
	if (slash && (!gale_parse_value(GALE_U8, slash + 1, size - ip_size - 1, &prefix->length) ||
		      prefix->length > width))
		return is4 ? "expected a prefix length from 0 to 32"
			   : "expected a prefix length from 0 to 128";
	if (address_of(&prefix->ip) & host_bits(&prefix->ip, prefix->length))
		return "expected a prefix with no address bits set beyond its length";
	return NULL;
}

// Wider routes come before those inside them, and of equal ones the first given comes last.
static int compare_routes(const void *left, const void *right)
{
	const struct prefix_route *a = left, *b = right;
	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	if (a->last != b->last)
		return a->last > b->last ? -1 : 1;
	return a->index > b->index ? -1 : 1;
}

static size_t add_cut(struct prefix_cut *cuts, size_t count, address start, uint32_t answer)
{
	if (count > 0 && cuts[count - 1].start == start)
		count--;
	cuts[count] = (struct prefix_cut){ start, answer };
	return count + 1;
}

// Turns sorted routes into cuts, and returns their number. `cuts` has room for two for each route.
static size_t flatten(const struct prefix_route *routes, size_t count, struct prefix_cut *cuts)
{
	const struct prefix_route *open[129]; // each inside the one before
	size_t depth = 0, made = 0;
	for (size_t i = 0; i <= count; i++) {
		while (depth > 0 && (i == count || open[depth - 1]->last < routes[i].first)) {
			address after = open[--depth]->last + 1;
			if (after != 0)
				made = add_cut(cuts, made, after,
					       depth > 0 ? open[depth - 1]->index : GALE_NO_PREFIX);
		}
		if (i == count)
			break;
		if (depth > 0 && open[depth - 1]->first == routes[i].first &&
		    open[depth - 1]->last == routes[i].last)
			depth--;
		open[depth++] = &routes[i];
		made = add_cut(cuts, made, routes[i].first, routes[i].index);
	}
	return made;
}

static inline struct prefix_node *node_at(const gale_prefix_map *map, uint32_t slot)
{
	return (struct prefix_node *)(map->words + (slot & ~NODE_BIT));
}

// Returns log2 of a node's slot width: the widest at which every cut starts a slot, or, if that
// takes more than `max_slots`, the narrowest that does not.
static unsigned choose_shift(const struct prefix_cut *cuts, size_t count, size_t max_slots)
{
	address bits = 0;
	for (size_t i = 0; i < count; i++)
		bits |= cuts[i].start;
	address first = cuts[0].start, last = cuts[count - 1].start;
	unsigned shift = 0;
	while (bits != 0 && (bits >> shift & 1) == 0)
		shift++;
	while ((last >> shift) - (first >> shift) >= max_slots)
		shift++;
	return shift;
}

static bool add_node(gale_prefix_map *map, size_t slots, uint32_t *node)
{
	size_t needed = map->count + sizeof(struct prefix_node) / sizeof(uint32_t) + slots;
	if (needed > map->limit)
		return false;
	if (needed > map->capacity) {
		map->capacity = needed + needed / 4;
		map->words = gale_resize(map->words, map->capacity, sizeof(uint32_t));
	}
	*node = (uint32_t)map->count | NODE_BIT;
	map->count = needed;
	return true;
}

// Makes the node for `cuts`, before which `answer` holds. Each level takes at least three bits of
// the address, which bounds the recursion.
static bool build(gale_prefix_map *map, const struct prefix_cut *cuts, size_t count,
		  uint32_t answer, size_t slots_per_cut, uint32_t *made)
{
	unsigned shift = choose_shift(cuts, count, count * slots_per_cut);
	address base = cuts[0].start >> shift << shift;
	uint32_t last = (uint32_t)((cuts[count - 1].start - base) >> shift) + 2;
	if (!add_node(map, last + 1, made))
		return false;
	*node_at(map, *made) = (struct prefix_node){ base, shift, last };
	node_at(map, *made)->slots[0] = answer;

	size_t next = 0;
	for (uint32_t i = 1; i <= last; i++) {
		address edge = base + ((address)(i - 1) << shift);
		if (next < count && cuts[next].start == edge)
			answer = cuts[next++].answer;
		size_t inside = next;
		while (next < count && (cuts[next].start - edge) >> shift == 0)
			next++;
		uint32_t slot = answer;
		if (next > inside) {
			if (!build(map, cuts + inside, next - inside, answer, SLOTS_PER_CUT, &slot))
				return false;
			answer = cuts[next - 1].answer;
		}
		node_at(map, *made)->slots[i] = slot;
	}
	return true;
}

static bool build_family(gale_prefix_map *map, const gale_prefix *prefixes, uint32_t count,
			 bool is4)
{
	struct prefix_route *routes = gale_alloc((size_t)count + 1, sizeof(*routes));
	size_t used = 0;
	for (uint32_t i = 0; i < count; i++) {
		const gale_ip *ip = &prefixes[i].ip;
		address hosts = host_bits(ip, prefixes[i].length);
		address whole = is4 ? (uint32_t)address_of(ip) : address_of(ip);
		if (gale_ip_is4(ip) == is4)
			routes[used++] = (struct prefix_route){ whole & ~hosts, whole | hosts, i };
	}
	qsort(routes, used, sizeof(*routes), compare_routes);
	struct prefix_cut *cuts = gale_alloc(2 * used + 1, sizeof(*cuts));
	cuts[0].answer = GALE_NO_PREFIX;
	size_t cut_count = used > 0 ? flatten(routes, used, cuts) : 1;
	free(routes);
	bool built =
		build(map, cuts, cut_count, GALE_NO_PREFIX, ROOT_SLOTS_PER_CUT, &map->roots[is4]);
	free(cuts);
	return built;
}

gale_prefix_map *gale_prefix_map_new(const gale_prefix *prefixes, uint32_t count, size_t max_bytes)
{
	gale_prefix_map *map = gale_alloc(1, sizeof(*map));
	size_t max_words = max_bytes / sizeof(uint32_t);
	map->limit = max_words < NODE_BIT ? max_words : NODE_BIT;
	if (!build_family(map, prefixes, count, true) ||
	    !build_family(map, prefixes, count, false)) {
		gale_prefix_map_free(map);
		return NULL;
	}
	map->words = gale_resize(map->words, map->count, sizeof(uint32_t));
	return map;
}

void gale_prefix_map_free(gale_prefix_map *map)
{
	if (map != NULL)
		free(map->words);
	free(map);
}

size_t gale_prefix_map_bytes(const gale_prefix_map *map)
{
	return map->count * sizeof(uint32_t);
}

static inline const uint32_t *slot_for(const struct prefix_node *node, const gale_ip *ip, bool is4)
{
	if (is4) {
		int64_t distance = (int64_t)(uint32_t)address_of(ip) - (int64_t)node->base;
		int64_t slot = (distance >> node->shift) + 1;
		return &node->slots[MIN(MAX(slot, 0), node->last)];
	}
	address wanted = address_of(ip);
	address offset = (wanted - node->base) >> node->shift;
	uint32_t slot = offset < node->last ? (uint32_t)offset + 1 : node->last;
	return &node->slots[slot & -(uint32_t)(wanted >= node->base)];
}

// This descends one level at a time for all addresses that have no answer yet, so that their cache
// misses overlap and the only branch is on the family.
void gale_prefix_map_find(const gale_prefix_map *map, const gale_ip *ips, size_t stride,
			  unsigned count, uint32_t *found)
{
	const uint32_t *slots[GALE_BATCH_MAX];
	uint16_t pending[GALE_BATCH_MAX];
	const struct prefix_node *root4 = node_at(map, map->roots[true]);
	const struct prefix_node *root6 = node_at(map, map->roots[false]);
	for (unsigned i = 0; i < count; i++) {
		const gale_ip *ip = (const gale_ip *)((const char *)ips + i * stride);
		slots[i] = gale_ip_is4(ip) ? slot_for(root4, ip, true) : slot_for(root6, ip, false);
		__builtin_prefetch(slots[i]);
		pending[i] = (uint16_t)i;
	}
	while (count > 0) {
		unsigned left = 0;
		for (unsigned i = 0; i < count; i++) {
			uint32_t slot = *slots[i];
			found[pending[i]] = slot;
			pending[left] = pending[i];
			left += slot >= NODE_BIT;
		}
		count = left;
		for (unsigned i = 0; i < count; i++)
			__builtin_prefetch(node_at(map, found[pending[i]]));
		for (unsigned i = 0; i < count; i++) {
			const gale_ip *ip =
				(const gale_ip *)((const char *)ips + pending[i] * stride);
			slots[i] = slot_for(node_at(map, found[pending[i]]), ip, gale_ip_is4(ip));
			__builtin_prefetch(slots[i]);
		}
	}
}

// SPDX-License-Identifier: BSD-3-Clause
// Prefixes, and the longest-prefix map. rte_lpm and rte_fib need EAL's heap, which a run on files
// does not have, and their first level has 2^24 entries however small the table is.
//
// The ranges of a family divide the address space into intervals with one answer each, and a cut
// is the address where an interval starts. A node divides the span from its first cut to its last
// into equal slots, several for each cut. A slot holds either an answer, or a node for the cuts
// inside it. So a full IPv4 table becomes one array indexed by 24 bits, a small table fits in the
// cache, and a sparse IPv6 table skips the bits that its prefixes share.
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/packet.h>
#include <gale/prefix.h>
#include <gale/value.h>

typedef gale_ip_number address;

enum { ROOT_SLOTS_PER_CUT = 16, SLOTS_PER_CUT = 4 };
#define NODE_BIT UINT32_C(0x80000000)

struct __attribute__((packed, aligned(4))) prefix_node {
	address base;
	uint32_t shift, last;
	uint32_t slots[]; // the first is for addresses below base, the last for all beyond the rest
};

struct gale_prefix_map {
	uint32_t *words; // the nodes; a slot with NODE_BIT has the index of one
	size_t count;
	uint32_t roots[2]; // by gale_ip_is4
};

struct __attribute__((packed, aligned(4))) prefix_cut {
	address start;
	uint32_t answer;
};

// A binary heap of the ranges that have begun, with the one that wins on top. A range that has
// ended is removed only once it reaches the top.
struct prefix_heap {
	const gale_ip_range **items;
	size_t count;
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

static inline gale_ip ip_of(address whole)
{
	uint64_t halves[2] = { htobe64((uint64_t)(whole >> 64)), htobe64((uint64_t)whole) };
	gale_ip ip;
	memcpy(&ip, halves, sizeof(ip));
	return ip;
}

gale_ip_number gale_ip_to_number(const gale_ip *ip)
{
	return gale_ip_is4(ip) ? (uint32_t)address_of(ip) : address_of(ip);
}

gale_ip gale_ip_from_number(gale_ip_number number, bool is4)
{
	return is4 ? gale_ip4(&(uint32_t){ htobe32((uint32_t)number) }) : ip_of(number);
}

gale_ip gale_ip_mask(const gale_ip *ip, unsigned length)
{
	return ip_of(address_of(ip) & ~host_bits(ip, length));
}

gale_ip_range gale_prefix_range(const gale_prefix *prefix)
{
	address whole = address_of(&prefix->ip), hosts = host_bits(&prefix->ip, prefix->length);
	return (gale_ip_range){ ip_of(whole & ~hosts), ip_of(whole | hosts) };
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

// IPv4 sorts before IPv6.
static int compare_ranges(const void *left, const void *right)
{
	const gale_ip *a = &((const gale_ip_range *)left)->first;
	const gale_ip *b = &((const gale_ip_range *)right)->first;
	return gale_ip_is4(b) - gale_ip_is4(a)
		       ?: (address_of(a) > address_of(b)) - (address_of(a) < address_of(b));
}

static bool wins(const gale_ip_range *a, const gale_ip_range *b)
{
	address a_width = address_of(&a->last) - address_of(&a->first);
	address b_width = address_of(&b->last) - address_of(&b->first);
	return a_width != b_width ? a_width < b_width : a->value < b->value;
}

static void heap_push(struct prefix_heap *heap, const gale_ip_range *range)
{
	size_t at = heap->count++;
	for (; at > 0 && wins(range, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = range;
}

static void heap_pop(struct prefix_heap *heap)
{
	const gale_ip_range *moved = heap->items[--heap->count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		child +=
			child + 1 < heap->count && wins(heap->items[child + 1], heap->items[child]);
		if (!wins(heap->items[child], moved))
			break;
		heap->items[at] = heap->items[child];
	}
	heap->items[at] = moved;
}

// Turns one family's sorted ranges into cuts, and returns their number, which is at least one.
// `cuts` has room for two for each range, and one more.
static size_t flatten(const gale_ip_range *ranges, size_t count, struct prefix_cut *cuts)
{
	struct prefix_heap heap = { gale_alloc(count + 1, sizeof(const gale_ip_range *)) };
	size_t made = 0, next = 0;
	cuts[0] = (struct prefix_cut){ 0, GALE_NO_PREFIX };
	while (next < count || heap.count > 0) {
		// The answer can change where the winner ends, or where another range begins.
		address end =
			heap.count > 0 ? gale_ip_to_number(&heap.items[0]->last) : ~(address)0;
		address at = end + 1;
		if (next < count && gale_ip_to_number(&ranges[next].first) <= end)
			at = gale_ip_to_number(&ranges[next].first);
		else if (at == 0)
			break;
		while (heap.count > 0 && gale_ip_to_number(&heap.items[0]->last) < at)
			heap_pop(&heap);
		while (next < count && gale_ip_to_number(&ranges[next].first) == at)
			heap_push(&heap, &ranges[next++]);
		uint32_t answer = heap.count > 0 ? heap.items[0]->value : GALE_NO_PREFIX;
		if (made == 0 || cuts[made - 1].answer != answer)
			cuts[made++] = (struct prefix_cut){ at, answer };
	}
	free(heap.items);
	return MAX(made, 1);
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

static void fill(struct prefix_node *node, size_t from, size_t to, uint32_t slot)
{
	for (size_t i = from; node != NULL && i < to; i++)
		node->slots[i] = slot;
}

// Makes the node for `cuts`, before which `answer` holds, and returns the slot that refers to it.
// While the map has no words, this only counts them. Each level takes at least three bits of the
// address, which bounds the recursion.
static uint32_t build(gale_prefix_map *map, const struct prefix_cut *cuts, size_t count,
		      uint32_t answer, size_t slots_per_cut)
{
	unsigned shift = choose_shift(cuts, count, count * slots_per_cut);
	address base = cuts[0].start >> shift << shift;
	size_t last = (size_t)((cuts[count - 1].start - base) >> shift) + 2, filled = 0;
	uint32_t made = (uint32_t)map->count | NODE_BIT;
	struct prefix_node *node = map->words ? node_at(map, made) : NULL;
	map->count += sizeof(*node) / sizeof(uint32_t) + last + 1;
	if (node != NULL)
		*node = (struct prefix_node){ base, shift, (uint32_t)last };

	for (size_t next = 0; next < count;) {
		address edge = cuts[next].start >> shift << shift;
		size_t slot = (size_t)((edge - base) >> shift) + 1;
		fill(node, filled, slot, answer);
		filled = slot;
		if (cuts[next].start == edge)
			answer = cuts[next++].answer;
		size_t inside = next;
		while (next < count && (cuts[next].start - edge) >> shift == 0)
			next++;
		if (next > inside) {
			filled++;
			fill(node, slot, filled,
			     build(map, cuts + inside, next - inside, answer, SLOTS_PER_CUT));
			answer = cuts[next - 1].answer;
		}
	}
	fill(node, filled, last + 1, answer);
	return made;
}

static void build_families(gale_prefix_map *map, const struct prefix_cut *cuts, size_t count4,
			   size_t count6)
{
	map->count = 0;
	map->roots[true] = build(map, cuts, count4, GALE_NO_PREFIX, ROOT_SLOTS_PER_CUT);
	map->roots[false] = build(map, cuts + count4, count6, GALE_NO_PREFIX, ROOT_SLOTS_PER_CUT);
}

static gale_prefix_map *map_new(gale_ip_range *ranges, size_t count, gale_account *account,
				size_t max_bytes)
{
	// This covers the cuts and the heap. The pointers that qsort allocates before take less.
	const size_t scratch = (count + 1) * (2 * sizeof(struct prefix_cut) + sizeof(void *));
	if (!gale_charge(account, scratch))
		return NULL;
	size_t ranges4 = 0;
	bool sorted = true;
	for (size_t i = 0; i < count; i++) {
		ranges4 += gale_ip_is4(&ranges[i].first);
		sorted = sorted && (i == 0 || compare_ranges(&ranges[i - 1], &ranges[i]) <= 0);
	}
	if (!sorted)
		qsort(ranges, count, sizeof(*ranges), compare_ranges);
	GALE_AUTO_FREE struct prefix_cut *cuts = gale_alloc(2 * count + 2, sizeof(*cuts));
	const size_t count4 = flatten(ranges, ranges4, cuts);
	const size_t count6 =
		flatten(count > 0 ? ranges + ranges4 : ranges, count - ranges4, cuts + count4);

	gale_prefix_map *map = gale_alloc(1, sizeof(*map));
	build_families(map, cuts, count4, count6);
	const size_t bytes = gale_prefix_map_bytes(map);
	if (map->count <= NODE_BIT && bytes <= max_bytes && gale_charge(account, bytes)) {
		map->words = gale_resize(NULL, map->count, sizeof(uint32_t));
		build_families(map, cuts, count4, count6);
	} else {
		free(map);
		map = NULL;
	}
	gale_refund(account, scratch);
	return map;
}

gale_prefix_map *gale_prefix_map_of_ranges(gale_ip_range *ranges, uint32_t count,
					   gale_account *account)
{
	return map_new(ranges, count, account, SIZE_MAX);
}

gale_prefix_map *gale_prefix_map_new(const gale_prefix *prefixes, uint32_t count, size_t max_bytes)
{
	GALE_AUTO_FREE gale_ip_range *ranges = gale_alloc((size_t)count + 1, sizeof(*ranges));
	for (uint32_t i = 0; i < count; i++) {
		ranges[i] = gale_prefix_range(&prefixes[i]);
		ranges[i].value = i;
	}
	return map_new(ranges, count, &(gale_account){ 0 }, max_bytes);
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

// `header` is the node or a copy of it. Any address gives an index that the node has.
static inline size_t index_for_ip4(const struct prefix_node *header, const gale_ip *ip)
{
	const int64_t wanted = gale_load_be32(ip->bytes + GALE_IP4_OFFSET);
	const int64_t slot = ((wanted - (int64_t)header->base) >> header->shift) + 1;
	return MIN(MAX(slot, 0), header->last);
}

static inline const uint32_t *slot_for(const struct prefix_node *node, const gale_ip *ip, bool is4)
{
	if (is4)
		return &node->slots[index_for_ip4(node, ip)];
	address wanted = address_of(ip);
	address offset = (wanted - node->base) >> node->shift;
	uint32_t slot = offset < node->last ? (uint32_t)offset + 1 : node->last;
	return &node->slots[slot & -(uint32_t)(wanted >= node->base)];
}

static const uint32_t *descend(const gale_prefix_map *map, const gale_ip *ip, bool is4)
{
	const uint32_t *slot = &map->roots[is4];
	while (*slot >= NODE_BIT)
		slot = slot_for(node_at(map, *slot), ip, is4);
	return slot;
}

// Returns the slot with the answer for an IPv4-mapped address. Logs of dual-stack servers have
// them, but packets hardly ever do.
__attribute__((cold, noinline)) static const uint32_t *slot_for_mapped(const gale_prefix_map *map,
								       const gale_ip *ip)
{
	const uint32_t *slot = descend(map, ip, true);
	return *slot != GALE_NO_PREFIX ? slot : descend(map, ip, false);
}

// Looks every address up in the root for IPv4, and lists those for which that is not the answer.
// Nothing branches on the family, which cannot be predicted, so the cache misses overlap.
static __attribute__((noinline)) size_t find_in_root4(const gale_prefix_map *map, const char *ips,
						      size_t stride, size_t count,
						      uint32_t *restrict found,
						      uint16_t *restrict pending)
{
	const struct prefix_node *root = node_at(map, map->roots[true]);
	const struct prefix_node header = *root; // which stays in registers
	size_t left = 0;
	for (size_t i = 0; i < count; i++, ips += stride) {
		const gale_ip *ip = (const gale_ip *)ips;
		const uint32_t slot = found[i] = root->slots[index_for_ip4(&header, ip)];
		pending[left] = (uint16_t)i;
		left += (size_t)!gale_ip_is4(ip) | (slot >= NODE_BIT);
	}
	return left;
}

// This descends one level at a time for all addresses that have no answer yet, so that their cache
// misses overlap.
void gale_prefix_map_find(const gale_prefix_map *map, const gale_ip *ips, size_t stride,
			  unsigned count, uint32_t *found)
{
	const uint32_t *slots[GALE_BATCH_MAX];
	uint16_t pending[GALE_BATCH_MAX];
	const struct prefix_node *root6 = node_at(map, map->roots[false]);
	count = find_in_root4(map, (const char *)ips, stride, count, found, pending);
	size_t left = 0;
	for (size_t i = 0; i < count; i++) {
		const uint16_t row = pending[i];
		const gale_ip *ip = (const gale_ip *)((const char *)ips + row * stride);
		if (!gale_ip_is4(ip))
			found[row] = *(gale_ip_is_mapped(ip) ? slot_for_mapped(map, ip)
							     : slot_for(root6, ip, false));
		pending[left] = row;
		left += found[row] >= NODE_BIT;
	}
	while ((count = left) > 0) {
		for (size_t i = 0; i < count; i++)
			__builtin_prefetch(node_at(map, found[pending[i]]));
		for (size_t i = 0; i < count; i++) {
			const gale_ip *ip =
				(const gale_ip *)((const char *)ips + pending[i] * stride);
			slots[i] = slot_for(node_at(map, found[pending[i]]), ip, gale_ip_is4(ip));
			__builtin_prefetch(slots[i]);
		}
		left = 0;
		for (size_t i = 0; i < count; i++) {
			const uint16_t row = pending[i];
			found[row] = *slots[i];
			pending[left] = row;
			left += found[row] >= NODE_BIT;
		}
	}
}

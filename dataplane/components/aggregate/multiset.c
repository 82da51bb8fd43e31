// SPDX-License-Identifier: BSD-3-Clause
// Full nodes are split on the way down, so that a refused allocation leaves a valid tree.
#include "multiset.h"

#include <sys/param.h>

#include <gale/sketch.h>

// With the header, these capacities fill the arena's size classes exactly.
enum { FIRST_CAPACITY = 3, FANOUT = 63, MAX_HEIGHT = 12 };

// In an inner node, an entry has a lower bound of a child's values and the sum of its counts, and
// the pointers to the children follow the entries. Only a root leaf has room for less than FANOUT.
struct multiset_node {
	uint16_t size, capacity, height;
	struct multiset_node *next; // of the same height
	struct multiset_entry entries[];
};

static struct multiset_node **children_of(const struct multiset_node *node)
{
	return (struct multiset_node **)(node->entries + FANOUT);
}

static size_t node_bytes(unsigned capacity, unsigned height)
{
	return sizeof(struct multiset_node) +
	       capacity * (sizeof(struct multiset_entry) +
			   (height ? sizeof(struct multiset_node *) : 0));
}

static struct multiset_node *node_new(gale_arena *arena, unsigned capacity, unsigned height,
				      const struct multiset_entry *entries, unsigned size)
{
	struct multiset_node *node = gale_arena_alloc(arena, node_bytes(capacity, height));
	if (!node)
		return NULL;
	*node = (struct multiset_node){ size, capacity, height };
	memcpy(node->entries, entries, size * sizeof(*entries));
	return node;
}

static void node_free(struct multiset_node *node, gale_arena *arena)
{
	for (unsigned i = 0; node->height && i < node->size; i++)
		node_free(children_of(node)[i], arena);
	gale_arena_recycle(arena, node, node_bytes(node->capacity, node->height));
}

static uint64_t total_of(const struct multiset_node *node)
{
	uint64_t total = 0;
	for (unsigned i = 0; i < node->size; i++)
		total += node->entries[i].count;
	return total;
}

// Returns the last entry that is not above the value, or else the first. The loop has no branch
// that depends on the data.
static unsigned search(const struct multiset_node *node, uint64_t value)
{
	unsigned at = 0;
	for (unsigned left = node->size; left > 1; left -= left / 2)
		at += node->entries[at + left / 2].value <= value ? left / 2 : 0;
	return at;
}

static void insert_entry(struct multiset_node *node, unsigned at, struct multiset_entry entry)
{
	memmove(node->entries + at + 1, node->entries + at, (node->size++ - at) * sizeof(entry));
	node->entries[at] = entry;
}

static bool split_child(struct multiset_node *parent, unsigned at, gale_arena *arena)
{
	enum { KEPT = FANOUT / 2 + 1, MOVED = FANOUT - KEPT };
	struct multiset_node **children = children_of(parent), *left = children[at];
	struct multiset_node *right =
		node_new(arena, FANOUT, left->height, left->entries + KEPT, MOVED);
	if (!right)
		return false;
	if (left->height)
		memcpy(children_of(right), children_of(left) + KEPT,
		       MOVED * sizeof(struct multiset_node *));
	left->size = KEPT;
	right->next = left->next;
	left->next = right;

	const uint64_t moved = total_of(right);
	parent->entries[at++].count -= moved;
	memmove(children + at + 1, children + at,
		(parent->size - at) * sizeof(struct multiset_node *));
	children[at] = right;
	insert_entry(parent, at, (struct multiset_entry){ right->entries[0].value, moved });
	return true;
}

// Returns a root with room for one more entry, or NULL.
static struct multiset_node *grow_root(struct multiset *multiset, gale_arena *arena)
{
	struct multiset_node *old = multiset->root, *root;
	if (!old)
		return node_new(arena, FIRST_CAPACITY, 0, &multiset->only, 1);
	if (old->capacity < FANOUT) {
		if ((root = node_new(arena, 2 * old->capacity + 1, 0, old->entries, old->size)))
			node_free(old, arena);
	} else if ((root = node_new(arena, FANOUT, old->height + 1,
				    &(struct multiset_entry){ 0, total_of(old) }, 1))) {
		children_of(root)[0] = old;
	}
	return root;
}

bool multiset_add(struct multiset *multiset, gale_arena *arena, struct multiset_entry entry)
{
	struct multiset_node *node = multiset->root;
	if (!node && (!multiset->only.count || multiset->only.value == entry.value)) {
		multiset->only =
			(struct multiset_entry){ entry.value, multiset->only.count + entry.count };
		multiset->different = 1;
		return true;
	}
	if (!node || node->size == node->capacity) {
		if (!(node = grow_root(multiset, arena)))
			return false;
		multiset->root = node;
	}

	struct multiset_entry *path[MAX_HEIGHT];
	unsigned depth = 0, at;
	for (; at = search(node, entry.value), node->height; node = children_of(node)[at]) {
		if (children_of(node)[at]->size == FANOUT) {
			if (!split_child(node, at, arena))
				return false;
			at += node->entries[at + 1].value <= entry.value;
		}
		path[depth++] = &node->entries[at];
	}
	multiset->different += node->entries[at].value != entry.value;
	if (node->entries[at].value == entry.value)
		node->entries[at].count += entry.count;
	else
		insert_entry(node, at + (node->entries[at].value < entry.value), entry);
	while (depth)
		path[--depth]->count += entry.count;
	return true;
}

bool multiset_merge(struct multiset *multiset, gale_arena *arena, gale_bytes piece)
{
	struct multiset_entry entry;
	for (size_t at = 0; at + sizeof(entry) <= piece.size; at += sizeof(entry)) {
		memcpy(&entry, piece.data + at, sizeof(entry));
		if (entry.count && !multiset_add(multiset, arena, entry))
			return false;
	}
	return true;
}

void multiset_clear(struct multiset *multiset, gale_arena *arena)
{
	if (multiset->root)
		node_free(multiset->root, arena);
	*multiset = (struct multiset){ 0 };
}

bool multiset_quantile(const struct multiset *multiset, double fraction, uint64_t *value)
{
	const struct multiset_node *node = multiset->root;
	*value = multiset->only.value;
	if (!node)
		return multiset->only.count > 0;
	for (uint64_t rank = gale_quantile_rank(total_of(node), fraction);;) {
		unsigned at = 0;
		for (; rank > node->entries[at].count; at++)
			rank -= node->entries[at].count;
		*value = node->entries[at].value;
		if (!node->height)
			return true;
		node = children_of(node)[at];
	}
}

gale_bytes multiset_next_piece(const struct multiset_node **rest)
{
	const struct multiset_node *leaf = *rest;
	*rest = leaf->next;
	return (gale_bytes){ (const uint8_t *)leaf->entries, leaf->size * sizeof(*leaf->entries) };
}

gale_bytes multiset_first_piece(const struct multiset *multiset, const struct multiset_node **rest)
{
	*rest = multiset->root;
	if (!*rest)
		return (gale_bytes){ (const uint8_t *)&multiset->only, sizeof(multiset->only) };
	while ((*rest)->height)
		*rest = children_of(*rest)[0];
	return multiset_next_piece(rest);
}

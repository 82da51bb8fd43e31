// SPDX-License-Identifier: BSD-3-Clause
// What the bolts before a node have done to the order of its rows, and what those after it need.
#include "dataplane/graph/node.h"

enum { SPOUT_ORDER = 1, UNSCATTERED = 2 };

static bool scatters(const struct component *bolt)
{
	bool scattered = bolt->tasks.count > 1;
	for (unsigned i = 0; i < bolt->input_count; i++)
		scattered &= bolt->inputs[i]->grouping == GROUPING_FIELDS ||
			     bolt->inputs[i]->grouping == GROUPING_SHUFFLE;
	return scattered;
}

// Combines the ordering traits of the nearest bolt that has any on each path upstream. A path
// without such a bolt contributes SPOUT_ORDER, and UNSCATTERED too unless a bolt on it scatters.
static unsigned upstream_order(const gale_node *node)
{
	unsigned order = 0;
	for (unsigned i = 0; i < node->component.input_count; i++) {
		const struct component *source = node->component.inputs[i]->source;
		const unsigned own = source->traits & (GALE_REORDERS | GALE_RANKS);
		const unsigned lost = scatters(source) ? UNSCATTERED : 0;
		order |= is_spout(source) ? SPOUT_ORDER | UNSCATTERED
					  : own ?: node_of(source)->upstream_order & ~lost;
	}
	return order;
}

bool gale_offered_scattered(const gale_node *node)
{
	return upstream_order(node) == SPOUT_ORDER;
}

unsigned gale_offered_order(const gale_node *node)
{
	const unsigned order = upstream_order(node);
	return order & SPOUT_ORDER ? 0 : order == GALE_RANKS ? GALE_RANKS : GALE_REORDERS;
}

// Whether a stream's field is the input's field of that name, unchanged.
static bool inherits(const struct subscription *stream, const char *name)
{
	const struct output_plan *plan = &node_of(stream->source)->plans[stream->stream];
	for (uint32_t i = 0; i < plan->inherited; i++)
		if (strcmp(plan->fields[i].name, name) == 0)
			return strcmp(plan->origins[i], name) == 0;
	return false;
}

// A keyed bolt that stamps its own rows, as an alert does, emits some as its input comes and others
// as the watermark moves. How those interleave depends on where batches end.
static bool interleaves_keys(const struct subscription *stream)
{
	const struct component *source = stream->source;
	const gale_field *time = gale_schema_event_time(stream->sent);
	return source->traits & (GALE_REORDERS | GALE_RANKS) ||
	       (node_of(source)->keyed && source->type->watermark && time &&
		!inherits(stream, time->name));
}

static bool follows_interleaving(const gale_node *node)
{
	bool follows = false;
	for (unsigned i = 0; i < node->component.input_count; i++) {
		const struct subscription *input = node->component.inputs[i];
		follows |= interleaves_keys(input) || node_of(input->source)->follows_interleaving;
	}
	return follows;
}

void order_note(gale_node *node)
{
	node->upstream_order = upstream_order(node);
	node->follows_interleaving = follows_interleaving(node);
}

// The keyed bolt that last interleaved the rows, if each of its tasks has one way here; else NULL.
static const gale_node *last_to_interleave(const gale_node *node)
{
	for (const struct component *component = &node->component; component->input_count == 1;) {
		const struct component *source = component->inputs[0]->source;
		if (interleaves_keys(component->inputs[0]))
			return node_of(source)->keyed ? node_of(source) : NULL;
		if (is_spout(source) || source->inputs[0]->grouping != GROUPING_LOCAL_OR_SHUFFLE ||
		    source->tasks.count > source->inputs[0]->source->tasks.count)
			break;
		component = source;
	}
	return NULL;
}

static bool has_name(gale_list names, const char *name)
{
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], name) == 0)
			return true;
	return false;
}

// Whether `key` has all these fields of `origin`, with the values that they had there.
static bool includes(const gale_node *node, gale_list key, const gale_node *origin,
		     gale_list fields)
{
	for (size_t i = 0; i < fields.count; i++) {
		if (!has_name(key, fields.items[i]))
			return false;
		for (const struct subscription *input = node->component.inputs[0];
		     input->source != &origin->component; input = input->source->inputs[0])
			if (!inherits(input, fields.items[i]))
				return false;
	}
	return true;
}

bool order_has_one_sender(const gale_node *node)
{
	const gale_node *origin = last_to_interleave(node);
	return origin && includes(node, node->key, origin, origin->key);
}

bool gale_offered_key_order(const gale_node *node, gale_list key)
{
	const gale_node *origin = last_to_interleave(node);
	return !follows_interleaving(node) ||
	       (origin && includes(node, key, origin, origin->whole_key));
}

void order_require(const gale_node *node, const struct subscription *input)
{
	const struct component *bolt = &node->component;
	struct component *source = input->source;
	const bool unordered = bolt->traits & GALE_UNORDERED, ordered = bolt->traits & GALE_ORDERED;
	source->order_matters |= bolt->order_matters || !unordered;
	if (source->traits & (GALE_REORDERS | GALE_RANKS))
		return;
	const bool by_time = !unordered && gale_schema_event_time(input->sent);
	source->order_is_required |= bolt->order_is_required || ordered || by_time;
	node_of(source)->time_order_is_required |=
		node->time_order_is_required || by_time ||
		(ordered && !(unordered && order_has_one_sender(node)));
}

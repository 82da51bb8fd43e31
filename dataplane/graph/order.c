// SPDX-License-Identifier: BSD-3-Clause
// What became of the order of the spouts' rows on their way to a component.
#include <stdlib.h>

#include <gale/memory.h>

#include "dataplane/graph/node.h"

static void add_sources(const struct component *component, const struct component ***found,
			size_t *count)
{
	for (unsigned input = 0; input < component->input_count; input++) {
		const struct component *source = component->inputs[input]->source;
		size_t i = 0;
		while (i < *count && (*found)[i] != source)
			i++;
		if (i == *count)
			GALE_APPEND(*found, *count, source);
	}
}

unsigned gale_offered_order(const gale_node *node)
{
	const struct component **upstream = NULL;
	size_t count = 0;
	unsigned order = 0;
	bool from_spout = false;
	add_sources(&node->component, &upstream, &count);
	for (size_t i = 0; i < count; i++) {
		unsigned own = upstream[i]->traits & (GALE_REORDERS | GALE_RANKS);
		order |= own;
		from_spout |= is_spout(upstream[i]);
		if (!own)
			add_sources(upstream[i], &upstream, &count);
	}
	free(upstream);
	return from_spout ? 0 : order == GALE_RANKS ? GALE_RANKS : GALE_REORDERS;
}

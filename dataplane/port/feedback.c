// SPDX-License-Identifier: BSD-3-Clause
// Finds out whether the frames that a bolt sends would reach it again, and so go round for ever. It
// follows them through this network namespace's interfaces and through the topology. A loop that
// is closed by a cable or another namespace cannot be seen.
#include <net/if_arp.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "dataplane/graph/node.h"
#include "dataplane/port/host.h"
#include "dataplane/port/uses.h"

// How a frame passes an interface. What Gale itself sends is not shown to packet sockets.
enum { INJECTED = 1, LEAVES = 2, ARRIVES = 4 };

struct feedback_search {
	const struct port_uses *uses;
	struct interface *interfaces;
	size_t count;
	uint8_t *passes; // for each interface
	bool *reached; // for each component
};

static bool is_pair(const struct interface *interface)
{
	return strcmp(interface->kind, "veth") == 0 || strcmp(interface->kind, "netkit") == 0;
}

// What a frame that passes `from` in this way does next on `to`, or 0.
static unsigned next_pass(const struct interface *from, unsigned how, const struct interface *to,
			  bool bridged)
{
	if (from == to)
		return how != ARRIVES && from->type == ARPHRD_LOOPBACK ? ARRIVES : 0;
	if (how != ARRIVES && from->link == to->index)
		return is_pair(from) ? ARRIVES : LEAVES;
	if (how != ARRIVES)
		return to->master == from->index ? LEAVES : 0;
	if (from->master == to->index || (to->link == from->index && !is_pair(to)))
		return ARRIVES;
	return bridged && to->master == from->master ? LEAVES : 0;
}

static void follow(struct feedback_search *search, size_t at, unsigned how)
{
	if (!how || search->passes[at] & how)
		return;
	search->passes[at] |= how;
	const struct interface *from = &search->interfaces[at];
	bool bridged = false;
	for (size_t i = 0; i < search->count; i++)
		bridged |= search->interfaces[i].index == from->master &&
			   strcmp(search->interfaces[i].kind, "bridge") == 0;
	for (size_t i = 0; i < search->count; i++)
		follow(search, i, next_pass(from, how, &search->interfaces[i], bridged));
}

// The kernel is asked for the index, since the port may be named by an alternative name.
static size_t find_interface(const struct feedback_search *search, const struct port_use *use)
{
	struct interface named;
	if (use->name.kind > PORT_XDP || !interface_by_name(use->name.label, &named))
		return search->count;
	size_t at = 0;
	while (at < search->count && search->interfaces[at].index != named.index)
		at++;
	return at;
}

static bool gets_frames(const struct feedback_search *search, const struct port_use *use,
			const struct port_list *sent_on)
{
	// DPDK's ring driver returns what it is given.
	for (unsigned i = 0; i < sent_on->count; i++)
		if (sent_on->uses[i] == use && use->name.kind == PORT_VIRTUAL)
			return strncmp(use->name.label, "net_ring", strlen("net_ring")) == 0 &&
			       !strchr(use->name.device, ',');
	const unsigned seen = use->name.kind == PORT_XDP ? ARRIVES : ARRIVES | LEAVES;
	const size_t at = find_interface(search, use);
	if (at < search->count)
		return search->passes[at] & seen;
	for (size_t i = 0; strcmp(use->name.label, HOST_ANY) == 0 && i < search->count; i++)
		if (search->passes[i] & seen)
			return true;
	return false;
}

static void reach(struct feedback_search *search, const struct component *component);

// Follows what a bolt sends. Returns the first port that reads it on a way to `goal`, or NULL.
static const struct port_use *send_from(struct feedback_search *search, const gale_tx_list *list,
					const struct component *goal)
{
	for (unsigned i = 0; i < list->ports.count; i++) {
		const size_t at = find_interface(search, list->ports.uses[i]);
		if (at < search->count)
			follow(search, at, INJECTED);
	}
	for (const struct port_use *use = search->uses->first; use; use = use->next) {
		if (use->reader && gets_frames(search, use, &list->ports))
			reach(search, &use->reader->component);
		if (goal && search->reached[goal->index])
			return use;
	}
	return NULL;
}

static void reach(struct feedback_search *search, const struct component *component)
{
	if (search->reached[component->index])
		return;
	search->reached[component->index] = true;
	for (unsigned stream = 0; stream < component->output_count; stream++)
		for (unsigned i = 0; i < component->outputs[stream].subscriber_count; i++)
			reach(search, component->outputs[stream].subscribers[i]->target);
	for (const gale_tx_list *list = search->uses->senders; list; list = list->next)
		if (&list->ports.node->component == component)
			send_from(search, list, NULL);
}

const struct port_use *port_find_feedback(const struct port_uses *uses, const gale_tx_list *list)
{
	const gale_node *node = list->ports.node;
	struct feedback_search search = { uses };
	interface_list(&search.interfaces, &search.count);
	search.passes = gale_alloc(search.count, sizeof(*search.passes));
	search.reached = gale_alloc(node->topology->graph.component_count, sizeof(*search.reached));
	const struct port_use *found = send_from(&search, list, &node->component);
	free(search.interfaces);
	free(search.passes);
	free(search.reached);
	return found;
}

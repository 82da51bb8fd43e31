// SPDX-License-Identifier: BSD-3-Clause
// Gathers the losses of ports, edges, components, trees and a cluster.
#include "control/observe/losses.h"

#include <string.h>
#include <sys/param.h>

#include <gale/memory.h>

#define CAUSE_PREFIX "dropped_" // of a port's counters

struct loss_finder {
	struct snapshot *snapshot;
	enum snapshot_span span;
	struct snapshot_losses losses;
	// By component: rows that were lost there and so failed their trees, less those that a
	// spout's failed trees have been put down to.
	uint64_t *failing;
};

static void add(struct loss_finder *finder, enum loss_kind kind, const char *where,
		const char *cause, uint64_t count, const char *unit)
{
	if (count)
		*SNAPSHOT_APPEND(finder->snapshot, finder->losses) =
			(struct snapshot_loss){ where, cause, unit, count, kind };
}

// A cluster's workers may disagree on the components, so an unknown name gets a spare index.
static size_t index_of(const struct snapshot *snapshot, const char *name)
{
	const struct snapshot_component *component = SNAPSHOT_FIND(snapshot->components, name);
	return component ? (size_t)(component - snapshot->components.items)
			 : snapshot->components.count;
}

// The counters are read one after another, so the causes may be ahead of their total or behind it.
static void add_port(struct loss_finder *finder, const struct snapshot_port *port)
{
	uint64_t left = port->period[finder->span].counts.packets.dropped;
	SNAPSHOT_FOREACH(counter, port->counters) {
		if (finder->span != WHOLE_RUN ||
		    strncmp(counter->name, CAUSE_PREFIX, strlen(CAUSE_PREFIX)) != 0)
			continue;
		char *cause = (char *)snapshot_text(finder->snapshot, "dropped: %s",
						    counter->name + strlen(CAUSE_PREFIX));
		for (char *at = cause; (at = strchr(at, '_'));)
			*at = ' ';
		add(finder, LOSS_DROPPED, port->name, cause, MIN(counter->value, left), "packet");
		left -= MIN(counter->value, left);
	}
	add(finder, LOSS_DROPPED, port->name, "dropped", left, "packet");
}

static void add_input(struct loss_finder *finder)
{
	uint64_t left = finder->snapshot->period[finder->span].counts.packets.dropped;
	SNAPSHOT_FOREACH(port, finder->snapshot->ports) {
		add_port(finder, port);
		left -= MIN(port->period[finder->span].counts.packets.dropped, left);
	}
	add(finder, LOSS_DROPPED, "input", "dropped before Gale", left, "packet");
}

static void add_edge(struct loss_finder *finder, const struct snapshot_edge *edge)
{
	const uint64_t shed = edge->period[finder->span].counts.shed;
	if (shed == 0)
		return;
	add(finder, LOSS_SHED, snapshot_text(finder->snapshot, "%s -> %s", edge->from, edge->to),
	    "shed", shed, "tuple");
	finder->failing[index_of(finder->snapshot, edge->to)] += shed;
}

static void add_component(struct loss_finder *finder, const struct snapshot_component *component)
{
	uint64_t *failing = &finder->failing[component - finder->snapshot->components.items];
	const uint64_t undelivered = component->period[finder->span].counts.undelivered;
	add(finder, LOSS_UNDELIVERED, component->name, "undelivered", undelivered, "row");
	*failing += undelivered;
	SNAPSHOT_FOREACH(own, component->losses) {
		add(finder, LOSS_DECLARED, component->name, own->cause, own->counts[finder->span],
		    own->unit);
		if (strcmp(own->cause, "rejected") == 0) // a feed has given up replaying them
			*failing += own->counts[finder->span];
	}
}

// Takes the losses at and after a component off `failed`, and returns the rest.
static uint64_t unexplained(struct loss_finder *finder, const char *name, bool *visited,
			    uint64_t failed)
{
	const size_t index = index_of(finder->snapshot, name);
	if (visited[index])
		return failed;
	visited[index] = true;
	const uint64_t explained = MIN(failed, finder->failing[index]);
	finder->failing[index] -= explained;
	failed -= explained;
	SNAPSHOT_FOREACH(edge, finder->snapshot->edges)
		if (failed && strcmp(edge->from, name) == 0)
			failed = unexplained(finder, edge->to, visited, failed);
	return failed;
}

static void add_trees(struct loss_finder *finder, const struct snapshot_component *spout)
{
	const struct snapshot_counts *counts = &spout->period[finder->span].counts;
	const struct snapshot_counter *replayed = SNAPSHOT_FIND(spout->counters, "replayed");
	const bool replays = replayed && replayed->value;
	GALE_AUTO_FREE bool *visited =
		gale_alloc(finder->snapshot->components.count + 1, sizeof(bool));
	const uint64_t failed = counts->failed - MIN(counts->timed_out, counts->failed);
	add(finder, LOSS_TREES, spout->name, replays ? "failed, then replayed" : "failed",
	    unexplained(finder, spout->name, visited, failed), "tree");
	add(finder, LOSS_TREES, spout->name, replays ? "timed out, then replayed" : "timed out",
	    counts->timed_out, "tree");
}

static int larger_first(const void *left, const void *right)
{
	const struct snapshot_loss *a = left, *b = right;
	const int by_count = (a->count < b->count) - (a->count > b->count);
	return by_count ?: strcmp(a->where, b->where) ?: strcmp(a->cause, b->cause);
}

struct snapshot_losses losses_find(struct snapshot *snapshot, enum snapshot_span span)
{
	GALE_AUTO_FREE uint64_t *failing =
		gale_alloc(snapshot->components.count + 1, sizeof(*failing));
	struct loss_finder finder = { snapshot, span, .failing = failing };
	add_input(&finder);
	SNAPSHOT_FOREACH(edge, snapshot->edges)
		add_edge(&finder, edge);
	SNAPSHOT_FOREACH(component, snapshot->components)
		add_component(&finder, component);
	SNAPSHOT_FOREACH(component, snapshot->components)
		if (strcmp(component->kind, "spout") == 0)
			add_trees(&finder, component);
	if (span == WHOLE_RUN) {
		add(&finder, LOSS_CLUSTER, "cluster", "lost between workers", snapshot->lost_tuples,
		    "tuple");
		add(&finder, LOSS_CLUSTER, "cluster", "ended without draining",
		    snapshot->lost_workers, "worker");
	}
	if (finder.losses.count)
		qsort(finder.losses.items, finder.losses.count, sizeof(struct snapshot_loss),
		      larger_first);
	return finder.losses;
}

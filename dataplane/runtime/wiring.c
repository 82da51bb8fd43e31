// SPDX-License-Identifier: BSD-3-Clause
// Which pairs of tasks a subscription joins. Every worker comes to the same answer, and makes the
// edges that have an end in it.
#include "dataplane/runtime/wiring.h"

#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/stream.h"

static struct edge *join(const struct subscription *subscription, gale_task *producer,
			 gale_task *consumer, size_t ring_bytes)
{
	if (producer->remote && consumer->remote)
		return NULL;
	struct edge *edge = edge_new(subscription, producer, consumer);
	edge_limit(edge, ring_bytes);
	GALE_APPEND(producer->outputs, producer->output_count, edge);
	if (subscription == producer->engine->graph->verdicts)
		GALE_APPEND(consumer->verdicts, consumer->verdict_count, edge);
	else
		GALE_APPEND(consumer->inputs, consumer->input_count, edge);
	return edge;
}

static void remove_edge(struct edge **edges, unsigned *count, const struct edge *edge)
{
	unsigned kept = 0;
	for (unsigned i = 0; i < *count; i++)
		if (edges[i] != edge)
			edges[kept++] = edges[i];
	*count = kept;
}

static void disconnect(struct edge *edge)
{
	gale_task *producer = edge->producer, *consumer = edge->consumer;
	struct subscription *subscription = (struct subscription *)edge->subscription;
	subscription->sent_before += gale_counter_get(&edge->sent);
	subscription->shed_before += gale_counter_get(&edge->shed);
	producer->open_edges -= edge->open != NULL;
	producer->backlogged_edges -= edge->backlog != NULL;
	producer->blocked_edges -= edge->backlog && !edge->subscription->drop;
	remove_edge(producer->outputs, &producer->output_count, edge);
	remove_edge(consumer->inputs, &consumer->input_count, edge);
	remove_edge(consumer->verdicts, &consumer->verdict_count, edge);
	edge_free(edge);
}

static struct route *route_of(gale_task *producer, const struct subscription *subscription,
			      struct gale_stream **stream)
{
	*stream = &producer->streams[subscription->stream];
	struct route *route = (*stream)->routes;
	while (route->subscription != subscription)
		route++;
	return route;
}

// A bolt that takes rows by key in any order, and passes no event time on, is spread over tasks
// whatever follows it. The order of its input is then of no use to later bolts.
static bool feeds_only_unordered_keys(const struct component *component)
{
	bool only = true;
	for (unsigned i = 0; i < component->output_count; i++) {
		const struct output *output = &component->outputs[i];
		for (unsigned s = 0; s < output->subscriber_count; s++) {
			const struct component *target = output->subscribers[s]->target;
			only &= output->subscribers[s]->grouping == GROUPING_FIELDS &&
				(target->traits & (GALE_UNORDERED | GALE_ORDERED)) ==
					GALE_UNORDERED &&
				!emits_event_time(target);
		}
	}
	return only;
}

bool must_keep_sender_order(const struct component *component)
{
	return (component->order_is_required && !feeds_only_unordered_keys(component)) ||
	       component->traits & GALE_ORDERED;
}

// How many of a range's tasks below `limit` run in a worker.
static unsigned count_in_worker(const struct engine *engine, gale_task_range tasks, uint32_t limit,
				uint32_t worker, bool with_ended)
{
	unsigned count = 0;
	for (uint32_t id = tasks.first; id < limit && id < tasks.first + tasks.count; id++)
		count += engine_worker_of(engine, id) == worker &&
			 (with_ended || !task_has_ended(engine->tasks[id]));
	return count;
}

static void wire_producer(const struct subscription *subscription, gale_task *producer)
{
	const struct engine *engine = producer->engine;
	const struct component *source = subscription->source, *target = subscription->target;
	const uint32_t worker = engine_worker_of(engine, producer->id);
	// After a rebalance, the senders that remain share the targets of those that have ended,
	// unless that would reorder their rows. A file that is read in order has only one from the
	// start.
	const bool in_order = must_keep_sender_order(target);
	const unsigned sender =
		count_in_worker(engine, source->tasks, producer->id, worker, in_order);
	const unsigned senders =
		count_in_worker(engine, source->tasks, UINT32_MAX, worker, in_order);
	const unsigned targets = count_in_worker(engine, target->tasks, UINT32_MAX, worker, false);
	// Without a target in the sender's worker, local_or_shuffle shuffles over all of them.
	const bool prefers_local = subscription->grouping == GROUPING_LOCAL_OR_SHUFFLE;
	const bool local = prefers_local && targets > 0;
	const enum grouping grouping =
		prefers_local && !local ? GROUPING_SHUFFLE : subscription->grouping;
	const size_t ring_bytes = budget_ring_bytes(engine, subscription);
	struct gale_stream *stream = NULL;
	struct route *route = producer->remote ? NULL : route_of(producer, subscription, &stream);

	for (unsigned i = 0, rank = 0; i < target->tasks.count; i++) {
		gale_task *consumer = component_task(engine, target, i);
		// A rebalance can meet a task that has ended, because all its senders have.
		if (task_has_ended(consumer) ||
		    (local && engine_worker_of(engine, consumer->id) != worker) ||
		    !grouping_joins(grouping, sender, senders, local ? rank++ : i, targets))
			continue;
		struct edge *edge = join(subscription, producer, consumer, ring_bytes);
		if (route)
			GALE_APPEND(route->edges, route->edge_count, edge);
	}
	if (route && !route_prepare(route, stream))
		gale_abort(producer,
			   "the grouping %s cannot work with its fields and %u tasks of %s",
			   subscription->custom->name, route->edge_count, target->name);
}

// Senders in one worker share their counts of rows for each target, which keeps a shuffle even.
static void share_counts(struct engine *engine, const struct subscription *subscription)
{
	_Atomic uint64_t *dealt = NULL;
	for (unsigned i = 0; i < subscription->source->tasks.count; i++) {
		struct gale_stream *stream;
		struct route *route = route_of(component_task(engine, subscription->source, i),
					       subscription, &stream);
		route->owns_dealt = !dealt;
		route->dealt = dealt =
			dealt ?: alloc_lines(subscription->target->tasks.count * sizeof *dealt);
	}
}

void wire_subscription(struct engine *engine, const struct subscription *subscription)
{
	for (unsigned i = 0; i < subscription->source->tasks.count; i++)
		if (!task_has_ended(component_task(engine, subscription->source, i)))
			wire_producer(subscription,
				      component_task(engine, subscription->source, i));
	const bool shuffled = subscription->grouping == GROUPING_SHUFFLE ||
			      subscription->grouping == GROUPING_NONE;
	if (shuffled && subscription->source->tasks.count > 1 && !engine->share.worker_of)
		share_counts(engine, subscription);
}

void unwire_subscription(struct engine *engine, const struct subscription *subscription)
{
	for (unsigned i = 0; i < subscription->source->tasks.count; i++) {
		struct gale_stream *stream;
		struct route *route = route_of(component_task(engine, subscription->source, i),
					       subscription, &stream);
		for (unsigned e = 0; e < route->edge_count; e++)
			disconnect(route->edges[e]);
		route_clear(route);
	}
}

void wire_verdicts(struct engine *engine, const struct component *component)
{
	const struct graph *graph = engine->graph;
	if (!component->tracked)
		return;
	const size_t ring_bytes = budget_ring_bytes(engine, graph->verdicts);
	for (unsigned a = 0; a < graph->acker->tasks.count; a++)
		for (unsigned i = 0; i < component->tasks.count; i++)
			join(graph->verdicts, component_task(engine, graph->acker, a),
			     component_task(engine, component, i), ring_bytes);
}

void wire_component(struct engine *engine, const struct component *component)
{
	for (unsigned i = 0; i < component->input_count; i++)
		wire_subscription(engine, component->inputs[i]);
	wire_verdicts(engine, component);
}

void unwire_task(gale_task *task)
{
	while (task->output_count)
		disconnect(task->outputs[0]);
	while (task->verdict_count)
		disconnect(task->verdicts[0]);
}

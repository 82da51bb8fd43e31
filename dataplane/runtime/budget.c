// SPDX-License-Identifier: BSD-3-Clause
// Keeps the memory budget, and divides a part of it among the edges.
#include "dataplane/runtime/budget.h"

#include <sys/param.h>

#include <gale/arena.h>
#include <gale/value.h>

#include "dataplane/runtime/stores/stores.h"
#include "dataplane/runtime/trees/trees.h"

enum {
	// So many bytes of buffers are taken as part of the program, like its code and its stacks.
	// A small budget on a few lcores is therefore all for state.
	UNCOUNTED_BUFFERS = 12 << 20,
	EDGES_PART = 8, // all edges together may hold an eighth of the budget
	LEAST_RING_BYTES = 4 << 10,
	// The observer keeps a copy of each task's and lcore's statistics, and their last minute.
	STATS_COPIES = 3,
};

static size_t counted(size_t buffers)
{
	return buffers > UNCOUNTED_BUFFERS ? buffers - UNCOUNTED_BUFFERS : 0;
}

static size_t counted_buffers(const struct engine *engine, size_t more)
{
	return counted(atomic_load_explicit(&engine->buffers, memory_order_relaxed) + more);
}

// In a rebalance the new tasks may overdraw, since the old ones keep their memory until it is over.
bool gale_reserve(gale_task *task, size_t bytes)
{
	struct engine *engine = task->engine;
	const size_t budget = engine->graph->budget;
	const size_t limit = budget - MIN(budget, counted_buffers(engine, 0));
	size_t reserved = atomic_load(&engine->reserved);
	do
		if ((bytes > limit || reserved > limit - bytes) &&
		    task->stores->stage != STORES_LOADING)
			return false;
	while (!atomic_compare_exchange_weak(&engine->reserved, &reserved, reserved + bytes));
	return true;
}

void gale_unreserve(gale_task *task, size_t bytes)
{
	atomic_fetch_sub(&task->engine->reserved, bytes);
}

size_t gale_budget(const gale_task *task)
{
	return task->engine->graph->budget;
}

// On many cores the buffers can leave little for state, and the component's own advice would then
// mislead.
bool gale_abort_over_budget(gale_task *task, const char *advice)
{
	const size_t budget = gale_budget(task);
	const size_t buffers = MIN(counted_buffers(task->engine, 0), budget);
	if (buffers < budget / 4)
		return gale_abort(
			task, "state has outgrown the memory budget of %s; raise --memory or %s",
			gale_human((double)budget, "B").text, advice);
	return gale_abort(
		task,
		"state has outgrown the memory budget of %s, of which buffers take %s; raise "
		"--memory, use fewer cores or tasks, or %s",
		gale_human((double)budget, "B").text, gale_human((double)buffers, "B").text,
		advice);
}

void budget_add_buffer(struct engine *engine, size_t bytes)
{
	atomic_fetch_add_explicit(&engine->buffers, bytes, memory_order_relaxed);
}

void budget_remove_buffer(struct engine *engine, size_t bytes)
{
	atomic_fetch_sub_explicit(&engine->buffers, bytes, memory_order_relaxed);
}

static bool exceeds_with(const struct engine *engine, size_t more)
{
	const size_t buffers = counted_buffers(engine, more);
	return buffers && buffers + atomic_load_explicit(&engine->reserved, memory_order_relaxed) >
				  engine->graph->budget;
}

bool budget_is_exceeded(const struct engine *engine)
{
	return exceeds_with(engine, 0);
}

static size_t remote_tasks(const struct share *share, const struct component *component)
{
	size_t count = 0;
	for (unsigned i = 0; share && share->worker_of && i < component->tasks.count; i++)
		count += share->worker_of[component->tasks.first + i] != share->worker;
	return count;
}

size_t budget_pair_count(const struct subscription *subscription, size_t senders, size_t targets)
{
	if (!senders || !targets)
		return 0;
	if (subscription->grouping == GROUPING_LOCAL_OR_SHUFFLE)
		return MAX(senders, targets);
	return subscription->grouping == GROUPING_GLOBAL ? senders : senders * targets;
}

// The edges that have an end in this worker. In a cluster it is an estimate.
static size_t edge_count(const struct graph *graph, const struct share *share)
{
	size_t count = 0;
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *target = graph->components[c];
		for (unsigned i = 0; i < target->input_count; i++) {
			const struct subscription *input = target->inputs[i];
			const size_t pairs =
				budget_pair_count(input, input->source->tasks.count,
						  target->tasks.count) -
				budget_pair_count(input, remote_tasks(share, input->source),
						  remote_tasks(share, target));
			count += target == graph->acker ? 2 * pairs : pairs; // verdicts go back
		}
	}
	return count;
}

// A stream has a cursor for one batch, and may gather small sends in another. A grouping may list
// those rows for each target.
static size_t stream_bytes(const struct graph *graph, const struct output *output)
{
	size_t per_row = 2 * (output->schema.size + sizeof(gale_anchor)) + sizeof(uint32_t);
	for (unsigned i = 0; i < output->subscriber_count; i++)
		if (output->subscribers[i]->grouping != GROUPING_LOCAL_OR_SHUFFLE)
			per_row += output->subscribers[i]->target->tasks.count * sizeof(uint16_t);
	return graph_batch_rows(graph, &output->schema) * per_row + GALE_MAX_ROW_SIZE;
}

static size_t task_bytes(const struct graph *graph, const struct component *component)
{
	size_t bytes = sizeof(gale_task) + STATS_COPIES * sizeof(struct task_stats) +
		       component->type->state_size;
	for (unsigned i = 0; i < component->output_count; i++)
		bytes += stream_bytes(graph, &component->outputs[i]);
	if (component->tracked)
		bytes += sizeof(struct trees) + stream_bytes(graph, &component->updates);

	// A direct call, a merge and the carrying of contexts each gather a batch of input rows.
	size_t row_size = 0;
	for (unsigned i = 0; i < component->input_count; i++)
		row_size = MAX(row_size, component->inputs[i]->delivered.size);
	const unsigned copies = 1 + component->merges + (component->merges || component->carries);
	return bytes + copies * row_size * GALE_BATCH_MAX;
}

static size_t fixed_bytes(const struct graph *graph, const struct share *share,
			  unsigned lcore_count, size_t edge_bytes)
{
	size_t bytes = lcore_count * STATS_COPIES * sizeof(struct lcore) +
		       edge_count(graph, share) * edge_bytes;
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		bytes += (component->tasks.count - remote_tasks(share, component)) *
			 task_bytes(graph, component);
	}
	return bytes;
}

void budget_count_fixed(struct engine *engine)
{
	budget_remove_buffer(engine, engine->fixed_buffers);
	engine->fixed_buffers = fixed_bytes(engine->graph, &engine->share, engine->lcore_count,
					    edge_size(engine->graph));
	budget_add_buffer(engine, engine->fixed_buffers);
}

size_t budget_least_edge_bytes(const struct graph *graph)
{
	return edge_size(graph) + (size_t)EDGE_RINGS_HELD * LEAST_RING_BYTES;
}

size_t budget_least(const struct graph *graph, const struct share *share, unsigned lcore_count)
{
	return counted(fixed_bytes(graph, share, lcore_count, budget_least_edge_bytes(graph)));
}

bool budget_fits_tasks(const struct engine *engine, const struct component *component,
		       unsigned count)
{
	const struct graph *graph = engine->graph;
	const unsigned before = component->tasks.count;
	if (count <= before)
		return true;
	size_t edges = 0;
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *target = graph->components[c];
		for (unsigned i = 0; i < target->input_count; i++) {
			const struct subscription *input = target->inputs[i];
			const size_t senders = input->source->tasks.count,
				     targets = target->tasks.count;
			edges += budget_pair_count(input,
						   input->source == component ? count : senders,
						   target == component ? count : targets) -
				 budget_pair_count(input, senders, targets);
		}
	}
	return !exceeds_with(engine, (count - before) * task_bytes(graph, component) +
					     edges * budget_least_edge_bytes(graph));
}

size_t budget_ring_bytes(const struct engine *engine, const struct subscription *subscription)
{
	// The edges also get half of the uncounted bytes that the fixed buffers leave.
	const struct graph *graph = engine->graph;
	const size_t fixed =
		fixed_bytes(graph, &engine->share, engine->lcore_count, edge_size(graph));
	const size_t all = graph->budget / EDGES_PART +
			   (UNCOUNTED_BUFFERS - MIN(fixed, UNCOUNTED_BUFFERS)) / 2;
	size_t bytes = all / EDGE_RINGS_HELD / MAX(edge_count(graph, &engine->share), 1);

	// Where every sender has an edge to every target, each edge carries only a fraction of a
	// task's rows, and that fraction of a ring lasts as long. It gets twice that, for skew.
	if (!subscription->system) {
		const size_t senders = subscription->source->tasks.count,
			     targets = subscription->target->tasks.count;
		const size_t fan =
			budget_pair_count(subscription, senders, targets) / MAX(senders, targets);
		if (fan > 2)
			bytes = MIN(bytes, graph->ring_batches *
						   edge_full_batch_bytes(graph, subscription) * 2 /
						   fan);
	}
	return MAX(bytes, LEAST_RING_BYTES);
}

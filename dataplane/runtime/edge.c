// SPDX-License-Identifier: BSD-3-Clause
// Sending rows and markers along an edge: by a direct call if the consumer is on the same lcore and
// nothing is queued, and otherwise in batches on the ring.
#include "dataplane/runtime/edge.h"

#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/bolt.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/markers.h"
#include "dataplane/runtime/trees/trees.h"

// A batch leaves once its views hold this much, which bounds a ring's memory.
enum { VIEW_BYTES_PER_BATCH = 128 << 10 };

struct edge *edge_new(const struct subscription *subscription, gale_task *producer,
		      gale_task *consumer)
{
	const struct graph *graph = producer->engine->graph;
	struct edge *edge = alloc_lines(sizeof *edge);
	edge->subscription = subscription;
	edge->producer = producer;
	edge->consumer = consumer;
	edge->full = ring_new(graph->ring_batches, sizeof(void *));
	edge->empty = ring_new(graph->ring_batches + 2, sizeof(void *));
	edge->capacity = graph_batch_rows(graph, &subscription->delivered);
	// Verdicts are always queued: their receiver may be the task whose update caused them, with
	// its callback still on the stack.
	edge->in_place = subscription != graph->verdicts && !consumer->component->merges &&
			 (!subscription->view_count || producer->component->traits & GALE_PADDED);
	edge->watermark.ns = edge->merged_time = INT64_MIN;
	return edge;
}

static void batches_free(struct batch *batch)
{
	while (batch) {
		struct batch *next = batch->next;
		arena_free(&batch->views);
		free(batch->tokens);
		free(batch);
		batch = next;
	}
}

void edge_free(struct edge *edge)
{
	for (struct batch *batch; (batch = ring_take(edge->full) ?: ring_take(edge->empty));)
		batches_free(batch);
	batches_free(edge->open);
	batches_free(edge->spare);
	batches_free(edge->backlog);
	batches_free(edge->current);
	batches_free(edge->ahead);
	free(edge->full);
	free(edge->empty);
	free(edge);
}

unsigned edge_fill(const struct edge *edge)
{
	return ring_count(edge->full);
}

bool edge_is_empty(const struct edge *edge)
{
	return !edge->open && !edge->backlog && !edge->current && !edge->ahead &&
	       !ring_count(edge->full);
}

struct batch *edge_batch(struct edge *edge)
{
	struct batch *batch = edge->spare ?: ring_take(edge->empty);
	edge->spare = NULL;
	if (!batch) {
		const size_t row_size = edge->subscription->delivered.size;
		batch = alloc_lines(sizeof *batch + edge->capacity * row_size + GALE_VIEW_PADDING);
		if (edge->subscription->tracked)
			batch->tokens = alloc_lines(edge->capacity * sizeof *batch->tokens);
	}
	batch->count = batch->markers = 0;
	batch->parked = false;
	batch->origin = batch->queued_at = gale_clock();
	if (batch->views.used)
		arena_reset(&batch->views);
	return batch;
}

static void notify_other_end(const gale_task *self, gale_task *other)
{
	struct lcore *lcore = task_lcore(self);
	if (lcore && lcore == task_lcore(other))
		lcore->worked = true;
	else if (other->remote || !other->engine->graph->busy_poll)
		task_notify(other);
}

bool edge_put(struct edge *edge, struct batch *batch)
{
	if (!ring_put(edge->full, batch)) {
		// This fence pairs with the one in take_from_ring: either the consumer sees
		// wants_room, or the second try sees the room that it made.
		atomic_store_explicit(&edge->wants_room, true, memory_order_relaxed);
		full_fence();
		if (!ring_put(edge->full, batch))
			return false;
	}
	notify_other_end(edge->producer, edge->consumer);
	return true;
}

static struct batch *take_from_ring(struct edge *edge)
{
	struct batch *batch = ring_take(edge->full);
	if (!batch)
		return NULL;
	__builtin_prefetch(batch);
	__builtin_prefetch(batch->rows);
	full_fence();
	if (atomic_load_explicit(&edge->wants_room, memory_order_relaxed)) {
		atomic_store_explicit(&edge->wants_room, false, memory_order_relaxed);
		notify_other_end(edge->consumer, edge->producer);
	}
	return batch;
}

static size_t batch_bytes(const struct edge *edge, const struct batch *batch)
{
	return (size_t)edge->capacity * edge->subscription->delivered.size + batch->views.capacity;
}

struct batch *edge_peek(struct edge *edge)
{
	if (edge->current)
		return edge->current;
	if (!edge->ahead)
		return edge->current = take_from_ring(edge);
	edge->current = edge->ahead;
	edge->ahead = edge->current->next;
	edge->current->next = NULL;
	edge->ahead_bytes -= batch_bytes(edge, edge->current);
	return edge->current;
}

struct batch *edge_read_ahead(struct edge *edge)
{
	struct batch *batch = take_from_ring(edge);
	if (batch) {
		*(edge->ahead ? &edge->ahead_last->next : &edge->ahead) = batch;
		edge->ahead_last = batch;
		edge->ahead_bytes += batch_bytes(edge, batch);
	}
	return batch;
}

void edge_release(struct edge *edge)
{
	if (!ring_put(edge->empty, edge->current))
		batches_free(edge->current);
	edge->current = NULL;
	edge->consumed = 0;
}

static void add_gap(struct batch *batch, struct gap gap)
{
	if (batch->markers & MARKER_GAP) {
		gap.from = MIN(gap.from, batch->gap.from);
		gap.to = MAX(gap.to, batch->gap.to);
	}
	batch->markers |= MARKER_GAP;
	batch->gap = gap;
}

// The event times of a batch's rows or, if they have none, the present.
static struct gap gap_of_rows(const struct edge *edge, const struct batch *batch)
{
	const gale_schema *schema = &edge->subscription->delivered;
	const gale_field *field = gale_schema_event_time(schema);
	const bool timed = field && !field->unused;
	struct gap gap = { GALE_GAP_LOST, INT64_MAX, INT64_MIN };
	for (size_t i = 0; i < (timed ? batch->count : 1); i++) {
		const int64_t time =
			timed ? *(const int64_t *)(batch->rows + i * schema->size + field->offset)
			      : gale_now().ns;
		gap.from = MIN(gap.from, time);
		gap.to = MAX(gap.to, gale_after(time, 1));
	}
	return gap;
}

// Drops the open batch's rows, and leaves a gap in their place. Its watermark is dropped too, since
// a later one will follow.
static void shed(struct edge *edge)
{
	struct batch *batch = edge->open;
	gale_count(&edge->shed, batch->count);
	if (batch->tokens)
		trees_shed(edge->producer, batch->tokens, batch->count, edge->consumer->id);
	if (batch->count)
		add_gap(batch, gap_of_rows(edge, batch));
	batch->count = 0;
	batch->markers &= ~MARKER_WATERMARK;
	arena_reset(&batch->views);
}

// On an edge that drops rows, the backlog holds only markers, and does not block the producer.
static void add_to_backlog(struct edge *edge, struct batch *batch)
{
	gale_task *producer = edge->producer;
	if (edge->backlog) {
		edge->backlog_last->next = batch;
	} else {
		edge->backlog = batch;
		producer->backlogged_edges++;
		if (!edge->subscription->drop && !producer->blocked_edges++)
			producer->blocked_at = gale_clock();
	}
	edge->backlog_last = batch;
}

// On a full edge that drops, the batch stays open to gather further losses, unless it must go.
static void send_or_shed(struct edge *edge, bool must_go)
{
	struct batch *batch = edge->open;
	if (edge->backlog || !edge_put(edge, batch)) {
		if (edge->subscription->drop) {
			shed(edge);
			if (!must_go)
				return;
		}
		add_to_backlog(edge, batch);
	}
	edge->open = NULL;
	edge->producer->open_edges--;
}

static void send_open_batch(struct edge *edge)
{
	send_or_shed(edge, false);
}

void edge_retry(struct edge *edge)
{
	while (edge->backlog) {
		struct batch *batch = edge->backlog, *next = batch->next;
		batch->next = NULL;
		if (!edge_put(edge, batch)) {
			batch->next = next;
			return;
		}
		edge->backlog = next;
	}
	edge->producer->backlogged_edges--;
	edge->producer->blocked_edges -= !edge->subscription->drop;
}

// While the consumer is behind, partial batches are kept and filled. Sending them would use up the
// ring's slots without getting their rows executed any sooner.
static bool consumer_is_behind(const struct edge *edge)
{
	return edge->backlog || 2 * ring_count(edge->full) > rte_ring_get_capacity(edge->full);
}

void edge_flush(struct edge *edge)
{
	if (consumer_is_behind(edge))
		return;
	send_open_batch(edge);
	if (!edge->spare && (edge->spare = ring_take(edge->empty))) {
		__builtin_prefetch(edge->spare, 1);
		__builtin_prefetch(edge->spare->rows, 1);
	}
}

static struct batch *open_batch(struct edge *edge)
{
	if (!edge->open) {
		gale_task *producer = edge->producer;
		edge->open = edge_batch(edge);
		edge->open->origin = task_lcore(producer)->origin;
		if (!producer->open_edges++)
			producer->opened_at = edge->open->queued_at;
	}
	return edge->open;
}

static void queue_rows(struct edge *edge, struct selection rows)
{
	const struct subscription *subscription = edge->subscription;
	const size_t sent_size = subscription->sent->size;
	const unsigned slice = atomic_load_explicit(&edge->consumer->slice, memory_order_relaxed);
	const unsigned limit = MIN(edge->capacity, slice);

	// Markers follow a batch's rows, so a batch that has one is sent before new rows are added.
	// On a congested edge that drops, sending it would drop its rows, so it is filled instead.
	if (edge->open &&
	    (edge->open->count >= limit ||
	     (edge->open->markers && !(subscription->drop && consumer_is_behind(edge)))))
		send_open_batch(edge);

	for (unsigned done = 0; done < rows.count;) {
		struct batch *batch = open_batch(edge);
		struct selection part = selection_slice(
			rows, done, MIN(rows.count - done, limit - batch->count), sent_size);
		char *into = batch->rows + (size_t)batch->count * subscription->delivered.size;
		gather_rows(subscription, part, into);
		if (subscription->view_count)
			part.count = gather_views(subscription, into, part.count, &batch->views,
						  VIEW_BYTES_PER_BATCH);
		if (batch->tokens)
			trees_branch(edge->producer, part, batch->tokens + batch->count);
		done += part.count;
		batch->count += part.count;
		if (batch->count >= limit || batch->views.used >= VIEW_BYTES_PER_BATCH)
			send_open_batch(edge);
	}
}

static bool consumer_runs_here(const struct edge *edge)
{
	return edge->in_place && task_lcore(edge->consumer) == task_lcore(edge->producer) &&
	       task_takes_input(edge->consumer) && !edge->paused;
}

static bool can_call_directly(const struct edge *edge)
{
	return consumer_runs_here(edge) && edge_is_empty(edge);
}

// Once rows have had to queue, a busy producer would never find the edge empty again, and every
// later row would be copied. So the producer uses its own time on the lcore to run the consumer
// until the queue is empty.
static void drain_queue(struct edge *edge)
{
	struct lcore *lcore = task_lcore(edge->producer);
	const int64_t origin = lcore->origin;
	while (consumer_runs_here(edge) && !edge_is_empty(edge) && !edge->backlog &&
	       !gale_should_yield(edge->producer)) {
		if (edge->open)
			edge_flush(edge);
		if (!bolt_take_batch(edge))
			break;
	}
	lcore->origin = origin;
}

// Executes the rows while they are in cache, and queues those that the consumer leaves.
static void call_directly(struct edge *edge, struct selection rows)
{
	const struct subscription *subscription = edge->subscription;
	gale_task *consumer = edge->consumer;
	const char *delivered = rows.rows;
	if (rows.picks || !subscription->same_layout) {
		char *inbox =
			bolt_inbox(consumer, (size_t)rows.count * subscription->delivered.size);
		gather_rows(subscription, rows, inbox);
		delivered = inbox;
	}
	struct token *tokens = NULL;
	if (subscription->tracked) {
		tokens = consumer->trees->inbox;
		trees_share_roots(edge->producer, rows, tokens);
	}

	const unsigned done = bolt_execute(edge, delivered, tokens, rows.count, 0);
	if (tokens)
		trees_merge_back(edge->producer, rows, tokens);
	if (done < rows.count)
		queue_rows(edge, selection_slice(rows, done, rows.count - done,
						 subscription->sent->size));
}

void edge_send(struct edge *edge, struct selection rows)
{
	gale_count(&edge->sent, rows.count);
	if (!edge->subscription->drop)
		drain_queue(edge);
	if (can_call_directly(edge))
		call_directly(edge, rows);
	else
		queue_rows(edge, rows);
}

void edge_mark(struct edge *edge, enum marker marker, gale_time watermark)
{
	if (marker == MARKER_WATERMARK && can_call_directly(edge)) {
		markers_take_watermark(edge, watermark);
		return;
	}
	struct batch *batch = open_batch(edge);
	batch->markers |= marker;
	if (marker == MARKER_WATERMARK)
		batch->watermark = watermark;
	else
		send_or_shed(edge, true);
}

// A batch has room for one gap. Only those of lost input are frequent, and they can be joined.
void edge_mark_gap(struct edge *edge, struct gap gap)
{
	const bool lost = gap.kind == GALE_GAP_LOST;
	if (edge->open && !lost)
		send_or_shed(edge, true);
	add_gap(open_batch(edge), gap);
	send_or_shed(edge, !lost);
}

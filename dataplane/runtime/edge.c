// SPDX-License-Identifier: BSD-3-Clause
// Sending rows and markers along an edge: by a direct call if the consumer is on the same lcore and
// nothing is queued, and otherwise in batches on the ring.
//
// With 64 senders and 64 targets there are 4,096 edges, most of whose batches have a few rows. So a
// batch starts as small as its first rows and grows, and a ring is limited in bytes as well.
#include "dataplane/runtime/edge.h"

#include <sys/param.h>

#include <gale/prefetch.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/bolt.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/locality.h"
#include "dataplane/runtime/markers.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

enum {
	VIEW_BYTES_PER_BATCH = 128 << 10,
	PREFETCHED_ROW_BYTES = 1 << 10, // by then the CPU's own prefetcher has begun
	PREFETCHED_VIEW_BYTES = 16 << 10,
	// A ring with few bytes gets shorter batches, so that both ends can still work at once.
	LEAST_BATCHES_PER_RING = 4,
};

static size_t bytes_per_row(const struct subscription *subscription)
{
	return subscription->delivered.size + (subscription->tracked ? sizeof(struct token) : 0);
}

size_t edge_full_batch_bytes(const struct graph *graph, const struct subscription *subscription)
{
	return graph_batch_rows(graph, &subscription->delivered) * bytes_per_row(subscription) +
	       (subscription->view_count ? VIEW_BYTES_PER_BATCH : 0);
}

void edge_limit(struct edge *edge, size_t ring_bytes)
{
	const size_t batch_bytes = ring_bytes / LEAST_BATCHES_PER_RING;
	edge->ring_bytes = ring_bytes;
	edge->most_rows =
		MAX(MIN(batch_bytes / bytes_per_row(edge->subscription), edge->capacity), 1);
	// An arena's chunks grow threefold, and take that much more than is used.
	edge->most_view_bytes = MIN(batch_bytes / 3, VIEW_BYTES_PER_BATCH);
}

// The ring of empty batches also has room for the one at each end.
size_t edge_size(const struct graph *graph)
{
	return sizeof(struct edge) + ring_size(graph->ring_batches, sizeof(void *)) +
	       ring_size(graph->ring_batches + 2, sizeof(void *));
}

struct edge *edge_new(const struct subscription *subscription, gale_task *producer,
		      gale_task *consumer)
{
	const struct graph *graph = producer->engine->graph;
	struct edge *edge = alloc_pages(edge_size(graph));
	edge->subscription = subscription;
	edge->producer = producer;
	edge->consumer = consumer;
	edge->full = ring_init(edge + 1, graph->ring_batches);
	edge->empty = ring_init((char *)edge->full + ring_size(graph->ring_batches, sizeof(void *)),
				graph->ring_batches + 2);
	edge->capacity = graph_batch_rows(graph, &subscription->delivered);
	edge_limit(edge, SIZE_MAX / EDGE_RINGS_HELD);
	// Verdicts are always queued: their receiver may be the task whose update caused them, with
	// its callback still on the stack.
	edge->in_place = subscription != graph->verdicts && !consumer->remote &&
			 !consumer->component->merges;
	edge->watermark.ns = edge->merged_time = INT64_MIN;
	edge->barriers = producer->engine->barriers ? producer->engine->barriers->begun : 0;
	return edge;
}

// The tokens of a batch follow its rows and their padding.
static size_t tokens_offset(const struct edge *edge, unsigned room)
{
	const size_t rows = (size_t)room * edge->subscription->delivered.size;
	return round_up(sizeof(struct batch) + rows + GALE_VIEW_PADDING, sizeof(struct token));
}

static size_t batch_size(const struct edge *edge, unsigned room)
{
	const size_t tokens = edge->subscription->tracked ? room * sizeof(struct token) : 0;
	return tokens_offset(edge, room) + tokens;
}

static void refund(struct edge *edge, size_t bytes)
{
	atomic_fetch_sub_explicit(&edge->held_bytes, bytes, memory_order_relaxed);
	budget_remove_buffer(edge->producer->engine, bytes);
}

// Charges the budget for what a batch takes now. That rarely changes once a batch is reused.
static void charge(struct edge *edge, struct batch *batch)
{
	const size_t bytes = batch_size(edge, batch->room) + batch->views.capacity;
	if (bytes < batch->bytes) {
		refund(edge, batch->bytes - bytes);
	} else if (bytes > batch->bytes) {
		struct engine *engine = edge->producer->engine;
		atomic_fetch_add_explicit(&edge->held_bytes, bytes - batch->bytes,
					  memory_order_relaxed);
		budget_add_buffer(engine, bytes - batch->bytes);
		edge->over_budget = budget_is_exceeded(engine);
	}
	batch->bytes = bytes;
}

// Returns a batch with room for `rows`, which takes the place and the content of `old`, if any.
static struct batch *resize_batch(struct edge *edge, struct batch *old, unsigned rows)
{
	const unsigned room = MAX(rows, MIN(rte_align32pow2(rows), edge->most_rows));
	struct batch *batch = alloc_lines(batch_size(edge, room));
	if (old) {
		memcpy(batch, old,
		       sizeof *old + (size_t)old->count * edge->subscription->delivered.size);
		arena_move(&batch->views, &old->views);
		locality_remove(old->locality);
	}
	batch->room = room;
	batch->locality = locality_add(edge->producer, batch, batch_size(edge, room));
	if (edge->subscription->tracked) {
		batch->tokens = (struct token *)((char *)batch + tokens_offset(edge, room));
		if (old)
			memcpy(batch->tokens, old->tokens, old->count * sizeof *old->tokens);
	}
	free(old);
	charge(edge, batch);
	return batch;
}

static void batches_free(struct edge *edge, struct batch *batch)
{
	while (batch) {
		struct batch *next = batch->next;
		refund(edge, batch->bytes);
		locality_remove(batch->locality);
		arena_free(&batch->views);
		free(batch);
		batch = next;
	}
}

void edge_free(struct edge *edge)
{
	for (struct batch *batch; (batch = ring_take(edge->full) ?: ring_take(edge->empty));)
		batches_free(edge, batch);
	struct batch *lists[] = { edge->open, edge->spare, edge->backlog, edge->current,
				  edge->ahead };
	for (size_t i = 0; i < GALE_COUNT(lists); i++)
		batches_free(edge, lists[i]);
	free(edge->unseen.gaps);
	free(edge);
}

unsigned edge_fill(const struct edge *edge)
{
	return ring_count(edge->full);
}

double edge_fullness(const struct edge *edge)
{
	const uint64_t taken = gale_counter_get(&edge->taken_bytes);
	const int64_t bytes = (int64_t)(gale_counter_get(&edge->put_bytes) - taken);
	return MAX((double)edge_fill(edge) / rte_ring_get_capacity(edge->full),
		   MIN((double)bytes / (double)edge->ring_bytes, 1));
}

bool edge_is_empty(const struct edge *edge)
{
	return !edge->open && !edge->backlog && !edge->current && !edge->ahead &&
	       !ring_count(edge->full);
}

// Asks for all that a batch of a few rows touches at once, so that the cache misses overlap.
static inline void prefetch_start(const struct batch *batch,
				  void (*prefetch)(const void *start, size_t size))
{
	prefetch(batch, sizeof *batch + 1);
	if (batch->tokens)
		prefetch(batch->tokens, 1);
}

// The CPU foresees the reading of rows, but not that of the short views which they point at.
static void prefetch_views(const struct arena *views)
{
	gale_prefetch((const void *)((uintptr_t)views->next - views->used),
		      MIN(views->used, PREFETCHED_VIEW_BYTES));
}

// An edge's latency is a chain of cache misses, and each of these two takes one out of it: that of
// the consumer's index, and that of the slot which the producer's index points at.
static inline void ring_expect_put(const struct rte_ring *ring)
{
	__builtin_prefetch((const void *)&ring->cons.tail);
}

static inline void ring_expect_take(const struct rte_ring *ring)
{
	__builtin_prefetch((void *const *)(ring + 1) + (ring->cons.head & ring->mask));
}

struct batch *edge_batch(struct edge *edge, unsigned rows)
{
	struct batch *batch = edge->spare ?: ring_take(edge->empty);
	edge->spare = NULL;
	ring_expect_put(edge->full);
	if (batch)
		batch->count = 0;
	if (!batch || batch->room < rows)
		batch = resize_batch(edge, batch, rows);
	batch->markers = 0;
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

// Reads the consumer's cache line only if the answer would otherwise be no.
static bool ring_holds_at_most(struct edge *edge, size_t bytes)
{
	const uint64_t put = gale_counter_get(&edge->put_bytes);
	if (put - edge->taken_bytes_seen > bytes)
		edge->taken_bytes_seen = gale_counter_get(&edge->taken_bytes);
	return put - edge->taken_bytes_seen <= bytes;
}

// An empty ring takes a batch of any size, even when the budget is used up, so every edge makes
// progress.
static bool try_put(struct edge *edge, struct batch *batch)
{
	if (edge->over_budget)
		edge->over_budget = budget_is_exceeded(edge->producer->engine);
	const size_t bytes = batch->bytes;
	if (!ring_holds_at_most(edge, edge->over_budget ? 0 : edge->ring_bytes - 1) ||
	    !ring_put(edge->full, batch))
		return false;
	gale_count(&edge->put_bytes, bytes);
	return true;
}

bool edge_put(struct edge *edge, struct batch *batch)
{
	charge(edge, batch);
	if (!try_put(edge, batch)) {
		// This fence pairs with the one in take_from_ring: either the consumer sees
		// wants_room, or the second try sees the room that it made.
		atomic_store_explicit(&edge->wants_room, true, memory_order_relaxed);
		full_fence();
		if (!try_put(edge, batch))
			return false;
	}
	notify_other_end(edge->producer, edge->consumer);
	return true;
}

static struct batch *take_from_ring(struct edge *edge)
{
	ring_expect_take(edge->full);
	struct batch *batch = ring_take(edge->full);
	if (!batch)
		return NULL;
	gale_prefetch(batch->rows, MIN(edge->last_row_bytes, PREFETCHED_ROW_BYTES));
	prefetch_start(batch, gale_prefetch);
	ring_expect_put(edge->empty);
	gale_prefetch_to_write(&edge->empty->prod, 1);
	prefetch_views(&batch->views);
	gale_count(&edge->taken_bytes, batch->bytes);
	// A producer that never sleeps needs no waking, which saves waiting for the fence.
	if (!edge->producer->remote && edge->producer->engine->graph->busy_poll)
		return batch;
	full_fence();
	if (atomic_load_explicit(&edge->wants_room, memory_order_relaxed)) {
		atomic_store_explicit(&edge->wants_room, false, memory_order_relaxed);
		notify_other_end(edge->consumer, edge->producer);
	}
	return batch;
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
	edge->ahead_bytes -= edge->current->bytes;
	return edge->current;
}

static void append_ahead(struct edge *edge, struct batch *batch)
{
	*(edge->ahead ? &edge->ahead_last->next : &edge->ahead) = batch;
	edge->ahead_last = batch;
	edge->ahead_bytes += batch->bytes;
}

struct batch *edge_read_ahead(struct edge *edge)
{
	struct batch *batch = take_from_ring(edge);
	if (batch)
		append_ahead(edge, batch);
	return batch;
}

void edge_add_ahead(struct edge *edge, struct batch *batch)
{
	charge(edge, batch);
	append_ahead(edge, batch);
}

// Near its limit, an edge gives up the batches that have grown far larger than their rows now need.
static bool is_worth_reusing(const struct edge *edge, const struct batch *batch)
{
	const size_t held = atomic_load_explicit(&edge->held_bytes, memory_order_relaxed);
	return held <= edge->ring_bytes ||
	       (held <= EDGE_RINGS_HELD * edge->ring_bytes && 4 * (batch->count + 1) > batch->room);
}

void edge_release(struct edge *edge)
{
	edge->last_row_bytes = (size_t)edge->current->count * edge->subscription->delivered.size;
	if (!is_worth_reusing(edge, edge->current) || !ring_put(edge->empty, edge->current))
		batches_free(edge, edge->current);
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
	charge(edge, batch);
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
static bool consumer_is_behind(struct edge *edge)
{
	return edge->backlog || 2 * ring_count(edge->full) > rte_ring_get_capacity(edge->full) ||
	       !ring_holds_at_most(edge, edge->ring_bytes / 2);
}

void edge_flush(struct edge *edge)
{
	if (!consumer_is_behind(edge))
		send_open_batch(edge);
}

// Returns whether the edge has got a spare batch that it did not have before.
static bool take_spare(struct edge *edge)
{
	return !edge->spare && (edge->spare = ring_take(edge->empty));
}

void edge_prepare(struct edge *edge)
{
	if (!take_spare(edge))
		return;
	prefetch_start(edge->spare, gale_prefetch_to_write);
	ring_expect_put(edge->full);
}

// Returns the open batch, with room for so many more rows.
static struct batch *open_batch(struct edge *edge, unsigned rows)
{
	if (!edge->open) {
		gale_task *producer = edge->producer;
		edge->open = edge_batch(edge, rows);

		if (!producer->open_edges++)
			producer->opened_at = edge->open->queued_at;
	} else if (edge->open->room - edge->open->count < rows) {
		edge->open = resize_batch(edge, edge->open, edge->open->count + rows);
	}
	return edge->open;
}

// The consumer has read a batch that comes back, so each of its cache lines must first be taken
// from that core. This asks for those that a send like the last one will write.
static void expect_rows(struct edge *edge, unsigned rows)
{
	const size_t size = edge->subscription->delivered.size;
	const struct batch *open = edge->open;
	const unsigned fitting = open ? MIN(rows, open->room - open->count) : 0;
	if (open)
		gale_prefetch_to_write(open->rows + open->count * size, fitting * size);
	if (open && open->tokens)
		gale_prefetch_to_write(open->tokens + open->count, fitting * sizeof *open->tokens);
	if (take_spare(edge))
		gale_prefetch_to_write(edge->spare, sizeof *edge->spare + rows * size);
}

static void queue_rows(struct edge *edge, const struct selection *rows)
{
	const struct subscription *subscription = edge->subscription;
	const size_t sent_size = subscription->sent->size;
	const unsigned slice = atomic_load_explicit(&edge->consumer->slice, memory_order_relaxed);
	const unsigned limit = MIN(edge->most_rows, slice);

	// Markers follow a batch's rows, so a batch that has one is sent before new rows are added.
	// On a congested edge that drops, sending it would drop its rows, so it is filled instead.
	if (edge->open &&
	    (edge->open->count >= limit ||
	     (edge->open->markers && !(subscription->drop && consumer_is_behind(edge)))))
		send_open_batch(edge);

	for (unsigned done = 0; done < rows->count;) {
		const unsigned count =
			MIN(rows->count - done, limit - (edge->open ? edge->open->count : 0));
		struct batch *batch = open_batch(edge, count);
		struct selection part = selection_slice(rows, done, count, sent_size);
		char *into = batch->rows + (size_t)batch->count * subscription->delivered.size;
		gather_rows(subscription, &part, into);
		if (subscription->view_count)
			part.count = (rows->padded ? gather_padded_views : gather_views)(
				subscription, into, part.count, &batch->views,
				edge->most_view_bytes);
		if (batch->tokens)
			trees_branch(edge->producer, &part, batch->tokens + batch->count);
		done += part.count;
		batch->count += part.count;
		// Every row has the same chance of being the one whose origin the batch has.
		if ((uint64_t)(uint32_t)random_next(&edge->producer->random) * batch->count >> 32 <
		    part.count)
			batch->origin = task_lcore(edge->producer)->origin;
		if (batch->count >= limit || batch->views.used >= edge->most_view_bytes)
			send_open_batch(edge);
	}
	// A few rows would only be delayed by this. edge_prepare serves them, once the lcore is
	// idle.
	if (rows->count > FEW_ROWS)
		expect_rows(edge, MIN(rows->count, limit));
}

static bool consumer_runs_here(const struct edge *edge)
{
	return edge->in_place && task_lcore(edge->consumer) == task_lcore(edge->producer) &&
	       task_takes_input(edge->consumer) && !edge->paused && !edge->held;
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
	       !edge->consumer->hurried && !gale_should_yield(edge->producer)) {
		if (edge->open)
			edge_flush(edge);
		if (!bolt_take_batch(edge))
			break;
	}
	lcore->origin = origin;
}

// Executes the rows while they are in cache, and queues those that the consumer leaves.
static void call_directly(struct edge *edge, const struct selection *rows)
{
	const struct subscription *subscription = edge->subscription;
	gale_task *consumer = edge->consumer;
	const char *delivered = rows->rows;
	if (rows->picks || !subscription->same_layout) {
		char *inbox =
			bolt_inbox(consumer, (size_t)rows->count * subscription->delivered.size);
		gather_rows(subscription, rows, inbox);
		delivered = inbox;
	}
	struct token *tokens =
		subscription->tracked ? trees_lend(edge->producer, rows, consumer) : NULL;
	const unsigned done = bolt_execute(edge, delivered, tokens, rows->count, 0);
	if (tokens)
		trees_take_back(edge->producer, rows, consumer, tokens);
	if (done == rows->count)
		return;
	const struct selection rest =
		selection_slice(rows, done, rows->count - done, subscription->sent->size);
	queue_rows(edge, &rest);
}

void edge_send(struct edge *edge, const struct selection *rows)
{
	gale_count(&edge->sent, rows->count);
	const bool needs_copy = edge->subscription->view_count && !rows->padded;
	if (!needs_copy && !edge->subscription->drop)
		drain_queue(edge);
	if (!needs_copy && can_call_directly(edge))
		call_directly(edge, rows);
	else
		queue_rows(edge, rows);
}

void edge_mark(struct edge *edge, enum marker marker, gale_time watermark)
{
	streams_send_coalesced(edge->producer);
	if (marker == MARKER_WATERMARK && can_call_directly(edge)) {
		markers_take_watermark(edge, watermark);
		return;
	}
	struct batch *batch = open_batch(edge, 0);
	batch->markers |= marker;
	if (marker == MARKER_WATERMARK)
		batch->watermark = watermark;
	else
		send_or_shed(edge, true);
}

// A batch has room for one gap. Only those of lost input are frequent, and they can be joined.
void edge_mark_gap(struct edge *edge, struct gap gap)
{
	streams_send_coalesced(edge->producer);
	const bool lost = gap.kind == GALE_GAP_LOST;
	if (edge->open && !lost)
		send_or_shed(edge, true);
	add_gap(open_batch(edge, 0), gap);
	send_or_shed(edge, !lost);
}

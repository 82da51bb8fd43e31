// SPDX-License-Identifier: BSD-3-Clause
// The part of emitting that is not inline.
#include "dataplane/runtime/stream.h"

#include "dataplane/runtime/carry.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/tap.h"

// The first anchor of a stream holds this while nothing is emitted. A gale_out counts its rows in
// the caller's own memory, so this is the only trace of rows that were never sent.
#define NO_ROW (GALE_UNANCHORED - 1)

// The views of a small send hold at most the first of these, and all that wait about the second.
enum { FEW_BYTES = 4 << 10, MOST_WAITING_BYTES = 32 << 10 };

typedef uint64_t unaligned_word __attribute__((aligned(1)));

// Marks the bolts that an output's rows lead to, by their indexes in the graph.
static void mark_downstream(const struct output *output, bool *reached)
{
	for (unsigned i = 0; i < output->subscriber_count; i++) {
		const struct component *bolt = output->subscribers[i]->target;
		if (reached[bolt->index])
			continue;
		reached[bolt->index] = true;
		for (unsigned stream = 0; stream < bolt->output_count; stream++)
			mark_downstream(&bolt->outputs[stream], reached);
	}
}

static bool meets_another(const gale_task *task, const struct output *output)
{
	const struct graph *graph = task->engine->graph;
	const struct component *component = task->component;
	if (component->output_count < 2)
		return false;
	GALE_AUTO_FREE bool *own = gale_alloc(graph->component_count, sizeof *own);
	GALE_AUTO_FREE bool *others = gale_alloc(graph->component_count, sizeof *others);
	for (unsigned i = 0; i < component->output_count; i++)
		mark_downstream(&component->outputs[i],
				&component->outputs[i] == output ? own : others);
	for (unsigned i = 0; i < graph->component_count; i++)
		if (own[i] && others[i])
			return true;
	return false;
}

void stream_init(struct gale_stream *stream, gale_task *task, const struct output *output)
{
	const unsigned capacity = graph_batch_rows(task->engine->graph, &output->schema);
	const uint32_t written = output->written.size ?: output->schema.size;
	stream->task = task;
	stream->output = output;
	stream->tap = tap_of(task->engine, task->component, output);
	stream->routes = gale_alloc(output->subscriber_count, sizeof *stream->routes);
	stream->cursor = (gale_out){
		// On a GALE_TRIMMED stream, a whole struct written as the last row runs past the
		// end.
		.rows = alloc_lines((size_t)capacity * written + GALE_MAX_ROW_SIZE),
		.anchors = alloc_lines(capacity * sizeof(gale_anchor)),
		.targets = alloc_lines(capacity * sizeof(uint32_t)),
		.stream = stream,
		.capacity = capacity,
		.row_size = written,
	};
	stream->cursor.anchors[0] = NO_ROW;
	stream->sent_rows =
		written == output->schema.size
			? stream->cursor.rows
			: alloc_lines((size_t)capacity * output->schema.size + GALE_VIEW_PADDING);
	for (unsigned i = 0; i < output->subscriber_count; i++)
		stream->routes[i].subscription = output->subscribers[i];
	stream->meets_another = meets_another(task, output);
	stream->direct =
		output->subscriber_count && output->subscribers[0]->grouping == GROUPING_DIRECT;
	for (size_t i = 0; i < output->schema.count; i++) {
		const gale_field *field = &output->schema.fields[i];
		if (gale_kind_is_view(field->kind) && !field->unused)
			GALE_APPEND(stream->views, stream->view_count, field->offset);
	}
}

void stream_destroy(struct gale_stream *stream)
{
	for (unsigned i = 0; stream->output && i < stream->output->subscriber_count; i++)
		route_clear(&stream->routes[i]);
	free(stream->routes);
	tap_raised_free(stream->raised);
	if (stream->sent_rows != stream->cursor.rows)
		free(stream->sent_rows);
	free(stream->cursor.rows);
	free(stream->cursor.anchors);
	free(stream->cursor.targets);
	free(stream->views);
	free(stream->coalesced.rows);
	free(stream->coalesced.anchors);
	arena_free(&stream->coalesced.views);
}

// A faulty component has aborted the run but still writes its rows, so it gets a cursor that
// discards them.
static const gale_out *discarding_cursor(gale_task *task)
{
	static const struct output nowhere = { .schema.size = GALE_MAX_ROW_SIZE };
	if (!task->discard) {
		task->discard = gale_alloc(1, sizeof *task->discard);
		stream_init(task->discard, task, &nowhere);
	}
	return &task->discard->cursor;
}

static void check_sent(struct gale_stream *stream)
{
	if (stream->cursor.anchors[0] != NO_ROW)
		gale_abort(stream->task,
			   "emitted rows on stream %s without calling gale_out_end after them",
			   stream->output->name);
}

void streams_finish(gale_task *task)
{
	streams_send_coalesced(task);
	for (unsigned i = 0; i < task->component->output_count; i++) {
		check_sent(&task->streams[i]);
		task->streams[i].coalesced.open = false;
	}
	task->emitted_in_call = false;
}

const gale_out *gale_stream_cursor(gale_task *task, unsigned stream)
{
	if (stream >= task->component->output_count) {
		gale_abort(task, "emitted on stream %u, but declared %u", stream,
			   task->component->output_count);
		return discarding_cursor(task);
	}
	if (!task->in_callback) {
		gale_abort(task, "emitted from a callback that does not run on an lcore");
		return discarding_cursor(task);
	}
	check_sent(&task->streams[stream]);
	task->emitted_in_call = true;
	gale_out *cursor = &task->streams[stream].cursor;
	cursor->blocked = task->blocked_edges;
	return cursor;
}

void stream_deliver(struct gale_stream *stream, struct edge *edge, const struct selection *rows)
{
	if (!rows->count)
		return;
	if (stream->trace)
		stream->trace[stream->trace_count++] = edge->consumer->id;
	edge_send(edge, rows);
}

// A tuple for a task that does not subscribe fails the run. Storm drops it silently and acks it.
static void check_direct_targets(const struct gale_stream *stream, unsigned count)
{
	const struct output *output = stream->output;
	for (unsigned i = 0; i < count; i++) {
		const uint32_t target = stream->cursor.targets[i];
		bool subscribed = false;
		for (unsigned s = 0; s < output->subscriber_count; s++) {
			const gale_task_range tasks = output->subscribers[s]->target->tasks;
			subscribed |= target - tasks.first < tasks.count;
		}
		if (!subscribed) {
			gale_abort(stream->task,
				   "emitted to task %u, which does not subscribe to the direct "
				   "stream %s",
				   target, output->name);
			return;
		}
	}
}

static inline void prepare_to_send(struct gale_stream *stream, unsigned count)
{
	gale_task *task = stream->task;
	const struct output *output = stream->output;
	gale_count(&task->stats->emitted, count);
	task->ending_sent = 0;
	if (stream->sent_rows != stream->cursor.rows)
		carry_add_contexts(stream, count);
	if (tap_is_open(stream->tap))
		tap_rows(stream->tap, stream->sent_rows, count);
	if (!task->component->sets_time || !output->subscriber_count)
		return;
	const char *times = stream->sent_rows + output->time_offset;
	if (output->time_offset >= 0)
		timeline_see_rows(
			task, (const gale_time *)times,
			(const gale_time *)(times + (size_t)(count - 1) * output->schema.size));
	else if (!task->timeline.has_rows && is_spout(task->component))
		timeline_see_rows(task, NULL, NULL);
}

// A part of an input view is padded as that is, whether or not the bolt has GALE_PADDED. Each view
// is looked for in the row that it is anchored to.
static bool views_lie_in_input(const struct gale_stream *stream, const struct selection *rows)
{
	const gale_task *task = stream->task;
	if (!task->current_rows || !task->current_edge)
		return false;
	const struct subscription *input = task->current_edge->subscription;
	const size_t step = stream->output->schema.size, input_step = input->delivered.size;
	const char *inputs = task->current_input;
	const unsigned input_count = task->current_rows;
	for (unsigned v = 0; v < stream->view_count; v++) {
		const char *column = rows->rows + stream->views[v];
		// A column mostly comes from one input field, so each is tried for as long as it
		// fits.
		size_t row = 0;
		for (unsigned tried = 0, source = 0; row < rows->count; source++) {
			if (tried++ == input->view_count)
				return false;
			const char *wholes = inputs + input->views[source % input->view_count];
			const size_t first = row;
			for (; row < rows->count && rows->anchors[row] < input_count; row++) {
				const gale_text *part = (const gale_text *)(column + row * step);
				const gale_text *whole =
					(const gale_text *)(wholes +
							    rows->anchors[row] * input_step);
				const size_t end =
					(uintptr_t)part->data + part->size - (uintptr_t)whole->data;
				if (__builtin_expect(end - 1 >= whole->size, 0))
					break;
			}
			tried = row > first ? 1 : tried;
		}
	}
	return true;
}

static void route_to_subscribers(struct gale_stream *stream, const struct selection *rows)
{
	for (unsigned i = 0; i < stream->output->subscriber_count; i++)
		route_rows(&stream->routes[i], stream, rows);
}

static void send_coalesced(struct gale_stream *stream)
{
	struct coalesced *waiting = &stream->coalesced;
	const struct selection rows = { waiting->rows, waiting->anchors, .count = waiting->count,
					.padded = true };
	waiting->count = 0;
	if (rows.count)
		route_to_subscribers(stream, &rows);
	if (waiting->views.used)
		arena_reset(&waiting->views);
}

void streams_send_coalesced(gale_task *task)
{
	for (unsigned i = 0; task->emitted_in_call && i < task->component->output_count; i++)
		send_coalesced(&task->streams[i]);
}

// A bolt on the same lcore must see the rows of two streams in the order of their sends.
static __attribute__((noinline)) void send_other_streams(const struct gale_stream *stream)
{
	gale_task *task = stream->task;
	for (unsigned i = 0; i < task->component->output_count; i++)
		if (&task->streams[i] != stream && task->streams[i].meets_another)
			send_coalesced(&task->streams[i]);
}

// The caller may change what the views point at once its send returns. Long ones are not worth a
// copy, and then this returns false.
static __attribute__((noinline)) bool keep_views(struct gale_stream *stream, char *rows,
						 unsigned count)
{
	size_t bytes = 0;
	for (unsigned i = 0; i < count; i++, rows += stream->cursor.row_size) {
		for (unsigned v = 0; v < stream->view_count; v++) {
			gale_text *view = (gale_text *)(rows + stream->views[v]);
			if ((bytes += view->size) > FEW_BYTES)
				return false;
			char *copy = arena_bytes(&stream->coalesced.views, view->size);
			if (view->size)
				memcpy(copy, view->data, view->size);
			view->data = copy;
		}
	}
	return true;
}

// Makes room for a small send among the rows that wait.
static __attribute__((noinline)) void make_room(struct gale_stream *stream)
{
	struct coalesced *waiting = &stream->coalesced;
	const gale_out *cursor = &stream->cursor;
	send_coalesced(stream);
	if (waiting->rows)
		return;
	waiting->rows =
		alloc_lines((size_t)cursor->capacity * cursor->row_size + GALE_VIEW_PADDING);
	waiting->anchors = alloc_lines(cursor->capacity * sizeof(gale_anchor));
	waiting->room = cursor->capacity;
}

// Adds the cursor's rows to those that wait.
static inline bool coalesce(struct gale_stream *stream, unsigned count)
{
	struct coalesced *waiting = &stream->coalesced;
	const gale_out *cursor = &stream->cursor;
	if (waiting->count + count > waiting->room || waiting->views.used > MOST_WAITING_BYTES)
		make_room(stream);
	const size_t size = (size_t)count * cursor->row_size, first = waiting->count;
	const char *from = cursor->rows;
	char *rows = waiting->rows + first * cursor->row_size;
	// `volatile` keeps these loops from becoming calls of memcpy, which take longer.
	for (size_t at = 0; at < size; at += sizeof(unaligned_word))
		*(volatile unaligned_word *)(rows + at) = *(const unaligned_word *)(from + at);
	volatile gale_anchor *anchors = waiting->anchors + first;
	for (size_t i = 0; i < count; i++)
		anchors[i] = cursor->anchors[i];
	if (stream->view_count && !keep_views(stream, rows, count))
		return false;
	waiting->count = first + count;
	return true;
}

static __attribute__((noinline)) void send_now(struct gale_stream *stream, unsigned count)
{
	const gale_task *task = stream->task;
	struct selection rows = { stream->sent_rows, stream->cursor.anchors, .count = count };
	if (stream->internal) {
		route_to_subscribers(stream, &rows);
		return;
	}
	send_coalesced(stream);
	// The first small send of a callback goes at once, since it is often the only one.
	stream->coalesced.open = count <= FEW_ROWS && task->coalesces && !stream->direct &&
				 stream->sent_rows == stream->cursor.rows;
	rows.padded = task->component->traits & GALE_PADDED || views_lie_in_input(stream, &rows);
	if (stream->direct)
		check_direct_targets(stream, count);
	route_to_subscribers(stream, &rows);
	if (stream->direct) // so that a later gale_emit without a target is caught
		memset(stream->cursor.targets, 0, count * sizeof *stream->cursor.targets);
}

bool gale_stream_send(struct gale_stream *stream, uint32_t count)
{
	if (count) {
		if (stream->meets_another)
			send_other_streams(stream);
		if (!stream->internal)
			prepare_to_send(stream, count);
		if (!stream->coalesced.open || count > FEW_ROWS || !coalesce(stream, count))
			send_now(stream, count);
	}
	stream->cursor.anchors[0] = NO_ROW;
	return stream->task->blocked_edges;
}

const uint32_t *gale_out_end_traced(gale_out *out, unsigned *count)
{
	struct gale_stream *stream = out->stream;
	uint32_t *trace = gale_scratch(stream->task, stream->task->output_count * sizeof *trace);
	send_coalesced(stream);
	stream->coalesced.open = false;
	stream->trace = trace;
	stream->trace_count = 0;
	gale_out_end(out);
	stream->trace = NULL;
	*count = stream->trace_count;
	return trace;
}

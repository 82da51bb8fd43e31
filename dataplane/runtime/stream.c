// SPDX-License-Identifier: BSD-3-Clause
// The part of emitting that is not inline.
#include "dataplane/runtime/stream.h"

#include "dataplane/runtime/carry.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/tap.h"

// The first anchor of a stream holds this while nothing is emitted. A gale_out counts its rows in
// the caller's own memory, so this is the only trace of rows that were never sent.
#define NO_ROW (GALE_UNANCHORED - 1)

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

void streams_check_sent(gale_task *task)
{
	for (unsigned i = 0; i < task->component->output_count; i++)
		check_sent(&task->streams[i]);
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

void stream_deliver(struct gale_stream *stream, struct edge *edge, struct selection rows)
{
	if (!rows.count)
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

static void prepare_to_send(struct gale_stream *stream, unsigned count)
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

bool gale_stream_send(struct gale_stream *stream, uint32_t count)
{
	gale_task *task = stream->task;
	const struct output *output = stream->output;
	if (!count) {
		stream->cursor.anchors[0] = NO_ROW;
		return task->blocked_edges;
	}

	const bool from_user = !stream->internal;
	const bool direct = from_user && output->subscriber_count &&
			    output->subscribers[0]->grouping == GROUPING_DIRECT;
	if (from_user)
		prepare_to_send(stream, count);
	if (direct)
		check_direct_targets(stream, count);
	for (unsigned i = 0; i < output->subscriber_count; i++)
		route_rows(&stream->routes[i], stream, count);
	if (direct) // so that a later gale_emit without a target is caught
		memset(stream->cursor.targets, 0, count * sizeof *stream->cursor.targets);
	stream->cursor.anchors[0] = NO_ROW;
	return task->blocked_edges;
}

const uint32_t *gale_out_end_traced(gale_out *out, unsigned *count)
{
	struct gale_stream *stream = out->stream;
	uint32_t *trace = gale_scratch(stream->task, stream->task->output_count * sizeof *trace);
	stream->trace = trace;
	stream->trace_count = 0;
	gale_out_end(out);
	stream->trace = NULL;
	*count = stream->trace_count;
	return trace;
}

// SPDX-License-Identifier: BSD-3-Clause
// A bolt that merges its inputs by time cannot take all rows before a barrier: some must wait for
// rows that follow the barrier on another edge. Those are saved, in a store for each input. A
// restore puts them back on their edges. If the senders have changed, it puts them all, in merged
// order, on the first edge of their input.
#include <sys/param.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/markers.h"
#include "dataplane/runtime/merge.h"
#include "dataplane/runtime/stores/stores.h"

// A saved row is this, followed by the row as the bolt sees it.
struct waiting_header {
	int64_t due; // when the merge would have taken it
	int64_t watermark; // of its edge, before it
	uint32_t sender, senders; // the index of its edge's producer, and their number
	struct row_context context;
};

struct waiting_input {
	gale_task *task;
	const struct subscription *subscription;
	size_t row_size;

	// Where saving stands.
	unsigned edge;
	const struct batch *batch; // NULL at the start of an edge
	struct waiting_header header;

	// What has been restored.
	struct arena arena;
	struct waiting_row {
		struct waiting_header *header;
		unsigned edge; // among the task's inputs
		size_t number;
	} * rows;
	size_t row_count;
};

static struct batch *next_batch(const struct edge *edge, const struct batch *batch)
{
	if (!batch)
		return edge->current ?: edge->ahead;
	return batch == edge->current ? edge->ahead : batch->next;
}

// The batch with the barrier or the end, after reading ahead to it. NULL if it has yet to come.
// Barriers of earlier checkpoints may still be waiting too.
static struct batch *find_barrier(const gale_task *task, struct edge *edge, bool *has_step)
{
	unsigned barriers = edge->barriers;
	for (struct batch *batch = NULL;
	     (batch = next_batch(edge, batch) ?: edge_read_ahead(edge));) {
		*has_step |= batch->markers & MARKER_STEP;
		barriers += !!(batch->markers & MARKER_BARRIER);
		if (barriers > task->stores->barriers || batch->markers & MARKER_END)
			return batch;
	}
	return NULL;
}

static bool has_nothing_waiting(const gale_task *task, const struct edge *edge)
{
	return edge->barriers > task->stores->barriers || edge->ending == MARKER_END;
}

bool waiting_rows_reach_barrier(gale_task *task, bool *has_step)
{
	bool all = true, any = false;
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		if (has_nothing_waiting(task, edge)) {
			any |= edge->barriers > task->stores->barriers;
			continue;
		}
		const struct batch *last = find_barrier(task, edge, has_step);
		all &= last != NULL;
		any |= last && last->markers & MARKER_BARRIER;
	}
	return all && any;
}

static unsigned first_waiting(const struct edge *edge, const struct batch *batch)
{
	return batch == edge->current ? edge->consumed : 0;
}

static void save_batch(struct waiting_input *input, struct edge *edge, struct batch *batch,
		       gale_out *out)
{
	const struct subscription *subscription = input->subscription;
	const size_t size = subscription->delivered.size;
	struct waiting_header *header = &input->header;
	for (unsigned i = first_waiting(edge, batch); i < batch->count; i++) {
		const char *row = batch->rows + i * size;
		header->context = ((const struct row_context *)(row + size))[-1];
		if (!subscription->has_behind)
			header->context.behind = 0;
		header->due = MAX(header->due, (int64_t)((uint64_t)header->context.time.ns +
							 header->context.behind));
		memcpy(mempcpy(gale_emit(out, GALE_UNANCHORED), header, sizeof *header), row,
		       subscription->visible.size);
	}
	merge_ack_waiting(input->task, batch, first_waiting(edge, batch));
	header->watermark = MAX(header->watermark, markers_watermark_in(edge, batch));
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct waiting_input *input = argument;
	for (; input->edge < task->input_count; input->edge++, input->batch = NULL) {
		struct edge *edge = task->inputs[input->edge];
		if (edge->subscription != input->subscription || has_nothing_waiting(task, edge))
			continue;
		if (!input->batch)
			input->header =
				(struct waiting_header){ edge->merged_time, edge->watermark.ns,
							 edge->producer->index,
							 edge->producer->peers.count };
		for (const struct batch *last = find_barrier(task, edge, &(bool){ false });
		     input->batch != last;) {
			if (gale_out_blocked(out) || (input->batch && gale_should_yield(task)))
				return GALE_BUSY;
			struct batch *batch = next_batch(edge, input->batch);
			save_batch(input, edge, batch, out);
			input->batch = batch;
		}
	}
	input->edge = 0;
	return GALE_DONE;
}

static void for_each_waiting(gale_task *task, void (*visit)(struct edge *, struct batch *))
{
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		if (has_nothing_waiting(task, edge))
			continue;
		const struct batch *last = find_barrier(task, edge, &(bool){ false });
		for (struct batch *batch = NULL; batch != last;)
			visit(edge, batch = next_batch(edge, batch));
	}
}

static void take_markers(struct edge *edge, struct batch *batch)
{
	struct timeline *timeline = &edge->consumer->timeline;
	timeline->greatest_input = MAX(timeline->greatest_input, markers_watermark_in(edge, batch));
	if (batch->markers & MARKER_GAP)
		timeline_take_gap(edge, batch->gap);
}

void waiting_rows_note_markers(gale_task *task)
{
	for_each_waiting(task, take_markers);
}

static void drop_rows(struct edge *edge, struct batch *batch)
{
	merge_ack_waiting(edge->consumer, batch, first_waiting(edge, batch));
	batch->count = first_waiting(edge, batch);
}

void waiting_rows_drop(gale_task *task)
{
	for_each_waiting(task, drop_rows);
}

// Returns input_count if the input has no edge to this task.
static unsigned edge_for(const gale_task *task, const struct waiting_input *input,
			 const struct waiting_header *header)
{
	unsigned first = task->input_count;
	for (unsigned i = task->input_count; i-- > 0;) {
		const gale_task *sender = task->inputs[i]->producer;
		if (task->inputs[i]->subscription != input->subscription)
			continue;
		if (sender->index == header->sender && sender->peers.count == header->senders)
			return i;
		first = i;
	}
	return first;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct waiting_input *input = argument;
	for (size_t i = 0; i < count; i++) {
		struct waiting_header *header =
			memcpy(arena_alloc(&input->arena, input->row_size),
			       (const char *)rows + i * input->row_size, input->row_size);
		gather_views(input->subscription, (char *)(header + 1), 1, &input->arena, SIZE_MAX);
		const struct waiting_row row = { header, edge_for(task, input, header),
						 input->row_count };
		if (row.edge == task->input_count)
			return gale_abort(task,
					  "has saved rows for a task that gets no such input now");
		GALE_APPEND(input->rows, input->row_count, row);
	}
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct waiting_row *a = left, *b = right;
	if (a->edge != b->edge)
		return a->edge < b->edge ? -1 : 1;
	if (a->header->due != b->header->due)
		return a->header->due < b->header->due ? -1 : 1;
	return a->number < b->number ? -1 : 1;
}

static void add_row(const struct subscription *subscription, struct batch *batch,
		    const struct waiting_header *header)
{
	const size_t size = subscription->delivered.size, seen = subscription->visible.size;
	char *row = memcpy(batch->rows + batch->count++ * size, header + 1, seen);
	if (size > seen)
		((struct row_context *)(row + size))[-1] = header->context;
	gather_views(subscription, row, 1, &batch->views, SIZE_MAX);
}

// Rows of several old edges have several watermarks, of which the least that is left holds.
static void fill_edge(struct edge *edge, const struct waiting_row *rows, size_t count)
{
	for (size_t i = count - 1; i > 0; i--)
		rows[i - 1].header->watermark =
			MIN(rows[i - 1].header->watermark, rows[i].header->watermark);
	edge->watermark.ns = rows->header->watermark;
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first; end < MIN(first + edge->capacity, count) &&
				  rows[end].header->watermark == rows[first].header->watermark;)
			end++;
		struct batch *batch = edge_batch(edge, end - first);
		for (size_t i = first; i < end; i++)
			add_row(edge->subscription, batch, rows[i].header);
		batch->markers = MARKER_WATERMARK;
		batch->watermark.ns = rows[MIN(end, count - 1)].header->watermark;
		edge_add_ahead(edge, batch);
	}
}

static void free_rows(struct waiting_input *input)
{
	arena_free(&input->arena);
	free(input->rows);
	input->rows = NULL;
}

void waiting_rows_queue(gale_task *task)
{
	for (unsigned i = 0; i < task->component->input_count; i++) {
		struct waiting_input *input = &task->stores->waiting[i];
		const struct waiting_row *rows = input->rows;
		if (input->row_count)
			qsort(input->rows, input->row_count, sizeof *rows, compare_rows);
		for (size_t first = 0, end; first < input->row_count; first = end) {
			for (end = first;
			     end < input->row_count && rows[end].edge == rows[first].edge;)
				end++;
			fill_edge(task->inputs[rows[first].edge], rows + first, end - first);
		}
		free_rows(input);
	}
}

static void add_store(gale_task *task, struct waiting_input *input,
		      const struct subscription *subscription)
{
	const gale_schema *delivered = &subscription->delivered;
	const size_t header = sizeof(struct waiting_header);
	*input = (struct waiting_input){
		.task = task,
		.subscription = subscription,
		.row_size = round_up(header + subscription->visible.size, sizeof(uint64_t)),
	};
	GALE_AUTO_FREE char *name = gale_sprintf("gale.input.%u", subscription->input);
	gale_field fields[GALE_MAX_FIELDS];
	gale_store store = {
		.name = name,
		.meaning = "rows that wait to be merged",
		.schema = { .fields = fields, .size = input->row_size },
		.opaque_size = header,
		.routing = subscription->grouping == GROUPING_FIELDS ? GALE_TO_OWNER : GALE_TO_ANY,
		.save = task->merge ? save : NULL,
		.load = load,
		.argument = input,
	};
	for (uint32_t i = 0; i < delivered->count; i++) {
		if (delivered->fields[i].unused ||
		    delivered->fields[i].offset >= subscription->visible.size)
			continue;
		fields[store.schema.count] = delivered->fields[i];
		fields[store.schema.count++].offset += header;
	}
	const gale_list key = subscription->link.fields;
	for (size_t i = 0; i < key.count; i++)
		if (!gale_schema_find(&store.schema, key.items[i]))
			store.routing = GALE_TO_ANY;
	if (subscription->grouping == GROUPING_GLOBAL)
		store.routing = GALE_TO_OWNER;
	else if (store.routing == GALE_TO_OWNER)
		store.key = key;
	stores_add(task, store)->of_engine = true;
}

void waiting_rows_add_stores(gale_task *task)
{
	const struct component *component = task->component;
	task->stores->waiting = gale_alloc(component->input_count, sizeof(struct waiting_input));
	for (unsigned i = 0; i < component->input_count; i++)
		add_store(task, &task->stores->waiting[i], component->inputs[i]);
}

void waiting_rows_free(gale_task *task)
{
	struct waiting_input *waiting = task->stores->waiting;
	for (unsigned i = 0; waiting && i < task->component->input_count; i++)
		free_rows(&waiting[i]);
	free(waiting);
}

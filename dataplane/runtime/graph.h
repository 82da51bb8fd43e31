// SPDX-License-Identifier: BSD-3-Clause
// A checked topology as the engine runs it. control/topology builds it; lcores only read it.
#pragma once

#include <gale/grouping.h>
#include <gale/task.h>

enum { MAX_TASKS = (1 << 17) - 1 }; // a task id must fit in a root (trees/update.h)

enum grouping {
	GROUPING_LOCAL_OR_SHUFFLE,
	GROUPING_SHUFFLE,
	GROUPING_NONE,
	GROUPING_FIELDS,
	GROUPING_PARTIAL_KEY,
	GROUPING_ALL,
	GROUPING_GLOBAL,
	GROUPING_DIRECT,
	GROUPING_CUSTOM,
	GROUPING_BY_TREE, // of updates; all those of a page of trees go to one acker
};

// On up to this many lcores, no acker gets one to itself. Each task of a spout has its own instead.
enum { MOST_PAIRED_ACKERS = 3 };

// A run of bytes that is copied from a source's row to a target's.
struct span {
	uint32_t from, to, size;
};

// What the engine keeps beside a row for a bolt that does not pass it on itself (see carry.h).
struct row_context {
	gale_time time;
	uint64_t behind;
	bool marks[8]; // by role, from GALE_MARK_LATE
};

struct subscription {
	gale_link link;
	unsigned number; // the same in every worker
	struct component *source, *target; // verdicts have no target: they go to any task
	unsigned stream, input;
	enum grouping grouping;
	const gale_grouping *custom;
	bool symmetric; // with GROUPING_FIELDS: the fields are pairs (gale_declare_symmetric_key)
	bool drop;
	bool system; // it carries updates to the ackers, their verdicts, or the rows of a store
	bool tracked; // each row has a token
	bool reordered; // a bolt upstream keeps rows until a watermark or a flush, as windows do

	const gale_schema *sent;
	gale_schema delivered;
	// What the bolt sees. If its rows are shorter than the delivered ones, a row_context
	// follows.
	gale_schema visible;
	bool has_behind; // that context's `behind` is set
	gale_field *key; // link.fields, in the sent layout
	bool same_layout;
	struct span *spans; // unless same_layout
	unsigned span_count;
	uint32_t *views; // offsets of the views in use, in the delivered layout
	unsigned view_count;

	uint64_t sent_before,
		shed_before; // of edges that a rebalance removed; guarded by shape_lock
};

// An input field that is read only if the stream, or its field named `output`, is.
struct output_use {
	const char *input, *output;
	struct output_use *next;
};

struct output {
	const char *name;
	gale_schema schema;
	gale_schema written; // what the component emits: the schema without the carried fields
	int time_offset; // of an event time that is in use and that this component sets, else -1
	struct subscription **subscribers;
	unsigned subscriber_count;
	struct output_use *uses; // from gale_use_for
};

struct component {
	const char *name;
	const gale_type *type;
	unsigned traits;
	void *options, *argument;
	uint64_t options_hash; // of its type's options as they were written, in any order
	int64_t tick;
	gale_task_range tasks;

	struct subscription **inputs;
	unsigned input_count;
	struct output *outputs;
	unsigned output_count;
	struct output updates; // to the ackers, if tracked

	bool live, tracked, order_matters;
	bool flow_order_matters; // a spout has a subscriber that relies on its GALE_FLOW_ORDERED
	bool stored; // it or every spout upstream has GALE_STORED
	bool order_is_required; // it keeps the order of its rows, and a later bolt needs that
	bool sets_time; // its event time, if it has one, does not come from its input
	const struct component *time_source; // the nearest upstream that sets or joins event times
	bool carries; // the engine adds a row_context to the rows of one of its streams
	bool needs_time_order; // it would merge its senders by time, if a task had several
	bool merges; // its inputs are merged by time
	bool after_fork; // a task upstream may send on several edges, and be blocked on another
	unsigned index; // in the graph
};

struct graph {
	const char *name;
	struct component **components; // each after its sources; the acker is last
	unsigned component_count;
	struct component *acker; // or NULL
	struct subscription *verdicts; // from the acker
	uint32_t task_count;

	int64_t timeout; // 0: none
	uint64_t max_pending; // 0: what the budget allows
	unsigned ring_batches, batch_rows;
	size_t budget;
	bool busy_poll;
};

static inline bool is_spout(const struct component *component)
{
	return component->type->next != NULL;
}

static inline bool emits_event_time(const struct component *component)
{
	for (unsigned i = 0; i < component->output_count; i++)
		if (component->outputs[i].time_offset >= 0)
			return true;
	return false;
}

// Wide rows make shorter batches, so that one stays in the first-level cache. The lengths are
// powers of two, or a bolt that adds a field would have a few rows of each batch left over for
// another.
static inline unsigned graph_batch_rows(const struct graph *graph, const gale_schema *schema)
{
	unsigned rows = 64;
	while (rows * schema->size < 12 << 10)
		rows *= 2;
	return rows < graph->batch_rows ? rows : graph->batch_rows;
}

struct component *graph_find(const struct graph *graph, const char *name);

// SPDX-License-Identifier: BSD-3-Clause
// Declares stores, and runs their `save` callbacks.
#include "dataplane/runtime/stores/stores.h"

#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/merge.h"
#include "dataplane/runtime/stores/barrier.h"

enum { BUDGET_PARTS = 64 }; // the edges of a store may hold one of them

static bool find_key(gale_task *task, struct task_store *store)
{
	struct subscription *subscription = &store->to_checkpoint.subscription;
	const gale_list names = store->spec.key;
	subscription->link.fields = names;
	subscription->key = gale_alloc(names.count, sizeof *subscription->key);
	for (size_t i = 0; i < names.count; i++) {
		const gale_field *field = gale_schema_find(&store->spec.schema, names.items[i]);
		if (!field)
			return gale_abort(task, "its store \"%s\" lacks its key field \"%s\"",
					  store->spec.name, names.items[i]);
		subscription->key[i] = *field;
	}
	return true;
}

static void *copy_bytes(struct task_store *store, const void *data, size_t size)
{
	void *copy = arena_alloc(&store->description, size);
	return size ? memcpy(copy, data, size) : copy;
}

static const char *copy_text(struct task_store *store, const char *text)
{
	return text ? copy_bytes(store, text, strlen(text) + 1) : NULL;
}

// GALE_FIELDS inside a function makes an array that ends with that function.
static void copy_description(struct task_store *store)
{
	gale_store *spec = &store->spec;
	gale_field *fields =
		copy_bytes(store, spec->schema.fields, spec->schema.count * sizeof *fields);
	const char **key = copy_bytes(store, spec->key.items, spec->key.count * sizeof *key);
	for (uint32_t i = 0; i < spec->schema.count; i++)
		fields[i].name = copy_text(store, fields[i].name);
	for (size_t i = 0; i < spec->key.count; i++)
		key[i] = copy_text(store, key[i]);
	spec->name = copy_text(store, spec->name);
	spec->meaning = copy_text(store, spec->meaning);
	spec->schema.fields = fields;
	spec->key = (gale_list){ key, .count = spec->key.count };
}

struct task_store *stores_add(gale_task *task, gale_store spec)
{
	struct component *component = (struct component *)task->component;
	struct task_store *store = gale_alloc(1, sizeof *store);
	struct subscription *subscription = &store->to_checkpoint.subscription;
	store->spec = spec;
	copy_description(store);
	*subscription = (struct subscription){
		.source = component,
		.target = component,
		.symmetric = component->input_count && component->inputs[0]->symmetric,
		.grouping = spec.routing == GALE_TO_OWNER && spec.key.count ? GROUPING_FIELDS
									    : GROUPING_ALL,
		.system = true,
		.sent = &store->spec.schema,
		.delivered = store->spec.schema,
		.same_layout = true,
	};
	for (uint32_t i = 0; i < spec.schema.count; i++)
		if (gale_kind_is_view(spec.schema.fields[i].kind) && !spec.schema.fields[i].unused)
			GALE_APPEND(subscription->views, subscription->view_count,
				    spec.schema.fields[i].offset);
	if (stores_find(task, spec.name))
		gale_abort(task, "has two stores named \"%s\"", spec.name);
	if (!find_key(task, store))
		subscription->link.fields.count = 0;
	store->to_successors.subscription = *subscription;
	store->to_successors.subscription.tracked = component->tracked;
	GALE_APPEND(task->stores->list, task->stores->count, store);
	return store;
}

struct task_store *stores_find(const gale_task *task, const char *name)
{
	for (unsigned i = 0; i < task->stores->count; i++)
		if (strcmp(task->stores->list[i]->spec.name, name) == 0)
			return task->stores->list[i];
	return NULL;
}

void gale_keep_nothing(gale_task *task)
{
	if (!task->opening)
		gale_abort(task, "said what it keeps outside open or prepare");
	task->stores->named = true;
}

void gale_keep(gale_task *task, gale_store store)
{
	gale_keep_nothing(task);
	if (!store.name || !store.save || !store.load || !store.schema.size ||
	    store.opaque_size > store.schema.size)
		gale_abort(task, "has a store that lacks a name, a row size, save or load");
	else if (task->opening)
		stores_add(task, store);
}

void gale_hook_state(gale_task *task, gale_state_hooks hooks)
{
	gale_keep_nothing(task);
	task->stores->hooks = hooks;
}

static void store_free(struct task_store *store)
{
	store_disconnect(&store->to_checkpoint);
	store_disconnect(&store->to_successors);
	if (store->release)
		store->release(store->spec.argument);
	free(store->to_checkpoint.subscription.key);
	free(store->to_checkpoint.subscription.views);
	free(store->incoming);
	arena_free(&store->description);
	free(store);
}

void stores_finish_open(gale_task *task)
{
	struct stores *stores = task->stores;
	unsigned kept = 0;
	for (unsigned i = 0; i < stores->count; i++) {
		struct task_store *store = stores->list[i];
		if (store->implicit && stores->named) {
			store_free(store);
			continue;
		}
		stores->list[kept++] = store;
		task->keeps_rows |= gale_takes_checkpoints(task) && !is_spout(task->component) &&
				    store->spec.meaning &&
				    (store->spec.routing != GALE_TO_ALL || store->implicit);
	}
	stores->count = kept;
	if (gale_takes_checkpoints(task))
		barrier_add_task(task);
}

void stores_free(gale_task *task)
{
	struct stores *stores = task->stores;
	waiting_rows_free(task);
	for (unsigned i = 0; i < stores->count; i++)
		store_free(stores->list[i]);
	free(stores->list);
	free(stores->acks);
	free(stores);
}

bool stores_have_own(const gale_task *task)
{
	return task->stores->count && !task->stores->list[0]->of_engine;
}

bool stores_have_meaning(const gale_task *task)
{
	for (unsigned i = 0; i < task->stores->count; i++)
		if (task->stores->list[i]->spec.meaning && !task->stores->list[i]->of_engine)
			return true;
	return false;
}

// A replicated bolt that has no key and is never flushed can only be using its memory for scratch.
bool stores_cover_state(const gale_task *task)
{
	const struct component *component = task->component;
	bool keyed = false;
	for (unsigned i = 0; i < component->input_count; i++)
		keyed |= component->inputs[i]->link.fields.count > 0;
	if (task->stores->has_stray_table)
		return false;
	return task->stores->named || stores_have_own(task) || !task->type->state_size ||
	       (component->traits & GALE_REPLICATED && !task->type->flush && !keyed);
}

unsigned store_owner_of(const struct task_store *store, const void *row, unsigned tasks)
{
	const struct subscription *subscription = &store->to_checkpoint.subscription;
	const size_t fields = subscription->link.fields.count;
	return fields && tasks > 1 ? grouping_target(subscription->key, fields,
						     subscription->symmetric, row, tasks)
				   : 0;
}

void store_connect(gale_task *task, struct store_stream *to, gale_task **targets, unsigned count)
{
	to->subscribers[0] = &to->subscription;
	to->output = (struct output){ "state", to->subscription.delivered, .time_offset = -1,
				      .subscribers = to->subscribers, .subscriber_count = 1 };
	stream_init(&to->stream, task, &to->output);
	to->stream.internal = true;
	struct route *route = to->stream.routes;
	for (unsigned i = 0; i < count; i++) {
		struct edge *edge = edge_new(&to->subscription, task, targets[i]);
		edge->in_place = false;
		edge_limit(edge, gale_budget(task) / BUDGET_PARTS / task->peers.count / count);
		GALE_APPEND(route->edges, route->edge_count, edge);
	}
	route_prepare(route, &to->stream);
}

void store_disconnect(struct store_stream *to)
{
	for (unsigned i = 0; to->stream.routes && i < to->stream.routes->edge_count; i++)
		edge_free(to->stream.routes->edges[i]);
	stream_destroy(&to->stream);
	to->stream = (struct gale_stream){ 0 };
}

// The store's edges are not among the task's outputs, whose backlogs the task itself retries.
static bool is_backlogged(const struct route *route)
{
	bool backlogged = false;
	for (unsigned i = 0; i < route->edge_count; i++) {
		if (route->edges[i]->backlog)
			edge_retry(route->edges[i]);
		backlogged |= route->edges[i]->backlog != NULL;
	}
	return backlogged;
}

bool store_save(gale_task *task, const struct task_store *store, struct store_stream *to,
		bool empty)
{
	const struct route *route = to->stream.routes;
	if (!route)
		return true;
	if (is_backlogged(route))
		return false;
	if (!to->saved && !empty) {
		struct call call = call_begin_fresh(task);
		gale_out out = to->stream.cursor;
		const gale_step step = store->spec.save(task, &out, store->spec.argument);
		gale_out_end(&out);
		call_end(task, &call, step == GALE_BUSY);
		task_lcore(task)->polling = true;
		if (step != GALE_DONE)
			return false;
	}
	for (unsigned i = 0; !to->saved && i < route->edge_count; i++)
		edge_mark(route->edges[i], MARKER_END, task->promised);
	to->saved = is_backlogged(route);
	return !to->saved;
}

bool stores_finish_loading(gale_task *task)
{
	const gale_state_hooks *hooks = &task->stores->hooks;
	if (hooks->loaded && !hooks->loaded(task))
		return gale_abort(task, "could not take over its state");
	gale_wake(task);
	return true;
}

// A ring is left over half full, because its producer then fills each batch before it sends it.
bool stores_buffer_input(gale_task *task)
{
	task->hurried = task->component->live;
	for (unsigned i = 0; task->hurried && i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		while ((task->frozen || edge->held) && edge_fullness(edge) > 0.75) {
			if (!merge_may_read_ahead(task))
				return false;
			if (!edge_read_ahead(edge))
				break;
		}
	}
	return true;
}

bool gale_takes_checkpoints(const gale_task *task)
{
	return task->engine->barriers;
}

bool gale_is_restored(const gale_task *task)
{
	return task->stores->restored;
}

bool gale_is_rebalancing(const gale_task *task)
{
	return task->stores->stage >= STORES_LOADING;
}

bool gale_is_saved(const gale_task *task)
{
	return task->stores->saved_last;
}

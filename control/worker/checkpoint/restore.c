// SPDX-License-Identifier: BSD-3-Clause
// Matches a checkpoint's sections with the topology's stores by name, converts their rows to the
// stores' layouts, and routes them to the tasks.
#include "control/worker/checkpoint/restore.h"

#include <sys/param.h>

#include "dataplane/base/log.h"
#include "dataplane/graph/node.h"
#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/pack.h"

enum { ROWS_A_LOAD = 256 };

#define FOR_EACH_SECTION(section, restore)                                                         \
	for (const struct checkpoint_file *file_ = (restore)->files;                               \
	     file_ && file_ != (restore)->files + (restore)->file_count; file_++)                  \
		for (const struct checkpoint_section *section = file_->sections;                   \
		     section && section != file_->sections + file_->section_count; section++)

// A component is forgotten together with its stages, which are named NAME.STAGE.
static bool is_forgotten(const struct restore *restore, const char *component)
{
	for (size_t i = 0; i < restore->forgotten.count; i++) {
		const char *name = restore->forgotten.items[i];
		const size_t length = strlen(name);
		if (strncmp(name, component, length) == 0 &&
		    (!component[length] || component[length] == '.'))
			return true;
	}
	return false;
}

static bool is_of(const struct restore *restore, const struct checkpoint_section *section,
		  const struct component *component)
{
	component = &state_keeper_of(component)->component;
	return strcmp(section->component, component->name) == 0 &&
	       strcmp(section->type, component->type->name) == 0 &&
	       !is_forgotten(restore, component->name);
}

static bool is_restored(const struct restore *restore, const struct component *component)
{
	FOR_EACH_SECTION(section, restore)
		if (is_of(restore, section, component))
			return true;
	return false;
}

bool restore_announce(const struct restore *restore)
{
	const struct engine *engine = restore->engine;
	bool all = true;
	for (unsigned c = 0; c < engine->graph->component_count; c++) {
		const struct component *component = engine->graph->components[c];

		const bool found = is_restored(restore, component);
		const bool is_new =
			!found && restore->file_count && !is_forgotten(restore, component->name);
		all &= found || component == engine->graph->acker;
		for (unsigned i = 0; i < component->tasks.count; i++) {
			const gale_task *task = component_task(engine, component, i);
			if (!task->remote) {
				task->stores->restored = found;
				task->stores->is_new = is_new;
				task->stores->had_ended = found && keeps_own_state(component);
			}
		}
	}
	return all;
}

GALE_PRINTF(3, 4)
static bool refuse(const struct restore *restore, const char *component, const char *format, ...)
{
	GALE_AUTO_FREE char *cause = FORMAT_ARGUMENTS(format);
	engine_fail(
		restore->engine,
		gale_sprintf("%s: the state in %s does not fit: %s. Undo that, or start it afresh "
			     "with --forget %s",
			     component, restore->folder, cause, component));
	engine_halt(restore->engine);
	return false;
}

// The engine's own stores matter only if they have rows.
static bool matters(const struct checkpoint_section *section)
{
	return section->meaning && (!section->of_engine || section->frame_count);
}

// The length of what two meanings have in common, in whole clauses. Those end in semicolons.
static size_t common_clauses(const char *one, const char *other)
{
	size_t common = 0;
	for (size_t i = 0; one[i] && one[i] == other[i]; i++)
		if (i && one[i - 1] == ';')
			common = i + 1;
	return common;
}

// A meaning can list dozens of results, so the message leaves out those that both end with.
static bool refuse_meaning(const struct restore *restore, const char *component, const char *old,
			   const char *new)
{
	GALE_AUTO_FREE char *was = gale_strdup(old), *is = gale_strdup(new);
	for (char *a, *b; (a = strrchr(was, ';')) && (b = strrchr(is, ';')) && !strcmp(a, b);)
		*a = *b = '\0';
	const size_t common = common_clauses(was, is);
	return refuse(restore, component, "it kept \"%s\", and now keeps \"%s\"", was + common,
		      is + common);
}

static bool check_section(const struct restore *restore, const struct checkpoint_section *section)
{
	const char *name = section->component;
	const struct component *component = graph_find(restore->engine->graph, name);
	if (!matters(section) || is_forgotten(restore, name))
		return true;
	if (!component)
		return refuse(restore, name, "the topology no longer has this component");
	if (!is_of(restore, section, component))
		return refuse(restore, name, "its type was %s, and is now %s", section->type,
			      component->type->name);
	const gale_task *task = first_local_task(restore->engine, component);
	const struct task_store *store = task ? stores_find(task, section->store) : NULL;
	if (task &&
	    (!store || !store->spec.meaning || strcmp(store->spec.meaning, section->meaning) != 0))
		return refuse_meaning(restore, name, section->meaning,
				      store && store->spec.meaning ? store->spec.meaning
								   : "nothing of the kind");
	return true;
}

// One store of a component, while its sections are loaded.
struct restore_loader {
	const struct restore *restore;
	const struct component *component;
	unsigned number; // among each task's stores
	const struct task_store *store; // that of the first local task
	struct load_target {
		char *rows; // that wait to be loaded together
		unsigned count;
	} * targets; // by task index

	// From the current section's layout to the store's.
	struct span *spans;
	unsigned span_count;
	uint32_t *views;
	unsigned view_count;
	bool same_layout;
};

static bool plan_conversion(struct restore_loader *loader, const struct checkpoint_section *section)
{
	const gale_store *spec = &loader->store->spec;
	const char *name = loader->component->name;
	if (spec->version != section->version || spec->opaque_size != section->opaque_size)
		return refuse(loader->restore, name, "its store \"%s\" has another format now",
			      spec->name);
	loader->span_count = loader->view_count = 0;
	GALE_APPEND(loader->spans, loader->span_count, (struct span){ 0, 0, spec->opaque_size });
	loader->same_layout = spec->schema.size == section->schema.size;
	for (uint32_t i = 0; i < spec->schema.count; i++) {
		const gale_field *field = &spec->schema.fields[i];
		const gale_field *saved = gale_schema_find(&section->schema, field->name);
		// An edit can make a mark or the time behind matter that no row had before.
		if (field->unused || (!saved && field->role >= GALE_ROLE_BEHIND &&
				      field->role != GALE_ROLE_RAISED)) {
			loader->same_layout &= field->unused;
			continue;
		}
		if (!saved || saved->kind != field->kind)
			return refuse(loader->restore, name,
				      "it needs \"%s\" as %s, which was not saved", field->name,
				      gale_kind_name(field->kind));
		loader->same_layout &= saved->offset == field->offset;
		GALE_APPEND(
			loader->spans, loader->span_count,
			(struct span){ saved->offset, field->offset, gale_kind_size(field->kind) });
	}
	for (uint32_t i = 0; i < section->schema.count; i++)
		if (gale_kind_is_view(section->schema.fields[i].kind))
			GALE_APPEND(loader->views, loader->view_count,
				    section->schema.fields[i].offset);
	return true;
}

static bool load_rows(const struct restore_loader *loader, unsigned index, const char *rows,
		      unsigned count)
{
	gale_task *task = component_task(loader->restore->engine, loader->component, index);
	if (task->remote || !count)
		return true;
	const gale_store *spec = &task->stores->list[loader->number]->spec;
	crash_thread_task = task;
	task->began = gale_clock();
	task->current_rows = count;
	const bool loaded = spec->load(task, rows, count, spec->argument);
	task->current_rows = 0;
	if (task->scratch.used)
		arena_reset(&task->scratch);
	return loaded || gale_abort(task, "could not take over its state");
}

static bool load_target(const struct restore_loader *loader, unsigned index)
{
	struct load_target *target = &loader->targets[index];
	const unsigned count = target->count;
	target->count = 0;
	return load_rows(loader, index, target->rows, count);
}

// Rows are collected for each owner, because a table is quick only when it is given many keys.
static bool route_by_key(const struct restore_loader *loader, const char *rows, unsigned count)
{
	const size_t size = loader->store->spec.schema.size;
	for (const char *row = rows; count--; row += size) {
		const unsigned index =
			store_owner_of(loader->store, row, loader->component->tasks.count);
		struct load_target *target = &loader->targets[index];
		target->rows = target->rows ?: alloc_lines(ROWS_A_LOAD * size + GALE_VIEW_PADDING);
		memcpy(target->rows + target->count * size, row, size);
		if (++target->count == ROWS_A_LOAD && !load_target(loader, index))
			return false;
	}
	return true;
}

static bool route(const struct restore_loader *loader, const struct checkpoint_section *section,
		  const char *rows, unsigned count)
{
	const unsigned tasks = loader->component->tasks.count;
	const gale_store_routing routing = loader->store->spec.routing;
	if (routing == GALE_TO_ALL) {
		for (unsigned i = 0; i < tasks; i++)
			if (!load_rows(loader, i, rows, count))
				return false;
		return true;
	}
	if (routing == GALE_TO_ANY || section->pinned || tasks == 1)
		return load_rows(loader, section->task % tasks, rows, count);
	return route_by_key(loader, rows, count);
}

static bool load_frames(const struct restore_loader *loader,
			const struct checkpoint_section *section)
{
	const size_t from = section->schema.size, to = loader->store->spec.schema.size;
	const struct packed_layout layout = { from, loader->views, loader->view_count };
	GALE_AUTO_FREE char *saved = alloc_lines(GALE_BATCH_MAX * from + GALE_VIEW_PADDING);
	GALE_AUTO_FREE char *converted = alloc_lines(GALE_BATCH_MAX * to + GALE_VIEW_PADDING);
	for (size_t f = 0; f < section->frame_count; f++) {
		const struct checkpoint_frame *frame = section->frames[f];
		const size_t size = frame->rows * from;
		const char *fault =
			unpack_views(layout, memcpy(saved, frame + 1, size), frame->rows,
				     (const char *)(frame + 1) + size, frame->size - size);
		if (fault)
			return refuse(loader->restore, section->component, "it has %s", fault);
		for (unsigned i = 0; !loader->same_layout && i < loader->span_count; i++) {
			const struct span span = loader->spans[i];
			gather_span(&(struct selection){ saved + span.from, .count = frame->rows },
				    from, converted + span.to, to, span.size);
		}
		if (!route(loader, section, loader->same_layout ? saved : converted, frame->rows))
			return false;
	}
	return true;
}

static bool load_section(struct restore_loader *loader, const struct checkpoint_section *section)
{
	const struct component *component = loader->component;
	if (!section->frame_count)
		return true;
	if (section->pinned && section->tasks != component->tasks.count)
		return refuse(
			loader->restore, component->name,
			"it had %u tasks and now has %u, and its table's keys are not the fields "
			"that it is grouped by",
			section->tasks, component->tasks.count);
	for (unsigned i = 0; section->pinned && i < component->tasks.count; i++) {
		const gale_task *task = component_task(loader->restore->engine, component, i);
		if (!task->remote)
			task->stores->list[loader->number]->pinned = true;
	}
	return plan_conversion(loader, section) && load_frames(loader, section);
}

static bool load_store(const struct restore *restore, const gale_task *first, unsigned number)
{
	const struct component *component = first->component;
	struct restore_loader loader = { restore, component, number, first->stores->list[number],
					 gale_alloc(component->tasks.count,
						    sizeof *loader.targets) };
	const gale_store *spec = &loader.store->spec;
	bool loaded = true, found = false;
	FOR_EACH_SECTION(section, restore) {
		if (loaded && is_of(restore, section, component) &&
		    strcmp(section->store, spec->name) == 0) {
			found = true;
			loaded = load_section(&loader, section);
		}
	}
	for (unsigned i = 0; i < component->tasks.count; i++) {
		loaded = loaded && load_target(&loader, i);
		free(loader.targets[i].rows);
	}
	free(loader.targets);
	free(loader.spans);
	free(loader.views);
	if (loaded && !found && spec->meaning && !loader.store->of_engine)
		return refuse(restore, component->name,
			      "it now keeps \"%s\" too, which were not saved", spec->name);
	return loaded;
}

// A first stage gets only what the engine knows of time. Its rows go to its owner.
static bool load_stage(const struct restore *restore, const gale_task *first)
{
	for (unsigned i = 0; i < first->stores->count; i++) {
		const struct task_store *store = first->stores->list[i];
		if (store->of_engine && store->spec.routing == GALE_TO_ALL &&
		    !load_store(restore, first, i))
			return false;
	}
	return true;
}

static bool load_component(const struct restore *restore, const gale_task *first)
{
	if (!keeps_own_state(first->component))
		return load_stage(restore, first);
	for (unsigned i = 0; i < first->stores->count; i++)
		if (!load_store(restore, first, i))
			return false;
	for (unsigned i = 0; i < first->peers.count; i++) {
		gale_task *task = component_task(restore->engine, first->component, i);
		if (task->remote)
			continue;
		crash_thread_task = task;
		waiting_rows_queue(task);
		if (!stores_finish_loading(task))
			return false;
	}
	return true;
}

// How far the components that set its event time had got, or INT64_MIN. Sources come first in the
// graph, so one pass back from the component finds them.
static int64_t missed_until(const struct restore *restore, const struct component *component)
{
	const struct graph *graph = restore->engine->graph;
	GALE_AUTO_FREE bool *upstream = gale_alloc(graph->component_count, sizeof *upstream);
	int64_t until = INT64_MIN;
	upstream[component->index] = true;
	for (unsigned c = component->index + 1; c-- > 0;) {
		const struct component *other = graph->components[c];
		for (unsigned i = 0; upstream[c] && !other->sets_time && i < other->input_count;
		     i++)
			upstream[other->inputs[i]->source->index] = true;
		FOR_EACH_SECTION(section, restore)
			if (upstream[c] && section->frame_count && is_of(restore, section, other))
				until = MAX(until,
					    time_stores_seen_until(section->store, &section->schema,
								   section->frames[0] + 1));
	}
	return until;
}

// A component that starts afresh has missed what its sources read before, so its first windows are
// partial.
static void start_afresh(const struct restore *restore, const gale_task *first)
{
	const struct component *component = first->component;
	if (stores_have_meaning(first) && !node_of(component)->owner)
		log_message("%s starts afresh, without %s the checkpoint in %s", component->name,
			    is_spout(component) ? "the position that it had at"
						: "the input that came before",
			    restore->folder);
	const struct gap gap = { GALE_GAP_UNSEEN, INT64_MIN, missed_until(restore, component) };
	for (unsigned i = 0; gap.to != INT64_MIN && i < component->tasks.count; i++)
		if (!component_task(restore->engine, component, i)->remote)
			timeline_record(component_task(restore->engine, component, i), gap);
}

bool restore_check(const struct restore *restore)
{
	FOR_EACH_SECTION(section, restore)
		if (!check_section(restore, section))
			return false;
	return true;
}

static void warn_of_unknown_names(const struct restore *restore)
{
	for (size_t i = 0; i < restore->forgotten.count; i++) {
		const char *name = restore->forgotten.items[i];
		bool known = graph_find(restore->engine->graph, name);
		FOR_EACH_SECTION(section, restore)
			known |= strcmp(section->component, name) == 0;
		if (!known)
			log_message("cannot forget %s: neither the topology nor the state in %s "
				    "has such a component",
				    name, restore->folder);
	}
}

bool restore_load(const struct restore *restore)
{
	const struct engine *engine = restore->engine;
	warn_of_unknown_names(restore);
	if (!restore_check(restore))
		return false;
	for (unsigned c = 0; restore->file_count && c < engine->graph->component_count; c++) {
		const struct component *component = engine->graph->components[c];
		const gale_task *first = first_local_task(engine, component);
		if (!first || component == engine->graph->acker)
			continue;
		if (!first->stores->restored)
			start_afresh(restore, first);
		else if (!load_component(restore, first))
			return false;
	}
	return true;
}

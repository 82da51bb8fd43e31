// SPDX-License-Identifier: BSD-3-Clause
// A saved row is the value, then the key. The key is taken to begin with the fields that the bolt
// is grouped by, laid out as in a struct, and the first keys that the bolt adds show whether it
// does.
#include "dataplane/state/table_store.h"

#include <inttypes.h>
#include <sys/param.h>

#include <gale/buffer.h>

#include "dataplane/base/thread.h"
#include "dataplane/runtime/stores/stores.h"

enum { CHECKED_CALLS = 16, ENTRIES_A_STEP = 256 };

struct table_store {
	gale_task *task;
	struct task_store *store;
	gale_table *table; // NULL once the bolt has freed it, until it makes another
	uint32_t key_size, value_size, key_offset;
	gale_table_cursor cursor;
};

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct table_store *kept = argument;
	const bool texts = kept->key_size == GALE_TEXT_KEY;
	for (unsigned room; kept->table;) {
		char *row = gale_out_rows(out, &room);
		void *values[ENTRIES_A_STEP];
		room = MIN(room, ENTRIES_A_STEP);
		const unsigned count = gale_table_walk(kept->table, &kept->cursor, values, room);
		for (unsigned i = 0; i < count; i++, row += out->row_size) {
			memcpy(row, values[i], out->row_size);
			if (texts)
				*(gale_text *)(row + kept->key_offset) =
					gale_table_text(kept->table, values[i]);
		}
		gale_out_commit(out, GALE_UNANCHORED, count);
		if (count < room)
			break;
		if (gale_out_blocked(out) || gale_should_yield(task))
			return GALE_BUSY;
	}
	kept->cursor = (gale_table_cursor){ 0 };
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	const struct table_store *kept = argument;
	const size_t size = kept->store->spec.schema.size, before = gale_table_count(kept->table);
	void *values[GALE_BATCH_MAX];
	if (!gale_table_add(kept->table, (const char *)rows + kept->key_offset, size, count,
			    values))
		return gale_abort_over_budget(task, "its saved keys do not fit");
	if (gale_table_count(kept->table) != before + count)
		return gale_abort(task, "several of its tasks had the same key in a table, so it "
					"needs as many tasks as before; set its parallelism");
	for (unsigned i = 0; i < count; i++)
		memcpy(values[i], (const char *)rows + i * size, kept->value_size);
	return true;
}

static void release(void *argument)
{
	struct table_store *kept = argument;
	if (kept->table)
		*table_link_of(kept->table) = (struct table_link){ 0 };
	free(kept);
}

// Describes the key's fields. Returns false if the table's keys cannot begin with them.
static bool lay_out_key(const struct table_store *kept, const struct subscription *input,
			gale_store *spec, gale_field *fields)
{
	const gale_list names = input->link.fields;
	uint32_t offset = 0;
	for (size_t i = 0; i < names.count; i++) {
		const gale_field *field = gale_schema_find(&input->delivered, names.items[i]);
		if (!field || gale_kind_is_view(field->kind) != (kept->key_size == GALE_TEXT_KEY))
			return false;
		const size_t size = gale_kind_size(field->kind);
		offset = round_up(offset,
				  field->kind == GALE_IP || field->kind == GALE_MAC ? 1 : size);
		fields[i] = (gale_field){ field->name, field->kind, kept->key_offset + offset };
		offset += size;
	}
	if (offset > (kept->key_size ?: sizeof(gale_text)))
		return false;
	spec->schema.count = names.count;
	spec->key = names;
	return true;
}

static void describe_rows(const struct table_store *kept, gale_store *spec, gale_field *fields,
			  bool *pinned)
{
	const struct component *component = kept->task->component;
	bool by_fields = component->input_count, global = component->input_count, shuffled = true;
	for (unsigned i = 0; i < component->input_count; i++) {
		const enum grouping grouping = component->inputs[i]->grouping;
		by_fields &= grouping == GROUPING_FIELDS;
		global &= grouping == GROUPING_GLOBAL;
		shuffled &= grouping <= GROUPING_NONE;
	}
	const bool keyed = by_fields && lay_out_key(kept, component->inputs[0], spec, fields);
	spec->routing = keyed || global ? GALE_TO_OWNER : GALE_TO_ANY;
	*pinned = !keyed && !global && !shuffled;
	if (!keyed && kept->key_size == GALE_TEXT_KEY) {
		fields[0] = (gale_field){ "key", GALE_TEXT, kept->key_offset };
		spec->schema.count = 1;
	}
}

static void attach(struct table_store *kept, gale_table *table)
{
	struct table_link *link = table_link_of(table);
	kept->table = table;
	link->store = kept;
	link->checks = kept->store->spec.key.count ? CHECKED_CALLS : 0;
}

static struct task_store *keep(gale_task *task, const char *name, const char *meaning,
			       gale_table *table)
{
	const struct table_link *link = table_link_of(table);
	struct table_store *kept = gale_alloc(1, sizeof *kept);
	if (link->store)
		table_store_vacate(link->store);
	*kept = (struct table_store){ task, .key_size = link->key_size,
				      .value_size = link->value_size,
				      .key_offset = round_up(link->value_size, sizeof(uint64_t)) };
	const uint32_t size =
		kept->key_offset + round_up(kept->key_size ?: sizeof(gale_text), sizeof(uint64_t));
	gale_field fields[GALE_MAX_FIELDS];
	gale_store spec = { name,         meaning,      { fields, 0, size }, .opaque_size = size,
			    .save = save, .load = load, .argument = kept };
	bool pinned;
	describe_rows(kept, &spec, fields, &pinned);
	kept->store = stores_add(task, spec);
	kept->store->pinned = pinned;
	kept->store->release = release;
	attach(kept, table);
	return kept->store;
}

void gale_keep_table(gale_task *task, const char *name, const char *meaning, gale_table *table)
{
	gale_keep_nothing(task);
	if (task->opening)
		keep(task, name, meaning, table);
}

// Nothing is known of what a bolt's options mean, so a change to any of them counts.
static char *meaning_of(const gale_task *task, const struct table_link *link)
{
	const struct component *component = task->component;
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_buffer_printf(&text, "a table with keys of ");
	if (link->key_size == GALE_TEXT_KEY)
		gale_buffer_printf(&text, "text");
	else
		gale_buffer_printf(&text, "%u bytes", link->key_size);
	gale_buffer_printf(&text, " and values of %u bytes", link->value_size);
	const gale_list key = component->inputs[0]->link.fields;
	for (size_t i = 0; i < key.count; i++)
		gale_buffer_printf(&text, "%s%s", i ? "," : ", by ", key.items[i]);
	if (component->options_hash)
		gale_buffer_printf(&text, ", options %016" PRIx64, component->options_hash);
	return gale_strdup(gale_buffer_string(&text));
}

// A bolt may empty a table by making it anew.
static bool refill(gale_task *task, gale_table *table)
{
	const struct table_link *link = table_link_of(table);
	for (unsigned i = 0; i < task->stores->count; i++) {
		struct table_store *kept = task->stores->list[i]->spec.argument;
		if (task->stores->list[i]->implicit && !kept->table &&
		    kept->key_size == link->key_size && kept->value_size == link->value_size) {
			attach(kept, table);
			return true;
		}
	}
	return false;
}

void table_store_adopt(gale_task *task, gale_table *table)
{
	if (!task || !task->component->input_count || task->stores->named ||
	    !(thread_is_lcore ? task->in_callback : task->opening) || refill(task, table))
		return;
	if (task->opening) {
		GALE_AUTO_FREE char *name = gale_sprintf("table %u", task->stores->count + 1);
		GALE_AUTO_FREE char *meaning = meaning_of(task, table_link_of(table));
		keep(task, name, meaning, table)->implicit = true;
		return;
	}
	task->stores->has_stray_table = true;
	if (gale_takes_checkpoints(task) && !gale_is_saved(task))
		gale_abort(task,
			   "made a table after prepare, which a checkpoint would miss; it needs "
			   "a store (gale/state.h)");
}

void table_store_vacate(struct table_store *store)
{
	table_link_of(store->table)->store = NULL;
	table_link_of(store->table)->checks = 0;
	store->table = NULL;
}

void table_store_check(struct table_store *kept, const void *key)
{
	const gale_task *task = kept->task;
	if (!task->current_rows || !task->current_edge)
		return;
	table_link_of(kept->table)->checks--;
	const struct subscription *input = task->current_edge->subscription;
	const gale_list names = input->link.fields;
	gale_field fields[names.count];
	for (size_t i = 0; i < names.count; i++) {
		const gale_field *field = gale_schema_find(&input->delivered, names.items[i]);
		if (!field) {
			kept->store->pinned = true;
			return;
		}
		fields[i] = *field;
	}
	// Equal hashes are what matters, and they allow for a symmetric key that has been swapped.
	const unsigned hash =
		store_owner_of(kept->store, (const char *)key - kept->key_offset, UINT32_MAX);
	for (size_t i = 0; i < task->current_rows; i++)
		if (grouping_target(fields, names.count, input->symmetric,
				    task->current_input + i * input->delivered.size,
				    UINT32_MAX) == hash)
			return;
	kept->store->pinned = true;
}

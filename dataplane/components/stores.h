// SPDX-License-Identifier: BSD-3-Clause
// Helpers for components that describe their state as stores (gale/state.h).
#pragma once

#include <gale/declare.h>
#include <gale/memory.h>
#include <gale/state.h>
#include <gale/task.h>

// Returns the schema of rows that have `prefix` bytes, a multiple of 8, before a row of `schema`.
// Release its fields with free().
static inline gale_schema store_schema_after(uint32_t prefix, const gale_schema *schema)
{
	gale_field *fields = gale_alloc(schema->count + 1, sizeof(*fields));
	for (uint32_t i = 0; i < schema->count; i++) {
		fields[i] = schema->fields[i];
		fields[i].offset += prefix;
	}
	return (gale_schema){ fields, schema->count, prefix + schema->size };
}

// Keeps one struct of each task, such as its watermark, and gives them all to every new task.
static inline void store_keep_progress(gale_task *task, uint32_t size, uint32_t version,
				       __typeof__(((gale_store *)0)->save) save,
				       __typeof__(((gale_store *)0)->load) load)
{
	gale_keep(task, (gale_store){ "progress", .schema = { .size = size }, .opaque_size = size,
				      .version = version, .routing = GALE_TO_ALL, .save = save,
				      .load = load });
}

// Combines the watermarks that tasks have saved. In a checkpoint, one that merges its senders may
// be behind its peers, and the rows that wait for it must not turn late. `loaded` begins as false.
static inline int64_t store_least_watermark(int64_t so_far, int64_t saved, bool *loaded)
{
	const int64_t least = *loaded && so_far < saved ? so_far : saved;
	*loaded = true;
	return least;
}

// Lists fields for a store's meaning, as in "src, dst".
static inline const char *store_list_fields(gale_node *node, gale_list names)
{
	const char *text = names.count ? names.items[0] : "nothing";
	for (size_t i = 1; i < names.count; i++)
		text = gale_node_sprintf(node, "%s, %s", text, names.items[i]);
	return text;
}

// A store's `save` asks this after each step.
static inline bool store_should_pause(const gale_task *task, const gale_out *out)
{
	return gale_out_blocked(out) || gale_should_yield(task);
}

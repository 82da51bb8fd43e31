// SPDX-License-Identifier: BSD-3-Clause
// Copies rows on an lcore, and hands them to the observer.
#include "dataplane/runtime/tap.h"

#include <sys/param.h>

#include <gale/raised.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stream.h"

enum { RAISED_BYTES = 128 << 10 };

void taps_init(struct engine *engine)
{
	const struct graph *graph = engine->graph;
	engine->taps = gale_alloc(graph->component_count, sizeof(*engine->taps));
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		engine->taps[i] = alloc_lines(component->output_count * sizeof(struct tap));
		for (unsigned stream = 0; stream < component->output_count; stream++)
			engine->taps[i][stream].schema = &component->outputs[stream].schema;
	}
}

void taps_destroy(struct engine *engine)
{
	for (unsigned i = 0; i < engine->graph->component_count; i++) {
		for (unsigned s = 0; s < engine->graph->components[i]->output_count; s++) {
			for (struct tap_batch *batch = engine->taps[i][s].newest, *next; batch;
			     batch = next) {
				next = batch->next;
				free(batch);
			}
		}
		free(engine->taps[i]);
	}
	free(engine->taps);
}

struct tap *tap_of(const struct engine *engine, const struct component *component,
		   const struct output *output)
{
	static struct tap closed;
	for (unsigned i = 0; component && i < component->output_count; i++)
		if (output == &component->outputs[i])
			return &engine->taps[component->index][i];
	return &closed;
}

// Copies rows until they take `limit` bytes or more.
static struct tap_batch *copy_rows(const gale_schema *schema, const char *rows, unsigned count,
				   size_t limit)
{
	uint32_t views[GALE_MAX_FIELDS];
	unsigned view_count = 0, taken = 0;
	for (uint32_t i = 0; i < schema->count && view_count < GALE_COUNT(views); i++)
		if (gale_kind_is_view(schema->fields[i].kind) && !schema->fields[i].unused)
			views[view_count++] = schema->fields[i].offset;

	size_t bytes = sizeof(struct tap_batch);
	for (const char *row = rows; taken < count && (bytes < limit || !taken); taken++) {
		for (unsigned v = 0; v < view_count; v++)
			bytes += MIN(((const gale_text *)(row + views[v]))->size, TAP_VIEW_MAX);
		bytes += schema->size;
		row += schema->size;
	}

	struct tap_batch *batch = gale_resize(NULL, 1, bytes + GALE_VIEW_PADDING);
	*batch = (struct tap_batch){ .bytes = bytes + GALE_VIEW_PADDING, .count = taken };
	char *end = mempcpy(batch->rows, rows, (size_t)taken * schema->size);
	for (size_t i = 0; i < taken; i++) {
		for (unsigned v = 0; v < view_count; v++) {
			gale_text *view = (gale_text *)(batch->rows + i * schema->size + views[v]);
			const size_t size = MIN(view->size, TAP_VIEW_MAX);
			batch->cut |= size < view->size;
			*view = (gale_text){ size ? memcpy(end, view->data, size) : end, size };
			end += size;
		}
	}
	return batch;
}

void tap_rows(struct tap *tap, const char *rows, unsigned count)
{
	const int64_t credit = atomic_load_explicit(&tap->credit, memory_order_relaxed);
	struct tap_batch *batch = copy_rows(tap->schema, rows, count, MAX(credit, 0));
	const int64_t cost = (int64_t)batch->bytes;
	batch->spent_credit =
		atomic_fetch_sub_explicit(&tap->credit, cost, memory_order_relaxed) <= cost ||
		batch->count < count;
	batch->next = atomic_load_explicit(&tap->newest, memory_order_relaxed);
	while (!atomic_compare_exchange_weak_explicit(&tap->newest, &batch->next, batch,
						      memory_order_release, memory_order_relaxed))
		;
}

struct tap_batch *tap_take(struct tap *tap)
{
	if (!atomic_load_explicit(&tap->newest, memory_order_relaxed))
		return NULL;
	struct tap_batch *oldest = NULL;
	struct tap_batch *batch =
		atomic_exchange_explicit(&tap->newest, NULL, memory_order_acquire);
	while (batch) {
		struct tap_batch *older = batch->next;
		batch->next = oldest;
		oldest = batch;
		batch = older;
	}
	return oldest;
}

// Raised alerts are kept with the task's first stream. Whoever exchanges the pointer out owns them.
void gale_show_raised(gale_task *task, const gale_schema *schema, const void *rows, unsigned count,
		      uint64_t total)
{
	struct tap_raised *raised =
		gale_alloc(1, sizeof(*raised) + schema->count * sizeof(gale_field));
	memcpy(raised->fields, schema->fields, schema->count * sizeof(gale_field));
	raised->schema = (gale_schema){ raised->fields, schema->count, schema->size };
	raised->total = total;
	raised->batch = copy_rows(schema, count ? rows : "", count, RAISED_BYTES);
	tap_raised_free(atomic_exchange(&task->streams[0].raised, raised));
}

struct tap_raised *tap_borrow_raised(gale_task *task)
{
	return atomic_exchange(&task->streams[0].raised, NULL);
}

void tap_return_raised(gale_task *task, struct tap_raised *raised)
{
	struct tap_raised *none = NULL;
	if (!atomic_compare_exchange_strong(&task->streams[0].raised, &none, raised))
		tap_raised_free(raised); // the task has shown newer ones meanwhile
}

void tap_raised_free(struct tap_raised *raised)
{
	if (raised)
		free(raised->batch);
	free(raised);
}

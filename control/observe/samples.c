// SPDX-License-Identifier: BSD-3-Clause
// Gives the taps their credit, and keeps what they have copied.
#include "control/observe/samples.h"

#include <gale/value.h>

#include "control/observe/fields.h"
#include "dataplane/runtime/budget.h"

// For each stream: what its tap may copy between two renewals, and how much of that is kept. What
// is kept counts against the budget, and is less while that is used up.
enum { CREDIT_BYTES = 64 << 10, KEPT_BYTES = 256 << 10, SCARCE_BYTES = CREDIT_BYTES };

#define WANTED_FOR (3 * GALE_SECOND)

bool component_is_sink(const struct graph *graph, const struct component *component)
{
	bool sink = component != graph->acker && !is_spout(component);
	for (unsigned i = 0; i < component->output_count; i++)
		sink &= !component->outputs[i].subscriber_count;
	return sink;
}

static void trim(struct engine *engine, struct stream_sample *sample, size_t bytes)
{
	while (sample->oldest && sample->bytes > bytes && (sample->oldest->next || !bytes)) {
		struct tap_batch *batch = sample->oldest;
		sample->oldest = batch->next;
		sample->bytes -= batch->bytes;
		sample->first++;
		budget_remove_buffer(engine, batch->bytes);
		free(batch);
	}
}

static void collect(struct engine *engine, struct stream_sample *sample, struct tap *tap)
{
	struct tap_batch *batch = tap_take(tap);
	*(sample->oldest ? &sample->newest->next : &sample->oldest) = batch;
	for (; batch; batch = batch->next) {
		sample->newest = batch;
		sample->bytes += batch->bytes;
		sample->end++;
		budget_add_buffer(engine, batch->bytes);
	}
	trim(engine, sample, budget_is_exceeded(engine) ? SCARCE_BYTES : KEPT_BYTES);
}

void samples_renew(struct samples *samples)
{
	const struct graph *graph = samples->engine->graph;
	const int64_t now = gale_clock();
	pthread_mutex_lock(&samples->lock);
	for (unsigned i = 0; i < graph->component_count; i++) {
		for (unsigned stream = 0; stream < graph->components[i]->output_count; stream++) {
			struct stream_sample *sample = &samples->streams[i][stream];
			struct tap *tap = &samples->engine->taps[i][stream];
			const bool wanted = sample->is_result || now < sample->wanted_until;
			collect(samples->engine, sample, tap);
			tap_set_credit(tap, wanted ? CREDIT_BYTES : 0);
			if (!wanted)
				trim(samples->engine, sample, 0);
		}
	}
	pthread_mutex_unlock(&samples->lock);
}

const struct stream_sample *samples_read(struct samples *samples, const struct component *component,
					 unsigned stream)
{
	struct stream_sample *sample = &samples->streams[component->index][stream];
	struct tap *tap = &samples->engine->taps[component->index][stream];
	const int64_t now = gale_clock();
	collect(samples->engine, sample, tap);
	if (!sample->is_result && now >= sample->wanted_until)
		tap_set_credit(tap, CREDIT_BYTES);
	sample->wanted_until = now + WANTED_FOR;
	return sample;
}

void samples_init(struct samples *samples, struct engine *engine)
{
	const struct graph *graph = engine->graph;
	samples->engine = engine;
	pthread_mutex_init(&samples->lock, NULL);
	samples->streams = gale_alloc(graph->component_count, sizeof(*samples->streams));
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		samples->streams[i] =
			gale_alloc(component->output_count + 1, sizeof(struct stream_sample));
		if (!component_is_sink(graph, component))
			continue;
		for (unsigned k = 0; k < component->input_count; k++) {
			const struct subscription *input = component->inputs[k];
			samples->streams[input->source->index][input->stream].is_result = true;
		}
	}
	samples_renew(samples);
}

void samples_destroy(struct samples *samples)
{
	const struct graph *graph = samples->engine->graph;
	for (unsigned i = 0; i < graph->component_count; i++) {
		for (unsigned stream = 0; stream < graph->components[i]->output_count; stream++)
			trim(samples->engine, &samples->streams[i][stream], 0);
		free(samples->streams[i]);
	}
	free(samples->streams);
	pthread_mutex_destroy(&samples->lock);
}

json_t *samples_describe(const gale_schema *schema)
{
	json_t *fields = json_array();
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		if (field->unused)
			continue;
		json_array_append_new(
			fields,
			json_pack("{so ss so* sO* sO* so*}", "name", lenient_string(field->name),
				  "kind", gale_kind_name(field->kind), "role",
				  field->role ? json_integer(field->role) : NULL, "mark",
				  gale_field_is_mark(field) ? json_true() : NULL, "duration",
				  field->meaning == GALE_DURATION ? json_true() : NULL, "meaning",
				  field->meaning ? json_integer(field->meaning) : NULL));
	}
	return fields;
}

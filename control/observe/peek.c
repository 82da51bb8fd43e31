// SPDX-License-Identifier: BSD-3-Clause
// Answers the verb `peek`.
#include "control/observe/peek.h"

#include <sys/param.h>

#include <gale/value.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"

struct peeked {
	const struct component *component;
	unsigned stream;
};

static json_t *refuse_component(const struct graph *graph, const char *name)
{
	gale_speller speller = { .typed = name };
	for (unsigned i = 0; i < graph->component_count; i++)
		if (graph->components[i] != graph->acker)
			gale_speller_offer(&speller, graph->components[i]->name);
	return reply_refusal("%s has no component \"%s\"%s", graph->name, name,
			     gale_speller_advice(&speller));
}

// A sink emits nothing, so it stands for the stream that it reads.
static json_t *choose_input(const struct component *sink, struct peeked *peeked)
{
	if (sink->input_count == 1) {
		*peeked = (struct peeked){ sink->inputs[0]->source, sink->inputs[0]->stream };
		return NULL;
	}
	gale_speller speller = { .typed = "" };
	for (unsigned i = 0; i < sink->input_count; i++)
		gale_speller_offer(&speller, sink->inputs[i]->source->name);
	return reply_refusal("%s emits no rows, so peek at one of its inputs%s", sink->name,
			     speller.known);
}

// Returns NULL, or a refusal.
static json_t *choose_stream(const struct graph *graph, const json_t *request,
			     struct peeked *peeked)
{
	const char *name = text_at(request, "component"), *stream = text_at(request, "stream");
	const struct component *component = graph_find(graph, name);
	if (!component || component == graph->acker)
		return refuse_component(graph, name);
	if (!*stream && component_is_sink(graph, component))
		return choose_input(component, peeked);

	gale_speller speller = { .typed = stream };
	for (unsigned i = 0; i < component->output_count; i++) {
		const struct output *output = &component->outputs[i];
		*peeked = (struct peeked){ component, i };
		if (*stream ? strcmp(output->name, stream) == 0 : output->subscriber_count > 0)
			return NULL;
		gale_speller_offer(&speller, output->name);
	}
	return *stream ? reply_refusal("%s has no stream \"%s\"%s", name, stream,
				       gale_speller_advice(&speller))
		       : reply_failure("nothing reads from %s, so its rows are not made", name);
}

static json_t *row_in_hex(const gale_schema *schema, const char *row, gale_buffer *hex)
{
	hex->size = 0;
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		if (field->unused)
			continue;
		gale_bytes bytes = { gale_field_in(row, field), gale_kind_size(field->kind) };
		if (gale_kind_is_view(field->kind)) {
			bytes = *(const gale_bytes *)bytes.data;
			const uint32_t size = bytes.size;
			gale_format_text(hex, GALE_BYTES,
					 &(gale_bytes){ (const uint8_t *)&size, sizeof(size) });
		}
		gale_format_text(hex, GALE_BYTES, &bytes);
	}
	return json_string_nocheck(gale_buffer_string(hex));
}

static json_t *unused_names(const gale_schema *schema)
{
	json_t *names = json_array();
	for (uint32_t i = 0; i < schema->count; i++)
		if (schema->fields[i].unused && !schema->fields[i].hidden)
			json_array_append_new(names, lenient_string(schema->fields[i].name));
	return names;
}

json_t *peek_handle(struct samples *samples, const json_t *request)
{
	const struct engine *engine = samples->engine;
	struct peeked peeked = { 0 };
	json_t *refusal = choose_stream(engine->graph, request, &peeked);
	if (refusal || !peeked.component)
		return refusal;
	const struct output *output = &peeked.component->outputs[peeked.stream];
	if (!output->subscriber_count)
		return reply_failure("nothing reads the stream %s of %s, so its rows are not made",
				     output->name, peeked.component->name);

	// A worker that has started again numbers its batches afresh.
	GALE_AUTO_FREE char *worker =
		gale_sprintf("%u.%u", engine->share.worker, engine->share.incarnation);
	const json_t *position = member(member(request, "after"), worker);
	const size_t wanted = integer_at(request, "count");
	json_t *rows = json_array();
	GALE_AUTO_BUFFER gale_buffer hex = { 0 };

	pthread_mutex_lock(&samples->lock);
	const struct stream_sample *sample = samples_read(samples, peeked.component, peeked.stream);
	const uint64_t end = sample->end;
	const uint64_t from = position ? (uint64_t)json_integer_value(position) : end;
	uint64_t number = sample->first;
	bool skips = from < number, cut = false, after_gap = false;
	for (const struct tap_batch *batch = sample->oldest;
	     batch && json_array_size(rows) < wanted; batch = batch->next) {
		if (number++ >= from) {
			for (size_t i = 0; i < batch->count && json_array_size(rows) < wanted; i++)
				json_array_append_new(
					rows,
					row_in_hex(&output->schema,
						   batch->rows + i * output->schema.size, &hex));
			skips |= after_gap;
			cut |= batch->cut;
		}
		after_gap = batch->spent_credit;
	}
	pthread_mutex_unlock(&samples->lock);

	return json_pack("{so so so so so sb sb s{sI}}", "component",
			 lenient_string(peeked.component->name), "stream",
			 lenient_string(output->name), "fields", samples_describe(&output->schema),
			 "unused", unused_names(&output->schema), "rows", rows, "skips", skips,
			 "cut", cut, "after", worker, (json_int_t)end);
}

// The rows alternate, so that a short sample is not all from one worker.
void peek_merge(json_t *reply, const json_t *other)
{
	json_t *rows = member(reply, "rows"), *row;
	size_t i;
	json_array_foreach(member(other, "rows"), i, row)
		json_array_insert(rows, MIN(2 * i, json_array_size(rows)), row);
	json_object_update(member(reply, "after"), member(other, "after"));
	if (json_is_true(member(other, "skips")))
		json_object_set(reply, "skips", json_true());
	if (json_is_true(member(other, "cut")))
		json_object_set(reply, "cut", json_true());
}

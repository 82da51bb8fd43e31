// SPDX-License-Identifier: BSD-3-Clause
// Lays out rows in two passes. The first goes from the sinks to the spouts, and marks the fields
// that are read. The second goes the other way, and assigns offsets and the copies of each edge.
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"

enum { ROW_ALIGNMENT = 8, HINTED_FIELDS = 12 };

static gale_field *own_fields(const gale_schema *schema)
{
	return (gale_field *)schema->fields;
}

const gale_field *schema_use(const gale_schema *schema, const char *name)
{
	const gale_field *field = gale_schema_find(schema, name);
	if (field)
		own_fields(schema)[field - schema->fields].unused = false;
	return field;
}

void schema_use_all(const gale_schema *schema)
{
	for (uint32_t i = 0; i < schema->count; i++)
		own_fields(schema)[i].unused &= schema->fields[i].hidden;
}

const char *schema_hint(gale_node *node, const gale_schema *schema, const char *typed)
{
	gale_speller speller = { .typed = typed };
	for (uint32_t i = 0; i < schema->count; i++)
		gale_speller_offer(&speller, schema->fields[i].name);
	const char *hint = topology_copy(node->topology, speller.hint);
	for (uint32_t i = 0; !speller.hint[0] && i < MIN(schema->count, HINTED_FIELDS + 1); i++)
		hint = gale_node_sprintf(node, "%s%s%s", hint, i ? ", " : "; there are ",
					 i < HINTED_FIELDS ? schema->fields[i].name : "...");
	return hint;
}

static void use_what_is_delivered(const struct subscription *subscription)
{
	const gale_schema *delivered = &subscription->delivered;
	for (uint32_t i = 0; i < delivered->count; i++)
		if (!delivered->fields[i].unused)
			schema_use(subscription->sent, delivered->fields[i].name);
	for (size_t i = 0; i < subscription->link.fields.count; i++)
		schema_use(subscription->sent, subscription->link.fields.items[i]);
	if (subscription->custom && !subscription->link.fields.count)
		schema_use_all(subscription->sent);
}

// Whether a later bolt reads this field of a stream or, with NULL, the stream at all.
static bool is_read(const struct output *output, const char *name)
{
	const gale_field *field = name ? gale_schema_find(&output->schema, name) : NULL;
	return name ? field && !field->unused : output->subscriber_count > 0;
}

// Marks what a node reads as used in its sources. Its own subscribers must have been visited.
static void pass_use_upstream(gale_node *node)
{
	struct component *component = &node->component;
	for (unsigned stream = 0; stream < component->output_count; stream++) {
		const struct output_plan *plan = &node->plans[stream];
		for (uint32_t i = 0; i < plan->inherited; i++)
			if (!plan->fields[i].unused)
				gale_use(node, NULL, plan->origins[i]);
		const struct output *output = &component->outputs[stream];
		for (const struct output_use *use = output->uses; use; use = use->next)
			if (is_read(output, use->output))
				gale_use(node, NULL, use->input);
		for (const struct output_copy *copy = plan->copies; copy; copy = copy->next)
			if (!gale_schema_find(&component->outputs[stream].schema, copy->name)
				     ->unused)
				gale_use_in(node, NULL, copy->input, copy->origin);
	}
	for (unsigned i = 0; i < component->input_count; i++) {
		use_what_is_delivered(component->inputs[i]);
		order_require(node, component->inputs[i]);
	}
	carry_use_upstream(node);
}

// Adds a range of bytes to copy, and merges it with the previous range if they are adjacent.
static void add_span(struct subscription *subscription, struct span span)
{
	struct span *spans = subscription->spans;
	if (subscription->span_count > 0) {
		struct span *last = &spans[subscription->span_count - 1];
		if (span.from == last->from + last->size && span.to == last->to + last->size) {
			last->size += span.size;
			return;
		}
	}
	spans[subscription->span_count++] = span;
}

// A column that shares its name with another input's mark would make that mark look like data.
static bool marks_agree(gale_node *node, const struct subscription *input)
{
	for (uint32_t i = 0; i < input->delivered.count; i++) {
		const gale_field *field = &input->delivered.fields[i];
		if (!field->unused && !field->role &&
		    gale_field_is_mark(gale_schema_find(input->sent, field->name)))
			return gale_refuse(node, "from",
					   "\"%s\" is a mark in %s, but a column in another input; "
					   "rename the column",
					   field->name, input->source->name);
	}
	return true;
}

static void plan_delivery(gale_node *node, struct subscription *subscription)
{
	const gale_schema *sent = subscription->sent, *delivered = &subscription->delivered;
	subscription->spans = gale_node_alloc(node, delivered->count + GALE_ROLE_COUNT,
					      sizeof *subscription->spans);
	subscription->views = gale_node_alloc(node, delivered->count, sizeof *subscription->views);
	subscription->same_layout = sent->size == delivered->size;
	for (uint32_t i = 0; i < delivered->count; i++) {
		const gale_field *field = &delivered->fields[i];
		if (field->unused)
			continue;
		const uint32_t from = gale_schema_find(sent, field->name)->offset;
		subscription->same_layout &= from == field->offset;
		add_span(subscription,
			 (struct span){ from, field->offset, gale_kind_size(field->kind) });
		if (gale_kind_is_view(field->kind))
			subscription->views[subscription->view_count++] = field->offset;
	}

	const gale_list key = subscription->link.fields;
	subscription->key = gale_node_alloc(node, key.count, sizeof *subscription->key);
	for (size_t i = 0; i < key.count; i++)
		subscription->key[i] = *gale_schema_find(sent, key.items[i]);
}

static void lay_out_inputs(gale_node *node)
{
	const struct component *component = &node->component;
	for (unsigned i = 0; i < component->input_count; i++) {
		struct subscription *subscription = component->inputs[i];
		gale_schema *delivered = &subscription->delivered;
		if (!component->type->input.size) {
			const gale_schema *model =
				component->inputs[component->traits & GALE_MIXED_INPUTS ? i : 0]
					->sent;
			for (gale_field *field = own_fields(delivered);
			     field < delivered->fields + delivered->count; field++)
				field->offset = gale_schema_find(model, field->name)->offset;
			delivered->size = model->size;
		}
		plan_delivery(node, subscription);
	}
}

// Aligns each field by its size, up to 8 bytes, so that even addresses load as whole words.
static uint32_t place_fields(gale_field *fields, uint32_t count, uint32_t end)
{
	for (gale_field *field = fields; field < fields + count; field++) {
		const size_t size = gale_kind_size(field->kind);
		field->offset = round_up(end, MIN(size & -size, (size_t)ROW_ALIGNMENT));
		end = field->offset + size;
	}
	return end;
}

static uint32_t end_of_use(const gale_schema *schema)
{
	uint32_t end = 0;
	for (uint32_t i = 0; i < schema->count; i++)
		if (!schema->fields[i].unused)
			end = MAX(end, schema->fields[i].offset +
					       gale_kind_size(schema->fields[i].kind));
	return end;
}

static bool lay_out_stream(gale_node *node, unsigned stream)
{
	struct output *output = &node->component.outputs[stream];
	const struct output_plan *plan = &node->plans[stream];
	gale_schema *schema = &output->written;
	*schema = output->schema;
	schema->count -= plan->carried;
	if (plan->layout != LAYOUT_STRUCT) {
		const gale_schema *input = gale_offered(node, 0);
		for (uint32_t i = 0; i < plan->inherited; i++)
			plan->fields[i].offset = gale_schema_find(input, plan->origins[i])->offset;
		schema->size = plan->layout == LAYOUT_PASSTHROUGH ? input->size : 0;
		if (plan->inherited < schema->count || !schema->size) {
			const uint32_t end =
				place_fields(plan->fields + plan->inherited,
					     schema->count - plan->inherited, schema->size);
			schema->size = round_up(end ?: 1, ROW_ALIGNMENT);
		}
	} else if (node->component.traits & GALE_TRIMMED) {
		schema->size = MIN(schema->size, round_up(end_of_use(schema) ?: 1, ROW_ALIGNMENT));
	}
	if (!schema->size || schema->size > GALE_MAX_ROW_SIZE || end_of_use(schema) > schema->size)
		return gale_refuse(node, NULL,
				   "its rows must hold their fields, in at most %d bytes",
				   GALE_MAX_ROW_SIZE);
	output->schema.size = schema->size;
	return true;
}

bool layout_topology(gale_topology *topology)
{
	const struct graph *graph = &topology->graph;
	for (unsigned i = graph->component_count; i--;)
		pass_use_upstream(node_of(graph->components[i]));
	for (unsigned i = 0; i < graph->component_count; i++) {
		gale_node *node = node_of(graph->components[i]);
		for (unsigned input = 0; input < node->component.input_count; input++)
			if (!marks_agree(node, node->component.inputs[input]))
				return false;
		lay_out_inputs(node);
		for (unsigned stream = 0; stream < node->component.output_count; stream++)
			if (!lay_out_stream(node, stream))
				return false;
		carry_lay_out(node);
	}
	return true;
}

// SPDX-License-Identifier: BSD-3-Clause
// Declares a node's output streams and their fields, and carries roles over from its input.
#include <gale/memory.h>
#include <gale/value.h>

#include "dataplane/graph/node.h"

static gale_kind kind_of_role(gale_role role)
{
	return role == GALE_ROLE_WINDOW || role == GALE_ROLE_NEXT ? GALE_TIME
	       : role == GALE_ROLE_BEHIND                         ? GALE_U64
	       : role == GALE_ROLE_ORIGIN                         ? GALE_TEXT
								  : GALE_BOOL;
}

// On a clash a user's column keeps its name, and the field with a role gets a leading underscore.
static const char *unused_name(gale_node *node, const gale_schema *schema, const char *name)
{
	while (gale_schema_find(schema, name))
		name = gale_node_sprintf(node, "_%s", name);
	return name;
}

static bool add_field(gale_node *node, unsigned stream, gale_field field)
{
	gale_schema *schema = &node->component.outputs[stream].schema;
	struct output_plan *plan = &node->plans[stream];
	if (!field.name || !field.name[0] || !gale_kind_size(field.kind))
		return gale_refuse(node, NULL, "an output field lacks a name or a kind");
	if (field.role == GALE_ROLE_DATA)
		field.role = GALE_NO_ROLE;
	if (!field.role && field.event_time && field.period > 0 && !field.hidden)
		field.role = GALE_ROLE_WINDOW;
	if (field.role >= GALE_ROLE_COUNT || (field.role && field.kind != kind_of_role(field.role)))
		return gale_refuse(node, NULL, "output field \"%s\" is not of its role's kind",
				   field.name);
	if (schema->count == GALE_MAX_FIELDS)
		return gale_refuse(node, NULL, "more than %d output fields", GALE_MAX_FIELDS);

	gale_field *clash = (gale_field *)gale_schema_find(schema, field.name);
	if (clash && clash->role == field.role)
		return gale_refuse(node, NULL, "two output fields are named \"%s\"", field.name);
	if (clash) {
		gale_field *renamed = clash->role ? clash : &field;
		renamed->name = unused_name(node, schema, renamed->name);
	}
	for (gale_field *earlier = plan->fields;
	     schema->count && earlier < plan->fields + schema->count; earlier++) {
		earlier->event_time &= !field.event_time;
		if (earlier->role == field.role)
			earlier->role = GALE_NO_ROLE;
	}
	field.name = topology_copy(node->topology, field.name);
	field.unused = true;
	GALE_APPEND(plan->fields, schema->count, field);
	schema->fields = plan->fields;
	return true;
}

// An output field inherits the role, meaning and event time of the input field with the same name
// and kind, unless the stream declares them for another field.
static gale_field with_input_role(const gale_node *node, const gale_schema *own, gale_field field)
{
	const gale_field *input =
		field.name ? gale_schema_find(gale_offered(node, 0), field.name) : NULL;
	if (!input || input->kind != field.kind || field.role ||
	    (input->hidden && !gale_field_is_mark(input)))
		return field;
	field.meaning = field.meaning ?: input->meaning;
	if (!gale_schema_role(own, input->role ?: GALE_ROLE_COUNT))
		field.role = input->role;
	if (input->event_time && (field.event_time || !gale_schema_event_time(own))) {
		field.event_time = true;
		field.period = field.period ?: input->period;
	}
	return field;
}

static unsigned add_stream(gale_node *node, const char *name, struct output_plan plan)
{
	struct component *component = &node->component;
	name = topology_copy(node->topology, name ?: "default");
	for (unsigned i = 0; i < component->output_count; i++)
		if (strcmp(component->outputs[i].name, name) == 0)
			gale_refuse(node, NULL, "two streams are named \"%s\"", name);

	unsigned stream = component->output_count;
	GALE_APPEND(component->outputs, component->output_count, (struct output){ .name = name });
	node->plans = gale_grow(node->plans, stream, sizeof *node->plans);
	node->plans[stream] = plan;
	return stream;
}

// To a plugin that was compiled for 0.1.0, a field's role is padding, and may hold anything. It
// calls the symbols without a suffix, which clear that; gale/declare.h gives all others the new
// ones.
GALE_API unsigned declare_stream_1(gale_node *node, const char *name,
				   const gale_schema *schema) __asm__("gale_declare_stream");
GALE_API bool declare_field_1(gale_node *node, unsigned stream,
			      gale_field field) __asm__("gale_declare_field");

static gale_field without_padding(gale_field field)
{
	return (gale_field){ field.name, field.kind,       field.offset,
			     field.help, field.event_time, .period = field.period };
}

unsigned declare_stream_1(gale_node *node, const char *name, const gale_schema *schema)
{
	if (!schema)
		return gale_declare_stream(node, name, NULL);
	gale_field *fields = gale_node_alloc(node, schema->count, sizeof *fields);
	for (uint32_t i = 0; i < schema->count; i++)
		fields[i] = without_padding(schema->fields[i]);
	return gale_declare_stream(node, name,
				   &(gale_schema){ fields, schema->count, schema->size });
}

bool declare_field_1(gale_node *node, unsigned stream, gale_field field)
{
	field = without_padding(field);
	// It may be copying every field on offer, and takes gale_use_all to have asked for them
	// all.
	if (field.name && gale_schema_find(gale_offered(node, 0), field.name))
		gale_use(node, NULL, field.name);
	return gale_declare_field(node, stream, field);
}

unsigned gale_declare_stream(gale_node *node, const char *name, const gale_schema *schema)
{
	const unsigned stream = add_stream(
		node, name,
		(struct output_plan){ .layout = schema ? LAYOUT_STRUCT : LAYOUT_ENGINE });
	for (uint32_t i = 0; schema && i < schema->count; i++)
		add_field(node, stream, with_input_role(node, schema, schema->fields[i]));
	node->component.outputs[stream].schema.size = schema ? schema->size : 0;
	return stream;
}

unsigned gale_declare_passthrough(gale_node *node, const char *name)
{
	const gale_schema *input = gale_offered(node, 0);
	const char **origins = gale_node_alloc(node, input->count, sizeof *origins);
	const unsigned stream =
		add_stream(node, name,
			   (struct output_plan){ LAYOUT_PASSTHROUGH, NULL, input->count, origins });
	for (uint32_t i = 0; i < input->count; i++) {
		origins[i] = input->fields[i].name;
		add_field(node, stream, input->fields[i]);
	}
	return stream;
}

// A new field hides an inherited one of its name, unless their roles differ. Then both stay.
// An origin is a column like any other to its user.
static bool hides(const gale_field *field, const gale_field *inherited)
{
	return inherited->role == GALE_ROLE_ORIGIN ||
	       inherited->role == (field->role == GALE_ROLE_DATA ? GALE_NO_ROLE : field->role);
}

bool gale_declare_field(gale_node *node, unsigned stream, gale_field field)
{
	if (stream >= node->component.output_count || node->plans[stream].layout == LAYOUT_STRUCT)
		return gale_refuse(node, NULL, "stream %u cannot be given fields", stream);

	gale_schema *schema = &node->component.outputs[stream].schema;
	struct output_plan *plan = &node->plans[stream];
	field.always_one = false; // it may be a copy of an input field's description
	if (plan->layout == LAYOUT_ENGINE)
		field = with_input_role(node, schema, field);
	const gale_field *clash = field.name ? gale_schema_find(schema, field.name) : NULL;
	if (clash && clash < plan->fields + plan->inherited && hides(&field, clash)) {
		const size_t at = clash - plan->fields;
		memmove(plan->fields + at, clash + 1, (--schema->count - at) * sizeof *clash);
		memmove(plan->origins + at, plan->origins + at + 1,
			(--plan->inherited - at) * sizeof *plan->origins);
	}
	return add_field(node, stream, field);
}

bool gale_declare_copy(gale_node *node, unsigned stream, const char *name, unsigned input,
		       const char *origin)
{
	const gale_field *field = gale_schema_find(gale_offered(node, input), origin);
	if (!field)
		return gale_use_in(node, NULL, input, origin); // which refuses it
	if (!gale_declare_field(node, stream,
				(gale_field){ name, field->kind, .help = field->help,
					      .role = GALE_ROLE_DATA, .meaning = field->meaning }))
		return false;
	struct output_plan *plan = &node->plans[stream];
	struct output_copy *copy = gale_node_alloc(node, 1, sizeof *copy);
	*copy = (struct output_copy){ topology_copy(node->topology, name), field->name, input,
				      plan->copies };
	plan->copies = copy;
	return true;
}

void outputs_add_carried(gale_node *node, unsigned stream, gale_field field)
{
	const gale_schema *schema = &node->component.outputs[stream].schema;
	field.name = unused_name(node, schema, field.name);
	if (schema->count < GALE_MAX_FIELDS)
		node->plans[stream].carried += add_field(node, stream, field);
}

// SPDX-License-Identifier: BSD-3-Clause
// Runs a type's declare callback, and implements most of gale/declare.h for it to call.
#include <sys/param.h>

#include <gale/calendar.h>
#include <gale/deal.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/missing.h"
#include "dataplane/graph/node.h"

#define COMMON(...) GALE_OPTION(struct common_options, __VA_ARGS__)

static const gale_option common_options[] = {
	COMMON(parallelism, INTEGER, "how many tasks run it", .min = 1, .max = MAX_PARALLELISM),
	COMMON(pin, LIST, "the CPU of each task, in turn"),
	COMMON(tick, DURATION, "the period of its tick callback", .min = GALE_MICROSECOND),
	COMMON(one_per_machine, BOOL, "in a cluster, no two of its tasks share a machine"),
	COMMON(labels, LIST, "in a cluster, labels that its machines must have"),
};

const gale_option_table common_option_table = GALE_OPTIONS(struct common_options, common_options);

// A first stage shares the options of the node that declared it.
static const struct raw_options *options_of(const gale_node *node)
{
	return node->owner ? options_of(node->owner) : &node->raw_options;
}

bool gale_refuse(gale_node *node, const char *option, const char *format, ...)
{
	const char *place = option ? option_place(options_of(node), option) : NULL;
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	node_refuse(node->topology, node, place, "%s", message);
	return false;
}

bool gale_option_given(const gale_node *node, const char *option)
{
	return option_is_given(options_of(node), option);
}

const char *gale_node_name(const gale_node *node)
{
	return node->component.name;
}

void *gale_node_alloc(gale_node *node, size_t count, size_t size)
{
	return topology_alloc(node->topology, count, size);
}

const char *gale_node_sprintf(gale_node *node, const char *format, ...)
{
	GALE_AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	return topology_copy(node->topology, text);
}

void gale_declare_traits(gale_node *node, unsigned traits)
{
	node->component.traits |= traits;
}

unsigned gale_offered_inputs(const gale_node *node)
{
	return node->component.input_count;
}

const gale_schema *gale_offered(const gale_node *node, unsigned input)
{
	static const gale_schema nothing = { 0 };
	const struct component *component = &node->component;
	return input < component->input_count ? &component->inputs[input]->delivered : &nothing;
}

unsigned gale_offered_tasks(const gale_node *node)
{
	unsigned most = 0;
	for (unsigned i = 0; i < node->component.input_count; i++)
		most = MAX(most, node->component.inputs[i]->source->tasks.count);
	return most;
}

bool gale_offered_stored(const gale_node *node)
{
	bool stored = node->component.input_count > 0;
	for (unsigned i = 0; i < node->component.input_count; i++)
		stored &= node->component.inputs[i]->source->stored;
	return stored;
}

bool gale_offered_live(const gale_node *node)
{
	bool live = false;
	for (unsigned i = 0; i < node->component.input_count; i++)
		live |= node->component.inputs[i]->source->live;
	return live;
}

void gale_declare_calendar(gale_node *node, const gale_calendar *calendar)
{
	node->calendar = calendar;
}

static int64_t offered_period(const gale_node *node)
{
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	return time ? time->period : 0;
}

// The windows are those of the nearest bolt with a calendar, if all since have kept their period.
const gale_calendar *gale_offered_calendar(const gale_node *node)
{
	for (const int64_t period = offered_period(node);
	     period && offered_period(node) == period;) {
		node = node_of(node->component.inputs[0]->source);
		if (node->calendar)
			return node->calendar;
	}
	return NULL;
}

const gale_field *gale_use(gale_node *node, const char *option, const char *name)
{
	const gale_field *found = NULL;
	for (unsigned i = 0; i < node->component.input_count; i++)
		found = schema_use(gale_offered(node, i), name) ?: found;
	const char *cause = found ? NULL : node_explain_missing(node, option, name);
	if (cause)
		gale_refuse(node, option, "%s", cause);
	else if (!found)
		gale_refuse(node, option, "%s no field \"%s\"%s",
			    node->component.input_count > 1 ? "its inputs share" : "its input has",
			    name, schema_hint(node, gale_offered(node, 0), name));
	return found;
}

const gale_field *gale_use_in(gale_node *node, const char *option, unsigned input, const char *name)
{
	const gale_schema *offered = gale_offered(node, input);
	const gale_field *found = schema_use(offered, name);
	if (!found)
		gale_refuse(node, option, "%s has no field \"%s\"%s",
			    input < node->component.input_count
				    ? node->component.inputs[input]->source->name
				    : "its input",
			    name, schema_hint(node, offered, name));
	return found;
}

const gale_field *gale_use_role(gale_node *node, gale_role role)
{
	const gale_field *field = gale_schema_role(gale_offered(node, 0), role);
	return field ? gale_use(node, NULL, field->name) : NULL;
}

void gale_declare_remark(gale_node *node, const char *text)
{
	node->remark = topology_copy(node->topology, text);
}

void gale_declare_group(gale_node *node, const char *group)
{
	node->group = topology_copy(node->topology, group);
	gale_declare_traits(node, GALE_TOGETHER);
}

bool gale_use_for(gale_node *node, const char *field, unsigned stream, const char *output)
{
	if (stream >= node->component.output_count)
		return gale_refuse(node, NULL, "it has not declared stream %u", stream);
	if (!gale_schema_find(gale_offered(node, 0), field))
		return gale_use(node, NULL, field); // which refuses it
	struct output_use **uses = &node->component.outputs[stream].uses;
	struct output_use *use = gale_node_alloc(node, 1, sizeof *use);
	*use = (struct output_use){ topology_copy(node->topology, field),
				    topology_copy(node->topology, output), *uses };
	*uses = use;
	return true;
}

void gale_use_all(gale_node *node)
{
	for (unsigned i = 0; i < node->component.input_count; i++)
		schema_use_all(gale_offered(node, i));
}

unsigned gale_width(const gale_node *node)
{
	return node->topology->width;
}

bool gale_spans_workers(const gale_node *node)
{
	return node->topology->settings.workers > 1;
}

unsigned gale_declare_parallelism(gale_node *node, unsigned tasks)
{
	node->wanted_tasks = MIN(MAX(tasks, 1), (unsigned)MAX_PARALLELISM);
	return node->common.parallelism ?: node->wanted_tasks;
}

static gale_list copy_names(gale_node *node, gale_list fields)
{
	const char **names = gale_node_alloc(node, fields.count, sizeof *names);
	for (size_t i = 0; i < fields.count; i++)
		names[i] = topology_copy(node->topology, fields.items[i]);
	return (gale_list){ .items = names, .count = fields.count };
}

static void set_key(gale_node *node, gale_list fields)
{
	node->key = copy_names(node, fields);
	if (!node->keyed)
		node->whole_key = node->key;
	node->keyed = true;
}

bool gale_declare_key(gale_node *node, const char *option, gale_list fields)
{
	for (size_t i = 0; i < fields.count; i++)
		if (!gale_use(node, option, fields.items[i]))
			return false;
	set_key(node, fields);
	return true;
}

bool gale_declare_input_key(gale_node *node, const char *option, unsigned input, gale_list fields)
{
	const unsigned inputs = node->component.input_count;
	if (input >= inputs || (input > 0) != (node->input_keys != NULL))
		return gale_refuse(node, NULL, "its type declared the key of input %u out of turn",
				   input);
	if (input == 0) {
		node->input_keys = gale_node_alloc(node, inputs, sizeof *node->input_keys);
		set_key(node, fields);
	}
	if (fields.count != node->key.count)
		return gale_refuse(node, option,
				   "the keys of its inputs must be equally long, but have %zu and "
				   "%zu fields",
				   node->key.count, fields.count);
	for (size_t i = 0; i < fields.count; i++) {
		const gale_field *field = gale_use_in(node, option, input, fields.items[i]);
		if (!field)
			return false;
		const gale_field *first =
			gale_schema_find(gale_offered(node, 0), node->key.items[i]);
		if (!kinds_hash_alike(first->kind, field->kind))
			return gale_refuse(node, option,
					   "the key \"%s\" of %s is %s, but \"%s\" of %s is %s",
					   first->name, node->component.inputs[0]->source->name,
					   gale_kind_name(first->kind), field->name,
					   node->component.inputs[input]->source->name,
					   gale_kind_name(field->kind));
	}
	node->input_keys[input] = copy_names(node, fields);
	return true;
}

bool gale_declare_symmetric_key(gale_node *node, const char *option, gale_list fields)
{
	node->symmetric = true;
	return gale_declare_key(node, option, fields);
}

static unsigned count_tasks(const gale_node *node)
{
	if (node->common.parallelism || node->wanted_tasks)
		return node->common.parallelism ?: node->wanted_tasks;
	if (!(node->component.traits & GALE_REPLICATED) || (node->keyed && !node->key.count))
		return 1;
	return is_spout(&node->component) ? gale_width(node) : gale_offered_tasks(node);
}

static void rely_on_flow_order(struct component *component)
{
	if (!(component->traits & GALE_FLOW_ORDERED) || component->input_count != 1)
		return;
	struct component *source = component->inputs[0]->source;
	if (is_spout(source) && source->traits & GALE_FLOW_ORDERED) {
		source->flow_order_matters = true;
		component->traits |= GALE_UNORDERED;
	}
}

// Declares a node whose options are parsed, and appends it to the graph after any first stage.
static bool declare(gale_node *node)
{
	struct component *component = &node->component;
	const gale_type *type = component->type;
	gale_topology *topology = node->topology;
	if (!pins_resolve(node) || !inputs_connect(node))
		return false;
	if (type->output.size)
		gale_declare_stream(node, NULL, &type->output);
	if (type->declare && !type->declare(node, component->options))
		return gale_refuse(node, NULL, "its type refused it");
	if (topology->error || !inputs_group(node))
		return false;

	rely_on_flow_order(component);
	component->tick = node->common.tick;
	component->live = component->traits & GALE_LIVE || gale_offered_live(node);
	component->tracked |= is_spout(component) && component->traits & GALE_TRACKED &&
			      topology->settings.ackers;
	component->stored = component->traits & GALE_STORED || gale_offered_stored(node);
	node->real_time = node->device_count > 0;
	for (unsigned i = 0; i < component->input_count; i++)
		node->real_time |= node_of(component->inputs[i]->source)->real_time;
	carry_declare_fields(node);
	order_note(node);
	node->progress = NODE_DECLARED;
	return graph_append(node, count_tasks(node));
}

// In a cluster each source may be on its own machine, so each source task gets its own stage task.
static unsigned stage_tasks(const gale_node *node)
{
	unsigned all = 0;
	for (unsigned i = 0; i < node->component.input_count; i++)
		all += node->component.inputs[i]->source->tasks.count;
	return gale_spans_workers(node) ? all : gale_offered_tasks(node);
}

bool gale_declare_stage(gale_node *node, const char *suffix, const gale_type *type)
{
	gale_topology *topology = node->topology;
	const char *name = gale_node_sprintf(node, "%s.%s", node->component.name, suffix);
	gale_node *stage = node_new(topology, name, type);
	stage->owner = node;
	stage->stage = node->stage;
	stage->place = node->place;
	stage->component.options = node->component.options;
	stage->component.argument = node->component.argument;
	stage->wanted_tasks = stage_tasks(node);
	// The sources are copied, since the node's own are needed to write the topology out.
	for (size_t i = 0; i < node->source_count; i++)
		GALE_APPEND(stage->sources, stage->source_count, node->sources[i]);
	if (!declare(stage))
		return false;
	node->stage = stage;
	return inputs_connect(node);
}

static uint64_t hash_options(const gale_node *node)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < node->raw_options.count; i++) {
		const struct raw_option *raw = &node->raw_options.items[i];
		GALE_AUTO_FREE char *text =
			gale_sprintf("%s.%s=%s", raw->option, raw->key ?: "", raw->value);
		if (!options_find(&common_option_table, raw->option))
			hash += gale_stable_hash(text, strlen(text));
	}
	return hash;
}

bool node_declare(gale_node *node)
{
	gale_topology *topology = node->topology;
	const gale_type *type = node->component.type;
	node->component.options = topology_alloc(topology, 1, type->options.size);
	if (!options_read(topology, node, &type->options, node->component.options))
		return false;
	node->needs_release = true;
	node->component.options_hash = hash_options(node);
	return declare(node);
}

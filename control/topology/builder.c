// SPDX-License-Identifier: BSD-3-Clause
// Records a topology as it is written. Nearly all checking waits for gale_check.
#include <ctype.h>

#include "control/topology/plugin.h"
#include "control/topology/topology.h"
#include "control/topology/value_files.h"
#include "dataplane/base/memory.h"
#include "dataplane/graph/registry.h"

void topology_at(gale_topology *topology, const char *place)
{
	topology->place = topology_copy(topology, place);
}

// Names end up in file names, metrics and task names such as "split:0".
static void check_name(gale_topology *topology, const char *what, const char *name)
{
	size_t size = 0;
	while (isalnum((uint8_t)name[size]) || (size && strchr("_-", name[size]) && name[size]))
		size++;
	if (!size || name[size] || size > MAX_NAME)
		topology_refuse(topology, topology->place,
				"%s name \"%.80s\" must be at most %d letters, digits, _ and -, "
				"beginning with a letter or digit",
				what, name, MAX_NAME);
}

void topology_rename(gale_topology *topology, const char *name)
{
	check_name(topology, "the topology's", name);
	topology->graph.name = topology_copy(topology, name);
}

gale_topology *gale_topology_new(const char *name)
{
	gale_topology *topology = gale_alloc(1, sizeof(struct loaded_topology));
	topology_rename(topology, name);
	return topology;
}

static void node_free(gale_node *node)
{
	struct component *component = &node->component;
	if (node->needs_release && component->type->release)
		component->type->release(component->options);
	for (unsigned i = 0; i < component->output_count; i++) {
		free(component->outputs[i].subscribers);
		free(node->plans[i].fields);
	}
	free(component->updates.subscribers);
	free(component->outputs);
	free(component->inputs);
	free(node->plans);
	free(node->pins);
	free(node->devices);
	free(node->raw_options.items);
	free(node->sources);
}

void gale_topology_free(gale_topology *topology)
{
	if (!topology || topology->abandoned)
		return;
	for (size_t i = 0; i < topology->node_count; i++)
		node_free(topology->nodes[i]);
	json_decref(topology->placement);
	machine_free(&topology->machine);
	arena_free(&topology->arena);
	free(topology->graph.components);
	free(topology->nodes);
	free(topology->cpus);
	free(topology->eal_lcores);
	free(topology->raw_options.items);
	free(topology->error);
	free(topology);
}

const char *gale_error(const gale_topology *topology)
{
	return topology->error;
}

static bool can_change(gale_topology *topology)
{
	if (topology->checked)
		topology_refuse(topology, topology->place, "a topology cannot change once checked");
	return !topology->error;
}

static void give(gale_topology *topology, struct raw_options *raw_options, struct raw_option given)
{
	if (!can_change(topology))
		return;
	if (!given.value) {
		topology_refuse(topology, topology->place, "%s has no value", given.option);
		return;
	}
	GALE_APPEND(raw_options->items, raw_options->count,
		    (struct raw_option){ topology_copy(topology, given.option),
					 topology_copy(topology, given.key),
					 topology_copy(topology, given.value), topology->place });
}

void gale_configure(gale_topology *topology, const char *setting, const char *value)
{
	give(topology, &topology->raw_options,
	     (struct raw_option){ .option = setting, .value = value });
}

void gale_set_entry(gale_node *node, const char *option, const char *key, const char *value)
{
	give(node->topology, &node->raw_options, (struct raw_option){ option, key, value, NULL });
}

void gale_set(gale_node *node, const char *option, const char *value)
{
	gale_set_entry(node, option, NULL, value);
}

void gale_set_argument(gale_node *node, void *argument)
{
	node->component.argument = argument;
}

// It returns a node even after an error, so that callers need not check.
gale_node *gale_add(gale_topology *topology, const char *name, const gale_type *type)
{
	const char *place = topology->place;
	check_name(topology, "the component", name);
	if (can_change(topology) && topology_find(topology, name))
		topology_refuse(topology, place, "there is already a component named \"%s\"", name);
	if (topology->node_count == MAX_COMPONENTS)
		topology_refuse(topology, place, "more than %d components", MAX_COMPONENTS);
	if (!type->next == !type->execute)
		topology_refuse(topology, place, "%s: its type must have either next or execute",
				name);
	topology->written_count++;
	return node_new(topology, name, type);
}

gale_node *gale_add_named(gale_topology *topology, const char *name, const char *type_name)
{
	static const gale_type unknown = { .name = "unknown" };
	gale_speller speller = { .typed = type_name };
	const gale_type *type =
		topology->error ? registry_type(type_name) : plugin_find_type(type_name, &speller);
	if (!type)
		topology_refuse(topology, topology->place, "%s: unknown type \"%s\"%s", name,
				type_name,
				speller.hint[0] ? speller.hint : "; `gale components` lists them");
	return gale_add(topology, name, type ?: &unknown);
}

void gale_subscribe(gale_node *bolt, const gale_source *source)
{
	gale_topology *topology = bolt->topology;
	if (!can_change(topology))
		return;
	struct source copy = { *source, topology->place };
	copy.written.component = topology_copy(topology, source->component ?: "");
	copy.written.stream = topology_copy(topology, source->stream);
	copy.written.grouping = topology_copy(topology, source->grouping);
	copy.written.fields = topology_copy(topology, source->fields);
	GALE_APPEND(bolt->sources, bolt->source_count, copy);
}

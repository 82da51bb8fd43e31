// SPDX-License-Identifier: BSD-3-Clause
// Prints what was given to the builder. It is first gathered into a tree of jansson values, which
// keep their order, and then printed through libyaml, which knows what needs quotes.
#include "control/topology/yaml/write.h"

#include <stdlib.h>
#include <yaml.h>

#include <gale/buffer.h>
#include <gale/memory.h>

#include "control/topology/yaml/loader.h"

struct yaml_writer {
	gale_topology *topology;
	yaml_emitter_t emitter;
	yaml_event_t event;
};

// `made` is the result of initialising the event, which fails for text that is not UTF-8.
static void emit(struct yaml_writer *writer, int made)
{
	if (!made)
		topology_refuse(writer->topology, NULL, "YAML cannot hold text that is not UTF-8");
	else if (gale_error(writer->topology) != NULL)
		yaml_event_delete(&writer->event);
	else if (!yaml_emitter_emit(&writer->emitter, &writer->event))
		topology_refuse(writer->topology, NULL, "cannot write the topology: %s",
				writer->emitter.problem);
}

static void put_scalar(struct yaml_writer *writer, const char *text, bool quoted)
{
	emit(writer, yaml_scalar_event_initialize(
			     &writer->event, NULL, NULL, (const yaml_char_t *)text, -1, 1, 1,
			     quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE));
}

// The topology, its sections and its components have a line for each key. The rest is inline.
static void put_tree(struct yaml_writer *writer, json_t *tree, unsigned depth)
{
	yaml_event_t *event = &writer->event;
	const char *key, *text = json_string_value(tree);
	json_t *value;
	size_t i;
	if (json_is_object(tree)) {
		emit(writer,
		     yaml_mapping_start_event_initialize(event, NULL, NULL, 1,
							 depth < 3 ? YAML_BLOCK_MAPPING_STYLE
								   : YAML_FLOW_MAPPING_STYLE));
		json_object_foreach(tree, key, value) {
			put_scalar(writer, key, strcmp(key, "<<") == 0);
			put_tree(writer, value, depth + 1);
		}
		emit(writer, yaml_mapping_end_event_initialize(event));
	} else if (json_is_array(tree)) {
		emit(writer, yaml_sequence_start_event_initialize(event, NULL, NULL, 1,
								  YAML_FLOW_SEQUENCE_STYLE));
		json_array_foreach(tree, i, value)
			put_tree(writer, value, depth + 1);
		emit(writer, yaml_sequence_end_event_initialize(event));
	} else {
		put_scalar(writer, text ?: "null",
			   text && (text_is_null(text) || strncmp(text, "${", 2) == 0));
	}
}

// Escapes each "${", so that loading the file does not take it for a parameter. Accepts NULL.
static json_t *literal(const char *text)
{
	GALE_AUTO_BUFFER gale_buffer escaped = { 0 };
	for (const char *at = text; at != NULL && *at != '\0'; at++) {
		if (at[0] == '$' && at[1] == '{')
			gale_buffer_add_char(&escaped, '$');
		gale_buffer_add_char(&escaped, *at);
	}
	return text ? json_string_nocheck(gale_buffer_string(&escaped)) : NULL;
}

// Adds a node's options to `map`, or the settings if `node` is NULL.
static void add_options(json_t *map, const gale_node *node, const struct raw_options *raw_options,
			json_t *parameters)
{
	for (size_t i = 0; i < raw_options->count; i++) {
		const struct raw_option *item = &raw_options->items[i];
		const gale_option *option = loader_find_option(node, item->option);
		const gale_option_kind kind = option ? option->kind : GALE_OPTION_TEXT;
		if (kind == GALE_OPTION_MAP || kind == GALE_OPTION_LIST)
			json_object_update_missing_new(
				map,
				json_pack("{so}", item->option,
					  kind == GALE_OPTION_MAP ? json_object() : json_array()));
		json_t *values = json_object_get(map, item->option);
		if (node != NULL && option != NULL && option->secret) {
			GALE_AUTO_FREE char *name =
				gale_sprintf("%s_%s", node->component.name, item->option);
			json_object_set_new(parameters, name, json_null());
			json_object_set_new(map, item->option, json_sprintf("${%s}", name));
		} else if (kind == GALE_OPTION_MAP) {
			json_object_set_new_nocheck(values, item->key ?: "", literal(item->value));
		} else if (kind == GALE_OPTION_LIST) {
			json_array_append_new(values, literal(item->value));
		} else {
			json_object_set_new_nocheck(map, item->option, literal(item->value));
		}
	}
}

static json_t *describe_source(const gale_source *source)
{
	const char *grouping = source->custom ? source->custom->name : source->grouping;
	if (!source->stream && !grouping && !source->fields && !source->drop)
		return literal(source->component);
	return json_pack("{so so* so* so* ss*}", "component", literal(source->component), "stream",
			 literal(source->stream), "grouping", literal(grouping), "fields",
			 literal(source->fields), "overflow", source->drop ? "drop" : NULL);
}

static json_t *describe_node(const gale_node *node, json_t *parameters)
{
	json_auto_t *from = json_array();
	for (size_t i = 0; i < node->source_count; i++)
		json_array_append_new(from, describe_source(&node->sources[i].written));
	json_t *map = json_pack("{so sO*}", "type", literal(node->component.type->name), "from",
				node->source_count > 1 ? from : json_array_get(from, 0));
	add_options(map, node, &node->raw_options, parameters);
	return map;
}

static json_t *describe(const gale_topology *topology)
{
	json_t *parameters = json_object(), *spouts = json_object(), *bolts = json_object();
	for (size_t i = 0; i < topology->written_count; i++) {
		const gale_node *node = topology->nodes[i];
		json_object_set_new(is_spout(&node->component) ? spouts : bolts,
				    node->component.name, describe_node(node, parameters));
	}
	json_t *root = json_pack("{so so}", "name", literal(topology->graph.name), "parameters",
				 parameters);
	if (json_object_size(parameters) == 0)
		json_object_del(root, "parameters");
	add_options(root, NULL, &topology->raw_options, NULL);
	json_object_set_new(root, "spouts", spouts);
	json_object_set_new(root, "bolts", bolts);
	return root;
}

bool topology_write_yaml(gale_topology *topology, FILE *file)
{
	if (gale_error(topology) != NULL)
		return false;
	struct yaml_writer writer = { .topology = topology };
	yaml_emitter_initialize(&writer.emitter);
	yaml_emitter_set_output_file(&writer.emitter, file);
	yaml_emitter_set_unicode(&writer.emitter, 1);
	yaml_emitter_set_width(&writer.emitter, -1);

	json_auto_t *root = describe(topology);
	emit(&writer, yaml_stream_start_event_initialize(&writer.event, YAML_UTF8_ENCODING));
	emit(&writer, yaml_document_start_event_initialize(&writer.event, NULL, NULL, NULL, 1));
	put_tree(&writer, root, 0);
	emit(&writer, yaml_document_end_event_initialize(&writer.event, 1));
	emit(&writer, yaml_stream_end_event_initialize(&writer.event));
	yaml_emitter_delete(&writer.emitter);
	return gale_error(topology) == NULL;
}

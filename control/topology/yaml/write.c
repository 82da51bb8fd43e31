// SPDX-License-Identifier: BSD-3-Clause
// Prints what was given to the builder, through libyaml, which knows what needs quotes.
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

static void put_key(struct yaml_writer *writer, const char *key)
{
	put_scalar(writer, key, strcmp(key, "<<") == 0);
}

static void put_value(struct yaml_writer *writer, const char *text)
{
	gale_buffer escaped = { 0 };
	for (const char *at = text; *at != '\0'; at++) {
		if (at[0] == '$' && at[1] == '{')
			gale_buffer_add_char(&escaped, '$');
		gale_buffer_add_char(&escaped, *at);
	}
	put_scalar(writer, gale_buffer_string(&escaped), text_is_null(text));
	gale_buffer_free(&escaped);
}

static void put_pair(struct yaml_writer *writer, const char *key, const char *value)
{
	if (value == NULL)
		return;
	put_key(writer, key);
	put_value(writer, value);
}

static void open_map(struct yaml_writer *writer, yaml_mapping_style_t style)
{
	emit(writer, yaml_mapping_start_event_initialize(&writer->event, NULL, NULL, 1, style));
}

static void close_map(struct yaml_writer *writer)
{
	emit(writer, yaml_mapping_end_event_initialize(&writer->event));
}

static void open_list(struct yaml_writer *writer)
{
	emit(writer, yaml_sequence_start_event_initialize(&writer->event, NULL, NULL, 1,
							  YAML_FLOW_SEQUENCE_STYLE));
}

static void close_list(struct yaml_writer *writer)
{
	emit(writer, yaml_sequence_end_event_initialize(&writer->event));
}

static bool is_first(const struct givens *givens, size_t index)
{
	for (size_t i = index; i-- > 0;)
		if (strcmp(givens->items[i].option, givens->items[index].option) == 0)
			return false;
	return true;
}

// Writes all that was given for the option at `first`. For a single value that is the last one.
static void put_option(struct yaml_writer *writer, const struct givens *givens, size_t first,
		       gale_option_kind kind)
{
	const char *last = NULL;
	if (kind == GALE_OPTION_MAP)
		open_map(writer, YAML_FLOW_MAPPING_STYLE);
	else if (kind == GALE_OPTION_LIST)
		open_list(writer);
	for (size_t i = first; i < givens->count; i++) {
		const struct given *given = &givens->items[i];
		if (strcmp(given->option, givens->items[first].option) != 0)
			continue;
		last = given->value;
		if (kind == GALE_OPTION_MAP)
			put_pair(writer, given->key ? given->key : "", last);
		else if (kind == GALE_OPTION_LIST)
			put_value(writer, last);
	}
	if (kind == GALE_OPTION_MAP)
		close_map(writer);
	else if (kind == GALE_OPTION_LIST)
		close_list(writer);
	else if (last != NULL)
		put_value(writer, last);
}

// `node` is NULL for the settings.
static void put_options(struct yaml_writer *writer, const gale_node *node,
			const struct givens *givens)
{
	for (size_t i = 0; i < givens->count; i++) {
		if (!is_first(givens, i))
			continue;
		const char *name = givens->items[i].option;
		const gale_option *option = loader_find_option(node, name);
		put_key(writer, name);
		if (node != NULL && option != NULL && option->secret) {
			char *use = gale_sprintf("${%s_%s}", node->component.name, name);
			put_scalar(writer, use, true);
			free(use);
		} else {
			put_option(writer, givens, i, option ? option->kind : GALE_OPTION_TEXT);
		}
	}
}

static void put_secrets(struct yaml_writer *writer)
{
	size_t count = 0;
	for (size_t n = 0; n < writer->topology->node_count; n++) {
		const gale_node *node = writer->topology->nodes[n];
		for (size_t i = 0; node->owner == NULL && i < node->givens.count; i++) {
			const gale_option *option =
				loader_find_option(node, node->givens.items[i].option);
			if (option == NULL || !option->secret || !is_first(&node->givens, i))
				continue;
			if (count++ == 0) {
				put_key(writer, "parameters");
				open_map(writer, YAML_BLOCK_MAPPING_STYLE);
			}
			char *name = gale_sprintf("%s_%s", node->component.name, option->name);
			put_key(writer, name);
			put_scalar(writer, "null", false);
			free(name);
		}
	}
	if (count > 0)
		close_map(writer);
}

static void put_source(struct yaml_writer *writer, const gale_source *source)
{
	const char *grouping = source->custom ? source->custom->name : source->grouping;
	if (!source->stream && !grouping && !source->fields && !source->drop) {
		put_value(writer, source->component);
		return;
	}
	open_map(writer, YAML_FLOW_MAPPING_STYLE);
	put_pair(writer, "component", source->component);
	put_pair(writer, "stream", source->stream);
	put_pair(writer, "grouping", grouping);
	put_pair(writer, "fields", source->fields);
	put_pair(writer, "overflow", source->drop ? "drop" : NULL);
	close_map(writer);
}

static void put_node(struct yaml_writer *writer, const gale_node *node)
{
	put_key(writer, node->component.name);
	open_map(writer, YAML_BLOCK_MAPPING_STYLE);
	put_pair(writer, "type", node->component.type->name);
	if (node->source_count > 0)
		put_key(writer, "from");
	if (node->source_count > 1)
		open_list(writer);
	for (size_t i = 0; i < node->source_count; i++)
		put_source(writer, &node->sources[i].written);
	if (node->source_count > 1)
		close_list(writer);
	put_options(writer, node, &node->givens);
	close_map(writer);
}

static void put_section(struct yaml_writer *writer, const char *key, bool spouts)
{
	const gale_topology *topology = writer->topology;
	put_key(writer, key);
	open_map(writer, YAML_BLOCK_MAPPING_STYLE);
	for (size_t i = 0; i < topology->written_count; i++)
		if (is_spout(&topology->nodes[i]->component) == spouts)
			put_node(writer, topology->nodes[i]);
	close_map(writer);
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

	emit(&writer, yaml_stream_start_event_initialize(&writer.event, YAML_UTF8_ENCODING));
	emit(&writer, yaml_document_start_event_initialize(&writer.event, NULL, NULL, NULL, 1));
	open_map(&writer, YAML_BLOCK_MAPPING_STYLE);
	put_pair(&writer, "name", topology->graph.name);
	put_secrets(&writer);
	put_options(&writer, NULL, &topology->givens);
	put_section(&writer, "spouts", true);
	put_section(&writer, "bolts", false);
	close_map(&writer);
	emit(&writer, yaml_document_end_event_initialize(&writer.event, 1));
	emit(&writer, yaml_stream_end_event_initialize(&writer.event));
	yaml_emitter_delete(&writer.emitter);
	return gale_error(topology) == NULL;
}

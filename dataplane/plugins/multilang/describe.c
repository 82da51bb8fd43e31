// SPDX-License-Identifier: BSD-3-Clause
// The configuration and context that a child is first sent, under Storm's names.
#include <ctype.h>

#include <gale/value.h>

#include "shell.h"

static json_t *inner_object(json_t *object, const char *key)
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}

static json_t *field_names(const gale_schema *schema)
{
	json_t *names = json_array();
	for (uint32_t i = 0; i < schema->count; i++)
		json_array_append_new(names, json_string(schema->fields[i].name));
	return names;
}

static json_t *describe_grouping(const gale_link *link)
{
	static const char *const same[] = { "fields", "shuffle", "all",
					    "none",   "direct",  "local_or_shuffle" };
	bool global = strcmp(link->grouping, "global") == 0; // in Storm, fields with none
	const char *name = global ? "fields" : "custom_serialized";
	for (size_t i = 0; i < GALE_COUNT(same); i++)
		if (strcmp(link->grouping, same[i]) == 0)
			name = same[i];
	char type[32] = "";
	for (size_t i = 0; name[i]; i++)
		type[i] = (char)toupper(name[i]);
	json_t *grouping = json_pack("{ss}", "type", type), *fields = json_array();
	for (size_t i = 0; i < link->fields.count; i++)
		json_array_append_new(fields, json_string(link->fields.items[i]));
	if (strcmp(name, "fields") == 0)
		json_object_set(grouping, "fields", fields);
	json_decref(fields);
	return grouping;
}

static void describe_streams(gale_task *task, json_t *context)
{
	json_t *streams = json_array(), *outputs = inner_object(context, "stream->outputfields");
	json_object_set_new(context, "streams", streams);
	const char *name;
	for (unsigned i = 0; (name = gale_stream_name(task, i)); i++) {
		json_array_append_new(streams, json_string(name));
		json_object_set_new(outputs, name, field_names(gale_output(task, i)));
	}
	const gale_link *link;
	json_t *targets = inner_object(context, "stream->target->grouping");
	for (unsigned i = 0; (link = gale_output_link(task, i)); i++)
		json_object_set_new(inner_object(targets, link->stream), link->target,
				    describe_grouping(link));
	json_t *sources = inner_object(context, "source->stream->grouping");
	json_t *inputs = inner_object(context, "source->stream->fields");
	for (unsigned i = 0; (link = gale_input_link(task, i)); i++) {
		json_object_set_new(inner_object(sources, link->source), link->stream,
				    describe_grouping(link));
		json_object_set_new(inner_object(inputs, link->source), link->stream,
				    field_names(link->schema));
	}
}

json_t *shell_describe(gale_task *task)
{
	const struct shell_options *options = gale_options(task);
	json_t *conf = json_pack("{ss}", "topology.name", gale_topology_name(task));
	for (size_t i = 0; i < options->conf.count; i++) {
		const char *text = options->conf.items[i];
		json_object_set_new(conf, options->conf.keys[i],
				    json_loads(text, JSON_DECODE_ANY, NULL) ?: json_string(text));
	}
	json_t *context = json_pack("{sIss}", "taskid", (json_int_t)gale_task_id(task),
				    "componentid", gale_component_name(task));
	json_t *components = inner_object(context, "task->component");
	const char *component;
	for (uint32_t id = 1; (component = gale_component_of(task, id)); id++)
		json_object_set_new(components, gale_show(GALE_U32, &id).text,
				    json_string(component));
	describe_streams(task, context);
	return json_pack("{soso}", "conf", conf, "context", context);
}

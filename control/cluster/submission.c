// SPDX-License-Identifier: BSD-3-Clause
// Loads a topology as a cluster runs it, and describes it to the scheduler.
#include "control/cluster/submission.h"

#include <errno.h>
#include <unistd.h>

#include <gale/value.h>

#include "control/cluster/package.h"
#include "control/topology/topology.h"
#include "dataplane/port/name.h"

// These options name one machine's CPUs, files and ports. On a cluster the scheduler chooses the
// cores, and the statistics are read through the verbs.
static const char *const local_options[] = { "cores",     "pin",   "pin_ackers",
					     "placement", "stats", "http" };

static void drop_local_options(struct raw_options *raw_options, bool of_node, json_t *plan)
{
	size_t kept = 0;
	for (size_t i = 0; i < raw_options->count; i++) {
		bool local = false;
		for (size_t k = 0; k < GALE_COUNT(local_options); k++)
			local |= strcmp(raw_options->items[i].option, local_options[k]) == 0 &&
				 (!of_node || options_find(&common_option_table, local_options[k]));
		if (local)
			json_object_set_new(json_object_get(plan, "ignored"),
					    raw_options->items[i].option, json_true());
		else
			raw_options->items[kept++] = raw_options->items[i];
	}
	raw_options->count = kept;
}

static void refuse_stdin(gale_topology *topology, const gale_node *node)
{
	const struct raw_option *raw_options = node->raw_options.items;
	for (size_t i = 0; i < node->raw_options.count; i++)
		if (strcmp(raw_options[i].option, "input") == 0 &&
		    strcmp(raw_options[i].value, "-") == 0)
			topology_refuse(topology, raw_options[i].place,
					"%s: a worker has no standard input", gale_node_name(node));
}

static gale_node *named_node(gale_topology *topology, const char *name)
{
	gale_node *node = topology_find(topology, name);
	gale_speller speller = { .typed = name };
	for (size_t i = 0; node == NULL && i < topology->node_count; i++)
		gale_speller_offer(&speller, gale_node_name(topology->nodes[i]));
	if (node == NULL)
		topology_refuse(topology, NULL, "there is no component \"%s\"%s", name,
				speller.hint);
	return node;
}

static void apply_plan(gale_topology *topology, const json_t *plan)
{
	const int64_t workers = integer_at(plan, "workers"),
		      width = (workers ?: 1) * integer_at(plan, "cores");
	if (workers != 0)
		gale_configure(topology, "workers", gale_show(GALE_I64, &workers).text);
	if (!option_is_given(&topology->raw_options, "width"))
		gale_configure(topology, "width", gale_show(GALE_I64, &width).text);
	static const char *const settings[] = { "state", "checkpoint" };
	for (size_t k = 0; k < GALE_COUNT(settings); k++)
		if (json_object_get(plan, settings[k]) != NULL)
			gale_configure(topology, settings[k], text_at(plan, settings[k]));
	const char *name;
	json_t *value;
	gale_node *node;
	json_object_foreach(json_object_get(plan, "parallelism"), name, value) {
		const int64_t tasks = json_integer_value(value);
		if ((node = named_node(topology, name)) != NULL)
			gale_set(node, "parallelism", gale_show(GALE_I64, &tasks).text);
	}
	json_object_foreach(json_object_get(plan, "place"), name, value)
		named_node(topology, name);
	size_t i;
	json_array_foreach(json_object_get(plan, "forget"), i, value)
		gale_configure(topology, "forget", json_string_value(value));
	json_array_foreach(json_object_get(plan, "apart"), i, value)
		if ((node = named_node(topology, json_string_value(value))) != NULL)
			gale_set(node, "one_per_machine", "true");
}

gale_topology *submission_load(const char *path, const load_options *options, json_t *plan,
			       const json_t *cpus)
{
	gale_topology *topology = topology_load(path, options);
	drop_local_options(&topology->raw_options, false, plan);
	for (size_t i = 0; i < topology->node_count; i++) {
		drop_local_options(&topology->nodes[i]->raw_options, true, plan);
		refuse_stdin(topology, topology->nodes[i]);
	}
	apply_plan(topology, plan);

	GALE_AUTO_BUFFER gale_buffer list = { 0 };
	for (size_t i = 0; i < json_array_size(cpus); i++)
		gale_buffer_printf(&list, "%s%d", i ? "," : "",
				   (int)json_integer_value(json_array_get(cpus, i)));
	if (list.size > 0)
		gale_configure(topology, "cores", gale_buffer_string(&list));
	gale_check(topology);
	return topology;
}

gale_topology *submission_reload(const json_t *manifest, const char *folder, json_t *plan,
				 const json_t *cpus)
{
	const json_t *sets = json_object_get(manifest, "sets");
	json_t *files = json_object_get(manifest, "files"), *found;
	GALE_AUTO_FREE const char **items = gale_alloc(json_array_size(sets) + 1, sizeof(*items));
	for (size_t i = 0; i < json_array_size(sets); i++)
		items[i] = json_string_value(json_array_get(sets, i));

	GALE_AUTO_FREE char *root = gale_sprintf("%s/" PACKAGE_ROOT, folder), **moved = NULL;
	GALE_AUTO_FREE const char **written = NULL;
	const char *name;
	size_t count = 0, moved_count = 0;
	json_object_foreach(files, name, found) {
		GALE_APPEND(written, count, name);
		GALE_APPEND(moved, moved_count,
			    gale_sprintf("%s%s", root, json_string_value(found)));
	}
	load_options options = {
		.sets = { items, .count = json_array_size(sets) },
		.name = json_string_value(json_object_get(manifest, "name")),
		.moved = { (const char *const *)moved, written, count },
	};
	GALE_AUTO_FREE char *path = gale_sprintf("%s%s", root, text_at(manifest, "file"));
	gale_topology *topology = submission_load(path, &options, plan, cpus);
	for (size_t i = 0; i < count; i++)
		free(moved[i]);
	return topology;
}

static json_t *real_path(const char *path, json_t *paths, char **error)
{
	GALE_AUTO_FREE char *real = realpath(path, NULL);
	json_t *text = real != NULL ? json_string(real) : NULL;
	if (text == NULL)
		set_error(error, "cannot pack %s: %s", path,
			  real ? "its name is not UTF-8" : strerror(errno));
	json_array_append_new(paths, text);
	return text;
}

bool submission_pack(const char *path, const load_options *options, gale_buffer *package,
		     char **error)
{
	json_auto_t *paths = json_array();
	json_t *files = json_object(), *file = real_path(path, paths, error);
	bool found = file != NULL;
	for (size_t i = 0; found && i < options->files->count; i++)
		found = json_object_set(files, options->files->keys[i],
					real_path(options->files->items[i], paths, error)) == 0;
	GALE_AUTO_FREE char *here = getcwd(NULL, 0);
	json_auto_t *manifest = json_pack("{sO? so so ss* so}", "file", file, "files", files,
					  "sets", json_texts(options->sets), "name", options->name,
					  "folder", lenient_string(here ?: "/"));
	return found && package_build(manifest, paths, package, error);
}

// Lists the ports that a machine must have, or returns NULL. Any machine can make a virtual device.
static json_t *ports_of(const gale_node *node)
{
	json_auto_t *ports = json_array();
	struct port_name name;
	for (size_t i = 0; i < node->device_count; i++)
		if (port_name_parse(node->devices[i].name, &name) == NULL &&
		    name.kind != PORT_VIRTUAL)
			json_array_append_new(ports, lenient_string(name.label));
	return json_array_size(ports) > 0 ? json_incref(ports) : NULL;
}

// Returns the index of the first component that declared the same group.
static unsigned group_of(const struct graph *graph, const struct component *component)
{
	const char *group = node_of(component)->group;
	for (unsigned i = 0; group && i < component->index; i++) {
		const char *other = node_of(graph->components[i])->group;
		if (other && strcmp(other, group) == 0)
			return i;
	}
	return component->index;
}

// Whether a bolt's tasks should run beside those of its source. Such a bolt filters or reduces what
// would otherwise all cross the network, and must see it in order.
static bool follows_source(const struct component *component)
{
	if (node_of(component)->owner != NULL)
		return true;
	const struct subscription *input =
		component->input_count == 1 ? component->inputs[0] : NULL;
	return input != NULL && !input->tracked && (component->traits & GALE_REPLICATED) &&
	       input->grouping == GROUPING_LOCAL_OR_SHUFFLE &&
	       input->source->tasks.count == component->tasks.count;
}

static json_t *describe_component(const struct graph *graph, const struct component *component,
				  const json_t *plan)
{
	const gale_node *node = node_of(component);
	// The tasks that read a port share nothing with those of another machine.
	bool together = (component->traits & GALE_TOGETHER) &&
			!(node->device_count > 0 && node->common.one_per_machine);
	json_t *inputs = json_array();
	for (unsigned i = 0; i < component->input_count; i++)
		json_array_append_new(inputs, json_integer(component->inputs[i]->source->index));
	json_t *described =
		json_pack("{ss si so so*}", "name", component->name, "tasks",
			  component->tasks.count, "inputs", inputs, "ports", ports_of(node));
	json_object_set(described, "place", member(member(plan, "place"), component->name));
	if (node->common.labels.count > 0)
		json_object_set_new(described, "labels", json_texts(node->common.labels));
	if (follows_source(component) && component->input_count > 0)
		json_object_set(described, "beside", inputs);
	if (together)
		json_object_set_new(described, "together",
				    json_integer(group_of(graph, component)));
	if (node->common.one_per_machine)
		json_object_set_new(described, "apart", json_true());
	if (component == graph->acker)
		json_object_set_new(described, "system", json_true());
	return described;
}

// A worker that lacks the folder in which `submit` ran starts elsewhere, so the path is made whole.
// Links are not followed, since only the workers need to have the folder.
static bool complete_state(gale_topology *topology, json_t *plan)
{
	const char *state = topology->settings.state;
	if (state == NULL) {
		json_object_set_new(plan, "state", json_string(""));
		return true;
	}
	GALE_AUTO_FREE char *here = state[0] != '/' ? getcwd(NULL, 0) : NULL;
	if (state[0] != '/' && here == NULL)
		return topology_refuse(topology, NULL, "state: %s: %s", state, strerror(errno));
	GALE_AUTO_FREE char *path = gale_sprintf("%s%s%s", here ?: "", here ? "/" : "", state);
	size_t size = strlen(path);
	while (size > 1 && path[size - 1] == '/')
		size--;
	json_object_set_new(plan, "submission", random_id());
	return json_object_set_new(plan, "state", json_stringn(path, size)) == 0 ||
	       topology_refuse(topology, NULL, "state: the name of %s is not UTF-8", path);
}

bool submission_complete(gale_topology *topology, json_t *plan)
{
	int64_t workers = integer_at(plan, "workers") ?: topology->settings.workers ?: 1;
	json_object_set_new(plan, "workers", json_integer(workers));
	for (size_t i = 0; i < topology->node_count; i++) {
		const gale_node *node = topology->nodes[i];
		int64_t tasks = node->common.one_per_machine ? workers : integer_at(plan, "cores");
		if (node->device_count > 0 && !gale_option_given(node, "parallelism"))
			json_object_set_new(json_object_get(plan, "parallelism"),
					    gale_node_name(node), json_integer(tasks));
	}
	return complete_state(topology, plan);
}

static bool may_print(const struct graph *graph, const struct component *component)
{
	bool read = false;
	for (unsigned i = 0; i < component->output_count; i++)
		read |= component->outputs[i].subscriber_count > 0;
	return !read && component != graph->acker && !(component->traits & GALE_EXTERNAL);
}

void submission_describe(const gale_topology *topology, json_t *plan)
{
	const struct graph *graph = &topology->graph;
	json_t *components = json_array();
	bool live = false, prints = false;
	for (unsigned i = 0; i < graph->component_count; i++) {
		json_array_append_new(components,
				      describe_component(graph, graph->components[i], plan));
		live |= graph->components[i]->live;
		prints |= may_print(graph, graph->components[i]);
	}
	json_object_update_new(plan, json_pack("{so sb sb}", "components", components, "live", live,
					       "prints", prints));
}

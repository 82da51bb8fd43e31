// SPDX-License-Identifier: BSD-3-Clause
// Turns a topology file into builder calls, each with its line. The builder checks their meaning.
#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/buffer.h>
#include <gale/file.h>
#include <gale/memory.h>

#include "control/topology/plugin.h"
#include "control/topology/yaml/optional.h"
#include "control/topology/yaml/unused.h"
#include "dataplane/base/memory.h"

static const char *const *const top_keys =
	GALE_CHOICES("name", "description", "examples", "parameters", "plugins", "spouts", "bolts");
static const char *const *const source_keys =
	GALE_CHOICES("component", "stream", "grouping", "fields", "overflow");

static char *place_of(const struct loader *loader, const struct yaml_item *at)
{
	return at ? gale_sprintf("%s:%u", loader->path, at->line) : gale_strdup(loader->path);
}

bool loader_refuse(struct loader *loader, const struct yaml_item *at, const char *format, ...)
{
	char *message = FORMAT_ARGUMENTS(format), *place = place_of(loader, at);
	topology_refuse(loader->topology, place, "%s", message);
	free(message);
	free(place);
	return false;
}

// Makes the errors of the builder calls that follow name this item's line.
static void move_to(struct loader *loader, const struct yaml_item *at)
{
	GALE_AUTO_FREE char *place = place_of(loader, at);
	topology_at(loader->topology, place);
}

void *loader_keep(struct loader *loader, void *array, size_t size)
{
	void *kept = array ? memcpy(topology_alloc(loader->topology, 1, size), array, size) : NULL;
	free(array);
	return kept;
}

const gale_option *loader_find_option(const gale_node *node, const char *name)
{
	if (node == NULL)
		return options_find(&settings_table, name);
	return options_find(&node->component.type->options, name)
		       ?: options_find(&common_option_table, name);
}

static bool expect_map(struct loader *loader, const struct yaml_item *item, const char *what,
		       const char *content)
{
	return item->kind == ITEM_MAP ||
	       loader_refuse(loader, item, "%s: expected a map %s, found %s", what, content,
			     item_kind_name(item));
}

// Refuses a key of a map that is neither among `names` nor in `table`, which may be NULL.
static void check_keys(struct loader *loader, const struct yaml_item *map, const char *const *names,
		       const gale_option_table *table)
{
	for (size_t k = 0; k < map->count && !loader_failed(loader); k++) {
		const struct yaml_item *key = map->entries[k].key;
		gale_speller speller = { .typed = key->text };
		bool known = table != NULL && options_find(table, key->text) != NULL;
		for (size_t i = 0; names[i] != NULL; i++) {
			known |= strcmp(names[i], key->text) == 0;
			gale_speller_offer(&speller, names[i]);
		}
		for (size_t i = 0; table != NULL && i < table->count; i++)
			gale_speller_offer(&speller, table->items[i].name);
		if (!known)
			loader_refuse(loader, key, "unknown key \"%s\"%s", key->text,
				      gale_speller_advice(&speller));
	}
}

// Finds a plugin or a resource. A relative path starts from the topology file's folder, or from the
// working directory if it was given with --set.
static const char *locate(struct loader *loader, const struct yaml_item *item, const char *written)
{
	const gale_list moved = loader->options->moved;
	for (size_t i = 0; i < moved.count; i++)
		if (strcmp(moved.keys[i], written) == 0)
			return moved.items[i];
	char *here = getcwd(NULL, 0);
	const char *folder = starts_with_set(loader, item) ? here : loader->topology->folder;
	char *path = written[0] == '/' || folder == NULL ? gale_strdup(written)
							 : gale_sprintf("%s/%s", folder, written);
	const char *found = topology_copy(loader->topology, path);
	free(path);
	free(here);
	struct stat status;
	if (stat(found, &status) == 0 && S_ISREG(status.st_mode)) {
		size_t count = loader->file_count;
		GALE_APPEND(loader->written_files, count, written);
		GALE_APPEND(loader->found_files, loader->file_count, found);
	}
	return found;
}

static void load_plugins(struct loader *loader, const struct yaml_item *plugins)
{
	for (size_t i = 0; i < item_count(plugins); i++) {
		const struct yaml_item *item = item_at(plugins, i);
		gale_list paths = expand_values(loader, item, "plugins");
		for (size_t j = 0; j < paths.count && !loader_failed(loader); j++) {
			GALE_AUTO_FREE char *error =
				plugin_load(locate(loader, item, paths.items[j]));
			if (error != NULL)
				loader_refuse(loader, item, "plugin %s: %s", paths.items[j], error);
		}
	}
}

// `node` is NULL for a setting.
static void load_values(struct loader *loader, gale_node *node, const gale_option *option,
			const struct yaml_item *value)
{
	bool several = option->kind == GALE_OPTION_LIST;
	for (size_t i = 0; i < (several ? item_count(value) : 1); i++) {
		const struct yaml_item *item = several ? item_at(value, i) : value;
		gale_list texts = expand_values(loader, item, option->name);
		if (texts.count > 1 && !several)
			loader_refuse(loader, item, "%s: expected a single value, found %zu",
				      option->name, texts.count);
		move_to(loader, item);
		for (size_t j = 0; j < texts.count; j++) {
			const char *text = texts.items[j];
			text = option->resource && text[0] ? locate(loader, item, text) : text;
			if (node != NULL)
				gale_set(node, option->name, text);
			else
				gale_configure(loader->topology, option->name, text);
		}
	}
}

static void load_option(struct loader *loader, gale_node *node, struct yaml_entry entry)
{
	const char *name = entry.key->text;
	const gale_option *option = loader_find_option(node, name);
	if (option == NULL) {
		move_to(loader, entry.key);
		gale_set(node, name, ""); // gale_check refuses it, with the nearest name
	} else if (option->kind == GALE_OPTION_JSON && entry.value->kind != ITEM_TEXT) {
		move_to(loader, entry.key);
		gale_set(node, name, expand_json(loader, entry.value));
	} else if (option->kind != GALE_OPTION_MAP) {
		load_values(loader, node, option, entry.value);
	} else if (expect_map(loader, entry.value, name, "such as {name: value}")) {
		for (size_t i = 0; i < entry.value->count; i++) {
			struct yaml_entry inner = entry.value->entries[i];
			move_to(loader, inner.key);
			gale_set_entry(node, name, inner.key->text,
				       expand_text(loader, inner.value, inner.key->text));
		}
	}
}

static const char *optional_text(struct loader *loader, const struct yaml_item *map,
				 const char *key)
{
	const struct yaml_item *item = item_get(map, key);
	return item != NULL ? expand_text(loader, item, key) : NULL;
}

static const char *join_fields(struct loader *loader, const struct yaml_item *fields)
{
	GALE_AUTO_BUFFER gale_buffer joined = { 0 };
	for (size_t i = 0; i < item_count(fields); i++) {
		gale_list names = expand_values(loader, item_at(fields, i), "fields");
		for (size_t j = 0; j < names.count; j++)
			gale_buffer_printf(&joined, "%s%s", joined.size ? "," : "", names.items[j]);
	}
	return topology_copy(loader->topology, joined.size ? gale_buffer_string(&joined) : NULL);
}

static gale_source read_long_source(struct loader *loader, const struct yaml_item *map)
{
	check_keys(loader, map, source_keys, NULL);
	const char *overflow = optional_text(loader, map, "overflow");
	gale_source source = { .component = optional_text(loader, map, "component"),
			       .stream = optional_text(loader, map, "stream"),
			       .grouping = optional_text(loader, map, "grouping"),
			       .fields = join_fields(loader, item_get(map, "fields")),
			       .drop = overflow != NULL && strcmp(overflow, "drop") == 0 };
	if (source.component == NULL)
		loader_refuse(loader, map, "from: expected a \"component\"");
	if (overflow != NULL && !source.drop && strcmp(overflow, "wait") != 0)
		loader_refuse(loader, item_get(map, "overflow"),
			      "overflow: expected wait or drop, found \"%s\"", overflow);
	return source;
}

static void load_sources(struct loader *loader, gale_node *node, const struct yaml_item *from,
			 const struct optional_components *optional)
{
	for (size_t i = 0; i < item_count(from); i++) {
		const struct yaml_item *item = item_at(from, i);
		gale_source source = { 0 };
		if (item->kind == ITEM_MAP)
			source = read_long_source(loader, item);
		else
			source.component = expand_text(loader, item, "from");
		move_to(loader, item);
		if (source.component == NULL || !optional_left_out(optional, source.component))
			gale_subscribe(node, &source);
	}
}

static void load_component(struct loader *loader, struct yaml_entry entry, bool spout,
			   const struct optional_components *optional)
{
	const char *name = entry.key->text;
	if (!expect_map(loader, entry.value, name, "with a \"type\""))
		return;
	const struct yaml_item *type = item_get(entry.value, "type");
	if (type == NULL) {
		loader_refuse(loader, entry.key,
			      "%s: expected a \"type\"; `gale components` lists them", name);
		return;
	}
	move_to(loader, type);
	gale_node *node = gale_add_named(loader->topology, name, expand_text(loader, type, "type"));
	if (loader_failed(loader))
		return;
	if (is_spout(&node->component) != spout)
		loader_refuse(loader, type, "%s: the type %s belongs under \"%s\"", name,
			      node->component.type->name, spout ? "bolts" : "spouts");
	for (size_t i = 0; i < entry.value->count && !loader_failed(loader); i++) {
		struct yaml_entry option = entry.value->entries[i];
		if (!spout && strcmp(option.key->text, "from") == 0)
			load_sources(loader, node, option.value, optional);
		else if (strcmp(option.key->text, "type") != 0 &&
			 !optional_is_key(option.key->text))
			load_option(loader, node, option);
	}
}

// Returns the map under a top-level key, or NULL if it is absent or empty.
static const struct yaml_item *section(struct loader *loader, const struct yaml_item *root,
				       const char *key)
{
	const struct yaml_item *item = item_get(root, key);
	return item && item->kind != ITEM_NULL && expect_map(loader, item, key, "by name") ? item
											   : NULL;
}

// Returns how many were not left out.
static size_t load_components(struct loader *loader, const struct yaml_item *components,
			      bool spouts, const struct optional_components *optional)
{
	size_t loaded = 0;
	for (size_t i = 0; components && i < components->count && !loader_failed(loader); i++) {
		if (!optional_left_out(optional, components->entries[i].key->text)) {
			load_component(loader, components->entries[i], spouts, optional);
			loaded++;
		}
	}
	return loaded;
}

static bool prints_to_standard_output(const gale_node *node)
{
	const char *file = "-";
	for (size_t i = 0; i < node->raw_options.count; i++)
		if (strcmp(node->raw_options.items[i].option, "file") == 0)
			file = node->raw_options.items[i].value;
	return strcmp(node->component.type->name, "print") == 0 && strcmp(file, "-") == 0;
}

static void apply_format(struct loader *loader)
{
	bool applied = false;
	for (size_t i = 0; i < loader->topology->node_count; i++) {
		gale_node *node = loader->topology->nodes[i];
		if (!prints_to_standard_output(node))
			continue;
		gale_set(node, "format", loader->options->format);
		applied = true;
	}
	if (!applied)
		loader_refuse(
			loader, NULL,
			"--format was given, but the topology prints nothing to standard output");
}

static void load_root(struct loader *loader, const struct yaml_item *root)
{
	if (!expect_map(loader, root, "topology", "with \"spouts\" and \"bolts\""))
		return;
	check_keys(loader, root, top_keys, &settings_table);
	parameters_read(loader, section(loader, root, "parameters"));
	if (item_get(root, "name") != NULL && loader->options->name == NULL) {
		move_to(loader, item_get(root, "name"));
		topology_rename(loader->topology, optional_text(loader, root, "name"));
	}
	for (size_t i = 0; i < root->count; i++) {
		const gale_option *setting = loader_find_option(NULL, root->entries[i].key->text);
		if (setting != NULL)
			load_values(loader, NULL, setting, root->entries[i].value);
	}
	load_plugins(loader, item_get(root, "plugins"));
	const struct yaml_item *spouts = section(loader, root, "spouts");
	if (spouts == NULL || spouts->count == 0)
		loader_refuse(loader, root, "expected at least one component under \"spouts\"");
	const struct yaml_item *bolts = section(loader, root, "bolts");
	const struct optional_components optional = optional_find(loader, spouts, bolts);
	if (load_components(loader, spouts, true, &optional) == 0)
		loader_refuse(
			loader, spouts,
			"with these parameters, only_with and only_without leave out every spout");
	load_components(loader, bolts, false, &optional);
	unused_check(&optional, spouts, bolts);
	if (loader->options->format && !has_parameter(loader, "format"))
		apply_format(loader);
}

// A topology is named after its file until the file says otherwise.
static gale_topology *topology_for(const char *path, const load_options *options)
{
	enum { MAX_STEM = 32 };
	const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
	char stem[MAX_STEM + 1] = "topology";
	for (size_t i = 0; i < MAX_STEM && file[i] != '\0' && file[i] != '.'; i++) {
		bool fits = isalnum((unsigned char)file[i]) || (i > 0 && file[i] == '-');
		stem[i] = (char)(fits ? file[i] : i > 0 ? '_' : 'x');
		stem[i + 1] = '\0';
	}
	gale_topology *topology = gale_topology_new(options->name ? options->name : stem);

	char *copy = gale_strdup(path), *folder = realpath(dirname(copy), NULL);
	topology->folder = topology_copy(topology, folder);
	free(folder);
	free(copy);
	return topology;
}

// `cause` is the errno of reading the file, or 0.
static gale_topology *load(const char *path, int cause, const char *text, size_t size,
			   const load_options *options)
{
	struct loader loader = { topology_for(path, options), path, options };
	if (cause != 0)
		loader_refuse(&loader, NULL, "%s", strerror(cause));
	const struct yaml_item *root = cause == 0 ? document_parse(&loader, text, size) : NULL;
	if (root != NULL)
		load_root(&loader, root);
	topology_at(loader.topology, NULL);

	const size_t bytes = loader.file_count * sizeof(char *);
	const gale_list files = { loader_keep(&loader, loader.found_files, bytes),
				  loader_keep(&loader, loader.written_files, bytes),
				  loader.file_count };
	if (options->files != NULL)
		*options->files = files;
	return loader.topology;
}

gale_topology *topology_load_text(const char *path, const char *text, size_t size,
				  const load_options *options)
{
	return load(path, 0, text, size, options);
}

gale_topology *topology_load(const char *path, const load_options *options)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	const int cause = gale_read_file(path, DOCUMENT_MAX_BYTES, &text);
	// The parser refuses a file that is too large, and says what the limit is.
	gale_topology *topology =
		load(path, cause == EFBIG ? 0 : cause, text.data, text.size, options);
	topology->file = topology_copy(topology, path);
	return topology;
}

static void describe_root(struct loader *loader, const struct yaml_item *root,
			  load_description *about)
{
	const struct yaml_item *text = item_get(root, "description"),
			       *examples = item_get(root, "examples"),
			       *declared = section(loader, root, "parameters");
	if (text && text->kind == ITEM_TEXT)
		about->text = text->text;
	const char **lines = topology_alloc(loader->topology, item_count(examples), sizeof(*lines));
	for (size_t i = 0; i < item_count(examples); i++)
		if (item_at(examples, i)->kind == ITEM_TEXT)
			lines[about->examples.count++] = item_at(examples, i)->text;
	about->examples.items = lines;
	about->parameter_count = declared ? declared->count : 0;
	load_parameter *parameters =
		topology_alloc(loader->topology, about->parameter_count, sizeof(*parameters));
	for (size_t i = 0; i < about->parameter_count; i++)
		parameters[i] = parameter_describe(loader, declared->entries[i]);
	about->parameters = parameters;
}

gale_topology *topology_describe(const char *path, load_description *about)
{
	const load_options options = { 0 };
	struct loader loader = { topology_for(path, &options), path, &options };
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	const int cause = gale_read_file(path, DOCUMENT_MAX_BYTES, &text);
	if (cause != 0)
		loader_refuse(&loader, NULL, "%s", strerror(cause));
	const struct yaml_item *root = cause ? NULL : document_parse(&loader, text.data, text.size);
	*about = (load_description){ .text = "" };
	if (root && expect_map(&loader, root, "topology", "with \"spouts\" and \"bolts\""))
		describe_root(&loader, root, about);
	return loader.topology;
}

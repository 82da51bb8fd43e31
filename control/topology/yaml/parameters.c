// SPDX-License-Identifier: BSD-3-Clause
// Declares parameters and expands ${name}. Values go into text that is already parsed and are never
// scanned again, so they cannot change the structure of the file.
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/file.h>
#include <gale/lines.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "control/topology/value_files.h"
#include "control/topology/yaml/loader.h"

enum { VALUE_FILE_MAX = 64 << 10 };

static const char name_letters[] =
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

static struct yaml_parameter *find(const struct loader *loader, const char *name, size_t size)
{
	for (size_t i = 0; i < loader->parameter_count; i++) {
		const char *known = loader->parameters[i].name;
		if (strncmp(known, name, size) == 0 && known[size] == '\0')
			return &loader->parameters[i];
	}
	return NULL;
}

static struct yaml_parameter *find_or_refuse(struct loader *loader, const struct yaml_item *at,
					     const char *name, size_t size)
{
	struct yaml_parameter *parameter = find(loader, name, size);
	if (parameter != NULL)
		return parameter;
	GALE_AUTO_FREE char *typed = gale_sprintf("%.*s", (int)size, name);
	gale_speller speller = { .typed = typed };
	for (size_t i = 0; i < loader->parameter_count; i++)
		gale_speller_offer(&speller, loader->parameters[i].name);
	loader_refuse(loader, at, "%sno parameter \"%s\"%s", at ? "" : "--set: ", typed,
		      gale_speller_advice(&speller));
	return NULL;
}

static bool is_switch(gale_list defaults)
{
	return defaults.count == 1 && (strcasecmp(defaults.items[0], "false") == 0 ||
				       strcasecmp(defaults.items[0], "true") == 0);
}

// An empty value counts, so that a script's unset variable is refused by the component and does not
// silently remove it.
bool parameter_given(struct loader *loader, const struct yaml_item *name)
{
	const struct yaml_parameter *parameter =
		find_or_refuse(loader, name, name->text, strlen(name->text));
	if (parameter == NULL || !parameter->is_switch)
		return parameter != NULL && parameter->values.count > 0;
	const char *value = parameter->values.items[0];
	bool on;
	if (parameter->values.count > 1)
		return loader_refuse(loader, NULL, "parameter \"%s\" is given more than once",
				     parameter->name);
	if (gale_parse_value(GALE_BOOL, value, strlen(value), &on))
		return on;
	return loader_refuse(loader, NULL, "parameter \"%s\": expected true or false, found \"%s\"",
			     parameter->name, value);
}

char *parameter_fetch(bool from_file, const char *source, char **value)
{
	GALE_AUTO_BUFFER gale_buffer content = { 0 };
	const char *variable = from_file ? "" : getenv(source);
	if (variable == NULL)
		return gale_sprintf("the environment variable %s is not set", source);
	gale_buffer_add_string(&content, variable);
	const int error = from_file ? gale_read_file(source, VALUE_FILE_MAX, &content) : 0;
	if (error != 0)
		return gale_sprintf("cannot read %s: %s", source, strerror(error));
	// Editors end a file with a line end, and some begin it with a byte order mark.
	if (from_file && content.size > 0)
		gale_buffer_drop(&content, gale_bom_size(content.data, content.size));
	while (from_file && content.size > 0 &&
	       (content.data[content.size - 1] == '\n' || content.data[content.size - 1] == '\r'))
		content.size--;
	if (content.size == 0 || strlen(gale_buffer_string(&content)) < content.size)
		return gale_sprintf("%s is %s", source, content.size ? "not UTF-8 text" : "empty");
	*value = gale_strdup(content.data);
	return NULL;
}

// Reads a default that is written as {file: PATH} or {env: VARIABLE}.
static void fetch_default(struct loader *loader, const struct yaml_item *map,
			  struct yaml_parameter *parameter)
{
	const struct yaml_item *file = item_get(map, "file"),
			       *source = file ?: item_get(map, "env");
	if (source == NULL || parameter->set)
		return;
	const char *folder = file && file->text[0] != '/' ? loader->topology->folder : NULL;
	GALE_AUTO_FREE char *value = NULL;
	GALE_AUTO_FREE char *name =
		gale_sprintf("%s%s%s", folder ?: "", folder ? "/" : "", source->text);
	GALE_AUTO_FREE char *error = parameter_fetch(file != NULL, name, &value);
	if (error == NULL && file != NULL)
		value_files_add(loader->topology, name, value);
	if (error != NULL)
		loader_refuse(loader, source, "parameter \"%s\": %s", parameter->name, error);
	else
		((const char **)parameter->values.items)[parameter->values.count++] =
			topology_copy(loader->topology, value);
}

// Checks a parameter that is written as a map, and returns its default, if it has one.
static const struct yaml_item *read_long_form(struct loader *loader, const struct yaml_item *map,
					      load_parameter *parameter)
{
	const struct yaml_item *help = item_get(map, "help"), *value = item_get(map, "default"),
			       *source = item_get(map, "file") ?: item_get(map, "env");
	if (map->count == 0 || map->count != (size_t)(help != NULL) + (value || source) ||
	    (source && (value || source->kind != ITEM_TEXT)) || (help && help->kind != ITEM_TEXT))
		loader_refuse(loader, map,
			      "parameter \"%s\": expected {file: PATH} or {env: VARIABLE} or "
			      "{default: VALUE}, with or without help: TEXT",
			      parameter->name);
	else if (help != NULL)
		parameter->help = help->text;
	parameter->required = source == NULL && (value == NULL || value->kind == ITEM_NULL);
	return value;
}

load_parameter parameter_describe(struct loader *loader, struct yaml_entry entry)
{
	load_parameter parameter = { entry.key->text, "",
				     .required = entry.value->kind == ITEM_NULL };
	if (parameter.name[strspn(parameter.name, name_letters)] != '\0')
		loader_refuse(loader, entry.key,
			      "parameter \"%s\": expected a name of letters, digits, _ and -",
			      parameter.name);
	const struct yaml_item *given = entry.value->kind == ITEM_MAP
						? read_long_form(loader, entry.value, &parameter)
						: entry.value;
	const size_t count = parameter.required ? 0 : item_count(given);
	// A value that is fetched needs a place too.
	const char **values = topology_alloc(loader->topology, count + 1, sizeof(*values));
	parameter.defaults.items = values;
	for (size_t i = 0; i < count; i++) {
		const struct yaml_item *value = item_at(given, i);
		if (value->kind == ITEM_TEXT)
			values[parameter.defaults.count++] = value->text;
		else
			loader_refuse(loader, value,
				      "parameter \"%s\": expected a value, a list of them or null, "
				      "found %s",
				      parameter.name, item_kind_name(value));
	}
	return parameter;
}

bool has_parameter(const struct loader *loader, const char *name)
{
	return find(loader, name, strlen(name)) != NULL;
}

static size_t count_arguments(const load_options *options)
{
	size_t count = 0;
	while (options->arguments && options->arguments[count].name)
		count++;
	return count;
}

// The first value replaces the default, and further ones make a list.
static void add_value(struct loader *loader, struct yaml_parameter *parameter, const char *value)
{
	gale_list *values = &parameter->values;
	if (!parameter->set) {
		const size_t most =
			loader->options->sets.count + count_arguments(loader->options) + 1;
		*values = (gale_list){ topology_alloc(loader->topology, most, sizeof(char *)) };
	}
	parameter->set = true;
	((const char **)values->items)[values->count++] = topology_copy(loader->topology, value);
}

static void apply_set(struct loader *loader, const char *assignment)
{
	const char *equals = strchr(assignment, '=');
	if (equals == NULL) {
		loader_refuse(loader, NULL, "--set: expected NAME=VALUE, found \"%s\"", assignment);
		return;
	}
	struct yaml_parameter *parameter =
		find_or_refuse(loader, NULL, assignment, (size_t)(equals - assignment));
	if (parameter != NULL)
		add_value(loader, parameter, equals + 1);
}

static void apply_argument(struct loader *loader, const load_argument *argument)
{
	struct yaml_parameter *parameter = find(loader, argument->name, strlen(argument->name));
	if (parameter != NULL)
		add_value(loader, parameter, argument->value);
	else
		loader_refuse(loader, NULL,
			      "%s was given (%s), but the topology has no parameter \"%s\" for it",
			      argument->written, argument->value, argument->name);
}

void parameters_read(struct loader *loader, const struct yaml_item *declared)
{
	const load_options *options = loader->options;
	const size_t count = loader->parameter_count = declared != NULL ? declared->count : 0;
	loader->parameters = topology_alloc(loader->topology, count, sizeof(*loader->parameters));
	for (size_t i = 0; i < count; i++) {
		const load_parameter written = parameter_describe(loader, declared->entries[i]);
		loader->parameters[i] =
			(struct yaml_parameter){ written.name, written.defaults, written.required,
						 is_switch(written.defaults) };
	}
	for (size_t i = 0; i < options->sets.count; i++)
		apply_set(loader, options->sets.items[i]);
	for (size_t i = 0, given = count_arguments(options); i < given; i++)
		apply_argument(loader, &options->arguments[i]);
	if (options->format && has_parameter(loader, "format"))
		apply_argument(loader, &(load_argument){ "format", options->format, "--format" });
	for (size_t i = 0; i < count && !loader_failed(loader); i++) {
		struct yaml_entry entry = declared->entries[i];
		fetch_default(loader, entry.value, &loader->parameters[i]);
		if (loader->parameters[i].required && !loader->parameters[i].set)
			loader_refuse(loader, entry.key,
				      "parameter \"%s\" has no default: give --set %s=VALUE",
				      entry.key->text, entry.key->text);
	}
}

// Returns the parameter that a text begins with, or NULL. *rest gets what follows its name.
static struct yaml_parameter *leading(const struct loader *loader, const struct yaml_item *item,
				      const char **rest)
{
	if (item->kind != ITEM_TEXT || strncmp(item->text, "${", 2) != 0)
		return NULL;
	size_t size = strspn(item->text + 2, name_letters);
	*rest = item->text + 2 + size;
	return find(loader, item->text + 2, size);
}

bool starts_with_set(const struct loader *loader, const struct yaml_item *item)
{
	const char *rest;
	const struct yaml_parameter *parameter = leading(loader, item, &rest);
	return parameter != NULL && parameter->set;
}

static bool count_expanded(struct loader *loader, const struct yaml_item *at,
			   struct yaml_parameter *parameter)
{
	parameter->used = true;
	for (size_t i = 0; i < parameter->values.count; i++)
		loader->expanded += strlen(parameter->values.items[i]) + sizeof(struct raw_option);
	return loader->expanded <= DOCUMENT_MAX_EXPANDED ||
	       loader_refuse(loader, at, "with its parameters put in, the file passes %d MiB",
			     DOCUMENT_MAX_EXPANDED >> 20);
}

// Writes the values as text literals of an expression, with commas between them.
static void add_quoted(gale_buffer *out, const struct yaml_parameter *parameter)
{
	for (size_t i = 0; i < parameter->values.count; i++) {
		gale_buffer_add_string(out, i > 0 ? ", \"" : "\"");
		for (const char *at = parameter->values.items[i]; *at != '\0'; at++) {
			if (*at == '"' || *at == '\\')
				gale_buffer_add_char(out, '\\');
			gale_buffer_add_char(out, *at);
		}
		gale_buffer_add_char(out, '"');
	}
}

// `name` follows a "${". Returns what follows the "}", or NULL.
static const char *substitute(struct loader *loader, const struct yaml_item *item, const char *name,
			      gale_buffer *out)
{
	static const char quote[] = "|quote}";
	size_t size = strspn(name, name_letters);
	bool quoted = strncmp(name + size, quote, strlen(quote)) == 0;
	if (!quoted && name[size] != '}') {
		loader_refuse(loader, item,
			      "expected ${NAME} or ${NAME|quote}; write $${ for a plain ${");
		return NULL;
	}
	struct yaml_parameter *parameter = find_or_refuse(loader, item, name, size);
	if (parameter == NULL || !count_expanded(loader, item, parameter))
		return NULL;
	if (quoted) {
		add_quoted(out, parameter);
		return name + size + strlen(quote);
	}
	if (parameter->values.count != 1) {
		loader_refuse(loader, item,
			      "expected one value of parameter \"%s\" here, found %zu",
			      parameter->name, parameter->values.count);
		return NULL;
	}
	gale_buffer_add_string(out, parameter->values.items[0]);
	return name + size + 1;
}

const char *expand_text(struct loader *loader, const struct yaml_item *item, const char *what)
{
	if (item->kind != ITEM_TEXT) {
		loader_refuse(loader, item, "%s: expected a single value, found %s", what,
			      item_kind_name(item));
		return "";
	}
	GALE_AUTO_BUFFER gale_buffer out = { 0 };
	for (const char *at = item->text; at != NULL && *at != '\0';) {
		if (strncmp(at, "$${", 3) == 0) {
			gale_buffer_add_string(&out, "${");
			at += 3;
		} else if (strncmp(at, "${", 2) == 0) {
			at = substitute(loader, item, at + 2, &out);
		} else {
			gale_buffer_add_char(&out, *at++);
		}
	}
	return topology_copy(loader->topology, gale_buffer_string(&out));
}

gale_list expand_values(struct loader *loader, const struct yaml_item *item, const char *what)
{
	const char *rest;
	struct yaml_parameter *parameter = leading(loader, item, &rest);
	if (parameter != NULL && strcmp(rest, "}") == 0)
		return count_expanded(loader, item, parameter) ? parameter->values
							       : (gale_list){ 0 };
	const char **one = topology_alloc(loader->topology, 1, sizeof(*one));
	*one = expand_text(loader, item, what);
	return (gale_list){ .items = one, .count = 1 };
}

// SPDX-License-Identifier: BSD-3-Clause
// ${name}. Values go into text that is already parsed and are never scanned again, so they cannot
// change the file's structure.
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/memory.h>

#include "control/topology/yaml/loader.h"

static const char name_letters[] =
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

static struct parameter *find(const struct loader *loader, const char *name, size_t size)
{
	for (size_t i = 0; i < loader->parameter_count; i++) {
		const char *known = loader->parameters[i].name;
		if (strncmp(known, name, size) == 0 && known[size] == '\0')
			return &loader->parameters[i];
	}
	return NULL;
}

static struct parameter *need(struct loader *loader, const struct item *at, const char *name,
			      size_t size)
{
	struct parameter *parameter = find(loader, name, size);
	if (parameter != NULL)
		return parameter;
	char *typed = gale_sprintf("%.*s", (int)size, name);
	gale_speller speller = { .typed = typed };
	for (size_t i = 0; i < loader->parameter_count; i++)
		gale_speller_offer(&speller, loader->parameters[i].name);
	loader_refuse(loader, at, "%sno parameter \"%s\"%s", at ? "" : "--set: ", typed,
		      gale_speller_advice(&speller));
	free(typed);
	return NULL;
}

static void declare(struct loader *loader, struct entry entry)
{
	struct parameter parameter = { .name = entry.key->text };
	if (parameter.name[strspn(parameter.name, name_letters)] != '\0')
		loader_refuse(loader, entry.key,
			      "parameter \"%s\": expected a name of letters, digits, _ and -",
			      parameter.name);
	bool several = entry.value->kind == ITEM_LIST;
	for (size_t i = 0; i < (several ? entry.value->count : entry.value->kind != ITEM_NULL);
	     i++) {
		const struct item *value = several ? entry.value->entries[i].value : entry.value;
		if (value->kind == ITEM_TEXT)
			GALE_APPEND(parameter.values, parameter.count,
				    topology_copy(loader->topology, value->text));
		else
			loader_refuse(loader, value,
				      "parameter \"%s\": expected a value, a list of them or null, "
				      "found %s",
				      parameter.name, item_kind_name(value));
	}
	GALE_APPEND(loader->parameters, loader->parameter_count, parameter);
}

static void apply_set(struct loader *loader, const char *assignment)
{
	const char *equals = strchr(assignment, '=');
	if (equals == NULL) {
		loader_refuse(loader, NULL, "--set: expected NAME=VALUE, found \"%s\"", assignment);
		return;
	}
	struct parameter *parameter = need(loader, NULL, assignment, (size_t)(equals - assignment));
	if (parameter == NULL)
		return;
	if (!parameter->set) {
		free(parameter->values);
		parameter->values = NULL;
		parameter->count = 0;
		parameter->set = true;
	}
	GALE_APPEND(parameter->values, parameter->count,
		    topology_copy(loader->topology, equals + 1));
}

void parameters_read(struct loader *loader, const struct item *declared)
{
	size_t count = declared != NULL ? declared->count : 0;
	for (size_t i = 0; i < count; i++)
		declare(loader, declared->entries[i]);
	for (size_t i = 0; i < loader->options->sets.count; i++)
		apply_set(loader, loader->options->sets.items[i]);
	for (size_t i = 0; i < count; i++) {
		struct entry entry = declared->entries[i];
		if (entry.value->kind == ITEM_NULL && !loader->parameters[i].set)
			loader_refuse(loader, entry.key,
				      "parameter \"%s\" has no default: give --set %s=VALUE",
				      entry.key->text, entry.key->text);
	}
}

void parameters_free(struct loader *loader)
{
	for (size_t i = 0; i < loader->parameter_count; i++)
		free(loader->parameters[i].values);
	free(loader->parameters);
}

// The parameter that a text begins with, and in *rest what follows its name.
static const struct parameter *leading(const struct loader *loader, const struct item *item,
				       const char **rest)
{
	if (item->kind != ITEM_TEXT || strncmp(item->text, "${", 2) != 0)
		return NULL;
	size_t size = strspn(item->text + 2, name_letters);
	*rest = item->text + 2 + size;
	return find(loader, item->text + 2, size);
}

bool starts_with_set(const struct loader *loader, const struct item *item)
{
	const char *rest;
	const struct parameter *parameter = leading(loader, item, &rest);
	return parameter != NULL && parameter->set;
}

static bool weigh(struct loader *loader, const struct item *at, const struct parameter *parameter)
{
	for (size_t i = 0; i < parameter->count; i++)
		loader->expanded += strlen(parameter->values[i]) + sizeof(struct given);
	return loader->expanded <= DOCUMENT_MAX_EXPANDED ||
	       loader_refuse(loader, at, "with its parameters put in, the file passes %d MiB",
			     DOCUMENT_MAX_EXPANDED >> 20);
}

// As text literals of an expression, with commas between.
static void add_quoted(gale_buffer *out, const struct parameter *parameter)
{
	for (size_t i = 0; i < parameter->count; i++) {
		gale_buffer_add_string(out, i > 0 ? ", \"" : "\"");
		for (const char *at = parameter->values[i]; *at != '\0'; at++) {
			if (*at == '"' || *at == '\\')
				gale_buffer_add_char(out, '\\');
			gale_buffer_add_char(out, *at);
		}
		gale_buffer_add_char(out, '"');
	}
}

// `name` follows a "${". Returns what follows the "}", or NULL.
static const char *substitute(struct loader *loader, const struct item *item, const char *name,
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
	const struct parameter *parameter = need(loader, item, name, size);
	if (parameter == NULL || !weigh(loader, item, parameter))
		return NULL;
	if (quoted) {
		add_quoted(out, parameter);
		return name + size + strlen(quote);
	}
	if (parameter->count != 1) {
		loader_refuse(loader, item,
			      "expected one value of parameter \"%s\" here, found %zu",
			      parameter->name, parameter->count);
		return NULL;
	}
	gale_buffer_add_string(out, parameter->values[0]);
	return name + size + 1;
}

const char *expand_text(struct loader *loader, const struct item *item, const char *what)
{
	if (item->kind != ITEM_TEXT) {
		loader_refuse(loader, item, "%s: expected a single value, found %s", what,
			      item_kind_name(item));
		return "";
	}
	gale_buffer out = { 0 };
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
	const char *text = topology_copy(loader->topology, gale_buffer_string(&out));
	gale_buffer_free(&out);
	return text;
}

gale_list expand_values(struct loader *loader, const struct item *item, const char *what)
{
	const char *rest;
	const struct parameter *parameter = leading(loader, item, &rest);
	if (parameter != NULL && strcmp(rest, "}") == 0)
		return (gale_list){ .items = parameter->values,
				    .count =
					    weigh(loader, item, parameter) ? parameter->count : 0 };
	const char **one = topology_alloc(loader->topology, 1, sizeof(*one));
	*one = expand_text(loader, item, what);
	return (gale_list){ .items = one, .count = 1 };
}

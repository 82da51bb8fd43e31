// SPDX-License-Identifier: BSD-3-Clause
// Implements unused.h.
#include "control/topology/yaml/unused.h"

#include <stdio.h>

#include <gale/memory.h>

#include "dataplane/graph/node.h"
#include "dataplane/graph/registry.h"

static bool mentions(const struct yaml_item *item, const char *name)
{
	const size_t size = strlen(name);
	const char *text = item->kind == ITEM_TEXT ? item->text : "";
	for (const char *at = text; (at = strstr(at, "${")) != NULL; at += 2)
		if ((at == text || at[-1] != '$') && strncmp(at + 2, name, size) == 0 &&
		    (at[2 + size] == '}' || at[2 + size] == '|'))
			return true;
	for (size_t i = 0; item->kind != ITEM_TEXT && i < item->count; i++)
		if (mentions(item->entries[i].value, name))
			return true;
	return false;
}

static const struct yaml_entry *left_out_user(const struct optional_components *optional,
					      const struct yaml_item *components, const char *name)
{
	for (size_t i = 0; components != NULL && i < components->count; i++) {
		const struct yaml_entry *component = &components->entries[i];
		if (optional_left_out(optional, component->key->text) &&
		    mentions(component->value, name))
			return component;
	}
	return NULL;
}

// The first parameter under a key of the component that has a value, or NULL.
static const char *first_given(struct loader *loader, const struct yaml_item *component,
			       const char *key)
{
	const struct yaml_item *names = item_get(component, key);
	for (size_t i = 0; i < item_count(names); i++)
		if (parameter_given(loader, item_at(names, i)))
			return item_at(names, i)->text;
	return NULL;
}

static char *why_left_out(struct loader *loader, const struct yaml_item *component)
{
	const char *obstacle = first_given(loader, component, "only_without");
	const struct yaml_item *needed = item_get(component, "only_with");
	if (obstacle != NULL)
		return gale_sprintf("when \"%s\" is given", obstacle);
	if (item_count(needed) == 0 || first_given(loader, component, "only_with"))
		return gale_strdup("with its sources");
	char *why = gale_sprintf("without \"%s\"", item_at(needed, 0)->text);
	for (size_t i = 1; i < item_count(needed); i++) {
		GALE_AUTO_FREE char *before = why;
		why = gale_sprintf("%s or \"%s\"", before, item_at(needed, i)->text);
	}
	return why;
}

static bool names_output(const struct yaml_item *component, const char *name)
{
	const struct yaml_item *written = item_get(component, "type");
	const gale_type *type =
		written && written->kind == ITEM_TEXT ? registry_type(written->text) : NULL;
	for (size_t i = 0; type != NULL && i < component->count; i++) {
		const gale_option *option =
			options_find(&type->options, component->entries[i].key->text);
		if (option != NULL && option->writes && mentions(component->entries[i].value, name))
			return true;
	}
	return false;
}

void unused_check(const struct optional_components *optional, const struct yaml_item *spouts,
		  const struct yaml_item *bolts)
{
	struct loader *loader = optional->loader;
	for (size_t i = 0; i < loader->parameter_count && !loader_failed(loader); i++) {
		const struct yaml_parameter *parameter = &loader->parameters[i];
		if (!parameter->set || parameter->used)
			continue;
		const struct yaml_entry *spout = left_out_user(optional, spouts, parameter->name),
					*user = spout
							?: left_out_user(optional, bolts,
									 parameter->name);
		if (user == NULL)
			continue;
		GALE_AUTO_FREE char *why = why_left_out(loader, user->value);
		GALE_AUTO_FREE char *message = gale_sprintf(
			"parameter \"%s\" has no effect%s: it is for \"%s\", which is left out %s",
			parameter->name,
			names_output(user->value, parameter->name) ? ", and no file is written"
								   : "",
			user->key->text, why);
		if (spout != NULL)
			loader_refuse(loader, NULL, "%s", message);
		else
			fprintf(stderr, "gale: %s\n", message);
	}
}

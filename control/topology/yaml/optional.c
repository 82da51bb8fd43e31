// SPDX-License-Identifier: BSD-3-Clause
// Decides which components of a file are left out.
#include "control/topology/yaml/optional.h"

#include <stdlib.h>

struct optional_component {
	const char *name;
	const struct yaml_item *map;
	bool decided, left_out;
};

bool optional_is_key(const char *key)
{
	return strcmp(key, "only_with") == 0 || strcmp(key, "only_without") == 0;
}

// Whether any of the parameters that the key names is given.
static bool any_given(struct loader *loader, const struct yaml_item *map, const char *key)
{
	const struct yaml_item *names = item_get(map, key);
	bool given = false;
	for (size_t i = 0; i < item_count(names); i++) {
		const struct yaml_item *name = item_at(names, i);
		if (name->kind != ITEM_TEXT || strchr(name->text, '$') != NULL)
			return loader_refuse(loader, name,
					     "%s: expected the name of a parameter, without ${}",
					     key);
		given |= parameter_given(loader, name);
	}
	return given;
}

static int by_name(const void *left, const void *right)
{
	return strcmp(((const struct optional_component *)left)->name,
		      ((const struct optional_component *)right)->name);
}

// A cycle counts as kept, so that gale_check reports it. The number of keys that a map may have
// bounds the recursion.
bool optional_left_out(const struct optional_components *components, const char *name)
{
	struct loader *loader = components->loader;
	struct optional_component *component =
		bsearch(&(struct optional_component){ name }, components->items, components->count,
			sizeof(*component), by_name);
	if (component == NULL || component->decided || component->map->kind != ITEM_MAP)
		return component != NULL && component->left_out;
	component->decided = true;

	const struct yaml_item *map = component->map, *from = item_get(map, "from");
	const bool with = !item_get(map, "only_with") || any_given(loader, map, "only_with");
	const bool without = !any_given(loader, map, "only_without");
	bool fed = item_count(from) == 0;
	for (size_t i = 0; with && without && !fed && i < item_count(from); i++) {
		const struct yaml_item *source = item_at(from, i);
		if (source->kind == ITEM_MAP)
			source = item_get(source, "component");
		fed = !source ||
		      !optional_left_out(components, expand_text(loader, source, "from"));
	}
	return component->left_out = !(with && without && fed);
}

struct optional_components optional_find(struct loader *loader, const struct yaml_item *spouts,
					 const struct yaml_item *bolts)
{
	const struct yaml_item *const maps[] = { spouts, bolts };
	struct optional_components components = { loader };
	components.items = topology_alloc(
		loader->topology, 1 + (spouts ? spouts->count : 0) + (bolts ? bolts->count : 0),
		sizeof(*components.items));
	for (size_t m = 0; m < GALE_COUNT(maps); m++)
		for (size_t i = 0; maps[m] != NULL && i < maps[m]->count; i++)
			components.items[components.count++] =
				(struct optional_component){ maps[m]->entries[i].key->text,
							     maps[m]->entries[i].value };
	qsort(components.items, components.count, sizeof(*components.items), by_name);
	// A spout and a bolt with one name are both kept, so that the builder refuses them.
	for (size_t i = 1; i < components.count; i++)
		if (by_name(&components.items[i - 1], &components.items[i]) == 0)
			components.items[i - 1].decided = components.items[i].decided = true;
	return components;
}

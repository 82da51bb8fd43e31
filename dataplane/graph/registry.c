// SPDX-License-Identifier: BSD-3-Clause
// Exported types and groupings.
#include "dataplane/graph/registry.h"

#include <gale/memory.h>

struct registry registry;

const gale_type *registry_type(const char *name)
{
	for (size_t i = 0; i < registry.type_count; i++)
		if (strcmp(registry.types[i]->name, name) == 0)
			return registry.types[i];
	return NULL;
}

const gale_grouping *registry_grouping(const char *name)
{
	for (size_t i = 0; i < registry.grouping_count; i++)
		if (strcmp(registry.groupings[i]->name, name) == 0)
			return registry.groupings[i];
	return NULL;
}

// Nothing of another ABI's struct is read, not even its name.
void gale_register_type(unsigned abi, const gale_type *type)
{
	if (abi != GALE_ABI)
		registry.foreign_abi = abi;
	else if (registry_type(type->name))
		registry.taken_name = type->name;
	else
		GALE_APPEND(registry.types, registry.type_count, type);
}

void gale_register_grouping(unsigned abi, const gale_grouping *grouping)
{
	if (abi != GALE_ABI)
		registry.foreign_abi = abi;
	else if (registry_grouping(grouping->name))
		registry.taken_name = grouping->name;
	else
		GALE_APPEND(registry.groupings, registry.grouping_count, grouping);
}

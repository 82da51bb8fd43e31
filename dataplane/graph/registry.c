// SPDX-License-Identifier: BSD-3-Clause
// Exported types and groupings.
#include "dataplane/graph/registry.h"

#include <dlfcn.h>

#include <gale/memory.h>

struct registry registry;

static struct registry_entry *find(const struct registry_table *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++)
		if (strcmp(table->entries[i].name, name) == 0)
			return &table->entries[i];
	return NULL;
}

void registry_offer_names(const struct registry_table *table, gale_speller *speller)
{
	for (size_t i = 0; i < table->count; i++)
		gale_speller_offer(speller, table->entries[i].name);
}

const gale_type *registry_type(const char *name)
{
	const struct registry_entry *entry = find(&registry.types, name);
	return entry ? entry->definition : NULL;
}

const gale_grouping *registry_grouping(const char *name)
{
	const struct registry_entry *entry = find(&registry.groupings, name);
	return entry ? entry->definition : NULL;
}

// A built-in definition lies in the same file as the registry: libgale, or the command.
static bool is_standard(const struct registry_entry *entry)
{
	Dl_info own, other;
	return entry->shipped || (dladdr(&registry, &own) && dladdr(entry->definition, &other) &&
				  own.dli_fbase == other.dli_fbase);
}

static void add(struct registry_table *table, const char *name, const void *definition)
{
	const struct registry_entry entry = { name, definition, registry.load.shipped };
	struct registry_entry *earlier = find(table, name);
	if (earlier && is_standard(earlier) == is_standard(&entry)) {
		registry.load.taken_name = name;
		return;
	}
	registry.load.accepted++;
	if (!earlier)
		GALE_APPEND(table->entries, table->count, entry);
	else if (is_standard(earlier))
		*earlier = entry;
}

// Nothing of another ABI's struct is read, not even its name.
void gale_register_type(unsigned abi, const gale_type *type)
{
	if (abi == GALE_ABI)
		add(&registry.types, type->name, type);
	else
		registry.load.foreign_abi = abi;
}

void gale_register_grouping(unsigned abi, const gale_grouping *grouping)
{
	if (abi == GALE_ABI)
		add(&registry.groupings, grouping->name, grouping);
	else
		registry.load.foreign_abi = abi;
}

// SPDX-License-Identifier: BSD-3-Clause
// Refuses a topology that would write a file which it also reads, or write one twice.
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "control/topology/topology.h"
#include "dataplane/base/memory.h"

struct file_use {
	const char *path;
	const gale_node *node; // NULL for a setting
	const gale_option *option; // NULL for the topology file
};

struct file_uses {
	struct file_use *items;
	size_t count;
};

static void gather(struct file_uses *uses, const gale_node *node, const gale_option_table *table,
		   const char *values)
{
	for (uint32_t i = 0; i < table->count; i++) {
		const gale_option *option = &table->items[i];
		if (!option->reads && !option->writes && !option->resource)
			continue;
		const void *value = values + option->offset;
		const gale_list paths = option->kind == GALE_OPTION_TEXT
						? (gale_list){ .items = value, .count = 1 }
						: *(const gale_list *)value;
		for (size_t p = 0; p < paths.count; p++) {
			const struct file_use use = { paths.items[p], node, option };
			if (use.path)
				GALE_APPEND(uses->items, uses->count, use);
		}
	}
}

// Resolves a path's folder, so that two names of a file that does not exist yet can be compared.
static char *full_name(const char *path)
{
	char *copy = gale_strdup(path), *folder = realpath(dirname(copy), NULL);
	const char *slash = strrchr(path, '/');
	char *name = folder ? gale_sprintf("%s/%s", folder, slash ? slash + 1 : path)
			    : gale_strdup(path);
	free(folder);
	free(copy);
	return name;
}

static bool is_written(const struct file_use *use)
{
	return use->option && use->option->writes;
}

// Only regular files count, since standard streams, pipes and devices can be shared.
static bool is_written_file(const struct file_use *use)
{
	struct stat status;
	return is_written(use) && strcmp(use->path, "-") != 0 &&
	       strncmp(use->path, "/dev/std", strlen("/dev/std")) != 0 &&
	       (stat(use->path, &status) != 0 || S_ISREG(status.st_mode));
}

static bool names_file(const struct file_use *use, const char *written)
{
	const char *path =
		strcmp(use->path, "-") == 0 && !is_written(use) ? "/dev/stdin" : use->path;
	struct stat first, second;
	if (stat(path, &first) == 0 && stat(written, &second) == 0)
		return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
	char *pattern = full_name(path), *name = full_name(written);
	const bool matches = fnmatch(pattern, name, FNM_PATHNAME | FNM_PERIOD) == 0;
	free(pattern);
	free(name);
	return matches;
}

static bool refuse(gale_topology *topology, const struct file_use *output,
		   const struct file_use *other)
{
	const gale_node *node = output->node;
	const char *place = option_place(node ? &node->raw_options : &topology->raw_options,
					 output->option->name);
	const char *role = !other->option      ? "the topology file"
			   : is_written(other) ? "written by "
					       : "read by ";
	const char *user = other->node     ? other->node->component.name
			   : other->option ? other->option->name
					   : "";
	return topology_refuse(topology, place, "%s: %s is also %s%s; write to another file",
			       node ? node->component.name : output->option->name, output->path,
			       role, user);
}

static bool check_output(gale_topology *topology, const struct file_uses *uses,
			 const struct file_use *output)
{
	// In a cluster, two writers of one path may be on different machines, so that is allowed.
	const bool one_machine = topology->settings.workers <= 1;
	for (const struct file_use *other = uses->items; other < uses->items + uses->count; other++)
		if (other != output && (one_machine || !is_written(other)) &&
		    names_file(other, output->path))
			return refuse(topology, output, other);
	return true;
}

bool files_check(gale_topology *topology)
{
	struct file_uses uses = { 0 };
	if (topology->file)
		GALE_APPEND(uses.items, uses.count, (struct file_use){ .path = topology->file });
	gather(&uses, NULL, &settings_table, (const char *)&topology->settings);
	for (size_t i = 0; i < topology->written_count; i++) {
		const gale_node *node = topology->nodes[i];
		gather(&uses, node, &node->component.type->options, node->component.options);
	}
	bool ok = true;
	for (size_t i = 0; ok && i < uses.count; i++)
		ok = !is_written_file(&uses.items[i]) ||
		     check_output(topology, &uses, &uses.items[i]);
	free(uses.items);
	return ok;
}

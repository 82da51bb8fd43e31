// SPDX-License-Identifier: BSD-3-Clause
// Loads plugins: those that a topology lists, and those that ship, when one of their types is
// named.
#include "control/topology/plugin.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <gale/memory.h>

#include "dataplane/graph/registry.h"

static size_t export_count(void)
{
	return registry.type_count + registry.grouping_count;
}

static char *judge_exports(size_t before)
{
	if (registry.foreign_abi != 0)
		return gale_sprintf("it was built for ABI %u, and this Gale has ABI %d; rebuild it",
				    registry.foreign_abi, GALE_ABI);
	if (registry.taken_name != NULL)
		return gale_sprintf("it exports \"%s\", a name that is taken", registry.taken_name);
	if (export_count() == before)
		return gale_strdup("it exports no type or grouping (see GALE_EXPORT)");
	return NULL;
}

char *plugin_load(const char *path)
{
	if (dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL)
		return NULL;
	size_t before = export_count();
	registry.foreign_abi = 0;
	registry.taken_name = NULL;

	void *handle = dlopen(path, RTLD_NOW);
	char *error = handle ? judge_exports(before) : gale_strdup(dlerror());
	if (handle == NULL) {
		// A function that this Gale lacks is better explained by the ABI, if that differs.
		handle = dlopen(path, RTLD_LAZY);
		if (registry.foreign_abi != 0) {
			free(error);
			error = judge_exports(before);
		}
	}
	if (error != NULL && handle != NULL && export_count() == before)
		dlclose(handle);
	return error;
}

// The program, or libgale if the program links to that.
static char *own_file(void)
{
	Dl_info info;
	struct link_map *map = NULL;
	dladdr1(&registry, &info, (void **)&map, RTLD_DL_LINKMAP);
	return realpath(map && map->l_name[0] != '\0' ? map->l_name : "/proc/self/exe", NULL);
}

// Only files of root or of Gale's own owner, in case the program lies in a shared folder.
static void load_matching(const char *folder, const char *stem, uid_t owner)
{
	char *pattern = gale_sprintf("%s/gale-%s.so", folder, stem);
	glob_t paths;
	glob(pattern, GLOB_NOESCAPE, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		struct stat status;
		if (stat(paths.gl_pathv[i], &status) != 0 ||
		    (status.st_uid != owner && status.st_uid != 0))
			continue;
		char *error = plugin_load(paths.gl_pathv[i]);
		if (error != NULL)
			fprintf(stderr, "gale: plugin %s: %s\n", paths.gl_pathv[i], error);
		free(error);
	}
	globfree(&paths);
	free(pattern);
}

static bool has_plugins(const char *folder)
{
	char *pattern = gale_sprintf("%s/gale-*.so", folder);
	glob_t paths;
	bool found = glob(pattern, GLOB_NOESCAPE, NULL, &paths) == 0;
	globfree(&paths);
	free(pattern);
	return found;
}

void plugin_load_shipped(const char *type)
{
	char *file = own_file();
	struct stat status = { 0 };
	const char *folder = file && stat(file, &status) == 0 ? dirname(file) : NULL;
	if (folder == NULL || !has_plugins(folder))
		folder = GALE_PLUGIN_DIR;
	if (type != NULL) {
		char *stem =
			gale_sprintf("%.*s", (int)strspn(type, "abcdefghijklmnopqrstuvwxyz"), type);
		load_matching(folder, stem, status.st_uid);
		free(stem);
	}
	if (type == NULL || registry_type(type) == NULL)
		load_matching(folder, "*", status.st_uid);
	free(file);
}

__attribute__((constructor)) static void offer_shipped(void)
{
	registry.load_shipped = plugin_load_shipped;
}

// SPDX-License-Identifier: BSD-3-Clause
// Loads plugins: those that a topology lists, and those that ship, when one of their types is
// named.
#include "control/topology/plugin.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <gale/memory.h>
#include <gale/plugin.h>

#include "dataplane/graph/registry.h"

// Returns NULL, and sets *error, if the plugin is refused.
static void *open_plugin(const char *path, bool shipped, char **error)
{
	void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
	if (handle)
		return handle;
	registry.load = (struct registry_load){ .shipped = shipped };
	handle = dlopen(path, RTLD_NOW);
	const char *link_error = handle ? NULL : dlerror();
	GALE_AUTO_FREE char *cause =
		gale_strdup(link_error ?: "it exports no type or grouping (see GALE_EXPORT)");
	// A function that this Gale lacks is better explained by the ABI, if that differs. Lazy
	// binding lets the constructors run, and tell it.
	handle = handle ?: dlopen(path, RTLD_LAZY);
	const struct registry_load load = registry.load;
	registry.load.shipped = false;

	if (load.foreign_abi)
		*error = gale_sprintf(
			"it was built for ABI %u, and this Gale has ABI %d; rebuild it",
			load.foreign_abi, GALE_ABI);
	else if (load.taken_name && !link_error)
		*error = gale_sprintf("it exports \"%s\", a name that is taken", load.taken_name);
	else if (link_error || !load.accepted)
		*error = gale_strdup(cause);
	if (*error && handle && !load.accepted)
		dlclose(handle);
	return *error ? NULL : handle;
}

char *plugin_load(const char *path)
{
	char *error = NULL;
	open_plugin(path, false, &error);
	return error;
}

// Shipped plugins lie beside Gale in a build folder, and otherwise in GALE_PLUGIN_DIR. Gale's own
// file is the program, or libgale if the program links to that. Returns the owner of that file.
static uid_t list_shipped(glob_t *paths)
{
	Dl_info info;
	struct link_map *map = NULL;
	dladdr1(&registry, &info, (void **)&map, RTLD_DL_LINKMAP);
	GALE_AUTO_FREE char *file =
		realpath(map && map->l_name[0] ? map->l_name : "/proc/self/exe", NULL);
	struct stat status = { 0 };
	GALE_AUTO_FREE char *beside = file && stat(file, &status) == 0
					      ? gale_sprintf("%s/gale-*.so", dirname(file))
					      : NULL;
	if (!beside || glob(beside, GLOB_NOESCAPE, NULL, paths) != 0)
		glob(GALE_PLUGIN_DIR "/gale-*.so", GLOB_NOESCAPE, NULL, paths);
	return status.st_uid;
}

// Loads gale-NAME.so, where `name` may be a pattern, and returns the last handle. It takes only
// files of root or of Gale's own owner, in case the program lies in a shared folder.
static void *load_shipped(const char *name)
{
	glob_t paths = { 0 };
	const uid_t owner = list_shipped(&paths);
	GALE_AUTO_FREE char *pattern = gale_sprintf("gale-%s.so", name);
	void *handle = NULL;
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		const char *path = paths.gl_pathv[i];
		struct stat status;
		GALE_AUTO_FREE char *error = NULL;
		if (fnmatch(pattern, strrchr(path, '/') + 1, 0) == 0 && stat(path, &status) == 0 &&
		    (status.st_uid == owner || status.st_uid == 0))
			handle = open_plugin(path, true, &error);
		if (error)
			fprintf(stderr, "gale: plugin %s: %s\n", path, error);
	}
	globfree(&paths);
	return handle;
}

void plugin_load_all_shipped(void)
{
	load_shipped("*");
}

// A plugin is named after the first word of its types: gale-redis.so has redis and redis_push.
// Only multilang's are not, since they keep Storm's names, shell_spout and shell_bolt.
const gale_type *plugin_find_type(const char *name, gale_speller *speller)
{
	if (!registry_type(name)) {
		GALE_AUTO_FREE char *word =
			gale_sprintf("%.*s", (int)strspn(name, "abcdefghijklmnopqrstuvwxyz"), name);
		load_shipped(strcmp(word, "shell") == 0 ? "multilang" : word);
	}
	if (!registry_type(name)) {
		plugin_load_all_shipped();
		registry_offer_names(&registry.types, speller);
	}
	return registry_type(name);
}

void *gale_plugin_symbol(const char *name, const char *symbol)
{
	void *handle = load_shipped(name);
	return handle ? dlsym(handle, symbol) : NULL;
}

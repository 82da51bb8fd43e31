// SPDX-License-Identifier: BSD-3-Clause
// Remembers the files of parameters, to tell when one has changed.
#include "control/topology/value_files.h"

#include <stdlib.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/memory.h>

#include "control/topology/yaml/load.h"

void value_files_add(gale_topology *topology, const char *path, const char *value)
{
	struct loaded_topology *loaded = (struct loaded_topology *)topology;
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	struct value_file *file = topology_alloc(topology, 1, sizeof *file);
	*file = (struct value_file){ loaded->value_files, topology_copy(topology, path),
				     topology_copy(topology, value), status };
	loaded->value_files = file;
}

static bool has_changed(const struct value_file *file)
{
	struct stat status;
	if (stat(file->path, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	// After --user, the run may no longer be allowed to read a secret.
	if (access(file->path, R_OK) != 0)
		return gale_nanoseconds(status.st_mtim) != gale_nanoseconds(file->status.st_mtim);
	GALE_AUTO_FREE char *value = NULL;
	GALE_AUTO_FREE char *error = parameter_fetch(true, file->path, &value);
	return error || strcmp(value, file->value) != 0;
}

char *value_files_edit(const gale_topology *topology)
{
	for (const struct value_file *file = value_files_of(topology); file; file = file->next)
		if (has_changed(file))
			return gale_sprintf("%s has changed, but parameters are read only at the "
					    "start; restart the run to apply the edit",
					    file->path);
	return NULL;
}

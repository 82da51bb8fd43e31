// SPDX-License-Identifier: BSD-3-Clause
// Any bytes are unpacked inside their folder, or refused.
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/memory.h>

#include "control/cluster/package.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char outer[] = "/tmp/gale-fuzz-XXXXXX", *error = NULL;
	assert(mkdtemp(outer) != NULL);
	char *folder = gale_sprintf("%s/files", outer);
	json_decref(package_unpack(&(gale_buffer){ (char *)data, size }, folder, &error));
	gale_remove_tree(folder);
	assert(rmdir(outer) == 0);
	free(folder);
	free(error);
	return 0;
}

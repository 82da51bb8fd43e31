// SPDX-License-Identifier: BSD-3-Clause
// Whole files and folders, with a message when they fail.
#include "control/cluster/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/memory.h>

#include "control/cluster/support.h"

bool make_folder(const char *path, char **error)
{
	char *unmade = gale_make_folder(path);
	bool made =
		unmade == NULL || set_error(error, "cannot make %s: %s", unmade, strerror(errno));
	free(unmade);
	return made;
}

bool read_file(const char *path, size_t limit, gale_buffer *content, char **error)
{
	int fault = gale_read_file(path, limit, content);
	return fault == 0 || set_error(error, "cannot read %s: %s", path, strerror(fault));
}

bool write_file(const char *path, const void *data, size_t size, char **error)
{
	int fault = gale_replace_file(path, data, size);
	return fault == 0 || set_error(error, "cannot write %s: %s", path, strerror(fault));
}

// SPDX-License-Identifier: BSD-3-Clause
// EAL lists its drivers with opendir, so this one stands in for the C library's.
#include "control/worker/eal_drivers.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <rte_config.h>

#include <gale/base.h>

static _Thread_local bool hidden;

void eal_hide_drivers(void)
{
	hidden = true;
}

GALE_API DIR *opendir(const char *name)
{
	const int fd = open(name, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder && fd >= 0)
		close(fd);
	if (folder && hidden && strcmp(name, RTE_EAL_PMD_PATH) == 0)
		while (readdir(folder))
			;
	return folder;
}

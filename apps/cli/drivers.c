// SPDX-License-Identifier: BSD-3-Clause
// Loading DPDK's drivers takes most of a short run, and no argument of EAL's prevents it. EAL lists
// them with opendir, so the command has its own. libgale leaves its users' C library alone.
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <rte_config.h>

#include "control/worker/eal.h"

GALE_API DIR *opendir(const char *name)
{
	const int fd = open(name, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder && fd >= 0)
		close(fd);
	if (folder && eal_thread_needs_no_drivers() && strcmp(name, RTE_EAL_PMD_PATH) == 0)
		while (readdir(folder))
			;
	return folder;
}

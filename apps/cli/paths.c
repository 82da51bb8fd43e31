// SPDX-License-Identifier: BSD-3-Clause
// Where Gale's own files are: in the checkout while the command runs from its build folder.
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/internal.h"

static bool in_build_folder(void)
{
	char *own = realpath("/proc/self/exe", NULL), *built = realpath(GALE_BUILD_DIR, NULL);
	bool same = own != NULL && built != NULL && strcmp(dirname(own), built) == 0;
	free(own);
	free(built);
	return same;
}

const char *cli_data_folder(void)
{
	return in_build_folder() ? GALE_SOURCE_DIR "/apps" : GALE_DATA_DIR;
}

const char *cli_include_folder(void)
{
	return in_build_folder() ? GALE_SOURCE_DIR "/include" : GALE_INCLUDE_DIR;
}

const char *cli_cluster_program(void)
{
	return in_build_folder() ? GALE_BUILD_DIR "/gale-cluster"
				 : GALE_LIBEXEC_DIR "/gale-cluster";
}

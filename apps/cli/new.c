// SPDX-License-Identifier: BSD-3-Clause
// gale new: copies apps/template, a working plugin, to a folder.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/cli/internal.h"

static const char *const files[] = { "bolt.c", "Makefile", "topology.yaml" };

// Returns the path that failed, with errno set, or NULL.
static const char *copy(const char *from_path, const char *to_path)
{
	static const char marker[] = "@INCLUDE@";
	FILE *from = fopen(from_path, "re");
	if (from == NULL)
		return from_path;
	FILE *to = fopen(to_path, "wxe");
	GALE_AUTO_FREE char *line = NULL;
	for (size_t size = 0; to != NULL && getline(&line, &size, from) > 0;) {
		const char *at = strstr(line, marker);
		if (at != NULL)
			fprintf(to, "%.*s%s%s", (int)(at - line), line, cli_include_folder(),
				at + strlen(marker));
		else
			fputs(line, to);
	}
	fclose(from);
	return to != NULL && fclose(to) == 0 ? NULL : to_path;
}

static int new_plugin(const cli_call *call)
{
	const char *folder = call->arguments.items[0];
	if (mkdir(folder, 0777) != 0 && errno != EEXIST)
		return cli_fail(call, "%s: %s", folder, strerror(errno));
	char from[PATH_MAX], to[PATH_MAX + NAME_MAX];
	for (size_t i = 0; i < GALE_COUNT(files); i++) {
		snprintf(to, sizeof(to), "%s/%s", folder, files[i]);
		if (access(to, F_OK) == 0)
			return cli_fail(call, "%s exists already, so nothing was written", to);
	}
	for (size_t i = 0; i < GALE_COUNT(files); i++) {
		snprintf(from, sizeof(from), "%s/template/%s", cli_data_folder(), files[i]);
		snprintf(to, sizeof(to), "%s/%s", folder, files[i]);
		const char *failed = copy(from, to);
		if (failed != NULL)
			return cli_fail(call, "%s: %s", failed, strerror(errno));
	}
	fprintf(stderr,
		"Wrote bolt.c, Makefile and topology.yaml. Next:\n"
		"  make -C %s\n"
		"  %s run %s/topology.yaml --set input=CAPTURE\n",
		folder, program_invocation_name, folder);
	return CLI_OK;
}

CLI_VERB(new, .section = CLI_WRITE,
	 .summary = "start a plugin: a C bolt, its Makefile and a topology", .arguments = "FOLDER",
	 .min_arguments = 1, .max_arguments = 1,
	 .description = "Writes a working bolt in C, a Makefile that builds it as a plugin, and a "
			"topology that runs it on a capture. No file is overwritten.",
	 .examples = CLI_EXAMPLES({ "new hops && make -C hops" }), .run = new_plugin);

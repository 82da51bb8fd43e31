// SPDX-License-Identifier: BSD-3-Clause
// gale new: copies one of the working plugins in apps/template to a folder.
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/cli/internal.h"

// Writes a line with its marker, if it has any, replaced.
static void put_line(const char *line, const char *kind, FILE *to)
{
	GALE_AUTO_FREE char *gale = realpath("/proc/self/exe", NULL);
	const char *const markers[][2] = { { "@INCLUDE@", cli_include_folder() },
					   { "@GALE@", gale ?: "gale" },
					   { "@KIND@", kind } };
	for (size_t i = 0; i < GALE_COUNT(markers); i++) {
		for (const char *at; (at = strstr(line, markers[i][0]));
		     line = at + strlen(markers[i][0]))
			fprintf(to, "%.*s%s", (int)(at - line), line, markers[i][1]);
	}
	fputs(line, to);
}

// Returns the path that failed, with errno set, or NULL.
static const char *copy(const char *from_path, const char *to_path, const char *kind)
{
	FILE *from = fopen(from_path, "re");
	if (from == NULL)
		return from_path;
	FILE *to = fopen(to_path, "wxe");
	GALE_AUTO_FREE char *line = NULL;
	for (size_t size = 0; to != NULL && getline(&line, &size, from) > 0;)
		put_line(line, kind, to);
	fclose(from);
	return to != NULL && fclose(to) == 0 ? NULL : to_path;
}

static int new_plugin(const cli_call *call)
{
	const char *folder = call->arguments.items[0], *kind = cli_value(call, "kind") ?: "bolt";
	GALE_AUTO_FREE char *source = gale_sprintf("%s.c", kind);
	// All kinds share the first.
	const char *const files[] = { "Makefile", source, "topology.yaml", "test.yaml", "test.sh" };
	if (mkdir(folder, 0777) != 0 && errno != EEXIST)
		return cli_fail(call, "%s: %s", folder, strerror(errno));
	char from[PATH_MAX], to[PATH_MAX + NAME_MAX];
	for (size_t i = 0; i < GALE_COUNT(files); i++) {
		snprintf(to, sizeof(to), "%s/%s", folder, files[i]);
		if (access(to, F_OK) == 0)
			return cli_fail(call, "%s exists already, so nothing was written", to);
	}
	for (size_t i = 0; i < GALE_COUNT(files); i++) {
		snprintf(from, sizeof(from), "%s/template/%s/%s", cli_data_folder(), i ? kind : ".",
			 files[i]);
		snprintf(to, sizeof(to), "%s/%s", folder, files[i]);
		const char *failed = copy(from, to, kind);
		if (failed != NULL)
			return cli_fail(call, "%s: %s", failed, strerror(errno));
	}
	fprintf(stderr,
		"Wrote %s, a Makefile, topology.yaml and a test. Next:\n"
		"  make -C %s test\n"
		"  %s run %s/topology.yaml%s\n",
		source, folder, program_invocation_name, folder,
		strcmp(kind, "spout") == 0 ? "" : " CAPTURE");
	return CLI_OK;
}

static const cli_option options[] = {
	{ "kind", .choices = GALE_CHOICES("bolt", "keyed", "spout"),
	  .help = "a bolt without state (the default), a bolt with state for each key, or a "
		  "spout" },
	{ 0 },
};

CLI_VERB(new, .section = CLI_WRITE,
	 .summary = "start a plugin: a component in C, with a topology and a test",
	 .arguments = "FOLDER", .min_arguments = 1, .max_arguments = 1,
	 .description = "Writes a working component in C, a Makefile that builds it as a plugin, a "
			"topology that runs it, and a test. No file is overwritten.",
	 .options = CLI_OPTIONS(options),
	 .examples = CLI_EXAMPLES({ "new hops && make -C hops test" }, { "new ttl --kind keyed" }),
	 .run = new_plugin);

// SPDX-License-Identifier: BSD-3-Clause
// Reads the one-line files and the links of /sys and /proc.
#include "dataplane/base/sysfs.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/base/memory.h"

static struct sysfs_line last_part(const char *path)
{
	struct sysfs_line line;
	snprintf(line.text, sizeof(line.text), "%s", basename(path));
	return line;
}

struct sysfs_line sysfs_read(const char *path, ...)
{
	char *name = FORMAT_ARGUMENTS(path);
	struct sysfs_line line = { 0 };
	FILE *file = fopen(name, "re");
	free(name);
	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		line.text[0] = '\0';
	fclose(file);
	*strchrnul(line.text, '\n') = '\0';
	return line;
}

struct sysfs_line sysfs_link(const char *path, ...)
{
	char *name = FORMAT_ARGUMENTS(path), target[PATH_MAX];
	ssize_t size = readlink(name, target, sizeof(target) - 1);
	free(name);
	target[size < 0 ? 0 : size] = '\0';
	return last_part(target);
}

struct sysfs_line sysfs_first(const char *pattern, ...)
{
	GALE_AUTO_FREE char *name = FORMAT_ARGUMENTS(pattern);
	glob_t found;
	struct sysfs_line line = last_part(glob(name, 0, NULL, &found) ? "" : found.gl_pathv[0]);
	globfree(&found);
	return line;
}

int64_t sysfs_number(struct sysfs_line line, int64_t fallback)
{
	char *end;
	int64_t number = strtoll(line.text, &end, 0);
	return end == line.text ? fallback : number;
}

// SPDX-License-Identifier: BSD-3-Clause
// Refuses a topology that would write a file which it also reads, or write one twice.
#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/topology/topology.h"
#include "control/topology/value_files.h"
#include "dataplane/base/memory.h"
#include "dataplane/io/sink/files.h"

#define STANDARD_OUTPUT "/dev/stdout"
enum { LINKS_MAX = 40 }; // as in the kernel

struct file_use {
	const char *path;
	const gale_node *node; // NULL for a setting
	const gale_option *option; // NULL for the topology file and those of its parameters
};

struct file_uses {
	struct file_use *items;
	size_t count;
};

static void gather(struct file_uses *uses, const gale_node *node, const gale_option_table *table,
		   const char *values)
{
	for (uint32_t i = 0; i < table->count; i++) {
		const gale_option *option = &table->items[i];
		if (!option->reads && !option->writes && !option->resource)
			continue;
		const void *value = values + option->offset;
		const gale_list paths = option->kind == GALE_OPTION_TEXT
						? (gale_list){ .items = value, .count = 1 }
						: *(const gale_list *)value;
		for (size_t p = 0; p < paths.count; p++) {
			const char *path = paths.items[p];
			if (path ? strcmp(path, "-") == 0 : node && option->writes)
				path = option->writes ? STANDARD_OUTPUT : "/dev/stdin";
			if (path)
				GALE_APPEND(uses->items, uses->count,
					    (struct file_use){ path, node, option });
		}
	}
}

// DPDK's pcap driver names files in its device string. Several components may name one device.
static void gather_devices(struct file_uses *uses, gale_topology *topology, const gale_node *node)
{
	static const gale_option read = { .name = "ports", .reads = true },
				 written = { .name = "ports", .writes = true };
	enum { KEY_SIZE = sizeof "rx_pcap=" - 1 };
	for (size_t i = 0; i < node->device_count; i++) {
		GALE_AUTO_FREE char *arguments = gale_strdup(node->devices[i].dpdk ?: "");
		for (char *rest = arguments, *argument; (argument = strsep(&rest, ","));) {
			const gale_option *option = !strncmp(argument, "rx_pcap=", KEY_SIZE) ? &read
						    : !strncmp(argument, "tx_pcap=", KEY_SIZE)
							    ? &written
							    : NULL;
			bool skip = !option;
			for (size_t u = 0; !skip && u < uses->count; u++)
				skip = uses->items[u].option == option &&
				       strcmp(uses->items[u].path, argument + KEY_SIZE) == 0;
			if (!skip)
				GALE_APPEND(uses->items, uses->count,
					    (struct file_use){
						    topology_copy(topology, argument + KEY_SIZE),
						    node, option });
		}
	}
}

static bool is_written(const struct file_use *use)
{
	return use->option && use->option->writes;
}

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static char *folder_of(const char *path)
{
	GALE_AUTO_FREE char *copy = gale_strdup(path);
	return gale_strdup(dirname(copy));
}

// Like realpath, but for a file that may not exist yet, even behind a link.
static char *full_name(const char *path)
{
	char *name = gale_strdup(path), target[PATH_MAX];
	for (unsigned links = 0; links < LINKS_MAX; links++) {
		GALE_AUTO_FREE char *written = folder_of(name), *folder = realpath(written, NULL);
		if (!folder)
			break;
		const ssize_t size = readlink(name, target, sizeof target - 1);
		target[size < 0 ? 0 : size] = '\0';
		char *next = target[0] == '/' ? gale_strdup(target)
					      : gale_sprintf("%s/%s", folder,
							     size < 0 ? last_part(name) : target);
		free(name);
		name = next;
		if (size < 0)
			break;
	}
	return name;
}

static bool is_same_path(const char *path, const char *other)
{
	struct stat first, second;
	if (stat(path, &first) == 0 && stat(other, &second) == 0)
		return same_file(&first, &second);
	GALE_AUTO_FREE char *name = full_name(path), *other_name = full_name(other);
	return strcmp(name, other_name) == 0;
}

static bool any_match_is(const char *pattern, const char *path)
{
	glob_t found = { 0 };
	bool same = is_same_path(pattern, path);
	glob(pattern, GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; !same && i < found.gl_pathc; i++)
		same = is_same_path(found.gl_pathv[i], path);
	globfree(&found);
	return same;
}

// Whether a pattern leads to the file now, or will match its name once it has been made.
static bool pattern_reaches(const char *pattern, const char *path)
{
	GALE_AUTO_FREE char *name = full_name(path), *folder = folder_of(name),
			    *folders = folder_of(pattern);
	return any_match_is(pattern, path) ||
	       (fnmatch(last_part(pattern), last_part(name), FNM_PERIOD) == 0 &&
		any_match_is(folders, folder));
}

// Whether the input is, or matches, one of the names that rotation gives the output.
static bool reaches_rotation(const char *input, const char *output)
{
	const size_t size = strlen(input), suffix = strlen(ROTATED_EXAMPLE);
	const bool dated = size > suffix && fnmatch(ROTATED_SUFFIX, input + size - suffix, 0) == 0;
	GALE_AUTO_FREE char *rotated =
		gale_sprintf("%s%s", output, dated ? input + size - suffix : ROTATED_EXAMPLE);
	return pattern_reaches(input, rotated);
}

// A spout that follows logs also reads their rotations, such as app.log.1 and app.log-20240501.
static bool follows_as_rotation(const struct file_use *input, const char *output)
{
	const char *name = last_part(output);
	if (!input->node || !input->option->reads ||
	    !(input->node->component.traits & GALE_EXTERNAL))
		return false;
	GALE_AUTO_FREE char *rotations = gale_sprintf("%s[._-][0-9]*", input->path);
	return name[0] && strchr("0123456789._-:T", name[strlen(name) - 1]) &&
	       pattern_reaches(rotations, output);
}

// Whether the file will be found in the folder, where links are followed and hidden names are not.
static bool folder_holds(const char *folder, const char *path)
{
	GALE_AUTO_FREE char *name = full_name(path), *home = folder_of(name);
	FTS *tree = fts_open((char *[]){ (char *)folder, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	bool found = false;
	for (FTSENT *entry; tree && !found && (entry = fts_read(tree));) {
		if (entry->fts_level > 0 && entry->fts_name[0] == '.')
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_D)
			found = last_part(name)[0] != '.' && is_same_path(entry->fts_path, home);
		else
			found = is_same_path(entry->fts_path, name);
	}
	if (tree)
		fts_close(tree);
	return found;
}

// Only captures are read from a folder, and only `pcap` writes one. An output that is a capture
// already is refused when it is opened; this finds the one that the next run would read.
static bool adds_to_folder(const struct file_use *output, const char *input)
{
	struct stat status;
	return output->node && strcmp(output->node->component.type->name, "pcap") == 0 &&
	       stat(input, &status) == 0 && S_ISDIR(status.st_mode) &&
	       !output_is_capture(output->path) && folder_holds(input, output->path);
}

static bool is_standard_stream(const char *path)
{
	return strncmp(path, "/dev/std", strlen("/dev/std")) == 0;
}

// Only regular files count, since pipes and devices can be shared.
static bool is_written_file(const struct file_use *use)
{
	struct stat status;
	return is_written(use) && (stat(use->path, &status) == 0 ? S_ISREG(status.st_mode)
								 : !is_standard_stream(use->path));
}

static bool clashes(const gale_topology *topology, const struct file_use *output,
		    const struct file_use *other)
{
	if (!is_written(other))
		return pattern_reaches(other->path, output->path) ||
		       adds_to_folder(output, other->path) ||
		       follows_as_rotation(other, output->path) ||
		       (output->node && reaches_rotation(other->path, output->path));
	// In a cluster, two writers of one path may be on different machines. Those that write to a
	// standard stream take turns, and the statistics join them if they have the same file.
	const bool shared = (is_standard_stream(output->path) || !output->node) &&
			    (is_standard_stream(other->path) || !other->node);
	return topology->settings.workers <= 1 && !shared &&
	       is_same_path(other->path, output->path);
}

static bool refuse(gale_topology *topology, const struct file_use *output,
		   const struct file_use *other)
{
	const gale_node *node = output->node;
	const char *place = option_place(node ? &node->raw_options : &topology->raw_options,
					 output->option->name);
	const char *role = other->path == topology->file ? "the topology file"
			   : !other->option              ? "the file of a parameter"
			   : is_written(other)           ? "written by "
							 : "read by ";
	const char *user = other->node     ? other->node->component.name
			   : other->option ? other->option->name
					   : "";
	return topology_refuse(topology, place, "%s: %s is also %s%s; write to another file",
			       node ? node->component.name : output->option->name,
			       strcmp(output->path, STANDARD_OUTPUT) == 0 ? "standard output"
									  : output->path,
			       role, user);
}

static bool check_output(gale_topology *topology, const struct file_uses *uses,
			 const struct file_use *output)
{
	for (const struct file_use *other = uses->items; other < uses->items + uses->count; other++)
		if (other != output && clashes(topology, output, other))
			return refuse(topology, output, other);
	return true;
}

bool files_check(gale_topology *topology)
{
	struct file_uses uses = { 0 };
	if (topology->file)
		GALE_APPEND(uses.items, uses.count, (struct file_use){ .path = topology->file });
	for (const struct value_file *file = value_files_of(topology); file; file = file->next)
		GALE_APPEND(uses.items, uses.count, (struct file_use){ .path = file->path });
	gather(&uses, NULL, &settings_table, (const char *)&topology->settings);
	for (size_t i = 0; i < topology->written_count; i++) {
		const gale_node *node = topology->nodes[i];
		gather(&uses, node, &node->component.type->options, node->component.options);
		gather_devices(&uses, topology, node);
	}
	bool ok = true;
	for (size_t i = 0; ok && i < uses.count; i++)
		ok = !is_written_file(&uses.items[i]) ||
		     check_output(topology, &uses, &uses.items[i]);
	free(uses.items);
	return ok;
}

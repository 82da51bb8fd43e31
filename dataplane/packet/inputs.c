// SPDX-License-Identifier: BSD-3-Clause
// Finds the captures that a list of files and folders stands for.
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/capture.h>
#include <gale/memory.h>

#include "dataplane/packet/inputs.h"

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, capture_inputs) all_inputs;

struct capture_search {
	struct capture_inputs *inputs;
	size_t unreadable; // files and folders within folders
	size_t foreign; // files of the current folder that are not captures
	char *first_foreign;
};

bool input_report(gale_task *task, const char *path, const struct capture_parser *parser)
{
	const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
	if (parser->state == CAPTURE_FOREIGN || parser->state == CAPTURE_REFUSED)
		return gale_abort(task, "%s: %s", name, parser->error);
	if (parser->error[0])
		gale_fault(task, "%s: %s", name, parser->error);
	return true;
}

static struct capture_input describe(const struct capture_search *search, const char *path,
				     const struct stat *status)
{
	return (struct capture_input){ .path = gale_strdup(path),
				       .device = status->st_dev,
				       .inode = status->st_ino,
				       .size = status->st_size,
				       .far = far_distance(search->inputs->lateness) };
}

static void pass_over(struct capture_search *search, const char *path)
{
	if (search->foreign++ == 0)
		search->first_foreign = gale_strdup(path);
}

// The other captures of a folder are still read, and the run then fails. A run keeps only its first
// fault, so the rest are warnings.
static void skip_unreadable(struct capture_search *search, const char *path, const char *why)
{
	if (search->unreadable++ == 0)
		gale_fault(search->inputs->task, "%s: %s", path, why);
	else
		gale_warn(search->inputs->task, "%s: %s", path, why);
}

// A file with such a name is a capture whose start is damaged, or one of an unknown format.
static bool is_named_as_capture(const char *path)
{
	return fnmatch("*.@(pcap|pcapng|cap|erf|etl|pkt|snoop)*([0-9])?(.gz|.zst|.xz|.bz2|.lz4|."
		       "zip|.7z|.Z)",
		       path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool add_file(struct capture_search *search, const char *path, const struct stat *status,
		     bool in_folder)
{
	struct capture_inputs *inputs = search->inputs;
	struct capture_input input = describe(search, path, status);
	input_open(&input, NULL);
	input_examine_start(&input);
	input.plain = !input.reader->codec;
	input.in_folder = in_folder;
	const enum capture_state state = input.reader->parser.state;
	const bool usable = state != CAPTURE_FOREIGN && state != CAPTURE_REFUSED;
	bool ok = true;
	if (state == CAPTURE_FOREIGN && in_folder &&
	    !(status->st_size && is_named_as_capture(path)))
		pass_over(search, path);
	else if (!usable && in_folder)
		skip_unreadable(search, path, input.reader->parser.error);
	else if (!usable)
		ok = input_report(inputs->task, path, &input.reader->parser);
	input_identify(&input);
	input_close(&input);
	if (usable)
		GALE_APPEND(inputs->items, inputs->count, input);
	else
		free(input.path);
	return ok;
}

static void add_entries(struct capture_search *search, FTS *tree)
{
	for (FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_level > 0 && entry->fts_name[0] == '.')
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
			 entry->fts_info == FTS_NS)
			skip_unreadable(search, entry->fts_path, strerror(entry->fts_errno));
		else if (entry->fts_info == FTS_SLNONE && is_named_as_capture(entry->fts_path))
			skip_unreadable(search, entry->fts_path, strerror(ENOENT));
		else if (entry->fts_info == FTS_SLNONE)
			pass_over(search, entry->fts_path);
		else if (entry->fts_info == FTS_F)
			add_file(search, entry->fts_path, entry->fts_statp, true);
	}
}

static bool add_folder(struct capture_search *search, const char *path)
{
	gale_task *task = search->inputs->task;
	FTS *tree = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!tree)
		return gale_abort(task, "%s: %s", path, strerror(errno));
	const size_t before = search->inputs->count + search->unreadable;
	add_entries(search, tree);
	fts_close(tree);
	bool ok = true;
	if (search->inputs->count + search->unreadable == before)
		ok = gale_abort(task, "%s: there is no capture in this folder", path);
	else if (search->foreign == 1)
		gale_warn(task, "passed over %s, which is not a capture", search->first_foreign);
	else if (search->foreign)
		gale_warn(task, "passed over %zu files that are not captures, such as %s",
			  search->foreign, search->first_foreign);
	free(search->first_foreign);
	search->first_foreign = NULL;
	search->foreign = 0;
	return ok;
}

static bool add(struct capture_search *search, const char *path)
{
	const bool standard = strcmp(path, "-") == 0;
	struct stat status;
	if ((standard ? fstat(STDIN_FILENO, &status) : stat(path, &status)) != 0)
		return gale_abort(search->inputs->task, "%s: %s", path, strerror(errno));
	if (S_ISDIR(status.st_mode) && !standard)
		return add_folder(search, path);
	if (S_ISREG(status.st_mode) && !standard)
		return add_file(search, path, &status, false);
	// A pipe can be read only once, so its first time is not known, and it is due at once.
	struct capture_input input = describe(search, path, &status);
	input.pipe = true;
	GALE_APPEND(search->inputs->items, search->inputs->count, input);
	return true;
}

static bool is_same_file(const struct capture_input *a, const struct capture_input *b)
{
	return a->device == b->device && a->inode == b->inode;
}

static int by_file(const void *left, const void *right)
{
	const struct capture_input *a = left, *b = right;
	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return a->inode != b->inode ? (a->inode < b->inode ? -1 : 1) : strverscmp(a->path, b->path);
}

// Links, and folders within folders, can lead to one file by several names.
static void remove_repeats(struct capture_inputs *inputs)
{
	qsort(inputs->items, inputs->count, sizeof *inputs->items, by_file);
	size_t kept = 1;
	for (size_t i = 1; i < inputs->count; i++) {
		if (is_same_file(&inputs->items[i], &inputs->items[kept - 1]))
			free(inputs->items[i].path);
		else
			inputs->items[kept++] = inputs->items[i];
	}
	inputs->count = kept;
}

static int by_first_time(const void *left, const void *right)
{
	const struct capture_input *a = left, *b = right;
	return a->due != b->due ? (a->due < b->due ? -1 : 1) : strverscmp(a->path, b->path);
}

bool inputs_find(struct capture_inputs *inputs, gale_task *task, gale_list paths, int64_t lateness)
{
	*inputs = (struct capture_inputs){ .task = task, .lateness = lateness };
	struct capture_search search = { inputs };
	bool ok = true;
	for (size_t i = 0; ok && i < paths.count; i++)
		ok = add(&search, paths.items[i]);
	if (!ok || inputs->count == 0)
		return ok && gale_abort(task, "none of the captures can be read");
	remove_repeats(inputs);
	for (size_t i = 0; i < inputs->count; i++) {
		inputs->has_pipe |= inputs->items[i].pipe;
		inputs->size = inputs->has_pipe ? 0 : inputs->size + inputs->items[i].size;
	}
	qsort(inputs->items, inputs->count, sizeof *inputs->items, by_first_time);
	inputs->heap = gale_alloc(inputs->count, sizeof *inputs->heap);
	pthread_mutex_lock(&all_lock);
	LIST_INSERT_HEAD(&all_inputs, inputs, link);
	pthread_mutex_unlock(&all_lock);
	return true;
}

void inputs_release(struct capture_inputs *inputs)
{
	pthread_mutex_lock(&all_lock);
	if (inputs->heap)
		LIST_REMOVE(inputs, link);
	pthread_mutex_unlock(&all_lock);
	for (size_t i = 0; i < inputs->count; i++) {
		inputs_close(inputs, &inputs->items[i]);
		free(inputs->items[i].path);
	}
	free(inputs->items);
	free(inputs->heap);
	gale_buffer_free(&inputs->marks);
}

bool gale_captures_include(int fd)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return false;
	bool found = false;
	const struct capture_inputs *inputs;
	pthread_mutex_lock(&all_lock);
	LIST_FOREACH(inputs, &all_inputs, link)
		for (size_t i = 0; i < inputs->count; i++)
			found |= S_ISREG(status.st_mode) &&
				 inputs->items[i].device == status.st_dev &&
				 inputs->items[i].inode == status.st_ino;
	pthread_mutex_unlock(&all_lock);
	return found;
}

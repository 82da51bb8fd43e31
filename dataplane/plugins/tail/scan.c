// SPDX-License-Identifier: BSD-3-Clause
// Looks at what a watch's pattern matches, and at the rotations of those names: a file may come and
// be rotated between two scans, or while Gale is not running.
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "tail.h"

// A scan can miss a file that is just being renamed, and a writer goes on for a while after that.
#define GRACE (5 * GALE_SECOND)
#define GRACE_WHEN_MOVED (300 * GALE_SECOND)

struct tail_match {
	const char *path;
	size_t name_size; // how much of the path the pattern matches
	struct stat status;
};

static bool is_compressed(const char *path)
{
	static const char *const endings[] = { ".gz", ".xz", ".zst", ".bz2", ".lz4", ".zip" };
	const char *ending = strrchr(path, '.');
	for (size_t i = 0; ending && i < GALE_COUNT(endings); i++)
		if (strcmp(ending, endings[i]) == 0)
			return true;
	return false;
}

// Zero if it is no rotation of a name that the pattern matches.
static size_t rotated_name_size(const char *pattern, const char *path)
{
	char *name = gale_strdup(path);
	size_t size = strlen(name);
	while (--size) {
		name[size] = '\0';
		if (is_rotation_of(path, name) && fnmatch(pattern, name, FNM_PATHNAME) == 0)
			break;
	}
	free(name);
	return size;
}

static int oldest_first(const void *left, const void *right)
{
	const struct tail_match *a = left, *b = right;
	struct timespec x = a->status.st_mtim, y = b->status.st_mtim;
	if (x.tv_sec != y.tv_sec)
		return x.tv_sec < y.tv_sec ? -1 : 1;
	if (x.tv_nsec != y.tv_nsec)
		return x.tv_nsec < y.tv_nsec ? -1 : 1;
	return strverscmp(b->path, a->path);
}

// Updates a known file. If it was closed, it is opened again when its size or its name has changed.
static void revisit(struct tail_file *file, const struct tail_match *match)
{
	bool moved = strcmp(file->path, match->path) != 0;
	if (moved) {
		free(file->path);
		file->path = gale_strdup(match->path);
		file->watch->dirty = true;
	}
	file->seen_at = gale_clock();
	file->rotated = match->path[match->name_size];
	if (file->fd >= 0 || (!moved && match->status.st_size == file->size))
		return;
	struct tail_file *reopened = file_open(file->watch, match->path, file->name);
	if (reopened && reopened->inode == file->inode) {
		file->fd = reopened->fd;
		reopened->fd = -1;
		if (!file_intact(file))
			file_truncated(file);
	}
	file_free(reopened);
}

// A copy that waits for its original to be truncated is not read: it will take that one's place.
static bool is_waiting_copy(struct tail_file *file)
{
	struct tail_file *original;
	TAILQ_FOREACH(original, &file->watch->files, link) {
		if (original->rotated || !is_rotation_of(file->path, original->name))
			continue;
		file_intact(original);
		if (!file->head_size || file_same_head(file, original))
			return true;
	}
	return false;
}

// A log that another pattern has read is not new, so none of its later files may be skipped.
static bool is_new_log(const struct tail_watch *watch, const char *name)
{
	const struct tail_file *file;
	TAILQ_FOREACH(file, &watch->files, link)
		if (file->adopted && strcmp(file->name, name) == 0)
			return false;
	return true;
}

static void discover(struct tail_watch *watch, const struct tail_match *match)
{
	char *name = gale_sprintf("%.*s", (int)match->name_size, match->path);
	struct tail_file *file = file_open(watch, match->path, name);
	free(name);
	if (!file)
		return;
	file->rotated = match->path[match->name_size];
	const bool fresh = watch->fresh && is_new_log(watch, file->name);
	if (fresh && file->rotated)
		file->examined = file->offset = file->size;
	else if (fresh && watch->tail->options->start == START_AT_END)
		file_skip_to_end(file);
	if (!fresh && is_waiting_copy(file))
		file_free(file);
	else
		file_add(file);
}

// Closes a rotated file that has been read and has stopped growing, and forgets one that is gone.
static void retire(struct tail_file *file, int64_t scan_start)
{
	int64_t now = gale_clock();
	bool missing = file->seen_at < scan_start;
	file->rotated |= missing;
	if (!file->rotated || !TAILQ_EMPTY(&file->chunks))
		return;
	if (file->gone) {
		file_drop(file);
		return;
	}
	if (file->offset < file->size || now - file->grown_at < GRACE)
		return;
	struct stat status;
	bool moved = file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_nlink;
	if (missing && now - file->seen_at > GRACE &&
	    (!moved || now - file->grown_at > GRACE_WHEN_MOVED)) {
		file_drop(file);
	} else if (!missing && file->fd >= 0) {
		close(file->fd);
		file->fd = -1;
	}
}

static size_t find_matches(const struct tail_watch *watch, glob_t *found,
			   struct tail_match **matches)
{
	char *rotations = gale_sprintf("%s[._-][0-9]*", watch->pattern);
	glob(watch->pattern, GLOB_NOSORT, NULL, found);
	size_t named = found->gl_pathc, count = 0;
	glob(rotations, GLOB_NOSORT | GLOB_APPEND, NULL, found);
	free(rotations);
	for (size_t i = 0; i < found->gl_pathc; i++) {
		const char *path = found->gl_pathv[i];
		if (i >= named && fnmatch(watch->pattern, path, FNM_PATHNAME) == 0)
			continue;
		struct tail_match match = { path,
					    i < named ? strlen(path)
						      : rotated_name_size(watch->pattern, path) };
		if (match.name_size && !is_compressed(path) && stat(path, &match.status) == 0 &&
		    S_ISREG(match.status.st_mode))
			GALE_APPEND(*matches, count, match);
	}
	if (count)
		qsort(*matches, count, sizeof **matches, oldest_first);
	return count;
}

void watch_scan(struct tail_watch *watch)
{
	int64_t start = gale_clock();
	struct tail_file *file, *next;
	TAILQ_FOREACH(file, &watch->files, link)
		if (file->fd >= 0 && !file->gone && !file_intact(file))
			file_truncated(file);

	glob_t found = { 0 };
	struct tail_match *matches = NULL;
	size_t count = find_matches(watch, &found, &matches);
	for (size_t i = 0; i < count; i++)
		if (file_claimed(watch, &matches[i].status, &file) && file)
			revisit(file, &matches[i]);
	for (size_t i = 0; i < count; i++)
		if (!file_claimed(watch, &matches[i].status, &file))
			discover(watch, &matches[i]);
	free(matches);
	globfree(&found);

	for (file = TAILQ_FIRST(&watch->files); file; file = next) {
		next = TAILQ_NEXT(file, link);
		retire(file, start);
	}
	const bool expects_files = watch->fresh || (!watch->tail->options->follow && !count);
	if (expects_files && !watch->scanned && TAILQ_EMPTY(&watch->files))
		tail_complain(watch->tail, "no regular, uncompressed file matches %s%s",
			      watch->pattern, watch->tail->options->follow ? " yet" : "");
	watch->fresh = false;
	watch->scanned = true;
}

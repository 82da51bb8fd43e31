// SPDX-License-Identifier: BSD-3-Clause
// Looks at what a watch's pattern matches, and at the rotations of those names: a file may come and
// be rotated between two looks, or while Gale is not running.
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "tail.h"

// A look can miss a file that is just being renamed, and a writer goes on for a while after that.
#define GRACE (5 * GALE_SECOND)
#define GRACE_WHEN_MOVED (300 * GALE_SECOND)

struct sighting {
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
	const struct sighting *a = left, *b = right;
	struct timespec x = a->status.st_mtim, y = b->status.st_mtim;
	if (x.tv_sec != y.tv_sec)
		return x.tv_sec < y.tv_sec ? -1 : 1;
	if (x.tv_nsec != y.tv_nsec)
		return x.tv_nsec < y.tv_nsec ? -1 : 1;
	return strverscmp(b->path, a->path);
}

// One at rest is opened again when it has changed, or its inode has come back under another name.
static void revisit(struct log_file *file, const struct sighting *sighting)
{
	bool moved = strcmp(file->path, sighting->path) != 0;
	if (moved) {
		free(file->path);
		file->path = gale_strdup(sighting->path);
		file->watch->dirty = true;
	}
	file->seen_at = gale_clock();
	file->rotated = sighting->path[sighting->name_size];
	if (file->fd >= 0 || (!moved && sighting->status.st_size == file->size))
		return;
	struct log_file *reopened = file_open(file->watch, sighting->path, file->name);
	if (reopened && reopened->inode == file->inode) {
		file->fd = reopened->fd;
		reopened->fd = -1;
		if (!file_intact(file))
			file_truncated(file);
	}
	file_free(reopened);
}

// A copy that waits for its original to be truncated is not read: it will take that one's place.
static bool is_waiting_copy(struct log_file *file)
{
	struct log_file *original;
	TAILQ_FOREACH(original, &file->watch->files, link) {
		if (original->rotated || !is_rotation_of(file->path, original->name))
			continue;
		file_intact(original);
		if (!file->head_size || file_same_head(file, original))
			return true;
	}
	return false;
}

static void discover(struct watch *watch, const struct sighting *sighting)
{
	char *name = gale_sprintf("%.*s", (int)sighting->name_size, sighting->path);
	struct log_file *file = file_open(watch, sighting->path, name);
	free(name);
	if (!file)
		return;
	file->rotated = sighting->path[sighting->name_size];
	if (watch->fresh && file->rotated)
		file->examined = file->offset = file->size;
	else if (watch->fresh && watch->tail->options->start == START_AT_END)
		file_skip_to_end(file);
	if (!watch->fresh && is_waiting_copy(file))
		file_free(file);
	else
		file_enlist(file);
}

static void retire(struct log_file *file, int64_t scan_start)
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

static size_t sight(const struct watch *watch, glob_t *found, struct sighting **sightings)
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
		struct sighting sighting = { path,
					     i < named ? strlen(path)
						       : rotated_name_size(watch->pattern, path) };
		if (sighting.name_size && !is_compressed(path) &&
		    stat(path, &sighting.status) == 0 && S_ISREG(sighting.status.st_mode))
			GALE_APPEND(*sightings, count, sighting);
	}
	if (count)
		qsort(*sightings, count, sizeof **sightings, oldest_first);
	return count;
}

void watch_scan(struct watch *watch)
{
	int64_t start = gale_clock();
	struct log_file *file, *next;
	TAILQ_FOREACH(file, &watch->files, link)
		if (file->fd >= 0 && !file->gone && !file_intact(file))
			file_truncated(file);

	glob_t found = { 0 };
	struct sighting *sightings = NULL;
	size_t count = sight(watch, &found, &sightings);
	for (size_t i = 0; i < count; i++)
		if (file_claimed(watch, &sightings[i].status, &file) && file)
			revisit(file, &sightings[i]);
	for (size_t i = 0; i < count; i++)
		if (!file_claimed(watch, &sightings[i].status, &file))
			discover(watch, &sightings[i]);
	free(sightings);
	globfree(&found);

	for (file = TAILQ_FIRST(&watch->files); file; file = next) {
		next = TAILQ_NEXT(file, link);
		retire(file, start);
	}
	if (watch->fresh && TAILQ_EMPTY(&watch->files))
		tail_complain(watch->tail, "no regular, uncompressed file matches %s%s",
			      watch->pattern, watch->tail->options->follow ? " yet" : "");
	watch->fresh = false;
}

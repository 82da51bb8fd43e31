// SPDX-License-Identifier: BSD-3-Clause
// The identity of log files, through renames, truncation and the reuse of inodes.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tail.h"

#define DIGITS "0123456789"

enum { DATE_MIN = 6 };

static int compare_files(const void *left, const void *right)
{
	const struct tail_file *a = left, *b = right;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	return (a->device > b->device) - (a->device < b->device);
}

bool file_claimed(struct tail_watch *watch, const struct stat *status, struct tail_file **ours)
{
	struct tail_claims *claims = gale_shared(watch->tail->task);
	struct tail_file key;
	key.device = status->st_dev;
	key.inode = status->st_ino;
	pthread_mutex_lock(&claims->lock);
	struct tail_file **found = tfind(&key, &claims->files, compare_files);
	*ours = found && (*found)->watch == watch ? *found : NULL;
	pthread_mutex_unlock(&claims->lock);
	return found;
}

static bool claim(struct tail_file *file)
{
	struct tail_claims *claims = gale_shared(file->watch->tail->task);
	pthread_mutex_lock(&claims->lock);
	struct tail_file **found = tsearch(file, &claims->files, compare_files);
	bool ours = found && *found == file;
	pthread_mutex_unlock(&claims->lock);
	return ours;
}

static void release_claim(struct tail_file *file)
{
	struct tail_claims *claims = gale_shared(file->watch->tail->task);
	pthread_mutex_lock(&claims->lock);
	tdelete(file, &claims->files, compare_files);
	pthread_mutex_unlock(&claims->lock);
}

struct tail_file *file_open(struct tail_watch *watch, const char *path, const char *name)
{
	struct stat status;
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 && errno != ENOENT)
		tail_complain(watch->tail, "cannot read %s: %s", path, strerror(errno));
	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
		close(fd);
		return NULL;
	}
	struct tail_file *file = gale_alloc(1, sizeof *file);
	*file = (struct tail_file){ .watch = watch,
				    .name = gale_strdup(name),
				    .path = gale_strdup(path),
				    .device = status.st_dev,
				    .inode = status.st_ino,
				    .fd = fd,
				    .seen_at = gale_clock() };
	TAILQ_INIT(&file->chunks);
	file_intact(file);
	return file;
}

void file_free(struct tail_file *file)
{
	if (!file)
		return;
	for (struct tail_chunk *chunk; (chunk = TAILQ_FIRST(&file->chunks));) {
		TAILQ_REMOVE(&file->chunks, chunk, link);
		free(chunk);
	}
	if (file->fd >= 0)
		close(file->fd);
	free(file->crashes);
	free(file->acked);
	free(file->name);
	free(file->path);
	free(file);
}

bool file_add(struct tail_file *file)
{
	if (!claim(file)) {
		file_free(file);
		return false;
	}
	TAILQ_INSERT_TAIL(&file->watch->files, file, link);
	file->watch->dirty = true;
	return true;
}

void file_drop(struct tail_file *file)
{
	if (!file->gone)
		release_claim(file);
	TAILQ_REMOVE(&file->watch->files, file, link);
	file->watch->dirty = true;
	file_free(file);
}

bool file_intact(struct tail_file *file)
{
	char head[HEAD_MAX];
	struct stat status;
	ssize_t size = pread(file->fd, head, sizeof head, 0);
	if (size < 0 || fstat(file->fd, &status) < 0)
		return true; // the next read reports it
	if ((size_t)size < file->head_size || memcmp(head, file->head, file->head_size) != 0 ||
	    status.st_size < file->size)
		return false;
	memcpy(file->head + file->head_size, head + file->head_size, size - file->head_size);
	file->head_size = size;
	if (status.st_size > file->size)
		file->grown_at = gale_clock();
	file->size = status.st_size;
	return true;
}

bool file_same_head(const struct tail_file *left, const struct tail_file *right)
{
	size_t common = MIN(left->head_size, right->head_size);
	return common && memcmp(left->head, right->head, common) == 0;
}

// After a hyphen or underscore only a date counts: web-2 is hardly an older part of web.
bool is_rotation_of(const char *path, const char *name)
{
	size_t size = strlen(name);
	if (strncmp(path, name, size) != 0 || !path[size] || !strchr("._-", path[size]))
		return false;
	const char *stamp = path + size + 1;
	return strspn(stamp, DIGITS) && !stamp[strspn(stamp, DIGITS "._-:T")] &&
	       (path[size] == '.' || strlen(stamp) >= DATE_MIN);
}

struct tail_file *file_search(struct tail_watch *watch, const char *name, ino_t inode,
			      bool (*fits)(const struct tail_file *candidate, const void *wanted),
			      const void *wanted)
{
	GALE_AUTO_FREE char *folder =
		gale_sprintf("%.*s", (int)(strrchr(name, '/') + 1 - name), name);
	DIR *listing = opendir(folder);
	struct tail_file *best = NULL, *ours;
	for (struct dirent *entry;
	     listing && !(best && best->inode == inode) && (entry = readdir(listing));) {
		char *path = gale_sprintf("%s%s", folder, entry->d_name);
		struct stat status;
		bool related =
			entry->d_ino == inode || !strcmp(path, name) || is_rotation_of(path, name);
		struct tail_file *candidate =
			related && stat(path, &status) == 0 && !file_claimed(watch, &status, &ours)
				? file_open(watch, path, name)
				: NULL;
		free(path);
		if (candidate && fits(candidate, wanted) && (!best || candidate->inode == inode)) {
			file_free(best);
			best = candidate;
		} else {
			file_free(candidate);
		}
	}
	if (listing)
		closedir(listing);
	return best;
}

static bool is_copy(const struct tail_file *candidate, const void *original)
{
	return file_same_head(candidate, original);
}

// The copy may lack what was written between its making and the truncation.
static void continue_in(struct tail_file *file, struct tail_file *copy)
{
	free(file->path);
	file->path = gale_strdup(copy->path);
	file->fd = copy->fd;
	copy->fd = -1;
	file->device = copy->device;
	file->inode = copy->inode;
	file->size = copy->size;
	file->head_size = MIN(file->head_size, copy->head_size);
	file->examined = file->offset = MIN(file->offset, copy->size);
	file->seen_at = file->grown_at = gale_clock();
}

void file_truncated(struct tail_file *file)
{
	struct tail *tail = file->watch->tail;
	struct tail_file *copy = file_search(file->watch, file->name, 0, is_copy, file);
	release_claim(file);
	close(file->fd);
	file->fd = -1;
	if (copy) {
		continue_in(file, copy);
	} else if (file->size > file->offset) {
		gale_warn(tail->task, "%s was truncated before its last %lld bytes were read",
			  file->path, (long long)(file->size - file->offset));
		gale_count(tail->lost_bytes, file->size - file->offset);
	}
	file->gone = !copy || !claim(file);
	file_free(copy);
	gale_count(tail->truncations, !file->rotated);
	file->rotated = file->watch->dirty = true;
	tail->scan_at = 0; // what is now at the name is a new file
}

// SPDX-License-Identifier: BSD-3-Clause
// Whole files and folders.
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/file.h>
#include <gale/memory.h>

#include "dataplane/io/folder.h"

enum { READ_SIZE = 64 << 10, OPEN_FOLDERS = 16 };

int gale_read_all(int fd, size_t limit, gale_buffer *content)
{
	for (size_t total = 0; total <= limit;) {
		const size_t wanted = limit - total < READ_SIZE ? limit - total + 1 : READ_SIZE;
		const ssize_t got =
			TEMP_FAILURE_RETRY(read(fd, gale_buffer_room(content, wanted), wanted));
		if (got <= 0)
			return got < 0 ? errno : 0;
		content->size += got;
		total += got;
	}
	return EFBIG;
}

int gale_read_file(const char *path, size_t limit, gale_buffer *content)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	const int error = gale_read_all(fd, limit, content);
	close(fd);
	return error;
}

int gale_replace_file(const char *path, const void *data, size_t size)
{
	GALE_AUTO_FREE char *draft = gale_sprintf("%s.XXXXXX", path);
	const int fd = mkostemp(draft, O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	const bool replaced = file && fwrite(data, 1, size, file) == size && fflush(file) == 0 &&
			      fsync(fd) == 0 && rename(draft, path) == 0;
	const int error = replaced ? 0 : errno;
	if (fd >= 0 && !replaced)
		unlink(draft);
	if (file)
		fclose(file);
	return error;
}

char *gale_make_folder(const char *path)
{
	char *part = gale_sprintf("%s/", path);
	for (char *slash = part; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
		*slash = '\0';
		if (mkdir(part, S_IRWXU) != 0 && errno != EEXIST)
			return part;
	}
	free(part);
	return NULL;
}

int gale_lock_file(const char *path)
{
	char *copy = gale_strdup(path), *unmade = gale_make_folder(dirname(copy));
	const int fd = unmade ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
	free(unmade);
	free(copy);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	close(fd); // which keeps errno, as free does
	return -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	remove(path);
	return 0;
}

void gale_remove_tree(const char *path)
{
	nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

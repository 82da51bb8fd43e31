// SPDX-License-Identifier: BSD-3-Clause
// Finds, names and removes the files of checkpoints.
#include "control/worker/checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/file.h>

#include "dataplane/base/log.h"

#define PREFIX "checkpoint-"

static char *path_of(const struct checkpoint_folder *folder, uint64_t number)
{
	return gale_sprintf("%s/" PREFIX "%" PRIu64, folder->path, number);
}

static int is_checkpoint(const struct dirent *entry)
{
	return fnmatch(PREFIX "[1-9]*([0-9])", entry->d_name, FNM_EXTMATCH) == 0;
}

// Stores the checkpoints' numbers, in ascending order. Returns how many there are, or -1.
static int list_numbers(const struct checkpoint_folder *folder, uint64_t **numbers)
{
	struct dirent **entries = NULL;
	const int count = scandir(folder->path, &entries, is_checkpoint, versionsort);
	*numbers = count > 0 ? gale_alloc(count, sizeof **numbers) : NULL;
	for (int i = 0; i < count; free(entries[i++]))
		(*numbers)[i] = strtoull(entries[i]->d_name + strlen(PREFIX), NULL, 10);
	free(entries);
	return count;
}

static char *open_newest(struct checkpoint_folder *folder, struct checkpoint_file *file)
{
	GALE_AUTO_FREE uint64_t *numbers = NULL;
	const int count = list_numbers(folder, &numbers);
	if (count < 0)
		return gale_sprintf("cannot read %s: %s", folder->path, strerror(errno));
	folder->newest = count ? numbers[count - 1] : 0;
	for (int i = count; i-- > 0; checkpoint_file_close(file)) {
		GALE_AUTO_FREE char *path = path_of(folder, numbers[i]), *why = NULL;
		const enum checkpoint_state state = checkpoint_file_open(file, path, &why);
		if (state == CHECKPOINT_GOOD) {
			folder->good = numbers[i];
			return NULL;
		}
		if (state == CHECKPOINT_UNREADABLE)
			return gale_sprintf("cannot read %s: %s", path, why);
		if (i == 0)
			return gale_sprintf(
				"%s is damaged (%s), and there is no earlier checkpoint; "
				"remove the folder to start afresh",
				path, why);
		log_message("%s is damaged (%s); falling back to the checkpoint before it", path,
			    why);
	}
	return NULL;
}

char *checkpoint_folder_open(struct checkpoint_folder *folder, const char *path,
			     struct checkpoint_file *file)
{
	GALE_AUTO_FREE char *lock = gale_sprintf("%s/lock", path);
	*folder = (struct checkpoint_folder){ path, gale_sprintf("%s/draft", path),
					      gale_lock_file(lock) };
	if (folder->lock >= 0) {
		unlink(folder->draft);
		return open_newest(folder, file);
	}
	if (errno == EWOULDBLOCK)
		return gale_sprintf("another run keeps its state in %s; give each its own folder",
				    path);
	return gale_sprintf("cannot keep state in %s: %s", path, strerror(errno));
}

void checkpoint_folder_close(struct checkpoint_folder *folder)
{
	if (folder->draft && folder->lock >= 0) {
		unlink(folder->draft);
		close(folder->lock);
	}
	free(folder->draft);
	folder->draft = NULL;
}

static int sync_folder(const char *path)
{
	const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const int error = fd < 0 || fsync(fd) ? errno : 0;
	if (fd >= 0)
		close(fd);
	return error;
}

// A file that someone has linked to, as a backup may, or opened to others, must keep its content.
static bool can_be_reused(const char *path)
{
	struct stat status;
	return lstat(path, &status) == 0 && status.st_mode == (S_IFREG | S_IRUSR | S_IWUSR) &&
	       status.st_nlink == 1 && status.st_uid == geteuid();
}

static void remove_old(const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE uint64_t *numbers = NULL;
	for (int i = list_numbers(folder, &numbers); i-- > 0;) {
		GALE_AUTO_FREE char *path = path_of(folder, numbers[i]);
		if (numbers[i] != folder->newest && numbers[i] != folder->good &&
		    (!can_be_reused(path) || rename(path, folder->draft)))
			unlink(path);
	}
}

int checkpoint_folder_commit(struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_of(folder, ++folder->newest);
	const int error = rename(folder->draft, path) ? errno : sync_folder(folder->path);
	if (error)
		return error;
	remove_old(folder);
	folder->good = folder->newest;
	return 0;
}

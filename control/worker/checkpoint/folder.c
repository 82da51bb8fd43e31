// SPDX-License-Identifier: BSD-3-Clause
// Finds, names and removes the files of checkpoints.
#include "control/worker/checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/file.h>

#include "dataplane/base/log.h"
#include "dataplane/io/folder.h"

#define PREFIX "checkpoint-"
#define DRAFTS "drafts-"
#define NUMBER "[1-9]*([0-9])"

static char *path_of(const struct checkpoint_folder *folder, uint64_t number)
{
	return gale_sprintf("%s/" PREFIX "%" PRIu64, folder->path, number);
}

static char *path_of_part(const char *checkpoint, unsigned part, unsigned parts)
{
	return gale_sprintf("%s/part-%u-of-%u", checkpoint, part + 1, parts);
}

static char *path_of_mark(const struct checkpoint_folder *folder, const char *checkpoint)
{
	return gale_sprintf("%s/submission-%s", checkpoint, folder->submission);
}

static int is_checkpoint(const struct dirent *entry)
{
	return fnmatch(PREFIX NUMBER, entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_part(const struct dirent *entry)
{
	return fnmatch("part-" NUMBER "-of-" NUMBER, entry->d_name, FNM_EXTMATCH) == 0;
}

static int is_drafts(const struct dirent *entry)
{
	return fnmatch(DRAFTS "+([0-9a-f])*(~)", entry->d_name, FNM_EXTMATCH) == 0;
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

void checkpoint_files_close(struct restore *restore)
{
	while (restore->file_count)
		checkpoint_file_close(&restore->files[--restore->file_count]);
	free(restore->files);
	restore->files = NULL;
}

static enum checkpoint_state add_file(struct restore *restore, const char *path, char **why)
{
	GALE_APPEND(restore->files, restore->file_count, (struct checkpoint_file){ 0 });
	return checkpoint_file_open(&restore->files[restore->file_count - 1], path, why);
}

// Unless the checkpoint is good, *why is on the heap.
static enum checkpoint_state open_checkpoint(struct restore *restore, const char *path, char **why)
{
	struct dirent **entries = NULL;
	const int count = scandir(path, &entries, is_part, versionsort);
	if (count < 0)
		return add_file(restore, path, why);
	enum checkpoint_state state = count ? CHECKPOINT_GOOD : CHECKPOINT_DAMAGED;
	for (int i = 0; i < count; free(entries[i++])) {
		GALE_AUTO_FREE char *part = path_of_part(path, i, count), *fault = NULL;
		if (state != CHECKPOINT_GOOD)
			continue;
		const bool expected = strcmp(basename(part), entries[i]->d_name) == 0;
		state = expected ? add_file(restore, part, &fault) : CHECKPOINT_DAMAGED;
		*why = fault ? gale_sprintf("%s: %s", entries[i]->d_name, fault) : NULL;
	}
	free(entries);
	if (state != CHECKPOINT_GOOD && !*why)
		*why = gale_strdup("a worker's part is missing");
	return state;
}

static char *open_newest(struct checkpoint_folder *folder, struct restore *restore)
{
	GALE_AUTO_FREE uint64_t *numbers = NULL;
	const int count = list_numbers(folder, &numbers);
	if (count < 0)
		return gale_sprintf("cannot read %s: %s", folder->path, strerror(errno));
	folder->newest = count ? numbers[count - 1] : 0;
	for (int i = count; i-- > 0; checkpoint_files_close(restore)) {
		GALE_AUTO_FREE char *path = path_of(folder, numbers[i]), *why = NULL;
		const enum checkpoint_state state = open_checkpoint(restore, path, &why);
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

static char *refuse(const struct checkpoint_folder *folder, int error)
{
	return gale_sprintf("cannot keep state in %s: %s", folder->path, strerror(error));
}

char *checkpoint_folder_lock(struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *lock = gale_sprintf("%s/lock", folder->path);
	folder->lock = gale_lock_file(lock);
	folder->busy = folder->lock < 0 && errno == EWOULDBLOCK;
	if (folder->busy)
		return gale_sprintf("another run keeps its state in %s; give each its own folder",
				    folder->path);
	return folder->lock < 0 ? refuse(folder, errno) : NULL;
}

// A subfolder is renamed first, so that no draft can be committed while it is half removed. Returns
// 0 or an errno.
static int remove_drafts(const struct checkpoint_folder *folder)
{
	struct dirent **entries = NULL;
	const int count = scandir(folder->path, &entries, is_drafts, NULL);
	int error = count < 0 ? errno : 0;
	for (int i = 0; i < count; free(entries[i++])) {
		GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", folder->path, entries[i]->d_name);
		GALE_AUTO_FREE char *aside = gale_sprintf("%s~", path);
		const bool is_aside = strchr(entries[i]->d_name, '~');
		if (!is_aside && rename(path, aside))
			error = errno;
		gale_remove_tree(is_aside ? path : aside);
	}
	free(entries);
	return error;
}

char *checkpoint_folder_take(struct checkpoint_folder *folder, struct restore *restore)
{
	folder->draft = gale_sprintf("%s/draft", folder->path);
	unlink(folder->draft);
	const int error = remove_drafts(folder);
	return error ? refuse(folder, error) : open_newest(folder, restore);
}

int checkpoint_folder_join(struct checkpoint_folder *folder, const char *id)
{
	folder->drafts = gale_sprintf("%s/" DRAFTS "%s", folder->path, id);
	return access(folder->drafts, W_OK | X_OK) ? errno : 0;
}

char *checkpoint_folder_share(struct checkpoint_folder *folder, const char *id)
{
	folder->drafts = gale_sprintf("%s/" DRAFTS "%s", folder->path, id);
	return mkdir(folder->drafts, S_IRWXU) ? refuse(folder, errno) : NULL;
}

char *checkpoint_folder_read(struct checkpoint_folder *folder, uint64_t number,
			     struct restore *restore)
{
	GALE_AUTO_FREE char *path = path_of(folder, number), *why = NULL;
	folder->good = number;
	if (!number || open_checkpoint(restore, path, &why) == CHECKPOINT_GOOD)
		return NULL;
	return gale_sprintf("cannot read %s: %s", path, why);
}

void checkpoint_folder_close(struct checkpoint_folder *folder)
{
	if (folder->lock >= 0) {
		if (folder->draft)
			unlink(folder->draft);
		close(folder->lock);
	}
	free(folder->draft);
	free(folder->drafts);
	free(folder->draft_parts);
}

bool checkpoint_folder_is_of_submission(const struct checkpoint_folder *folder)
{
	if (!folder->submission)
		return false;
	GALE_AUTO_FREE char *path = path_of(folder, folder->good),
			    *mark = path_of_mark(folder, path);
	return access(mark, F_OK) == 0;
}

// No name is used twice, since a machine's cache might still take it for the folder that has been
// renamed. If the folder cannot be made, writing the draft fails.
void checkpoint_folder_begin(struct checkpoint_folder *folder, unsigned number)
{
	if (!folder->drafts)
		return;
	free(folder->draft_parts);
	free(folder->draft);
	folder->draft_parts = gale_sprintf("%s/%u", folder->drafts, number);
	folder->draft = path_of_part(folder->draft_parts, folder->part, folder->parts);
	mkdir(folder->draft_parts, S_IRWXU);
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

static void remove_checkpoint(const struct checkpoint_folder *folder, uint64_t number)
{
	GALE_AUTO_FREE char *path = path_of(folder, number);
	if (folder->drafts) {
		GALE_AUTO_FREE char *aside =
			gale_sprintf("%s/" PREFIX "%" PRIu64, folder->drafts, number);
		if (rename(path, aside) == 0)
			gale_remove_tree(aside);
	} else if (!can_be_reused(path) || rename(path, folder->draft)) {
		gale_remove_tree(path);
	}
}

static void remove_old(const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE uint64_t *numbers = NULL;
	for (int i = list_numbers(folder, &numbers); i-- > 0;)
		if (numbers[i] != folder->newest && numbers[i] != folder->good)
			remove_checkpoint(folder, numbers[i]);
}

// A part that was written and is not here shows that the folder is shared only one way.
static int complete_parts(const struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *mark = path_of_mark(folder, folder->draft_parts);
	const int fd = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0 || close(fd))
		return errno;
	for (unsigned i = 0; i < folder->parts; i++) {
		GALE_AUTO_FREE char *part = path_of_part(folder->draft_parts, i, folder->parts);
		if (access(part, R_OK))
			return errno;
	}
	return sync_folder(folder->draft_parts);
}

int checkpoint_folder_commit(struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_of(folder, ++folder->newest);
	int error = folder->drafts ? complete_parts(folder) : 0;
	if (!error)
		error = rename(folder->draft_parts ?: folder->draft, path)
				? errno
				: sync_folder(folder->path);
	if (error)
		return error;
	remove_old(folder);
	folder->good = folder->newest;
	return 0;
}

void checkpoint_folder_discard(const struct checkpoint_folder *folder)
{
	gale_remove_tree(folder->draft_parts ?: folder->draft);
}

static int copy_file(const char *from, const char *to)
{
	const int in = open(from, O_RDONLY | O_CLOEXEC);
	if (in < 0)
		return errno;
	const int out =
		open(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
	ssize_t copied = out < 0 ? -1 : 1;
	while (copied > 0)
		copied = TEMP_FAILURE_RETRY(sendfile(out, in, NULL, INT_MAX));
	const int error = copied < 0 || fdatasync(out) ? errno : 0;
	close(in);
	if (out >= 0)
		close(out);
	return error;
}

int checkpoint_folder_commit_copy(struct checkpoint_folder *folder)
{
	GALE_AUTO_FREE char *path = path_of(folder, folder->good);
	int error = folder->drafts ? 0 : copy_file(path, folder->draft);
	for (unsigned i = 0; !error && i < folder->parts; i++) {
		GALE_AUTO_FREE char *from = path_of_part(path, i, folder->parts);
		GALE_AUTO_FREE char *to = path_of_part(folder->draft_parts, i, folder->parts);
		error = copy_file(from, to);
	}
	return error ?: checkpoint_folder_commit(folder);
}

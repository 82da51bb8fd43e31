// SPDX-License-Identifier: BSD-3-Clause
// Finding, making and removing control sockets.
#include "control/observe/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 64, FILE_NAME_MAX = 88 };

typedef struct {
	char text[FILE_NAME_MAX];
} file_name;

static bool is_private(const struct stat *status, bool any_owner)
{
	return (any_owner || status->st_uid == geteuid()) &&
	       !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool is_own_folder(const char *path)
{
	struct stat status;
	return path && stat(path, &status) == 0 && is_private(&status, false) &&
	       access(path, W_OK) == 0;
}

static void choose_path(struct socket_folder *folder)
{
	const char *named = getenv("GALE_RUN_DIR");
	const char *base = getenv("XDG_RUNTIME_DIR");
	// After su, XDG_RUNTIME_DIR is still the other user's. Root's logins have one while sudo
	// and root's services do not, so root always uses /run, where they all find each other.
	if (!is_own_folder(base) || strcmp(base, "/run/user/0") == 0)
		base = "/run";
	folder->user_chosen = named && *named;
	if (folder->user_chosen)
		snprintf(folder->path, sizeof(folder->path), "%s", named);
	else if (is_own_folder(base))
		snprintf(folder->path, sizeof(folder->path), "%s/gale", base);
	else
		snprintf(folder->path, sizeof(folder->path), "/tmp/gale-%u", geteuid());
}

int folder_open(struct socket_folder *folder, bool create)
{
	choose_path(folder);
	folder->fd = -1;
	if (create && mkdir(folder->path, S_IRWXU) < 0 && errno != EEXIST)
		return -errno;
	folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC |
						(folder->user_chosen ? 0 : O_NOFOLLOW));
	if (folder->fd < 0)
		return -errno;
	struct stat status;
	const bool any_owner = folder->user_chosen && !create && geteuid() == 0;
	if (fstat(folder->fd, &status) == 0 && is_private(&status, any_owner))
		return 0;
	folder_close(folder);
	return -EPERM;
}

void folder_close(struct socket_folder *folder)
{
	if (folder->fd >= 0)
		close(folder->fd);
	folder->fd = -1;
}

const char *folder_error(int error)
{
	return error == -EPERM ? "it is another user's, or others can write to it"
			       : strerror(-error);
}

static file_name file_of(const char *name)
{
	file_name file;
	snprintf(file.text, sizeof(file.text), "%.*s" SOCKET_SUFFIX,
		 (int)(sizeof(file.text) - sizeof(SOCKET_SUFFIX)), name);
	for (char *slash = file.text; (slash = strchr(slash, '/'));)
		*slash = '+';
	return file;
}

// Returns a socket that listens on the name or is connected to it. A path that is too long for
// sun_path is reached through /proc/self/fd.
static int open_socket(const struct socket_folder *folder, const char *name, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *path = address.sun_path;
	const int room = sizeof(address.sun_path);
	if (snprintf(path, room, "%s/%s", folder->path, file_of(name).text) >= room &&
	    snprintf(path, room, "/proc/self/fd/%d/%s", folder->fd, file_of(name).text) >= room)
		return -ENAMETOOLONG;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	// On Linux, bind gives the file the socket's mode, so it is never open to other users.
	bool done = listening
			    ? fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
				      bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
				      listen(fd, BACKLOG) == 0
			    : connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
	if (done)
		return fd;
	int error = errno;
	close(fd);
	return -error;
}

static int connect_locked(const struct socket_folder *folder, const char *name)
{
	int fd = open_socket(folder, name, false);
	if (fd == -ECONNREFUSED)
		unlinkat(folder->fd, file_of(name).text, 0);
	return fd;
}

int folder_connect(const struct socket_folder *folder, const char *name)
{
	flock(folder->fd, LOCK_EX);
	int fd = connect_locked(folder, name);
	flock(folder->fd, LOCK_UN);
	return fd;
}

int folder_listen(const struct socket_folder *folder, const char *name)
{
	flock(folder->fd, LOCK_EX);
	int probe = connect_locked(folder, name);
	if (probe >= 0)
		close(probe);
	int fd = open_socket(folder, name, true);
	flock(folder->fd, LOCK_UN);
	return fd;
}

void folder_remove(const struct socket_folder *folder, const char *name)
{
	flock(folder->fd, LOCK_EX);
	unlinkat(folder->fd, file_of(name).text, 0);
	if (!folder->user_chosen)
		rmdir(folder->path);
	flock(folder->fd, LOCK_UN);
}

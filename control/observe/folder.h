// SPDX-License-Identifier: BSD-3-Clause
// The folder that holds a control socket, NAME.sock, for each topology that a user runs. It is
// $GALE_RUN_DIR, else $XDG_RUNTIME_DIR/gale, else /run/gale or /tmp/gale-UID. It must belong to
// that user, and nobody else may be able to write to it. As an exception, root may connect to the
// sockets in another user's $GALE_RUN_DIR. Sockets are added and removed under a lock on the
// folder, so two processes never take the same name, and none removes a socket that is being made.
#pragma once

#include <limits.h>
#include <stdbool.h>

#define SOCKET_SUFFIX ".sock"

struct socket_folder {
	char path[PATH_MAX];
	int fd;
	bool user_chosen; // it is $GALE_RUN_DIR, so Gale never removes it
};

// These return -errno on failure. EPERM from folder_open means that the folder is not private.
int folder_open(struct socket_folder *folder, bool create);
void folder_close(struct socket_folder *folder);

// A connected, non-blocking socket. ENOENT if there is none of that name; ECONNREFUSED if its
// process has died, and the socket is then removed.
int folder_connect(const struct socket_folder *folder, const char *name);

// A listening, non-blocking socket, or EADDRINUSE. ENOENT if the folder has just been removed.
int folder_listen(const struct socket_folder *folder, const char *name);

// Removes the socket, and the folder too if Gale made it and it is now empty.
void folder_remove(const struct socket_folder *folder, const char *name);

const char *folder_error(int error); // describes a negative result of the above

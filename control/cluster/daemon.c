// SPDX-License-Identifier: BSD-3-Clause
// Starts and ends a daemon.
#include "control/cluster/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include <gale/memory.h>

#include "control/cluster/files.h"
#include "control/cluster/signals.h"

// Each role has a folder of its own inside the one given, so that the two can be given the same.
static bool claim_folder(struct daemon *daemon, const char *given, const char *role, char **error)
{
	char *path = gale_sprintf("%s/%s", given, role);
	bool claimed = make_folder(path, error);
	if (claimed) {
		daemon->folder = realpath(path, NULL);
		daemon->folder_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (daemon->folder_lock < 0)
			claimed = set_error(error, "cannot open %s: %s", path, strerror(errno));
		else if (flock(daemon->folder_lock, LOCK_EX | LOCK_NB) != 0)
			claimed = set_error(error, "another %s is using %s", role, given);
	}
	free(path);
	return claimed;
}

bool daemon_open(struct daemon *daemon, const struct daemon_options *options, const char *role,
		 char **error)
{
	*daemon = (struct daemon){ .folder_lock = -1, .signals = catch_signals() };
	if (!key_load(options->key_file, &daemon->key, error) ||
	    !claim_folder(daemon, options->folder, role, error))
		return false;
	daemon->shelf = gale_sprintf("%s/packages", daemon->folder);
	daemon->listener = listener_open(&daemon->key, &options->listen, error);
	if (daemon->listener != NULL)
		daemon->store = store_open(options->zookeeper, &daemon->key,
					   options->session_timeout, true, error);
	return daemon->store != NULL;
}

void daemon_close(struct daemon *daemon)
{
	listener_close(daemon->listener);
	store_close(daemon->store);
	if (daemon->folder_lock >= 0)
		close(daemon->folder_lock);
	close(daemon->signals);
	free(daemon->shelf);
	free(daemon->folder);
}

bool daemon_wait(struct daemon *daemon, int64_t ns)
{
	struct pollfd watched[] = { { store_fd(daemon->store), POLLIN },
				    { daemon->signals, POLLIN } };
	poll(watched, GALE_COUNT(watched), (int)(ns / GALE_MILLISECOND) + 1);
	return !asked_to_stop(daemon->signals);
}

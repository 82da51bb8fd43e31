// SPDX-License-Identifier: BSD-3-Clause
// Starts and ends a daemon.
#include "control/cluster/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

// Each role locks a subfolder of its own, so that nimbus and a supervisor can share one --dir.
static bool claim_folder(struct daemon *daemon, const char *given, const char *role, char **error)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", given, role);
	if (!make_folder(path, error))
		return false;
	daemon->folder = realpath(path, NULL);
	daemon->folder_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (daemon->folder_lock < 0)
		return set_error(error, "cannot open %s: %s", path, strerror(errno));
	return flock(daemon->folder_lock, LOCK_EX | LOCK_NB) == 0 ||
	       set_error(error, "another %s is using %s", role, given);
}

bool daemon_open(struct daemon *daemon, const struct daemon_options *options, const char *role,
		 char **error)
{
	*daemon = (struct daemon){ .folder_lock = -1 };
	mainloop_init(true);
	if (!key_load(options->key_file, &daemon->key, error) ||
	    !claim_folder(daemon, options->folder, role, error))
		return false;
	daemon->cache = gale_sprintf("%s/packages", daemon->folder);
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
	free(daemon->cache);
	free(daemon->folder);
}

// SPDX-License-Identifier: BSD-3-Clause
// Gives up root.
#include "control/worker/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/memory.h>

static const struct passwd *find_user(const char *name)
{
	const struct passwd *user = getpwnam(name);
	char *end;
	unsigned long number = strtoul(name, &end, 10);
	return user || end == name || *end || number != (uid_t)number ? user : getpwuid(number);
}

// The C library applies these calls to all threads, and leaving root clears their capabilities.
char *become_user(const char *name)
{
	const struct passwd *user = find_user(name);
	if (!user)
		return gale_sprintf("there is no user \"%s\"", name);
	if (geteuid() != 0)
		return gale_sprintf("only root can become the user %s; use sudo", name);
	const uid_t uid = user->pw_uid;
	const gid_t gid = user->pw_gid;
	if (initgroups(user->pw_name, gid) != 0 || setresgid(gid, gid, gid) != 0 ||
	    setresuid(uid, uid, uid) != 0)
		return gale_sprintf("cannot become the user %s: %m", name);
	if (uid != 0 && setuid(0) == 0)
		return gale_sprintf("the user %s could become root again (see securebits)", name);
	return NULL;
}

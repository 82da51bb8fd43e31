// SPDX-License-Identifier: BSD-3-Clause
// Once a terminal has hung up, /dev/tty cannot be opened, and its descriptors are no longer ttys.
#include "control/run/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static bool had_controlling, was_terminal[STDERR_FILENO + 1];
static void (*_Atomic rescuer)(void);

// Returns 0 or an errno.
static int open_controlling(void)
{
	const int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? errno : close(fd);
}

void terminal_note(void)
{
	struct sigaction hangup;
	sigaction(SIGHUP, NULL, &hangup);
	const bool attached = hangup.sa_handler != SIG_IGN;
	had_controlling = attached && open_controlling() == 0;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		was_terminal[fd] = attached && isatty(fd);
}

bool terminal_is_gone(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (was_terminal[fd] && !isatty(fd) && errno == EIO)
			return true;
	const int error = had_controlling ? open_controlling() : 0;
	return error == ENXIO || error == EIO;
}

void terminal_set_rescue(void (*rescue)(void))
{
	atomic_store(&rescuer, rescue);
}

void terminal_rescue(void)
{
	void (*rescue)(void) = atomic_exchange(&rescuer, NULL);
	if (rescue)
		rescue();
}

// SPDX-License-Identifier: BSD-3-Clause
// The signals of a daemon or a worker, as a descriptor to poll.
#include "control/cluster/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

int catch_signals(void)
{
	sigset_t caught;
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool asked_to_stop(int signals)
{
	bool stop = false;
	for (struct signalfd_siginfo info; read(signals, &info, sizeof(info)) > 0;)
		stop |= info.ssi_signo != SIGCHLD;
	return stop;
}

// SPDX-License-Identifier: BSD-3-Clause
// Starting threads.
#include "dataplane/base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*run)(void *),
		 void *argument)
{
	// A blocked fault would kill the process without reaching its handler.
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGFPE);
	sigdelset(&blocked, SIGILL);

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &blocked);
	if (cpus)
		pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus);
	const int error = pthread_create(thread, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	if (!error)
		pthread_setname_np(*thread, name);
	return error;
}

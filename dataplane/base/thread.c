// SPDX-License-Identifier: BSD-3-Clause
// Starting threads.
#include "dataplane/base/thread.h"

#include <stdlib.h>

#include <gale/memory.h>

struct thread_entry {
	void *(*run)(void *);
	void *argument;
};

_Thread_local bool thread_is_lcore;

void signal_stack_begin(struct signal_stack *stack)
{
	sigaltstack(&(stack_t){ .ss_sp = stack->bytes, .ss_size = sizeof stack->bytes },
		    &stack->previous);
}

void signal_stack_end(struct signal_stack *stack)
{
	sigaltstack(&stack->previous, NULL);
}

static void *enter_thread(void *argument)
{
	const struct thread_entry entry = *(struct thread_entry *)argument;
	free(argument);
	WITH_SIGNAL_STACK;
	return entry.run(entry.argument);
}

int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*run)(void *),
		 void *argument)
{
	// A blocked fault would kill the process without reaching its handler. From glibc 2.41 on,
	// so would abort(), which no longer unblocks its signal first.
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGFPE);
	sigdelset(&blocked, SIGILL);
	sigdelset(&blocked, SIGTRAP);
	sigdelset(&blocked, SIGABRT);

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &blocked);
	if (cpus)
		pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus);
	struct thread_entry *entry = gale_alloc(1, sizeof *entry);
	*entry = (struct thread_entry){ run, argument };
	const int error = pthread_create(thread, &attributes, enter_thread, entry);
	pthread_attr_destroy(&attributes);
	if (error)
		free(entry);
	else
		pthread_setname_np(*thread, name);
	return error;
}

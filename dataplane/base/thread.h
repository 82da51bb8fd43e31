// SPDX-License-Identifier: BSD-3-Clause
// Starting threads, and ordering memory between them.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

// Starts a named thread on these CPUs (NULL: the caller's) with all signals blocked, so that they
// reach the program's own threads. Returns 0 or an errno.
int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*run)(void *),
		 void *argument);

// Orders an earlier store before a later load, as waking a sleeper needs on both sides.
static inline void full_fence(void)
{
#ifdef __SANITIZE_THREAD__
	atomic_int local = 0; // gcc refuses fences under TSan; an exchange orders as one does
	atomic_exchange(&local, 1);
#else
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

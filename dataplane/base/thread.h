// SPDX-License-Identifier: BSD-3-Clause
// Starting threads, and ordering memory between them.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

// Starts a named thread on these CPUs (NULL: the caller's) with all signals blocked, so that they
// reach the program's own threads. Returns 0 or an errno.
int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*run)(void *),
		 void *argument);

// An lcore sets this, so that code which it shares with other threads knows not to wait.
extern _Thread_local bool thread_is_lcore;

// A second stack, on which a handler can still run after the thread's own has overflowed. It can be
// a local of the thread's outermost function. Threads from thread_start have one.
struct signal_stack {
	stack_t previous;
	char bytes[64 << 10];
};

void signal_stack_begin(struct signal_stack *stack);
void signal_stack_end(struct signal_stack *stack);

#define WITH_SIGNAL_STACK                                                                          \
	__attribute__((cleanup(signal_stack_end))) struct signal_stack signal_stack_;              \
	signal_stack_begin(&signal_stack_)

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

// SPDX-License-Identifier: BSD-3-Clause
// The event loop in which a process's main thread sleeps between two looks at the cluster's state.
// A process has only one, because signals belong to the whole process.
#pragma once

#include <gale/base.h>

// Call this first. A daemon or a worker catches SIGINT, SIGTERM and SIGCHLD; a client does not.
void mainloop_init(bool catch_signals);

void mainloop_wait(int64_t ns); // also returns after a signal or mainloop_wake
void mainloop_wake(void); // for any thread

// Returns true, once, if a wait has seen SIGINT or SIGTERM.
bool mainloop_take_stop(void);

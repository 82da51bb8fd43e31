// SPDX-License-Identifier: BSD-3-Clause
// Child processes that cannot outlive Gale. No shell reads their arguments, and they inherit no
// descriptor and no handling of signals. These calls block, so make them on an I/O thread.
#pragma once

#include <sys/types.h>

#include <gale/base.h>

typedef struct {
	char *const *command; // ends with NULL; the program is looked for in PATH
	const char *folder; // where it runs, or NULL for Gale's own
	const char *scratch; // a folder to remove when it ends, even if Gale is killed; or NULL
	// It may run on every CPU that Gale was started with. Otherwise it keeps those of the
	// calling thread, which for an I/O thread are the ones without an lcore.
	bool any_cpu;
} gale_process_settings;

typedef struct {
	pid_t pid;
	int input, output, errors; // Gale's ends of the child's streams, which do not block
	pid_t keeper; // these two are private
	int keeper_pipe;
} gale_process;

// These return 0 or an errno. gale_process_end follows either way.
GALE_API int gale_process_start(gale_process *process, gale_process_settings settings);
// Starts a process that only waits, and runs the command if Gale dies before gale_process_end. It
// has Gale's standard error, and no streams of its own.
GALE_API int gale_process_standby(gale_process *process, char *const *command);

// Whether it has exited (CLD_EXITED, CLD_KILLED, ...), is stopped (CLD_STOPPED) or runs (0).
GALE_API int gale_process_state(const gale_process *process);
// Kills it and all that it has started. What it wrote can still be read.
GALE_API void gale_process_kill(const gale_process *process);
// Kills and reaps it, closes its streams, and returns its wait status.
GALE_API int gale_process_end(gale_process *process);

// "exited with status 1" or "was ended by signal 9". The caller frees it.
GALE_API char *gale_process_describe(int status);

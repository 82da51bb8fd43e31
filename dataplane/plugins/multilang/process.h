// SPDX-License-Identifier: BSD-3-Clause
// A child process that cannot outlive Gale, nor can anything it starts. It runs in the process
// group of a keeper: a shell that waits for a pipe from Gale to close, and then kills the group.
// (The parent-death signal would need fork, which stalls every lcore, and spares grandchildren.)
#pragma once

#include <sys/types.h>

#include <gale/base.h>

struct process {
	pid_t pid, keeper;
	int input, output; // Gale's ends of its stdin and stdout, which do not block
	int lifeline;
	char *pid_folder;
};

// Returns 0 or an errno. process_end follows either way.
int process_start(struct process *process, char *const *command, const char *folder);
// Whether it has exited (CLD_EXITED, CLD_KILLED, ...), is stopped (CLD_STOPPED) or runs (0).
int process_state(const struct process *process);
void process_kill(const struct process *process);
// Kills and reaps it, and returns its wait status.
int process_end(struct process *process);

// SPDX-License-Identifier: BSD-3-Clause
// Keeps one child process running for a task. An I/O thread does all that can block: it starts the
// child, ends one that is stopped or hung, reaps it, prints its log and starts the next. The task
// reads and writes the child's pipes itself, without blocking, because the protocol has a round
// trip for each emit. Every death reaches the task as the end of the child's output.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include <gale/buffer.h>
#include <gale/gale.h>

struct child {
	gale_task *task;
	const char *name;
	char *const *command;
	const char *folder; // to run in, or NULL
	int64_t timeout;
	gale_io *io;
	int poller; // epoll
	gale_counter *restarts;

	// The thread sets these, and then sends the task a message: from then until
	// shell_child_give_up the task may use them.
	int input, output;
	char *pid_folder;

	// The task sets these.
	atomic_int_least64_t awaited_since; // 0 unless the task has read all and expects more
	atomic_int reported_pid; // 0 until the handshake
	atomic_bool given_up;
	char fault[256]; // published by given_up; empty if the output just ended
	gale_buffer farewell; // written to the child when stopping
};

// Fill in the first five members. shell_child_stop follows even if shell_child_start fails.
bool shell_child_start(struct child *child);
void shell_child_stop(struct child *child);

// The task's side, which never blocks.
bool shell_child_is_new(struct child *child); // true once for each process
void shell_child_give_up(struct child *child, const char *fault);
void shell_child_wake_when_ready(struct child *child, bool to_write);
bool shell_child_print(struct child *child,
		       char *text); // false if there is no room; else it takes it

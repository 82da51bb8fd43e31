// SPDX-License-Identifier: BSD-3-Clause
// Keeps one child process running for a task. An I/O thread does all that can block: it starts the
// child, kills one that is stopped or hung, reaps it, prints its log and starts the next. The task
// reads and writes the child's pipes itself, without blocking, because the protocol has a round
// trip for each emit. However the child dies, the task sees that as the end of its output.
#pragma once

#include <stdatomic.h>

#include <gale/buffer.h>
#include <gale/gale.h>
#include <gale/process.h>

struct shell_child {
	gale_task *task;
	const struct shell_options *options;
	gale_io *io;
	int epoll;
	gale_counter *restarts;
	uint64_t script_hash; // of the script that the process was started with

	// The thread starts this, and then sends the task a message. From then until
	// shell_child_give_up, the task may use its pipes.
	gale_process process;
	char *pid_folder; // where the protocol has the child leave its process id

	// The task sets these.
	atomic_int_least64_t awaited_since; // 0 unless the task has read all and expects more
	atomic_int reported_pid; // 0 until the handshake
	atomic_uint reloads; // that the thread has yet to answer
	atomic_bool given_up;
	char fault[256]; // published by given_up; empty if the output just ended
	gale_buffer unsent; // what the thread writes to the child when stopping
};

// shell_child_stop follows even if shell_child_start fails.
bool shell_child_start(struct shell_child *child, gale_task *task);
void shell_child_stop(struct shell_child *child);

// These are for the task, and never block. The task also sends the thread log text to print.
void shell_child_give_up(struct shell_child *child, const char *fault);
void shell_child_reload(struct shell_child *child);
void shell_child_wake_when_ready(struct shell_child *child, bool to_write);

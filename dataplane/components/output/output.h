// SPDX-License-Identifier: BSD-3-Clause
// Standard output or a file with rotation, shared by the I/O threads of a component's tasks.
#pragma once

#include <pthread.h>

#include <gale/buffer.h>
#include <gale/gale.h>

struct output_options {
	const char *file; // NULL for standard output
	bool append;
	int64_t rotate_size, rotate_every, keep;
	bool keep_old; // instead of appending to a file that is there, rotate it
};

struct output {
	const struct output_options *options;
	gale_buffer header; // begins each file
	bool terminal;
	bool reopen; // asked for by any thread, with a relaxed store

	// The rest is guarded by the lock, which all outputs to standard output share.
	pthread_mutex_t *lock, file_lock;
	int fd;
	bool regular, begun, has_rows, broken;
	int64_t size, period;
};

// False after gale_abort. Close it either way.
bool output_open(struct output *output, gale_task *task, const struct output_options *options);
void output_close(struct output *output, gale_task *task);

// Writes whole lines, never mixed with another thread's. Without any, it still begins or rotates
// the file if that is due. False when stopping, or after gale_abort.
bool output_write(struct output *output, gale_io *io, const gale_buffer *lines);

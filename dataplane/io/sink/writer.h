// SPDX-License-Identifier: BSD-3-Clause
// What the two parts of a writer share: writer.c writes, and writer_store.c takes a file back to
// where a checkpoint left it.
#pragma once

#include <stdatomic.h>

#include <gale/sink.h>

struct gale_writer {
	gale_writer_settings settings;
	gale_buffer header;
	atomic_bool reopen;
	bool shares_source; // with other sinks, which a failure here must not stop

	// The lock guards the rest. All writers to standard output share stdout_lock.
	pthread_mutex_t *lock, file_lock;
	int fd;
	bool regular, begun, broken;
	bool linked; // it was a regular file with a name when it was opened
	bool written; // this run has put data in the file
	bool has_data; // the file holds more than its header
	int64_t size, period;

	// For checkpoints.
	bool durable; // a file is synced before it is closed
	bool may_lose; // its rows come from a port, which cannot give them again
	bool failed; // some data has not been written
	char tail[64]; // the file's last bytes, by which it is recognised
	size_t tail_size;
};

// Closes the file and opens the one that now has its name. False once that has been reported.
bool writer_reopen(gale_writer *writer, gale_task *task);

// Goes on from the new end of a growing file that was cut, as logrotate's copytruncate does.
void writer_follow_truncation(gale_writer *writer);

// The path to which the file would be rotated at this time, on the heap. Later ones sort later.
char *writer_rotated_path(const gale_writer *writer, gale_time time);

// The paths of the rotated files, oldest first. Free each, and the list.
char **writer_list_rotated(const gale_writer *writer, size_t *count);

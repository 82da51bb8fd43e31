// SPDX-License-Identifier: BSD-3-Clause
// The parts of the tail spout, all of which run on its I/O thread. A watch is one path or glob.
// It follows files rather than names: a file is known by its inode and its first bytes, so a
// renamed one is read on, and a truncated one goes on in the copy that was made of it.
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include <gale/feed.h>

#include "../roster/roster.h"

enum { HEAD_MAX = 1024 };

struct tail_options {
	struct roster_options roster;
	gale_list files;
	const char *positions;
	int64_t max_line, retries;
	int start;
	bool follow, reliable;
};

enum { START_AT_BEGINNING, START_AT_END };

// Whole lines that were read and are not yet acked. A replay reads them again.
struct chunk {
	TAILQ_ENTRY(chunk) link;
	struct log_file *file;
	off_t start, end;
};

struct log_file {
	TAILQ_ENTRY(log_file) link;
	struct watch *watch;
	char *name; // of the log: the path at which it is, or was, being written
	char *path; // where it was last seen
	dev_t device;
	ino_t inode;
	int fd; // -1 for a rotated file at rest
	off_t size; // as last seen
	off_t offset; // of the first line not yet read
	off_t examined; // there is no line end from `offset` up to here
	TAILQ_HEAD(, chunk) chunks;
	int64_t seen_at, grown_at;
	bool rotated; // it is no longer at a path that the watch names
	bool gone; // truncated, with no copy; it stays only for its chunks
	size_t head_size;
	char head[HEAD_MAX];
};

struct watch {
	TAILQ_ENTRY(watch) link;
	struct tail *tail;
	char *entry, *pattern; // as it was given, and absolute
	TAILQ_HEAD(, log_file) files;
	char *store; // the file of its positions
	int lock;
	bool fresh; // nothing was stored, and it has not looked yet
	bool dirty, dropped;
};

// The files of all tasks, so that one which two patterns match is read once.
struct claims {
	pthread_mutex_t lock;
	void *files; // a tsearch tree of log_file, by device and inode
};

struct tail {
	gale_feed *feed;
	gale_task *task;
	const struct tail_options *options;
	struct roster *roster;
	char *folder; // of the positions
	TAILQ_HEAD(, watch) watches;
	int64_t scan_at, save_at;
	uint64_t recent_bytes; // halved at each save
	gale_counter *files, *bytes, *too_long, *truncations, *lost_bytes;
};

// A run that is meant to end with a result must not pass over such trouble.
#define tail_complain(tail, ...)                                                                   \
	((tail)->options->follow ? gale_warn : gale_fault)((tail)->task, __VA_ARGS__)

// file.c: which file is which.

// Whether some watch follows this file; `ours` is set if it is this one.
bool file_claimed(struct watch *watch, const struct stat *status, struct log_file **ours);
// Opens a regular file and reads its head; NULL if it cannot. It belongs to no watch yet.
struct log_file *file_open(struct watch *watch, const char *path, const char *name);
// Adds it to its watch. If another has claimed it, it is freed and the result is false.
bool file_enlist(struct log_file *file);
void file_free(struct log_file *file);
void file_drop(struct log_file *file); // one that was enlisted
// Whether it still begins as it did and is no shorter. It notes the size, and any more of its head.
bool file_intact(struct log_file *file);
bool file_same_head(const struct log_file *left, const struct log_file *right);
// For one that is not intact: it goes on in its copy, or is gone.
void file_truncated(struct log_file *file);
off_t file_acked(const struct log_file *file);
// Whether `path` is `name` with a number or date added, as in access.log.1 or access.log-20270102.
bool is_rotation_of(const char *path, const char *name);
// Offers each unclaimed file beside `name` that is a rotation of it, or has this inode, to `fits`.
// Returns the one that fits, by preference that of the inode, not yet enlisted.
struct log_file *file_search(struct watch *watch, const char *name, ino_t inode,
			     bool (*fits)(const struct log_file *candidate, const void *wanted),
			     const void *wanted);

// scan.c: finds new, rotated and vanished files.
void watch_scan(struct watch *watch);

// read.c: lines.

// The next lines of a file that has any, or NULL. `busy` is set if it is worth asking again.
gale_parcel *watch_read(struct watch *watch, bool *busy);
// Takes a parcel back, and returns one to put again, or NULL.
gale_parcel *chunk_returned(gale_parcel *parcel, bool stopping);
void file_skip_to_end(struct log_file *file);

// positions.c: these return NULL, or a message to free.
char *positions_folder(struct tail *tail);
char *positions_load(struct watch *watch);
char *positions_save(struct watch *watch);

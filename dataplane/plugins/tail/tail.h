// SPDX-License-Identifier: BSD-3-Clause
// The parts of the tail spout, all of which run on its I/O thread. A watch is one path or glob.
// It follows files rather than names: a file is known by its inode and its first bytes, so a
// renamed one is read on, and a truncated one goes on in the copy that was made of it.
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include <gale/feed.h>
#include <gale/state.h>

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
struct tail_chunk {
	TAILQ_ENTRY(tail_chunk) link;
	struct tail_file *file;
	const gale_parcel *parcel;
	off_t start, end;
};

// Whole lines of a file.
struct tail_range {
	off_t start, end;
};

struct tail_ranges {
	struct tail_range *items; // in order
	size_t count;
};

// Whether a record of a parcel that is still out need not be read again.
typedef bool tail_is_done(const gale_parcel *parcel, unsigned record);

// Bytes that a bolt has crashed on, and how often.
struct tail_crash {
	off_t start, end;
	unsigned count;
};

struct tail_file {
	TAILQ_ENTRY(tail_file) link;
	struct tail_watch *watch;
	char *name; // of the log: the path at which it is, or was, being written
	char *path; // where it was last seen
	dev_t device;
	ino_t inode;
	int fd; // -1 for a rotated file that has stopped growing
	off_t size; // as last seen
	off_t offset; // of the first line not yet read
	off_t examined; // there is no line end from `offset` up to here
	TAILQ_HEAD(, tail_chunk) chunks;
	struct tail_crash *crashes;
	size_t crash_count;
	// An earlier run had acked these, although lines before them were not. They are in order,
	// and reading has yet to pass those from `next_acked` on.
	struct tail_range *acked;
	size_t acked_count, next_acked;
	int64_t seen_at, grown_at;
	bool rotated; // it is no longer at a path that the watch names
	bool adopted; // its position was saved under a pattern that an edit has removed
	bool gone; // truncated, with no copy; it stays only for its chunks
	size_t head_size;
	char head[HEAD_MAX];
};

struct tail_watch {
	TAILQ_ENTRY(tail_watch) link;
	struct tail *tail;
	char *entry, *pattern; // as it was given, and absolute
	TAILQ_HEAD(, tail_file) files;
	char *positions_path; // the file of its positions
	int lock;
	bool fresh; // it has no saved positions, and has not been scanned yet
	bool scanned;
	bool dirty; // its positions have changed since they were saved
	bool dropped; // the roster no longer has it
	bool saved_settled; // it had no chunks when a checkpoint last asked, after it was dropped
};

// The files of all tasks, so that one which two patterns match is read once.
struct tail_claims {
	pthread_mutex_t lock;
	void *files; // a tsearch tree of tail_file, by device and inode
};

struct tail {
	gale_feed *feed;
	gale_task *task;
	const struct tail_options *options;
	struct roster *roster;
	char *folder; // of the positions
	bool checkpoints; // they decide where to go on, and the files of positions follow them
	bool resumed; // an earlier run has read a part of some file
	bool lost; // a file that an earlier run had not finished is gone
	bool stopped; // the next save is the last
	bool opening; // bad positions abort the run now, and are only a warning later
	TAILQ_HEAD(, tail_watch) watches;
	int64_t scan_at, save_at;
	uint64_t recent_bytes; // halved at each save
	gale_counter *files, *bytes, *too_long, *truncations, *lost_bytes;
};

// Reports lines that cannot be read. A run that ends with its files fails then, since its result
// would be incomplete; one that follows them only warns.
#define tail_complain(tail, ...)                                                                   \
	((tail)->options->follow ? gale_warn : gale_fault)((tail)->task, __VA_ARGS__)

// file.c: which file is which.

// Whether some watch follows this file; `ours` is set if it is this one.
bool file_claimed(struct tail_watch *watch, const struct stat *status, struct tail_file **ours);
// Opens a regular file and reads its head; NULL if it cannot. It belongs to no watch yet.
struct tail_file *file_open(struct tail_watch *watch, const char *path, const char *name);
// Adds it to its watch. If another has claimed it, it is freed and the result is false.
bool file_add(struct tail_file *file);
void file_free(struct tail_file *file);
void file_drop(struct tail_file *file); // removes it from its watch, and frees it
// Whether it still begins as it did and is no shorter. It notes the size, and any more of its head.
bool file_intact(struct tail_file *file);
bool file_same_head(const struct tail_file *left, const struct tail_file *right);
// For a file that is not intact: reading goes on in its copy if there is one, or else it is `gone`.
void file_truncated(struct tail_file *file);
// Whether `path` is `name` with a number or date added, as in access.log.1 or access.log-20270102.
bool is_rotation_of(const char *path, const char *name);
// Offers each unclaimed file beside `name` that is a rotation of it, or has this inode, to `fits`.
// Returns one that fits, by preference the one with the inode. It belongs to no watch yet.
struct tail_file *file_search(struct tail_watch *watch, const char *name, ino_t inode,
			      bool (*fits)(const struct tail_file *candidate, const void *wanted),
			      const void *wanted);

// scan.c: finds new, rotated and vanished files.
void watch_scan(struct tail_watch *watch);

// read.c: lines.

// Reads on in one of the watch's files, and puts any whole lines. False if no file had more.
bool watch_read(struct tail_watch *watch, gale_feed *feed);
// Takes a parcel back, and returns one to put again, or NULL.
gale_parcel *chunk_returned(gale_parcel *parcel, bool stopping);
// Appends the chunk's runs of lines that are not done. Without `is_done`, that is all of it.
void chunk_add_unfinished(const struct tail_chunk *chunk, tail_is_done *is_done,
			  struct tail_ranges *ranges);
void file_skip_to_end(struct tail_file *file);

// crashes.c: lines that crash a bolt.
unsigned file_crashes(const struct tail_file *file, off_t start, off_t end); // the highest count
void crashes_mark(gale_parcel *parcel); // gives its lines their counts
void crashes_add(const gale_suspect *suspect);

// positions.c: the saved positions.
bool positions_choose_folder(struct tail *tail); // false after gale_abort
char *positions_load(struct tail_watch *watch); // returns NULL, or an error to free
void positions_adopt(struct tail_watch *watch, const char *removed_pattern);
void positions_save(struct tail_watch *watch, void (*complain)(gale_task *, const char *, ...));
void positions_save_crashes(const struct tail_watch *watch); // between two checkpoints
void positions_checkpoint(const struct tail_watch *watch);
bool positions_confirm(void *tail, const char *pattern, gale_text receipt);

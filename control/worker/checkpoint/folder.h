// SPDX-License-Identifier: BSD-3-Clause
// The folder of a run's checkpoints. Each is written as a draft, and renamed once it is durable, so
// whatever is named checkpoint-N is whole unless it has been damaged since. The last two are kept.
//
// On one machine a checkpoint is a file, and the one before those two becomes the next draft:
// overwriting a file takes the kernel far less time than freeing its pages and blocks and
// allocating new ones.
//
// In a cluster it is a folder with a file from each worker, part-I-of-N. Each start of the workers
// has its own subfolder for drafts, and everything that it commits or removes passes through that.
// Whoever takes the state's folder removes all such subfolders first, so that a worker of an
// earlier start can change nothing, even if a file server carries out its request late.
#pragma once

#include "control/worker/checkpoint/restore.h"

struct checkpoint_folder {
	const char *path;
	int lock; // a descriptor, or -1
	bool busy; // another process had the lock
	char *draft; // the file that this process writes
	uint64_t newest; // the highest number in use
	uint64_t good; // that of the last one that was restored or committed here, or 0

	// Only for a cluster.
	unsigned part, parts;
	const char *submission; // an id, with which its checkpoints are marked
	char *drafts; // the subfolder of this start
	char *draft_parts; // the folder in that for the current checkpoint
};

// These return NULL, or an error on the heap. Close the folder and the files in any case.

// Makes the folder and locks it. In a cluster, only worker 0 calls this and the next two.
char *checkpoint_folder_lock(struct checkpoint_folder *folder);
// Opens the newest checkpoint that is whole, if there is any, as the files of `restore`.
char *checkpoint_folder_take(struct checkpoint_folder *folder, struct restore *restore);
// Makes the subfolder for drafts. `id` is hexadecimal, and has never been used.
char *checkpoint_folder_share(struct checkpoint_folder *folder, const char *id);
// For the other workers: finds that subfolder, and returns 0 or an errno.
int checkpoint_folder_join(struct checkpoint_folder *folder, const char *id);
// For the other workers: opens the checkpoint that worker 0 chose, unless `number` is 0.
char *checkpoint_folder_read(struct checkpoint_folder *folder, uint64_t number,
			     struct restore *restore);

void checkpoint_files_close(struct restore *restore);
void checkpoint_folder_close(struct checkpoint_folder *folder);

// Whether the checkpoint that was opened is from this very submission.
bool checkpoint_folder_is_of_submission(const struct checkpoint_folder *folder);

// Sets `draft` for the checkpoint with this number in the run.
void checkpoint_folder_begin(struct checkpoint_folder *folder, unsigned number);
// The holder of the lock calls one of these once all have written. The first makes the draft the
// newest checkpoint, and returns 0 or an errno.
int checkpoint_folder_commit(struct checkpoint_folder *folder);
void checkpoint_folder_discard(const struct checkpoint_folder *folder);
// Commits the newest checkpoint once more, as a copy. Returns 0 or an errno.
int checkpoint_folder_commit_copy(struct checkpoint_folder *folder);

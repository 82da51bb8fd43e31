// SPDX-License-Identifier: BSD-3-Clause
// The folder of a run's checkpoints. Each is written as a draft, and renamed once it is durable, so
// a file named checkpoint-N is whole unless it has been damaged since. The last two are kept,
// and the one before them becomes the next draft: overwriting a file takes the kernel far less time
// than freeing its pages and blocks and allocating new ones.
#pragma once

#include "control/worker/checkpoint/file.h"

struct checkpoint_folder {
	const char *path;
	char *draft;
	int lock; // a descriptor, or -1
	uint64_t newest; // the highest number in use
	uint64_t good; // that of the last one that was restored or written, or 0
};

// Makes and locks the folder, and opens its newest checkpoint that is whole, if it has any. Returns
// NULL, or an error on the heap. Close both in any case.
char *checkpoint_folder_open(struct checkpoint_folder *folder, const char *path,
			     struct checkpoint_file *file);
void checkpoint_folder_close(struct checkpoint_folder *folder);

// Makes the draft the newest checkpoint. Returns 0 or an errno.
int checkpoint_folder_commit(struct checkpoint_folder *folder);

// SPDX-License-Identifier: BSD-3-Clause
// Once others have taken a state's folder, the workers of an earlier start can change nothing in
// it.
#include <errno.h>
#include <unistd.h>

#include <criterion/criterion.h>

#include "control/worker/checkpoint/folder.h"
#include "dataplane/io/folder.h"

static char path[] = "/tmp/gale-state-XXXXXX";

static void enter(void)
{
	cr_assert(mkdtemp(path) != NULL && chdir(path) == 0);
}

static void leave(void)
{
	gale_remove_tree(path);
}

TestSuite(state_folder, .init = enter, .fini = leave);

// The lock is let go at once, as a file server does with that of a lost machine.
static struct checkpoint_folder start(const char *id, unsigned parts)
{
	struct checkpoint_folder folder = { path, .parts = parts, .submission = "1" };
	struct restore restore = { 0 };
	cr_assert_null(checkpoint_folder_lock(&folder));
	cr_assert_null(checkpoint_folder_take(&folder, &restore));
	cr_assert_null(checkpoint_folder_share(&folder, id));
	checkpoint_files_close(&restore);
	close(folder.lock);
	folder.lock = -1;
	return folder;
}

static int write_part(struct checkpoint_folder *folder, unsigned number)
{
	struct checkpoint_writer writer;
	checkpoint_folder_begin(folder, number);
	checkpoint_writer_open(&writer, folder->draft);
	return checkpoint_writer_close(&writer, true);
}

Test(state_folder, a_straggler_neither_commits_nor_removes)
{
	struct checkpoint_folder old = start("a", 1);
	cr_assert(write_part(&old, 1) == 0 && checkpoint_folder_commit(&old) == 0);
	cr_assert_eq(write_part(&old, 2), 0);

	struct checkpoint_folder new = start("b", 1);
	cr_assert_eq(new.good, 1);
	cr_assert_eq(checkpoint_folder_commit(&old), ENOENT);
	cr_assert_eq(write_part(&old, 3), ENOENT);
	cr_assert(access("checkpoint-1", F_OK) == 0 && access("checkpoint-2", F_OK) != 0);
	cr_assert(write_part(&new, 1) == 0 && checkpoint_folder_commit(&new) == 0);
	cr_assert_eq(access("checkpoint-2/part-1-of-1", F_OK), 0);
	checkpoint_folder_close(&old);
	checkpoint_folder_close(&new);
}

Test(state_folder, a_checkpoint_that_lacks_a_part_is_not_committed)
{
	struct checkpoint_folder folder = start("a", 2);
	cr_assert_eq(write_part(&folder, 1), 0);
	cr_assert_eq(checkpoint_folder_commit(&folder), ENOENT);
	cr_assert_neq(access("checkpoint-1", F_OK), 0);
	checkpoint_folder_close(&folder);
}

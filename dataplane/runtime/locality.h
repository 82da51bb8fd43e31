// SPDX-License-Identifier: BSD-3-Clause
// Keeps a task's memory on the NUMA node of its lcore. What an lcore allocates is there already,
// since Linux puts a page where it is first touched. What the control thread has allocated, and all
// that a task had before it moved to another node, is migrated while the task runs.
//
// On a machine with one node, these functions do nothing.
#pragma once

#include <gale/task.h>

struct locality_range;

// Records memory that is to follow a task, which may be NULL. Returns NULL if there is no need to.
// Any thread may call these two, and a range may outlive its task.
struct locality_range *locality_add(const gale_task *task, const void *data, size_t size);
void locality_remove(struct locality_range *range);

// Migrates the task's buffers, the edges into it, its batches and its state. It takes about a
// second for each gigabyte that moves, so only the control thread calls it.
void locality_follow(const gale_task *task);

struct engine;
void locality_follow_all(const struct engine *engine);

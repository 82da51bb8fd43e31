// SPDX-License-Identifier: BSD-3-Clause
// Gives a spout, and the bolts after it, no more tasks than its files can keep busy.
#include <fts.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <gale/deal.h>

#include "dataplane/graph/node.h"

enum {
	// A task reads this much in a few milliseconds, which is what it costs to add a pipeline.
	BYTES_PER_TASK = 4 << 20,
	// Two cost next to nothing, and a small file may still be much work for the bolts.
	LEAST_TASKS = 2,
};

// The size of a file or a folder, counted only up to `enough`. A pipe counts as enough.
static uint64_t size_of(const char *path, uint64_t enough)
{
	const char *name = strcmp(path, "-") == 0 ? "/dev/stdin" : path;
	FTS *tree = fts_open((char *[]){ (char *)name, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!tree)
		return enough;
	uint64_t size = 0;
	for (FTSENT *entry; size < enough && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_F)
			size += entry->fts_statp->st_size;
		else if (entry->fts_level == 0 && entry->fts_info != FTS_D &&
			 entry->fts_info != FTS_DP)
			size = enough;
	}
	fts_close(tree);
	return size;
}

static bool has_chosen_cores(const gale_node *node)
{
	const struct settings *settings = &node->topology->settings;
	return settings->cores || settings->lcores || settings->width;
}

double gale_offered_rate(const gale_node *node)
{
	while (node->component.input_count == 1)
		node = node_of(node->component.inputs[0]->source);
	if (!node->sample_rate || has_chosen_cores(node) || node->common.parallelism)
		return 0;
	return node->sample_rate(node->sampled_path);
}

void gale_declare_files(gale_node *node, gale_list paths, int64_t passes)
{
	const unsigned width = gale_width(node);
	node->shares_files = true;
	if (has_chosen_cores(node) || width <= LEAST_TASKS)
		return;
	const uint64_t per_task = howmany(BYTES_PER_TASK, MIN(MAX(passes, 1), BYTES_PER_TASK));
	const uint64_t enough = width * per_task;
	uint64_t size = 0;
	for (size_t i = 0; i < paths.count && size < enough; i++)
		size += size_of(paths.items[i], enough - size);
	if (size < enough)
		gale_declare_parallelism(node, MAX(howmany(size, per_task), LEAST_TASKS));
}

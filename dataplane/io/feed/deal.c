// SPDX-License-Identifier: BSD-3-Clause
// Dealing sources to tasks.
#include <stdlib.h>

#include <gale/deal.h>
#include <gale/gale.h>

#include "dataplane/runtime/stores/stores.h"

#define TOO_FEW "task %zu of %u would have no source; list more, or lower parallelism to %zu"

bool gale_declare_deal(gale_node *node, const char *option, gale_list all)
{
	unsigned tasks = gale_declare_parallelism(node, 1);
	if (!all.count)
		return gale_refuse(node, option, "%s must name at least one source", option);
	return tasks <= all.count ||
	       gale_refuse(node, option, TOO_FEW, all.count, tasks, all.count);
}

bool gale_deal(gale_task *task, gale_list all, gale_list *share)
{
	const char **items = NULL;
	size_t count = 0;
	for (size_t i = gale_task_index(task); i < all.count; i += gale_task_count(task))
		GALE_APPEND(items, count, all.items[i]);
	task->stores->dealt = all.count;
	*share = (gale_list){ .items = items, .count = count };
	return count || gale_abort(task, TOO_FEW, (size_t)gale_task_index(task),
				   gale_task_count(task), all.count);
}

void gale_hand_free(gale_list *share)
{
	free((void *)share->items);
	*share = (gale_list){ 0 };
}

bool gale_dealt_by_name(const gale_task *task, const char *item)
{
	return gale_stable_hash(item, strlen(item)) % gale_task_count(task) ==
	       gale_task_index(task);
}

gale_task *gale_dealt_heir(gale_task *task, gale_list all, const char *item)
{
	size_t index = 0;
	while (index < all.count && strcmp(all.items[index], item) != 0)
		index++;
	return gale_heir(task, (index < all.count ? index : gale_stable_hash(item, strlen(item))) %
				       gale_heir_count(task));
}

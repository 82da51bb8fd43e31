// SPDX-License-Identifier: BSD-3-Clause
// Chooses which stall a full log drops.
#include "control/observe/stall_log.h"

#define RECENT (60 * GALE_SECOND)

// A preempted stall is grouped by its CPU, as a negative number, and any other by its task, which
// is 0 for a pause of the process.
static int64_t group_of(const struct logged_stall *entry, gale_time now)
{
	int64_t culprit = entry->stall.cause == STALL_PREEMPTED ? -1 - entry->cpu
								: (int64_t)entry->stall.task;
	return 2 * culprit + (now.ns - entry->stall.at.ns < RECENT);
}

void stall_log_add(struct stall_log *log, const struct logged_stall *entry)
{
	log->entries[log->count++] = *entry;
	if (log->count <= STALL_LOG_SIZE)
		return;

	int64_t groups[GALE_COUNT(log->entries)];
	for (unsigned i = 0; i < log->count; i++)
		groups[i] = group_of(&log->entries[i], entry->stall.at);
	struct logged_stall *dropped = log->entries;
	unsigned largest = 0;
	for (unsigned i = 0; i < log->count; i++) {
		unsigned size = 0;
		for (unsigned j = 0; j < log->count; j++)
			size += groups[j] == groups[i];
		if (size > largest ||
		    (size == largest && log->entries[i].stall.ns < dropped->stall.ns)) {
			largest = size;
			dropped = &log->entries[i];
		}
	}
	*dropped = log->entries[--log->count];
}

// SPDX-License-Identifier: BSD-3-Clause
// Chooses which stall a full log forgets.
#include "control/observe/stall_log.h"

#define RECENT (60 * GALE_SECOND)

static int64_t culprit_of(const struct logged_stall *entry, gale_time now)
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

	int64_t culprits[GALE_COUNT(log->entries)];
	for (unsigned i = 0; i < log->count; i++)
		culprits[i] = culprit_of(&log->entries[i], entry->stall.at);
	struct logged_stall *least = log->entries;
	unsigned most_peers = 0;
	for (unsigned i = 0; i < log->count; i++) {
		unsigned peers = 0;
		for (unsigned j = 0; j < log->count; j++)
			peers += culprits[j] == culprits[i];
		if (peers > most_peers ||
		    (peers == most_peers && log->entries[i].stall.ns < least->stall.ns)) {
			most_peers = peers;
			least = &log->entries[i];
		}
	}
	*least = log->entries[--log->count];
}

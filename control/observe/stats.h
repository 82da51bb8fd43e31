// SPDX-License-Identifier: BSD-3-Clause
// What is done to whole statistics (docs/metrics.md), wherever they were measured.
#pragma once

#include <jansson.h>

enum { STATS_VERSION = 1 };

// Indented, and with a final newline. Free it.
char *stats_dump(const json_t *stats);

// Sets `bottleneck`, from the last second or, once the topology has ended, the whole run.
void stats_name_bottleneck(json_t *stats);

// Sorts `stalls`, longest first.
void stats_rank_stalls(json_t *stats);

// One topology's statistics from an array of those of its workers. Lcores, tasks, ports and stalls
// are marked with each one's `host` and `worker` (its position, if it has none).
json_t *stats_merge(const json_t *workers);

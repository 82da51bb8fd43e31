// SPDX-License-Identifier: BSD-3-Clause
// Snapshots as JSON (docs/reference/metrics.md), which is how they pass from one process to
// another.
#pragma once

#include <jansson.h>

#include "control/observe/snapshot.h"

json_t *snapshot_to_json(const struct snapshot *snapshot);

// This never fails: a member that is missing or of another type reads as empty, and an unknown one
// is ignored, so that different versions of Gale can read each other's statistics.
struct snapshot *snapshot_from_json(const json_t *stats);

// One topology's statistics from an array of those of its workers. Lcores, tasks, ports and stalls
// gain their worker's `host` and `worker` members; the latter defaults to its place in the array.
json_t *stats_merge(const json_t *workers);

// Gives the verdict again, once a cluster has added its own `state` and `workers`.
void stats_renew_verdict(json_t *stats);

// Indented text with a final newline. The caller frees it.
char *stats_dump(const json_t *stats);

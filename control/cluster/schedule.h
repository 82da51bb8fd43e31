// SPDX-License-Identifier: BSD-3-Clause
// The scheduler: which machines run a topology's workers, and which worker runs each task. It is a
// pure function of JSON values, and follows JStorm's (docs/reference/cluster.md).
//
// machines    {NAME: {cpus: [those free], ports: [...], labels: [...]}}
// plan        {cores: for each worker, components: [...]}, in the order of task ids
// component   {name, tasks, inputs: [component numbers]}, and any of:
//               place: [machine names or labels, for each task in turn]
//               labels, ports: [those that its machines must have]
//               beside: [component numbers]: its tasks follow theirs, one for one
//               together: a component number; all tasks with the same one share a worker
//               apart: true for one task a machine; system: true to be placed last
// assignment  {slots: [{machine, cpus}], tasks: [the worker of each]}
#pragma once

#include "control/cluster/support.h"

enum { SCHEDULE_MAX_WORKERS = 4096, SCHEDULE_MAX_TASKS = 1 << 17 };

// Returns an assignment, or NULL and why the topology does not fit. Workers that would have no task
// are left out. As much as possible is kept of `previous`, which may be NULL, or have no `tasks`.
json_t *schedule(const json_t *machines, const json_t *plan, unsigned workers,
		 const json_t *previous, char **error);

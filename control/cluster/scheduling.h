// SPDX-License-Identifier: BSD-3-Clause
// What the scheduler's two steps share: schedule.c gives workers to machines, and then deal.c gives
// tasks to workers.
#pragma once

#include "control/cluster/schedule.h"
#include "control/placement/cost.h"

struct sched_machine {
	const char *name;
	const json_t *offer; // its entry in `machines`
	json_t *free_cpus; // those that no worker has been given yet
	unsigned free_cores;
	unsigned workers; // of this topology
	struct slot_usage usage;
};

struct sched_worker {
	struct sched_machine *machine, *former_machine; // NULL if it has, or had, none
	struct slot slot;
	unsigned number; // in the assignment, which leaves out workers without tasks
};

struct sched_component {
	const json_t *json;
	const json_t *inputs, *beside; // those members of `json`, or NULL
	unsigned first, tasks; // its tasks, among those of the topology
	unsigned places; // how many entries of `place` are in use, or 1
	bool apart; // at most one of its tasks may be on a machine
	bool constrained; // not every machine will do
	struct sched_component *leader; // with `together`, the component that it names
	struct sched_worker *group_worker; // of a leader: where the tasks of its group run
};

struct scheduling {
	struct sched_machine *machines;
	struct sched_worker *workers;
	struct sched_component *components;
	struct sched_worker **worker_of; // by task; NULL until the task is placed
	unsigned machine_count, worker_count, component_count, task_count;
	unsigned cores; // of each worker
};

// Whether the component's task with this index may run on the machine.
bool machine_suits(const struct sched_machine *machine, const struct sched_component *component,
		   unsigned task);

bool deal_tasks(struct scheduling *scheduling, const json_t *previous_tasks, char **error);

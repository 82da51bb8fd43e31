// SPDX-License-Identifier: BSD-3-Clause
// What the scheduler's two steps share: schedule.c gives workers to machines, deal.c tasks to
// workers.
#pragma once

#include "control/cluster/schedule.h"

enum { NOWHERE = -1 };

struct host {
	const char *name;
	const json_t *offer;
	unsigned free_cores;
	unsigned workers; // of this topology, as are the tasks
	unsigned tasks, kin; // all, and those of the component being dealt
};

struct seat {
	int host, former_host; // or NOWHERE
	unsigned tasks, kin;
	unsigned neighbours; // tasks that exchange tuples with the component being dealt
};

struct part {
	const json_t *json;
	const char *name;
	unsigned first, tasks;
	unsigned demands; // how many entries of `place` are in use, or 1
	bool bound; // not every worker will do
	int *shared_seat; // with `together`: the group_seat of that component
	int group_seat;
};

struct scheduling {
	struct host *hosts;
	struct seat *seats;
	struct part *parts;
	int *seat_of; // each task's, or NOWHERE
	unsigned host_count, seat_count, part_count, task_count;
	unsigned cores; // of a worker
};

// Whether a task of the component, by its index, may run on the machine.
bool host_suits(const struct host *host, const struct part *part, unsigned task);

bool deal_tasks(struct scheduling *scheduling, const json_t *previous_tasks, char **error);

// SPDX-License-Identifier: BSD-3-Clause
// The CPUs and memory that this process may use.
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

// Two CPUs with the same number in a member share that core, cache or NUMA node.
struct cpu {
	int id; // the kernel's
	int core, cache, numa_node; // cache: the last level
};

struct machine {
	struct cpu *cpus; // neighbours first
	unsigned count;
	double quota; // how many CPUs' time the cgroup allows, or 0 for no limit
};

// This machine within the affinity mask and cpuset, or one that hwloc makes from a description
// such as "pack:2 numa:1 l3:4 core:8 pu:2".
bool machine_load(struct machine *machine, const char *synthetic);
// The same with these CPUs in place of the affinity mask.
bool machine_load_cpus(struct machine *machine, const cpu_set_t *allowed, const char *synthetic);
void machine_free(struct machine *machine);
const struct cpu *machine_cpu(const struct machine *machine, int id); // or NULL

// The least of the machine's memory, its cgroup's and the address-space limit.
size_t machine_memory(void);

enum { MAX_CPU_LIST = 4096 };

// Appends the CPUs of a list such as "0,2-5", repeats included. False if it is not one.
bool cpu_list_parse(const char *text, int **cpus, unsigned *count);

// Whether rte_eal_init has been called in this process, by Gale or by a program that embeds it.
bool eal_is_up(void);

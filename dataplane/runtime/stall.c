// SPDX-License-Identifier: BSD-3-Clause
// Finds the cause of a stall by comparing the thread's CPU time and context switches with a sample
// taken shortly before it.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/ring.h"
#include "dataplane/base/sysfs.h"
#include "dataplane/runtime/lcore.h"

void stall_sample_usage(struct lcore *lcore, int64_t now)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	if (lcore->usage.at)
		gale_count(&lcore->stats.involuntary_switches,
			   usage.ru_nivcsw - lcore->usage.involuntary);
	lcore->usage = (struct thread_usage){
		.at = now,
		.cpu_ns = clock_thread_cpu(),
		.voluntary = usage.ru_nvcsw,
		.involuntary = usage.ru_nivcsw,
	};
}

static void log_stall(struct lcore *lcore, struct stall stall)
{
	stall.at.ns = gale_now().ns - stall.ns;
	gale_count(&lcore->stats.stalls, 1);
	rte_ring_sp_enqueue_elem(lcore->stalls, &stall, sizeof stall);
}

void stall_record_parked(struct lcore *lcore, int64_t ns)
{
	if (ns >= STALL_THRESHOLD)
		log_stall(lcore, (struct stall){ .ns = ns, .cause = STALL_PARKED });
}

void stall_record(struct lcore *lcore, uint32_t task, int64_t ns, int64_t now)
{
	const struct thread_usage before = lcore->usage;
	stall_sample_usage(lcore, now);
	const int64_t off_cpu = (now - before.at) - (lcore->usage.cpu_ns - before.cpu_ns);

	struct stall stall = { .ns = ns, .task = task };
	if (task && off_cpu < ns / 2)
		stall.cause = STALL_COMPUTING;
	else if (task && lcore->usage.voluntary != before.voluntary)
		stall.cause = STALL_SLEEPING;
	else
		stall.cause = STALL_PREEMPTED;
	log_stall(lcore, stall);
}

bool stall_take(struct lcore *lcore, struct stall *stall)
{
	return rte_ring_sc_dequeue_elem(lcore->stalls, stall, sizeof *stall) == 0;
}

// The second field of the thread's schedstat. A thread borrowed from EAL had a life before the run
// and has one after it, so its figure at the start is taken off, and the last one is kept.
uint64_t lcore_preempted_ns(const struct lcore *lcore)
{
	const struct sysfs_line line =
		sysfs_read("/proc/self/task/%d/schedstat", (int)gale_counter_get(&lcore->tid));
	const char *field = strchr(line.text, ' ');
	return field ? strtoull(field, NULL, 10) - gale_counter_get(&lcore->preempted_before)
		     : gale_counter_get(&lcore->stats.preempted_ns);
}

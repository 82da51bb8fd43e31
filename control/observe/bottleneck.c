// SPDX-License-Identifier: BSD-3-Clause
// Names what limits a topology. A slow task back-pressures those before it and starves those after
// it, so the task at fault is the one whose input ring is full while its own output is not.
#include <stdio.h>
#include <stdlib.h>

#include <gale/value.h>

#include "control/observe/snapshot.h"

// These thresholds are shares of the period.
#define SATURATED 0.9
#define PREEMPTED 0.2
#define HELD 0.5

enum { RECURRING_STALLS = 3 };

// The first `item` of the list with the highest score, or NULL if none scores at least `least`.
#define HIGHEST(item, list, score, least)                                                          \
	({                                                                                         \
		__typeof__((list).items) found_ = NULL;                                            \
		double highest_ = (least);                                                         \
		SNAPSHOT_FOREACH(item, list)                                                       \
			if ((score) > highest_ || ((score) == highest_ && !found_))                \
				highest_ = (score), found_ = item;                                 \
		found_;                                                                            \
	})

// Time that the kernel took during a callback counts in both shares.
static double load_of(const struct snapshot_period *period)
{
	return period->busy + period->preempted;
}

static bool runs_on(const struct snapshot_task *task, const struct snapshot_lcore *lcore)
{
	return task->place.lcore == lcore->place.lcore && task->place.worker == lcore->place.worker;
}

static const char *cpu_name(struct snapshot *snapshot, const struct snapshot_place *place)
{
	return snapshot_text(snapshot, "CPU %d%s%s", place->cpu, place->host ? " of " : "",
			     place->host ?: "");
}

static struct snapshot_bottleneck blame_task(const char *kind, const struct snapshot_task *task,
					     const char *advice, const char *summary)
{
	return (struct snapshot_bottleneck){ kind,   task->name,      summary,
					     advice, task->place.cpu, task->place.worker };
}

static struct snapshot_bottleneck blame_lcore(struct snapshot *snapshot, enum snapshot_span span,
					      const struct snapshot_lcore *lcore)
{
	const struct snapshot_period *period = &lcore->period[span];
	const char *cpu = cpu_name(snapshot, &lcore->place);
	// The lcore stands in for a task where it has none, or where none is at fault.
	const struct snapshot_task none = { .place = lcore->place, .component = "" };
	if (period->preempted >= PREEMPTED)
		return blame_task(
			"preempted", &none,
			"Move the other work off that CPU, or choose others with --cores.",
			snapshot_text(snapshot,
				      "%s is shared: other threads took it for %.0f%% of the time.",
				      cpu, 100 * period->preempted));

	const struct snapshot_task *task =
		HIGHEST(t, snapshot->tasks, runs_on(t, lcore) ? t->period[span].busy : -1, 0)
			?: &none;
	const struct snapshot_component *component =
		SNAPSHOT_FIND(snapshot->components, task->component);
	const double share = task->period[span].busy;
	const char *advice = "Spread it over more cores with `gale rebalance`.";
	if (period->busy - share > 1 - SATURATED)
		advice = "Move a task off that CPU with `gale pin`, or try `gale tune`.";
	else if (component && strcmp(component->kind, "spout") == 0)
		advice = "The bolts keep up with it.";
	return blame_task("cpu", task, advice,
			  snapshot_text(snapshot, "%s takes %.0f%% of %s, which is %.0f%% busy.",
					task->name ?: "No task", 100 * share, cpu,
					100 * period->busy));
}

static struct snapshot_bottleneck blame_full_ring(struct snapshot *snapshot,
						  enum snapshot_span span,
						  const struct snapshot_task *task)
{
	SNAPSHOT_FOREACH(lcore, snapshot->lcores)
		if (runs_on(task, lcore) && load_of(&lcore->period[span]) >= HELD &&
		    task->period[span].rate > 0)
			return blame_lcore(snapshot, span, lcore);
	return blame_task("blocked", task,
			  "Look at what it writes to, or mark its input `overflow: drop`.",
			  snapshot_text(snapshot,
					"%s, on %s, holds back the tasks before it: it waits for "
					"something outside.",
					task->name, cpu_name(snapshot, &task->place)));
}

static struct snapshot_bottleneck find_bottleneck(struct snapshot *snapshot)
{
	const bool ended =
		!strcmp(snapshot->state, "finished") || !strcmp(snapshot->state, "failed");
	const enum snapshot_span span = ended ? WHOLE_RUN : LAST_SECOND;
	const enum snapshot_span long_span = ended ? WHOLE_RUN : LAST_MINUTE;

	const struct snapshot_task *task = HIGHEST(t, snapshot->tasks, t->stuck_ns, 1);
	if (task)
		return blame_task(
			"stuck", task, "A callback must not block: use an I/O thread.",
			snapshot_text(snapshot, "%s has not returned for %s, and holds up %s.",
				      task->name, gale_human_duration(task->stuck_ns).text,
				      cpu_name(snapshot, &task->place)));

	task = HIGHEST(t, snapshot->tasks,
		       t->period[span].backpressured < HELD ? t->period[span].holding_back : 0,
		       HELD);
	if (task)
		return blame_full_ring(snapshot, span, task);

	const struct snapshot_lcore *shared, *busiest;
	shared = HIGHEST(l, snapshot->lcores, l->period[span].preempted, PREEMPTED);
	busiest = HIGHEST(l, snapshot->lcores, load_of(&l->period[span]), 0);
	if (shared || (busiest && load_of(&busiest->period[span]) >= SATURATED))
		return blame_lcore(snapshot, span, shared ?: busiest);

	task = HIGHEST(t, snapshot->tasks, t->period[long_span].counts.stalls, RECURRING_STALLS);
	if (task) {
		const struct snapshot_period *period = &task->period[long_span];
		return blame_task("stalls", task, "Every task on that CPU waits meanwhile.",
				  snapshot_text(snapshot,
						"%s stalled %s %llu times%s, for up to %s.",
						task->name, cpu_name(snapshot, &task->place),
						(unsigned long long)period->counts.stalls,
						ended ? "" : " in the last minute",
						gale_human_duration(period->service_ns.max).text));
	}
	const char *summary =
		snapshot_text(snapshot, "The input sets the pace; the busiest core is at %.0f%%.",
			      busiest ? 100 * busiest->period[span].busy : 0);
	return (struct snapshot_bottleneck){ "none", NULL, summary, "", -1, -1 };
}

static int longer_first(const void *left, const void *right)
{
	const struct snapshot_stall *a = left, *b = right;
	return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

void snapshot_analyse(struct snapshot *snapshot)
{
	if (snapshot->stalls.count)
		qsort(snapshot->stalls.items, snapshot->stalls.count, sizeof(struct snapshot_stall),
		      longer_first);
	snapshot->bottleneck = find_bottleneck(snapshot);
}

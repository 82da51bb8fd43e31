// SPDX-License-Identifier: BSD-3-Clause
// A slow task back-pressures those before it and starves those after it, so the task at fault is
// the one whose input ring is full while its own output is not. Advice is given only where it can
// be followed, and has not been yet.
#include "control/observe/bottleneck.h"

#include <inttypes.h>

#include <gale/value.h>

#include "dataplane/runtime/lcore.h"

// These thresholds are shares of the period.
#define HELD 0.5
#define SPARE_LOAD 0.7 // an lcore with less load can take work from another
#define OTHER_WORK 0.1 // of the tasks that share an lcore with the heaviest

enum { RECURRING_STALLS = 3 };

static double load_of(const struct snapshot_period *period)
{
	return lcore_load(period->busy, period->preempted);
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

// Whether the same worker has an lcore on another CPU that could take more work.
static bool has_spare_lcore(const struct snapshot *snapshot, enum snapshot_span span,
			    const struct snapshot_lcore *full)
{
	SNAPSHOT_FOREACH(lcore, snapshot->lcores)
		if (lcore->place.worker == full->place.worker &&
		    lcore->place.cpu != full->place.cpu &&
		    load_of(&lcore->period[span]) < SPARE_LOAD)
			return true;
	return false;
}

static const char *advise_move(const struct snapshot *snapshot, const struct snapshot_lcore *lcore)
{
	if (snapshot->auto_pin)
		return "Auto-pin moves a task off that CPU if it finds that better.";
	if (snapshot_has_ended(snapshot))
		return "Pin a task to another CPU, or run with --auto-pin.";
	return lcore->place.host
		       ? "Move a task off that CPU with `gale pin`."
		       : "Move a task off that CPU with `gale pin`, or let `gale tune` do it.";
}

// Time that a callback spends asleep counts as busy, but no faster CPU would shorten it.
static bool sleeps_in_callback(const struct snapshot *snapshot, const struct snapshot_task *task,
			       enum snapshot_span span)
{
	int blocked = 0;
	SNAPSHOT_FOREACH(stall, snapshot->stalls)
		if (stall->task && strcmp(stall->task, task->name) == 0)
			blocked += !strcmp(stall->cause, "task blocked") -
				   !strcmp(stall->cause, "slow task");
	return blocked > 0 && task->period[span].service_ns.p50 >= STALL_THRESHOLD;
}

// Whether another task of its component has less than half of its work.
static bool has_unequal_share(const struct snapshot *snapshot, const struct snapshot_task *task,
			      enum snapshot_span span)
{
	SNAPSHOT_FOREACH(peer, snapshot->tasks)
		if (strcmp(peer->component, task->component) == 0 &&
		    peer->period[span].busy < task->period[span].busy / 2)
			return true;
	return false;
}

static const char *advise_on_busy_task(const struct snapshot *snapshot, enum snapshot_span span,
				       bool losing, const struct snapshot_lcore *lcore,
				       const struct snapshot_task *task)
{
	const struct snapshot_component *component =
		SNAPSHOT_FIND(snapshot->components, task->component);
	if (!component)
		return "";
	const bool spout = strcmp(component->kind, "spout") == 0;
	const bool alone = lcore->period[span].busy - task->period[span].busy <= OTHER_WORK;
	if (sleeps_in_callback(snapshot, task, span))
		return "It sleeps or waits in its callback: use an I/O thread for that.";
	if (spout && alone && !losing)
		return "The bolts keep up with it.";
	if (!has_spare_lcore(snapshot, span, lcore))
		return "No lcore has time to spare: run on more cores, or do less for each tuple.";
	if (!alone)
		return advise_move(snapshot, lcore);
	if (has_unequal_share(snapshot, task, span))
		return "It gets far more work than its other tasks: look for one heavy key or "
		       "flow.";
	if (spout)
		return "Divide its input among more tasks.";
	if (strcmp(component->kind, "acker") == 0)
		return "Set more `ackers`.";
	return component->rebalanceable && !snapshot_has_ended(snapshot)
		       ? "Spread it over more cores with `gale rebalance`."
		       : "Raise its `parallelism` if its results allow that, or do less for each "
			 "tuple.";
}

static struct snapshot_bottleneck blame_lcore(struct snapshot *snapshot, enum snapshot_span span,
					      bool losing, const struct snapshot_lcore *lcore)
{
	const struct snapshot_period *period = &lcore->period[span];
	const char *cpu = cpu_name(snapshot, &lcore->place);
	// The lcore stands in for a task where it has none, or where none is at fault.
	const struct snapshot_task none = { .place = lcore->place, .component = "" };
	if (lcore_is_shared(period->busy, period->preempted, losing))
		return blame_task(
			"preempted", &none,
			"Move the other work off that CPU, or choose others with --cores.",
			snapshot_text(snapshot,
				      "%s is shared: other threads took it for %.0f%% of the time.",
				      cpu, 100 * period->preempted));

	const struct snapshot_task *task =
		SNAPSHOT_HIGHEST(t, snapshot->tasks, runs_on(t, lcore) ? t->period[span].busy : -1,
				 0)
			?: &none;
	return blame_task("cpu", task,
			  task->name ? advise_on_busy_task(snapshot, span, losing, lcore, task)
				     : "",
			  snapshot_text(snapshot, "%s takes %.0f%% of %s, which is %.0f%% busy.",
					task->name ?: "No task", 100 * task->period[span].busy, cpu,
					100 * period->busy));
}

static struct snapshot_bottleneck blame_full_ring(struct snapshot *snapshot,
						  enum snapshot_span span, bool losing,
						  const struct snapshot_task *task)
{
	// If only the CPU is short, the lcore is loaded for as long as the ring is full.
	const struct snapshot_period *period = &task->period[span];
	SNAPSHOT_FOREACH(lcore, snapshot->lcores)
		if (runs_on(task, lcore) && period->rate > 0 &&
		    load_of(&lcore->period[span]) >= LCORE_SATURATED * period->holding_back)
			return blame_lcore(snapshot, span, losing, lcore);

	unsigned inputs = 0, dropping = 0;
	bool sink = true;
	SNAPSHOT_FOREACH(edge, snapshot->edges) {
		const bool input = strcmp(edge->to, task->component) == 0;
		inputs += input;
		dropping += input && strcmp(edge->overflow, "drop") == 0;
		sink &= strcmp(edge->from, task->component) != 0;
	}
	const bool drops = inputs && dropping == inputs, may_merge = inputs > 1 && !sink;
	return blame_task(
		"blocked", task,
		may_merge ? "Look for an input that lags behind the others, and at what it calls."
		: drops   ? "Look at what it writes to."
			  : "Look at what it writes to, or mark its input `overflow: drop`.",
		snapshot_text(snapshot, "%s, on %s, %s: it waits for %ssomething outside.",
			      task->name, cpu_name(snapshot, &task->place),
			      drops ? "does not keep up with its input"
				    : "holds back the tasks before it",
			      may_merge ? "another input, or for " : ""));
}

static struct snapshot_bottleneck blame_pending_trees(struct snapshot *snapshot,
						      enum snapshot_span span,
						      const struct snapshot_task *spout)
{
	const struct snapshot_period *period = &spout->period[span];
	const bool stalled = period->rate == 0;
	return blame_task(
		"throttled", spout,
		stalled ? "Look for a bolt that holds tuples and does not ack them."
			: "Raise `max_pending` if it is set, and else --memory.",
		snapshot_text(
			snapshot,
			"%s %s: it had as many trees pending as it may for %.0f%% of the time.",
			spout->name, stalled ? "is stalled" : "waits for acks",
			100 * period->throttled));
}

bool bottleneck_find_stuck(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	const struct snapshot_task *task = SNAPSHOT_HIGHEST(t, snapshot->tasks, t->stuck_ns, 1);
	if (task)
		*found = blame_task(
			"stuck", task, "A callback must not block: use an I/O thread.",
			snapshot_text(snapshot, "%s has not returned for %s, and holds up %s.",
				      task->name, gale_human_duration(task->stuck_ns).text,
				      cpu_name(snapshot, &task->place)));
	return task;
}

// The lcore that other threads harm most, else the busiest if it is saturated, else NULL.
static const struct snapshot_lcore *find_full_lcore(const struct snapshot *snapshot,
						    enum snapshot_span span, bool losing)
{
	const struct snapshot_lcore *shared =
		SNAPSHOT_HIGHEST(l, snapshot->lcores,
				 lcore_is_shared(l->period[span].busy, l->period[span].preempted,
						 losing && l->tasks.count)
					 ? l->period[span].preempted
					 : 0,
				 LCORE_SHARED);
	return shared
		       ?: SNAPSHOT_HIGHEST(l, snapshot->lcores, load_of(&l->period[span]),
					   LCORE_SATURATED);
}

bool bottleneck_find_limit(struct snapshot *snapshot, enum snapshot_span span, bool losing,
			   struct snapshot_bottleneck *found)
{
	const struct snapshot_task *holder = SNAPSHOT_HIGHEST(
		t, snapshot->tasks,
		t->period[span].backpressured < HELD ? t->period[span].holding_back : 0, HELD);
	const struct snapshot_lcore *lcore = find_full_lcore(snapshot, span, losing);
	const struct snapshot_task *throttled =
		SNAPSHOT_HIGHEST(t, snapshot->tasks, t->period[span].throttled, HELD);
	// A task may be held back with no full ring to show by whom, as when the link to another
	// worker is slow.
	const struct snapshot_task *held = NULL;
	if (!SNAPSHOT_HIGHEST(t, snapshot->tasks, t->ring_fill, HELD))
		held = SNAPSHOT_HIGHEST(t, snapshot->tasks, t->period[span].backpressured, HELD);
	if (holder)
		*found = blame_full_ring(snapshot, span, losing, holder);
	else if (lcore)
		*found = blame_lcore(snapshot, span, losing, lcore);
	else if (throttled)
		*found = blame_pending_trees(snapshot, span, throttled);
	else if (held)
		*found = blame_task(
			"blocked", held, "Look at the tasks after it, and at the way to them.",
			snapshot_text(snapshot,
				      "%s could not deliver its output for %.0f%% of the time.",
				      held->name, 100 * held->period[span].backpressured));
	return holder || lcore || throttled || held;
}

bool bottleneck_find_stalls(struct snapshot *snapshot, struct snapshot_bottleneck *found)
{
	const enum snapshot_span span = snapshot_long_span(snapshot);
	const struct snapshot_task *task = SNAPSHOT_HIGHEST(
		t, snapshot->tasks, t->period[span].counts.stalls, RECURRING_STALLS);
	if (task)
		*found = blame_task(
			"stalls", task, "Every task on that CPU waits meanwhile.",
			snapshot_text(snapshot, "%s stalled %s %" PRIu64 " times%s, for up to %s.",
				      task->name, cpu_name(snapshot, &task->place),
				      task->period[span].counts.stalls,
				      snapshot_long_span_words(snapshot),
				      gale_human_duration(task->period[span].service_ns.max).text));
	return task;
}

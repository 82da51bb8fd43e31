// SPDX-License-Identifier: BSD-3-Clause
// Names what limits a topology. Back-pressure spreads upstream and hunger downstream, so the task
// at fault is the one that holds others back without being held itself.
#include <stdarg.h>

#include <gale/value.h>

#include "control/observe/fields.h"
#include "control/observe/stats.h"

// Shares of the period.
#define SATURATED 0.9
#define PREEMPTED 0.2
#define HELD 0.5

enum { RECURRING_STALLS = 3 };

struct inquiry {
	const json_t *stats, *tasks, *lcores;
	const char *period, *long_period;
};

static double measure(const struct inquiry *inquiry, const json_t *item, const char *key)
{
	return number_at(period_of(item, inquiry->period), key);
}

// Time that was taken from a callback counts in both shares.
static double load_of(const struct inquiry *inquiry, const json_t *lcore)
{
	return measure(inquiry, lcore, "busy") + measure(inquiry, lcore, "preempted");
}

static bool runs_on(const json_t *task, const json_t *lcore)
{
	return integer_at(task, "lcore") == integer_at(lcore, "lcore") &&
	       integer_at(task, "worker") == integer_at(lcore, "worker");
}

static const json_t *lcore_of(const struct inquiry *inquiry, const json_t *task)
{
	json_t *lcore;
	size_t i;
	json_array_foreach(inquiry->lcores, i, lcore)
		if (runs_on(task, lcore))
			return lcore;
	return NULL;
}

typedef double scorer(const struct inquiry *inquiry, const json_t *item, const json_t *context);

// The item with the highest score, if that is at least `least`.
static const json_t *worst(const struct inquiry *inquiry, const json_t *items, scorer *score,
			   const json_t *context, double least)
{
	const json_t *found = NULL, *item;
	size_t i;
	json_array_foreach(items, i, item) {
		double value = score(inquiry, item, context);
		if (value > least || (value == least && found == NULL)) {
			least = value;
			found = item;
		}
	}
	return found;
}

static double by_stuck(const struct inquiry *inquiry, const json_t *task, const json_t *context)
{
	(void)inquiry, (void)context;
	return number_at(task, "stuck_ns");
}

static double by_stalls(const struct inquiry *inquiry, const json_t *task, const json_t *context)
{
	(void)context;
	return number_at(period_of(task, inquiry->long_period), "stalls");
}

static double by_load(const struct inquiry *inquiry, const json_t *lcore, const json_t *context)
{
	(void)context;
	return load_of(inquiry, lcore);
}

static double by_preemption(const struct inquiry *inquiry, const json_t *lcore,
			    const json_t *context)
{
	(void)context;
	return measure(inquiry, lcore, "preempted");
}

static double by_share(const struct inquiry *inquiry, const json_t *task, const json_t *lcore)
{
	return runs_on(task, lcore) ? measure(inquiry, task, "busy") : -1;
}

static double by_holding_back(const struct inquiry *inquiry, const json_t *task,
			      const json_t *context)
{
	(void)context;
	if (measure(inquiry, task, "backpressured") >= HELD)
		return 0;
	return measure(inquiry, task, "holding_back");
}

static gale_shown place_of(const json_t *item)
{
	gale_shown place;
	snprintf(place.text, sizeof(place.text), "CPU %lld%s%.32s", integer_at(item, "cpu"),
		 member(item, "host") ? " of " : "", text_at(item, "host"));
	return place;
}

// `subject` is a task or an lcore.
GALE_PRINTF(4, 5)
static json_t *verdict(const char *kind, const json_t *subject, const char *advice,
		       const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	json_t *summary = json_vsprintf(format, arguments);
	va_end(arguments);
	return json_pack("{ss sO* sO* sO* so* ss}", "kind", kind, "task", member(subject, "name"),
			 "cpu", member(subject, "cpu"), "worker", member(subject, "worker"),
			 "summary", summary, "advice", advice);
}

static json_t *blame_lcore(const struct inquiry *inquiry, const json_t *lcore)
{
	double taken = measure(inquiry, lcore, "preempted");
	if (taken >= PREEMPTED)
		return verdict("preempted", lcore,
			       "Move the other work off that CPU, or choose others with --cores.",
			       "%s is shared: other threads took it for %.0f%% of the time.",
			       place_of(lcore).text, 100 * taken);

	const json_t *task = worst(inquiry, inquiry->tasks, by_share, lcore, 0);
	double busy = measure(inquiry, lcore, "busy"), share = measure(inquiry, task, "busy");
	const json_t *components = member(inquiry->stats, "components");
	const char *advice = "Spread it over more cores with `gale rebalance`.";
	if (busy - share > 1 - SATURATED)
		advice = "Move a task off that CPU with `gale pin`, or try `gale tune`.";
	else if (text_is(member(components, text_at(task, "component")), "kind", "spout"))
		advice = "The bolts keep up with it.";
	return verdict("cpu", task, advice, "%s takes %.0f%% of %s, which is %.0f%% busy.",
		       text_at(task, "name"), 100 * share, place_of(lcore).text, 100 * busy);
}

static json_t *blame_holder(const struct inquiry *inquiry, const json_t *task)
{
	const json_t *lcore = lcore_of(inquiry, task);
	if (load_of(inquiry, lcore) >= HELD && measure(inquiry, task, "rate") > 0)
		return blame_lcore(inquiry, lcore);
	return verdict("blocked", task,
		       "Look at what it writes to, or mark its input `overflow: drop`.",
		       "%s, on %s, holds back the tasks before it: it waits for something outside.",
		       text_at(task, "name"), place_of(task).text);
}

static json_t *find(const struct inquiry *inquiry)
{
	const json_t *task, *lcore;
	if ((task = worst(inquiry, inquiry->tasks, by_stuck, NULL, 1)))
		return verdict(
			"stuck", task, "A callback must not block: use an I/O thread.",
			"%s has not returned for %s, and holds up %s.", text_at(task, "name"),
			gale_human_duration(number_at(task, "stuck_ns")).text, place_of(task).text);
	if ((task = worst(inquiry, inquiry->tasks, by_holding_back, NULL, HELD)))
		return blame_holder(inquiry, task);
	if ((lcore = worst(inquiry, inquiry->lcores, by_preemption, NULL, PREEMPTED)) ||
	    (lcore = worst(inquiry, inquiry->lcores, by_load, NULL, SATURATED)))
		return blame_lcore(inquiry, lcore);
	if ((task = worst(inquiry, inquiry->tasks, by_stalls, NULL, RECURRING_STALLS))) {
		const json_t *measured = period_of(task, inquiry->long_period);
		return verdict(
			"stalls", task, "Every task on that CPU waits meanwhile.",
			"%s stalled %s %lld times%s, for up to %s.", text_at(task, "name"),
			place_of(task).text, integer_at(measured, "stalls"),
			inquiry->long_period ? " in the last minute" : "",
			gale_human_duration(number_at(member(measured, "service_ns"), "max")).text);
	}
	lcore = worst(inquiry, inquiry->lcores, by_load, NULL, 0);
	return verdict("none", NULL, "", "The input sets the pace; the busiest core is at %.0f%%.",
		       100 * measure(inquiry, lcore, "busy"));
}

void stats_name_bottleneck(json_t *stats)
{
	bool ended = text_is(stats, "state", "finished") || text_is(stats, "state", "failed");
	const struct inquiry inquiry = {
		.stats = stats,
		.tasks = member(stats, "tasks"),
		.lcores = member(stats, "lcores"),
		.period = ended ? NULL : "last_second",
		.long_period = ended ? NULL : "last_minute",
	};
	json_object_set_new(stats, "bottleneck", find(&inquiry));
}

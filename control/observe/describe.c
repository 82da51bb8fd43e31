// SPDX-License-Identifier: BSD-3-Clause
// Turns running totals into the counts, rates, shares and quantiles of docs/metrics.md.
#include "control/observe/describe.h"

#include <math.h>
#include <sys/param.h>

#include "dataplane/base/clock.h"

// Writes the figures of one period, given the whole run's reading too.
typedef void describer(json_t *item, const union reading *period, const union reading *run);

static void put_count(json_t *item, const char *key, uint64_t count)
{
	json_object_set_new(item, key, json_integer((json_int_t)count));
}

static json_t *ratio(double part, uint64_t whole, double precision)
{
	return json_real(whole ? round(part / whole * precision) / precision : 0);
}

// A long callback is booked when it returns, which can overfill that second.
static void put_share(json_t *item, const char *key, uint64_t part, uint64_t whole)
{
	json_object_set_new(item, key, ratio(MIN(part, whole), whole, 1e4));
}

static void put_rate(json_t *item, uint64_t count, uint64_t ns)
{
	json_object_set_new(item, "rate", ratio((double)count * GALE_SECOND, ns, 100));
}

// A bucket's middle stands for its values, unless that is above the `greatest` ever recorded.
json_t *describe_histogram(const struct histogram *histogram, uint64_t greatest)
{
	static const struct {
		const char *name;
		unsigned thousandths;
	} quantiles[] = { { "p50", 500 }, { "p99", 990 }, { "p999", 999 }, { "max", 1000 } };

	uint64_t count = 0;
	for (unsigned i = 0; i <= histogram_bucket(greatest); i++)
		count += histogram->buckets[i].value;
	json_t *summary = json_object();
	put_count(summary, "count", count);
	put_count(summary, "sum", histogram->sum.value);
	json_object_set_new(summary, "mean", ratio(histogram->sum.value, count, 10));

	unsigned bucket = 0;
	uint64_t seen = histogram->buckets[0].value;
	for (size_t i = 0; i < GALE_COUNT(quantiles); i++) {
		const uint64_t rank = count - count * (1000 - quantiles[i].thousandths) / 1000;
		while (seen < rank)
			seen += histogram->buckets[++bucket].value;
		put_count(summary, quantiles[i].name, MIN(histogram_value(bucket), greatest));
	}
	// The maximum rose by all of its value only if the period holds the whole run's.
	if (histogram->max.value == greatest)
		put_count(summary, "max", greatest);
	return summary;
}

#define PUT_HISTOGRAM(item, key, path)                                                             \
	json_object_set_new(item, key, describe_histogram(&period->path, run->path.max.value))

static void topology_figures(json_t *item, const union reading *period, const union reading *run)
{
	json_t *packets = json_object();
	for (unsigned i = 0; i < PACKET_TERMS; i++)
		put_count(packets, packet_terms[i], period->topology.packets[i]);
	json_object_set_new(item, "packets", packets);
	put_count(item, "tuples", period->topology.tuples);
	put_rate(item, period->topology.tuples, period->topology.ns);
	PUT_HISTOGRAM(item, "arrival_to_sink_ns", topology.arrival);
	PUT_HISTOGRAM(item, "complete_ns", topology.complete);
}

static void component_figures(json_t *item, const union reading *period, const union reading *run)
{
	(void)run;
	const struct tuple_counts *counts = &period->component;
	put_count(item, "executed", counts->executed);
	put_count(item, "emitted", counts->emitted);
	put_count(item, "acked", counts->acked);
	put_count(item, "failed", counts->failed);
	put_count(item, "timed_out", counts->timed_out);
	put_rate(item, counts->tuples, counts->ns);
}

static void task_figures(json_t *item, const union reading *period, const union reading *run)
{
	const struct task_reading *task = &period->task;
	component_figures(item, period, run);
	put_count(item, "batches", task->batches);
	put_share(item, "busy", task->busy_ns, task->counts.ns);
	put_count(item, "busy_ns", task->busy_ns);
	put_share(item, "backpressured", task->blocked_ns, task->counts.ns);
	put_count(item, "backpressured_ns", task->blocked_ns);
	put_share(item, "holding_back", task->looks_full, task->looks);
	put_count(item, "stalls", task->stalls);
	PUT_HISTOGRAM(item, "queue_wait_ns", task.wait);
	PUT_HISTOGRAM(item, "service_ns", task.service);
}

static void lcore_figures(json_t *item, const union reading *period, const union reading *run)
{
	const struct lcore_reading *lcore = &period->lcore;
	put_share(item, "busy", lcore->busy_ns, lcore->ns);
	put_count(item, "busy_ns", lcore->busy_ns);
	put_share(item, "preempted", lcore->preempted_ns, lcore->ns);
	put_count(item, "preempted_ns", lcore->preempted_ns);
	put_count(item, "involuntary_switches", lcore->involuntary_switches);
	put_count(item, "stalls", lcore->stalls);
	put_count(item, "tuples", lcore->tuples);
	json_object_set_new(item, "cycles_per_tuple",
			    ratio(lcore->busy_ns * clock_cycles_per_ns(), lcore->tuples, 10));
	PUT_HISTOGRAM(item, "batch_size", lcore.batch_rows);
	PUT_HISTOGRAM(item, "latency_ns", lcore.latency);
}

static void edge_figures(json_t *item, const union reading *period, const union reading *run)
{
	(void)run;
	put_count(item, "tuples", period->edge.tuples);
	put_count(item, "shed", period->edge.shed);
	put_rate(item, period->edge.tuples, period->edge.ns);
}

static void port_figures(json_t *item, const union reading *period, const union reading *run)
{
	(void)run;
	put_count(item, "received", period->port.received);
	put_count(item, "dropped", period->port.dropped);
	put_rate(item, period->port.received, period->port.ns);
}

static void topology_moment(json_t *item, const union reading *second, const union reading *run)
{
	(void)run;
	put_rate(item, second->topology.tuples, second->topology.ns);
}

// Latencies are counted by half octaves: row r starts at 2^(r/2) ns.
static void lcore_moment(json_t *item, const union reading *second, const union reading *run)
{
	(void)run;
	uint64_t rows[2 * HISTOGRAM_VALUE_BITS] = { 0 };
	unsigned first = GALE_COUNT(rows), end = 0;
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (second->lcore.latency.buckets[i].value == 0)
			continue;
		const unsigned row = 2 * log2(MAX(histogram_value(i), 1));
		rows[row] += second->lcore.latency.buckets[i].value;
		first = MIN(first, row);
		end = row + 1;
	}
	json_t *latency = json_array();
	for (unsigned row = first; row < end; row++)
		json_array_append_new(latency, json_integer((json_int_t)rows[row]));
	put_share(item, "busy", second->lcore.busy_ns, second->lcore.ns);
	put_count(item, "latency_from", end ? first : 0);
	json_object_set_new(item, "latency", latency);
}

static json_t *figures_of(describer *figures, const void *period, const void *run)
{
	json_t *object = json_object();
	figures(object, period, run);
	return object;
}

// `moment`, if not NULL, writes a second of the history.
static void describe(json_t *item, const struct series *series, const void *now, size_t size,
		     describer *figures, describer *moment)
{
	union reading period;
	figures(item, now, now);
	if (series->closed)
		series_second(series, 0, &period, size);
	json_object_set_new(item, "last_second",
			    figures_of(figures, series->closed ? &period : now, now));
	series_minute(series, now, &period, size);
	json_object_set_new(item, "last_minute", figures_of(figures, &period, now));
	if (moment == NULL)
		return;
	json_t *history = json_array();
	for (unsigned age = series_length(series); age-- > 0;) {
		series_second(series, age, &period, size);
		json_array_append_new(history, figures_of(moment, &period, now));
	}
	json_object_set_new(item, "history", history);
}

void describe_topology(json_t *item, const struct series *series,
		       const struct topology_reading *now, bool history)
{
	describe(item, series, now, sizeof(*now), topology_figures,
		 history ? topology_moment : NULL);
}

void describe_lcore(json_t *item, const struct series *series, const struct lcore_reading *now,
		    bool history)
{
	describe(item, series, now, sizeof(*now), lcore_figures, history ? lcore_moment : NULL);
}

void describe_component(json_t *item, const struct series *series, const struct tuple_counts *now)
{
	describe(item, series, now, sizeof(*now), component_figures, NULL);
}

void describe_task(json_t *item, const struct series *series, const struct task_reading *now)
{
	describe(item, series, now, sizeof(*now), task_figures, NULL);
}

void describe_edge(json_t *item, const struct series *series, const struct edge_reading *now)
{
	describe(item, series, now, sizeof(*now), edge_figures, NULL);
}

void describe_port(json_t *item, const struct series *series, const struct port_reading *now)
{
	describe(item, series, now, sizeof(*now), port_figures, NULL);
}

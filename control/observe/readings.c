// SPDX-License-Identifier: BSD-3-Clause
// Copies and sums the counters that lcores write, without stopping them.
#include <sys/param.h>

#include "control/observe/fields.h"
#include "control/observe/monitor.h"
#include "dataplane/base/ring.h"

const char *const packet_terms[PACKET_TERMS] = { "received", "malformed", "non_ip",
						 "filtered", "counted",   "dropped" };

void histogram_add(struct histogram *total, const struct histogram *part)
{
	total->sum.value += gale_counter_get(&part->sum);
	total->max.value = MAX(total->max.value, gale_counter_get(&part->max));
	// No bucket is above the maximum's, so most pages of a histogram are never touched.
	for (unsigned i = 0; i <= histogram_bucket(total->max.value); i++)
		total->buckets[i].value += gale_counter_get(&part->buckets[i]);
}

void counts_add(struct tuple_counts *counts, const gale_task *task)
{
	const struct task_stats *stats = task->stats;
	counts->executed += gale_counter_get(&stats->executed);
	counts->emitted += gale_counter_get(&stats->emitted);
	counts->acked += gale_counter_get(&stats->acked);
	counts->failed += gale_counter_get(&stats->failed);
	counts->timed_out += gale_counter_get(&stats->timed_out);
	counts->tuples = is_spout(task->component) ? counts->emitted : counts->executed;
}

void counter_add(json_t *counters, const char *name, uint64_t amount)
{
	json_object_set_new(counters, name,
			    json_integer((json_int_t)(integer_at(counters, name) + amount)));
}

static double fill_of(const struct edge *edge)
{
	return (double)edge_fill(edge) / rte_ring_get_capacity(edge->full);
}

double task_ring_fill(const gale_task *task)
{
	double fill = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		fill = MAX(fill, fill_of(task->inputs[i]));
	return fill;
}

static void add_reports(struct survey *survey, gale_task *task)
{
	pthread_mutex_lock(&task->report_lock);
	for (const struct named_counter *named = task->counters; named; named = named->next) {
		const gale_counter_spec *spec = &named->spec;
		if (spec->subject == GALE_OF_PORT && !member(survey->ports, spec->label))
			json_object_set_new(survey->ports, spec->label, json_object());
		if (spec->subject != GALE_OF_COMPONENT)
			counter_add(spec->subject == GALE_OF_PORT
					    ? member(survey->ports, spec->label)
					    : survey->packets,
				    spec->name, gale_counter_get(&named->counter));
	}
	pthread_mutex_unlock(&task->report_lock);
}

// An edge is counted where it starts, so that a cluster's workers add up.
static void add_edges(struct survey *survey, const gale_task *task)
{
	for (unsigned i = 0; i < task->output_count; i++) {
		const struct edge *edge = task->outputs[i];
		const unsigned number = edge->subscription->number;
		survey->edges[number].tuples += gale_counter_get(&edge->sent);
		survey->edges[number].shed += gale_counter_get(&edge->shed);
		survey->edge_fills[number] = MAX(survey->edge_fills[number], fill_of(edge));
	}
}

static void add_task(struct survey *survey, gale_task *task)
{
	const struct task_stats *stats = task->stats;
	counts_add(&survey->components[task->component->index], task);
	if (is_spout(task->component))
		survey->topology.tuples += gale_counter_get(&stats->emitted);
	if (!task->replaced)
		histogram_add(&survey->topology.arrival, &stats->arrival);
	histogram_add(&survey->topology.complete, &stats->complete);
	const int64_t first_at = gale_counter_get(&stats->first_at);
	if (first_at && (survey->first_at == 0 || first_at < survey->first_at))
		survey->first_at = first_at;
	survey->last_at = MAX(survey->last_at, (int64_t)gale_counter_get(&stats->last_at));
	add_edges(survey, task);
	add_reports(survey, task);
}

struct survey *survey_new(const struct monitor *monitor)
{
	const struct engine *engine = monitor->engine;
	const unsigned component_count = engine->graph->component_count;
	const unsigned edge_count = monitor->worker->topology->subscription_count + 1;
	struct survey *survey = gale_alloc(1, sizeof(*survey));
	survey->monitor = monitor;
	survey->now = monitor->ended_at ? monitor->ended_at : gale_clock();
	survey->components = gale_alloc(component_count, sizeof(*survey->components));
	survey->edges = gale_alloc(edge_count, sizeof(*survey->edges));
	survey->edge_fills = gale_alloc(edge_count, sizeof(*survey->edge_fills));
	survey->packets = json_object();
	survey->ports = json_object();

	const uint64_t ns = survey->topology.ns = survey->now - monitor->started_at;
	for (unsigned i = 0; i < component_count; i++) {
		const struct component *component = engine->graph->components[i];
		survey->components[i].ns = ns;
		for (unsigned n = 0; n < component->input_count; n++) {
			const struct subscription *input = component->inputs[n];
			survey->edges[input->number] =
				(struct edge_reading){ ns, input->sent_before, input->shed_before };
		}
	}
	histogram_add(&survey->topology.arrival, &monitor->replaced_arrival);
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (local_task(engine, id))
			add_task(survey, local_task(engine, id));
	for (unsigned i = 0; i < PACKET_TERMS; i++)
		survey->topology.packets[i] = integer_at(survey->packets, packet_terms[i]);
	return survey;
}

void survey_free(struct survey *survey)
{
	json_decref(survey->packets);
	json_decref(survey->ports);
	free(survey->components);
	free(survey->edges);
	free(survey->edge_fills);
	free(survey);
}

void survey_task(const struct survey *survey, const gale_task *task, struct task_reading *reading)
{
	const struct task_watch *watch = &survey->monitor->tasks[task->id];
	const struct task_stats *stats = task->stats;
	*reading = (struct task_reading){
		.counts.ns = survey->now - MAX(watch->since, survey->monitor->started_at),
		.counts.executed = -watch->inherited.executed,
		.counts.emitted = -watch->inherited.emitted,
		.counts.acked = -watch->inherited.acked,
		.counts.failed = -watch->inherited.failed,
		.batches = gale_counter_get(&stats->batches),
		.busy_ns = gale_counter_get(&stats->busy_ns),
		.blocked_ns = gale_counter_get(&stats->blocked_ns),
		.stalls = watch->stalls,
		.looks = watch->looks,
		.looks_full = watch->looks_full,
	};
	counts_add(&reading->counts, task);
	histogram_add(&reading->wait, &stats->wait);
	histogram_add(&reading->service, &stats->service);
}

void survey_lcore(const struct survey *survey, const struct lcore *lcore,
		  struct lcore_reading *reading)
{
	const struct lcore_stats *stats = &lcore->stats;
	*reading = (struct lcore_reading){
		.ns = survey->topology.ns,
		.tuples = gale_counter_get(&stats->tuples),
		.busy_ns = gale_counter_get(&stats->busy_ns),
		.preempted_ns = lcore_preempted_ns(lcore),
		.involuntary_switches = gale_counter_get(&stats->involuntary_switches),
		.stalls = gale_counter_get(&stats->stalls),
	};
	histogram_add(&reading->latency, &stats->latency);
	histogram_add(&reading->batch_rows, &stats->batch_rows);
}

struct port_reading survey_port(const struct survey *survey, const char *name)
{
	const json_t *counters = member(survey->ports, name);
	return (struct port_reading){ survey->topology.ns, integer_at(counters, "received"),
				      integer_at(counters, "dropped") };
}

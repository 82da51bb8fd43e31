// SPDX-License-Identifier: BSD-3-Clause
// Reads and sums the counters, and takes the periodic sample: stuck tasks, stalls and full rings.
#include "control/observe/monitor.h"

#include <stdio.h>
#include <sys/param.h>

#include "control/observe/members.h"
#include "dataplane/base/log.h"
#include "dataplane/base/ring.h"
#include "dataplane/runtime/arrival.h"

#define NEARLY_FULL 0.75

static void add_histogram(struct histogram *total, const struct histogram *part)
{
	total->sum.value += gale_counter_get(&part->sum);
	total->max.value = MAX(total->max.value, gale_counter_get(&part->max));
	// No bucket above the maximum's is in use, so most pages of a histogram are never touched.
	for (unsigned i = 0; i <= histogram_bucket(total->max.value); i++)
		total->buckets[i].value += gale_counter_get(&part->buckets[i]);
}

// Adds the task's counts of tuples, or with a `sign` of -1 subtracts them.
static void add_tuples(struct snapshot_counts *counts, const gale_task *task, int sign)
{
	const struct task_stats *stats = task->stats;
	counts->executed += sign * gale_counter_get(&stats->executed);
	counts->emitted += sign * gale_counter_get(&stats->emitted);
	counts->acked += sign * gale_counter_get(&stats->acked);
	counts->failed += sign * gale_counter_get(&stats->failed);
	counts->timed_out += sign * gale_counter_get(&stats->timed_out);
	counts->tuples = is_spout(task->component) ? counts->emitted : counts->executed;
}

// A rebalance replaces tasks, and may give their ids to others.
static void follow_tasks(struct monitor *monitor)
{
	const int64_t since = monitor->task_limit ? gale_clock() : 0;
	while (monitor->task_limit < monitor->engine->task_limit)
		GALE_APPEND(monitor->tasks, monitor->task_limit, (struct monitor_task){ 0 });
	for (uint32_t id = 1; id < monitor->task_limit; id++) {
		const gale_task *task = local_task(monitor->engine, id);
		const gale_task *present = task && !task->replaced ? task : NULL;
		struct monitor_task *known = &monitor->tasks[id];
		if (known->task == present)
			continue;
		if (task && task->replaced)
			add_histogram(&monitor->replaced_arrival, &task->stats->arrival);
		series_clear(&known->series);
		*known = (struct monitor_task){ .task = present, .since = since };
		if (present)
			add_tuples(&known->own, present, -1);
	}
}

static void collect_stalls(struct monitor *monitor, struct lcore *lcore)
{
	for (struct logged_stall entry = { .cpu = lcore->cpu }; stall_take(lcore, &entry.stall);) {
		if (pause_explains(&monitor->pauses, &entry.stall)) {
			entry.stall.cause = STALL_PAUSED;
			entry.stall.task = 0;
		}
		const gale_task *task = engine_task(monitor->engine, entry.stall.task);
		entry.component = task ? task->component : NULL;
		entry.index = task ? task->index : 0;
		stall_log_add(&monitor->stalls, &entry);
		if (task && entry.stall.cause != STALL_PREEMPTED)
			monitor->tasks[task->id].own.stalls++;
	}
}

static void catch_up_locked(struct monitor *monitor)
{
	follow_tasks(monitor);
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++)
		collect_stalls(monitor, &monitor->engine->lcores[i]);
}

void monitor_catch_up(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->engine->shape_lock);
	catch_up_locked(monitor);
	pthread_mutex_unlock(&monitor->engine->shape_lock);
}

void monitor_init(struct monitor *monitor, gale_worker *worker)
{
	monitor->worker = worker;
	monitor->engine = &worker->engine;
	monitor->lcores = gale_alloc(worker->engine.lcore_count, sizeof(*monitor->lcores));
	monitor->first_edge = worker->engine.graph->component_count;
	monitor->sum_count = monitor->first_edge + worker->topology->subscription_count + 1;
	monitor->sums = gale_alloc(monitor->sum_count, sizeof(*monitor->sums));
	catch_up_locked(monitor);
	monitor_begin(monitor);
}

void monitor_begin(struct monitor *monitor)
{
	monitor->started_at = gale_clock();
	monitor->second_ends_at = monitor->started_at + GALE_SECOND;
}

void monitor_end(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->engine->shape_lock);
	catch_up_locked(monitor);
	monitor->ended_at = gale_clock();
	pthread_mutex_unlock(&monitor->engine->shape_lock);
}

void monitor_destroy(struct monitor *monitor)
{
	series_clear(&monitor->series);
	for (unsigned i = 0; i < monitor->sum_count; i++)
		series_clear(&monitor->sums[i].series);
	for (unsigned i = 0; i < monitor->port_count; i++) {
		series_clear(&monitor->ports[i].series);
		free(monitor->ports[i].name);
	}
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++)
		series_clear(&monitor->lcores[i].series);
	for (uint32_t id = 0; id < monitor->task_limit; id++)
		series_clear(&monitor->tasks[id].series);
	for (unsigned i = 0; i < monitor->loss_count; i++) {
		series_clear(&monitor->losses[i].series);
		free(monitor->losses[i].cause);
		free(monitor->losses[i].unit);
	}
	free(monitor->losses);
	free(monitor->sums);
	free(monitor->ports);
	free(monitor->lcores);
	free(monitor->tasks);
}

double monitor_ring_fill(const gale_task *task)
{
	double fill = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		fill = MAX(fill, edge_fullness(task->inputs[i]));
	return fill;
}

static struct monitor_totals *port_totals(struct monitor *monitor, const char *name)
{
	for (unsigned i = 0; i < monitor->port_count; i++)
		if (strcmp(monitor->ports[i].name, name) == 0)
			return &monitor->ports[i].totals;
	GALE_APPEND(monitor->ports, monitor->port_count,
		    (struct monitor_port){ .name = gale_strdup(name),
					   .totals.counts.ns = monitor->topology.counts.ns });
	return &monitor->ports[monitor->port_count - 1].totals;
}

static void add_packet_counter(struct monitor *monitor, const struct named_counter *counter)
{
	const gale_counter_spec *spec = &counter->spec;
	struct snapshot_counts *counts = spec->subject == GALE_OF_PORT
						 ? &port_totals(monitor, spec->label)->counts
						 : &monitor->topology.counts;
	for (const struct snapshot_member *term = snapshot_packet_members; term->name; term++)
		if (strcmp(term->name, spec->name) == 0)
			*(uint64_t *)((char *)&counts->packets + term->offset) +=
				gale_counter_get(&counter->counter);
	if (spec->subject == GALE_OF_PORT)
		counts->tuples = counts->packets.received;
}

static void add_loss(struct monitor *monitor, unsigned component,
		     const struct named_counter *counter)
{
	const uint64_t count = gale_counter_get(&counter->counter);
	for (unsigned i = 0; i < monitor->loss_count; i++) {
		struct monitor_loss *loss = &monitor->losses[i];
		if (loss->component == component && strcmp(loss->cause, counter->cause) == 0 &&
		    strcmp(loss->unit, counter->unit) == 0) {
			loss->count += count;
			return;
		}
	}
	if (count == 0)
		return;
	struct monitor_loss loss = { .count = count,
				     .component = component,
				     .cause = gale_strdup(counter->cause),
				     .unit = gale_strdup(counter->unit) };
	if (monitor->series.closed) // the last whole second had none of it
		series_close_second(&loss.series, &(uint64_t){ 0 }, sizeof(count));
	GALE_APPEND(monitor->losses, monitor->loss_count, loss);
}

static void add_task(struct monitor *monitor, gale_task *task)
{
	const struct task_stats *stats = task->stats;
	add_tuples(&monitor->sums[task->component->index].counts, task, 1);
	if (is_spout(task->component))
		monitor->topology.counts.tuples += gale_counter_get(&stats->emitted);
	if (!task->replaced)
		add_histogram(&monitor->topology.first, &stats->arrival);
	add_histogram(&monitor->topology.second, &stats->complete);
	const int64_t first_at = gale_counter_get(&stats->first_at);
	if (first_at && (monitor->first_tuple_at == 0 || first_at < monitor->first_tuple_at))
		monitor->first_tuple_at = first_at;
	const int64_t last_at = gale_counter_get(&stats->last_at);
	monitor->last_tuple_at = MAX(monitor->last_tuple_at, last_at);

	// An edge is counted where it starts, so that the counts of a cluster's workers add up.
	for (unsigned i = 0; i < task->output_count; i++) {
		const struct edge *edge = task->outputs[i];
		struct monitor_sum *sum =
			&monitor->sums[monitor->first_edge + edge->subscription->number];
		sum->counts.tuples += gale_counter_get(&edge->sent);
		sum->counts.shed += gale_counter_get(&edge->shed);
		sum->ring_fill = MAX(sum->ring_fill, edge_fullness(edge));
	}

	pthread_mutex_lock(&task->report_lock);
	for (const struct named_counter *counter = task->counters; counter; counter = counter->next)
		if (counter->spec.subject != GALE_OF_COMPONENT)
			add_packet_counter(monitor, counter);
		else if (counter->cause)
			add_loss(monitor, task->component->index, counter);
		else if (task->sink && strcmp(counter->spec.name, "undelivered") == 0)
			monitor->sums[task->component->index].counts.undelivered +=
				gale_counter_get(&counter->counter);
	for (const struct arrival_port *port = task->ports; port; port = port->next)
		add_histogram(&port_totals(monitor, port->label)->first, &port->ring_wait);
	pthread_mutex_unlock(&task->report_lock);
}

void monitor_update(struct monitor *monitor)
{
	const struct engine *engine = monitor->engine;
	catch_up_locked(monitor);
	const uint64_t ns = (monitor->ended_at ?: gale_clock()) - monitor->started_at;
	monitor->topology = (struct monitor_totals){ .counts.ns = ns,
						     .counts.paused_ns = monitor->pauses.total_ns };
	for (unsigned i = 0; i < monitor->port_count; i++)
		monitor->ports[i].totals = (struct monitor_totals){ .counts.ns = ns };
	for (unsigned i = 0; i < monitor->loss_count; i++)
		monitor->losses[i].count = 0;
	add_histogram(&monitor->topology.first, &monitor->replaced_arrival);
	for (unsigned i = 0; i < monitor->sum_count; i++) {
		monitor->sums[i].counts = (struct snapshot_counts){ .ns = ns };
		monitor->sums[i].ring_fill = 0;
	}
	// A subscription keeps the counts of the edges that rebalances have removed.
	for (unsigned i = 0; i < engine->graph->component_count; i++) {
		const struct component *component = engine->graph->components[i];
		for (unsigned n = 0; n < component->input_count; n++) {
			const struct subscription *input = component->inputs[n];
			struct monitor_sum *sum =
				&monitor->sums[monitor->first_edge + input->number];
			sum->counts.tuples = input->sent_before;
			sum->counts.shed = input->shed_before;
		}
	}
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (local_task(engine, id))
			add_task(monitor, local_task(engine, id));
}

void monitor_read_task(const struct monitor *monitor, uint32_t id, struct monitor_totals *totals)
{
	const struct monitor_task *known = &monitor->tasks[id];
	const struct task_stats *stats = known->task->stats;
	*totals = (struct monitor_totals){ .counts = known->own };
	totals->counts.ns =
		monitor->topology.counts.ns - MAX(known->since - monitor->started_at, 0);
	totals->counts.batches = gale_counter_get(&stats->batches);
	totals->counts.busy_ns = gale_counter_get(&stats->busy_ns);
	totals->counts.backpressured_ns = gale_counter_get(&stats->blocked_ns);
	totals->counts.throttled_ns = gale_counter_get(&stats->throttled_ns);
	add_tuples(&totals->counts, known->task, 1);
	add_histogram(&totals->first, &stats->wait);
	add_histogram(&totals->second, &stats->service);
}

void monitor_read_lcore(const struct monitor *monitor, unsigned lcore,
			struct monitor_totals *totals)
{
	const struct lcore_stats *stats = &monitor->engine->lcores[lcore].stats;
	*totals = (struct monitor_totals){
		.counts.ns = monitor->topology.counts.ns,
		.counts.tuples = gale_counter_get(&stats->tuples),
		.counts.busy_ns = gale_counter_get(&stats->busy_ns),
		.counts.preempted_ns = lcore_preempted_ns(&monitor->engine->lcores[lcore]),
		.counts.involuntary_switches = gale_counter_get(&stats->involuntary_switches),
		.counts.stalls = gale_counter_get(&stats->stalls),
	};
	add_histogram(&totals->first, &stats->batch_rows);
	add_histogram(&totals->second, &stats->latency);
}

// This counts samples rather than time, so that a process that was suspended raises no alarm.
static void check_stuck(const struct lcore *lcore, struct monitor_lcore *known)
{
	const uint64_t rounds = gale_counter_get(&lcore->stats.rounds);
	const uint64_t running = gale_counter_get(&lcore->running);
	const bool stuck = running && running == known->running && rounds == known->rounds;
	known->rounds = rounds;
	known->running = running;
	known->stuck_samples = stuck ? known->stuck_samples + 1 : 0;
	const gale_task *task = engine_task(lcore->engine, running);
	if (task && known->stuck_samples == SAMPLES_PER_SECOND)
		log_message("%s:%u has not returned for a second, and holds up CPU %d",
			    task->component->name, task->index, lcore->cpu);
}

static void close_second(struct monitor *monitor)
{
	struct monitor_totals totals;
	monitor_update(monitor);
	series_close_second(&monitor->series, &monitor->topology, sizeof(totals));
	for (struct monitor_sum *sum = monitor->sums; sum < monitor->sums + monitor->sum_count;
	     sum++)
		series_close_second(&sum->series, &sum->counts, sizeof(sum->counts));
	for (unsigned i = 0; i < monitor->port_count; i++)
		series_close_second(&monitor->ports[i].series, &monitor->ports[i].totals,
				    sizeof(totals));
	for (unsigned i = 0; i < monitor->loss_count; i++)
		series_close_second(&monitor->losses[i].series, &monitor->losses[i].count,
				    sizeof(uint64_t));
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++) {
		monitor_read_lcore(monitor, i, &totals);
		series_close_second(&monitor->lcores[i].series, &totals, sizeof(totals));
	}
	for (uint32_t id = 1; id < monitor->task_limit; id++) {
		if (monitor->tasks[id].task == NULL)
			continue;
		monitor_read_task(monitor, id, &totals);
		series_close_second(&monitor->tasks[id].series, &totals, sizeof(totals));
	}
	monitor->second_ends_at = monitor->started_at + monitor->topology.counts.ns + GALE_SECOND;
}

// The second ends with the pause, so that the next reader sees it in `last_second`.
void monitor_wake(struct monitor *monitor)
{
	struct pause_watch pauses = monitor->pauses;
	if (!pause_watch_wake(&pauses, GALE_SECOND / SAMPLES_PER_SECOND))
		return;
	pthread_mutex_lock(&monitor->engine->shape_lock);
	monitor->pauses = pauses;
	close_second(monitor);
	pthread_mutex_unlock(&monitor->engine->shape_lock);
}

void monitor_wait(struct monitor *monitor)
{
	pause_watch_wait(&monitor->pauses);
}

void monitor_sample(struct monitor *monitor)
{
	struct engine *engine = monitor->engine;
	pthread_mutex_lock(&engine->shape_lock);
	catch_up_locked(monitor);
	for (unsigned i = 0; i < engine->lcore_count; i++)
		check_stuck(&engine->lcores[i], &monitor->lcores[i]);
	for (uint32_t id = 1; id < monitor->task_limit; id++) {
		struct monitor_task *known = &monitor->tasks[id];
		known->own.samples++;
		known->own.full_ring_samples +=
			known->task && monitor_ring_fill(known->task) >= NEARLY_FULL;
	}
	// The timer's jitter must not put the end of a second off until the next sample.
	if (gale_clock() > monitor->second_ends_at - GALE_SECOND / SAMPLES_PER_SECOND / 2)
		close_second(monitor);
	pthread_mutex_unlock(&engine->shape_lock);
}

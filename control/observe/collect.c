// SPDX-License-Identifier: BSD-3-Clause
// Fills a snapshot from the monitor, turning running totals into rates, shares and quantiles.
#include <math.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <gale/value.h>

#include "control/observe/members.h"
#include "control/observe/monitor.h"
#include "control/worker/checkpoint/checkpoints.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/obstacles.h"

// This is jemalloc's, which a program that is built with a sanitizer does not have.
__attribute__((weak, visibility("default"))) int
mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static double ratio(double part, uint64_t whole, double precision)
{
	return whole ? round(part / whole * precision) / precision : 0;
}

// A long callback is counted when it returns, which can give that second more than all its time.
static double share(uint64_t part, uint64_t whole)
{
	return ratio(MIN(part, whole), whole, 1e4);
}

static double rate(const struct snapshot_counts *counts)
{
	return ratio((double)counts->tuples * GALE_SECOND, counts->ns, 100);
}

struct snapshot_histogram monitor_summarise(const struct histogram *histogram, uint64_t greatest)
{
	struct snapshot_histogram summary = { .sum = histogram->sum.value };
	for (unsigned i = 0; i <= histogram_bucket(greatest); i++)
		summary.count += histogram->buckets[i].value;
	summary.mean = ratio(summary.sum, summary.count, 10);

	static const unsigned thousandths_above[] = { 500, 10, 1, 0 };
	uint64_t *const quantiles[] = { &summary.p50, &summary.p99, &summary.p999, &summary.max };
	uint64_t seen = histogram->buckets[0].value;
	for (unsigned i = 0, bucket = 0; i < GALE_COUNT(quantiles); i++) {
		while (seen < summary.count - summary.count * thousandths_above[i] / 1000)
			seen += histogram->buckets[++bucket].value;
		*quantiles[i] = MIN(histogram_value(bucket), greatest);
	}
	// A period's `max` is how far the maximum rose in it. It is exact only if it rose from
	// zero.
	if (histogram->max.value == greatest)
		summary.max = greatest;
	return summary;
}

static void read_span(const struct series *series, enum snapshot_span span, const void *totals,
		      void *part, size_t size)
{
	if (span == LAST_MINUTE)
		series_minute(series, totals, part, size);
	else if (span == LAST_SECOND && series->closed)
		series_second(series, 0, part, size);
	else
		memcpy(part, totals, size);
}

void monitor_periods(struct snapshot_period periods[SNAPSHOT_SPANS], const struct series *series,
		     const void *totals, size_t size)
{
	const struct monitor_totals *run = totals;
	struct monitor_totals part;
	for (enum snapshot_span span = 0; span < SNAPSHOT_SPANS; span++) {
		read_span(series, span, totals, &part, size);
		const struct snapshot_counts *counts = &part.counts;
		periods[span] = (struct snapshot_period){
			.counts = *counts,
			.rate = rate(counts),
			.busy = share(counts->busy_ns, counts->ns),
			.backpressured = share(counts->backpressured_ns, counts->ns),
			.holding_back = share(counts->full_ring_samples, counts->samples),
			.throttled = share(counts->throttled_ns, counts->ns),
			.paused = share(counts->paused_ns, counts->ns),
			.preempted = share(counts->preempted_ns, counts->ns),
			.cycles_per_tuple =
				ratio(counts->busy_ns * clock_cycles_per_ns(), counts->tuples, 10),
		};
		if (size == sizeof(part)) {
			periods[span].first = monitor_summarise(&part.first, run->first.max.value);
			periods[span].second =
				monitor_summarise(&part.second, run->second.max.value);
		}
	}
}

// The heat map counts latencies by half octaves: row r starts at 2^(r/2) ns.
static void add_latency(struct snapshot *snapshot, struct snapshot_second *second,
			const struct histogram *latency)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (latency->buckets[i].value == 0)
			continue;
		const unsigned row = 2 * log2(MAX(histogram_value(i), 1));
		if (second->latency.count == 0)
			second->latency_from = row;
		while (second->latency_from + second->latency.count <= row)
			SNAPSHOT_APPEND(snapshot, second->latency);
		second->latency.items[row - second->latency_from] += latency->buckets[i].value;
	}
}

static void add_history(struct snapshot *snapshot, void *list, const struct series *series,
			bool with_latency)
{
	// The history is shown even while it is empty.
	((member_list *)list)->items = arena_alloc(&snapshot->arena, 0);
	for (unsigned age = series_length(series); age-- > 0;) {
		struct monitor_totals totals;
		series_second(series, age, &totals, sizeof(totals));
		struct snapshot_second *second = snapshot_append(snapshot, list, sizeof(*second));
		second->rate = rate(&totals.counts);
		second->busy = share(totals.counts.busy_ns, totals.counts.ns);
		if (with_latency)
			add_latency(snapshot, second, &totals.second);
	}
}

static const char *copy(struct snapshot *snapshot, const char *text)
{
	return text ? snapshot_text(snapshot, "%s", text) : NULL;
}

static const char *task_name(struct snapshot *snapshot, const struct component *component,
			     unsigned index)
{
	return component ? snapshot_text(snapshot, "%s:%u", component->name, index) : NULL;
}

static void add_counter(struct snapshot *snapshot, void *list, const char *name, uint64_t amount)
{
	struct snapshot_counter *counter = snapshot_find(list, sizeof(*counter), name);
	if (counter == NULL) {
		counter = snapshot_append(snapshot, list, sizeof(*counter));
		counter->name = copy(snapshot, name);
	}
	counter->value += amount;
}

static void add_counters_and_notes(struct snapshot *snapshot, gale_task *task)
{
	struct snapshot_component *component = &snapshot->components.items[task->component->index];
	component->pending += gale_counter_get(&task->stats->pending);
	pthread_mutex_lock(&task->report_lock);
	for (const struct named_counter *counter = task->counters; counter;
	     counter = counter->next) {
		const gale_counter_spec *spec = &counter->spec;
		const uint64_t value = gale_counter_get(&counter->counter);
		struct snapshot_port *port = SNAPSHOT_FIND(snapshot->ports, spec->label);
		add_counter(snapshot, &component->counters, counter->full_name, value);
		if (spec->subject == GALE_OF_PACKETS)
			add_counter(snapshot, &snapshot->packets, spec->name, value);
		else if (spec->subject == GALE_OF_PORT && port)
			add_counter(snapshot, &port->counters, spec->name, value);
	}
	// A task whose note differs from the first task's shows it under NAME:INDEX.
	for (const struct note *note = task->notes; note && !task->replaced; note = note->next) {
		const struct snapshot_note *first = SNAPSHOT_FIND(component->notes, note->name);
		if (first && strcmp(first->text, note->text) == 0)
			continue;
		const char *name = first ? snapshot_text(snapshot, "%s:%u", note->name, task->index)
					 : copy(snapshot, note->name);
		*SNAPSHOT_APPEND(snapshot, component->notes) =
			(struct snapshot_note){ name, copy(snapshot, note->text) };
	}
	pthread_mutex_unlock(&task->report_lock);
}

static void add_lcore(struct snapshot *snapshot, const struct monitor *monitor, int index,
		      bool history)
{
	struct snapshot_lcore *lcore = SNAPSHOT_APPEND(snapshot, snapshot->lcores);
	lcore->place = (struct snapshot_place){ index, monitor->engine->lcores[index].cpu, -1 };
	struct monitor_totals totals;
	monitor_read_lcore(monitor, index, &totals);
	monitor_periods(lcore->period, &monitor->lcores[index].series, &totals, sizeof(totals));
	if (history)
		add_history(snapshot, &lcore->history, &monitor->lcores[index].series, true);
}

static void add_task(struct snapshot *snapshot, const struct monitor *monitor,
		     const gale_task *task)
{
	struct snapshot_task *item = SNAPSHOT_APPEND(snapshot, snapshot->tasks);
	item->name = task_name(snapshot, task->component, task->index);
	item->component = copy(snapshot, task->component->name);
	item->place = (struct snapshot_place){ -1, -1, -1 };
	item->ring_fill = monitor_ring_fill(task);
	struct monitor_totals totals;
	monitor_read_task(monitor, task->id, &totals);
	monitor_periods(item->period, &monitor->tasks[task->id].series, &totals, sizeof(totals));

	const struct lcore *running_on = task_lcore(task);
	if (running_on == NULL)
		return;
	struct snapshot_lcore *lcore =
		&snapshot->lcores.items[running_on - monitor->engine->lcores];
	const struct monitor_lcore *known = &monitor->lcores[lcore->place.lcore];
	item->place = lcore->place;
	*SNAPSHOT_APPEND(snapshot, lcore->tasks) = item->name;
	if (known->running == task->id && known->stuck_samples >= SAMPLES_PER_SECOND) {
		item->stuck_ns = known->stuck_samples * (GALE_SECOND / SAMPLES_PER_SECOND);
		// The engine counts a callback's time only when it returns.
		item->period[LAST_SECOND].busy = lcore->period[LAST_SECOND].busy = 1;
	}
}

static void sum_periods(struct snapshot_period *periods, const struct monitor_sum *sum)
{
	monitor_periods(periods, &sum->series, &sum->counts, sizeof(sum->counts));
}

// Adds the component, its tasks and the edges that lead to it.
static void add_component(struct snapshot *snapshot, const struct monitor *monitor,
			  const struct component *component)
{
	const bool is_acker = component == monitor->engine->graph->acker;
	struct snapshot_component *item = SNAPSHOT_APPEND(snapshot, snapshot->components);
	item->name = copy(snapshot, component->name);
	item->type = copy(snapshot, component->type->name);
	item->kind = is_acker ? "acker" : is_spout(component) ? "spout" : "bolt";
	item->parallelism = component->tasks.count;
	item->rebalanceable =
		!replace_obstacle(monitor->engine, component, component->tasks.count + 1);
	sum_periods(item->period, &monitor->sums[component->index]);

	for (uint32_t i = 0; i < component->tasks.count; i++)
		if (monitor->tasks[component->tasks.first + i].task)
			add_task(snapshot, monitor,
				 monitor->tasks[component->tasks.first + i].task);
	for (unsigned i = 0; !is_acker && i < component->input_count; i++) {
		const struct subscription *input = component->inputs[i];
		const struct monitor_sum *sum = &monitor->sums[monitor->first_edge + input->number];
		struct snapshot_edge *edge = SNAPSHOT_APPEND(snapshot, snapshot->edges);
		edge->from = copy(snapshot, input->source->name);
		edge->to = item->name;
		edge->stream = copy(snapshot, input->link.stream);
		edge->grouping = copy(snapshot, input->link.grouping);
		edge->overflow = input->drop ? "drop" : "wait";
		edge->ring_fill = sum->ring_fill;
		sum_periods(edge->period, sum);
	}
}

static void add_loss(struct snapshot *snapshot, const struct monitor_loss *loss)
{
	struct snapshot_own_loss *item =
		SNAPSHOT_APPEND(snapshot, snapshot->components.items[loss->component].losses);
	item->cause = copy(snapshot, loss->cause);
	item->unit = copy(snapshot, loss->unit);
	for (enum snapshot_span span = 0; span < SNAPSHOT_SPANS; span++)
		read_span(&loss->series, span, &loss->count, &item->counts[span],
			  sizeof(loss->count));
}

static void add_stall(struct snapshot *snapshot, const struct logged_stall *entry)
{
	static const char *const causes[] = {
		[STALL_COMPUTING] = "slow task",   [STALL_SLEEPING] = "task blocked",
		[STALL_PREEMPTED] = "core taken",  [STALL_PARKED] = "rebalance",
		[STALL_PAUSED] = "process paused",
	};
	*SNAPSHOT_APPEND(snapshot, snapshot->stalls) = (struct snapshot_stall){
		.time = copy(snapshot, gale_show(GALE_TIME, &entry->stall.at).text),
		.task = task_name(snapshot, entry->component, entry->index),
		.cause = causes[entry->stall.cause],
		.place = { -1, entry->cpu, -1 },
		.duration_ns = entry->stall.ns,
	};
}

static void add_machine(struct snapshot *snapshot, const struct machine *machine)
{
	struct utsname system;
	uname(&system);
	struct snapshot_machine *item = SNAPSHOT_APPEND(snapshot, snapshot->machines);
	item->host = snapshot->host = copy(snapshot, system.nodename);
	for (const struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++)
		*SNAPSHOT_APPEND(snapshot, item->cpus) =
			(struct snapshot_cpu){ cpu->id, cpu->core, cpu->cache, cpu->numa_node };
}

static const char *state_of(const struct monitor *monitor)
{
	const struct engine *engine = monitor->engine;
	if (monitor->ended_at)
		return atomic_load(&engine->failure) ? "failed" : "finished";
	if (atomic_load(&engine->stopping))
		return "draining";
	return atomic_load(&engine->active) ? "active" : "inactive";
}

static size_t heap_in_use(void)
{
	// jemalloc refreshes its statistics when "epoch" is written.
	uint64_t epoch = 1;
	size_t heap = 0, size = sizeof(heap);
	if (mallctl && mallctl("epoch", NULL, NULL, &epoch, sizeof(epoch)) == 0)
		mallctl("stats.allocated", &heap, &size, NULL, 0);
	return heap;
}

static struct snapshot_checkpoints read_checkpoints(const struct monitor *monitor)
{
	const struct checkpoints *checkpoints = monitor->worker->checkpoints;
	if (!checkpoints)
		return (struct snapshot_checkpoints){ 0 };
	const struct checkpoint_stats *stats = &checkpoints->stats;
	const int64_t since = (int64_t)gale_counter_get(&stats->taken_at) ?: monitor->started_at;
	return (struct snapshot_checkpoints){
		.interval_ns = checkpoints->interval,
		.taken = gale_counter_get(&stats->taken),
		.failed = gale_counter_get(&stats->failed),
		.bytes = gale_counter_get(&stats->bytes),
		.duration_ns = gale_counter_get(&stats->duration_ns),
		.age_ns = MAX((monitor->ended_at ?: gale_clock()) - since, 0),
	};
}

struct snapshot *monitor_snapshot(struct monitor *monitor, const char *name, bool history)
{
	struct engine *engine = monitor->engine;
	struct snapshot *snapshot = gale_alloc(1, sizeof(*snapshot));
	pthread_mutex_lock(&engine->shape_lock);
	monitor_update(monitor);
	const gale_time now = gale_now();
	*snapshot = (struct snapshot){
		.version = SNAPSHOT_VERSION,
		.state = state_of(monitor),
		.pid = getpid(),
		.checkpoints = read_checkpoints(monitor),
		.busy_poll = engine->graph->busy_poll,
		.auto_pin = monitor->worker->topology->settings.auto_pin,
		.uptime = (double)monitor->topology.counts.ns / GALE_SECOND,
		.seconds = fmax(monitor->last_tuple_at - monitor->first_tuple_at, 0) / GALE_SECOND,
		.memory = { atomic_load(&engine->reserved), atomic_load(&engine->buffers),
			    engine->graph->budget, heap_in_use() },
	};
	snapshot->name = copy(snapshot, name);
	snapshot->time = copy(snapshot, gale_show(GALE_TIME, &now).text);
	monitor_periods(snapshot->period, &monitor->series, &monitor->topology,
			sizeof(monitor->topology));
	if (history)
		add_history(snapshot, &snapshot->history, &monitor->series, false);
	for (const struct snapshot_member *term = snapshot_packet_members; term->name; term++)
		add_counter(snapshot, &snapshot->packets, term->name, 0);

	for (unsigned i = 0; i < engine->lcore_count; i++)
		add_lcore(snapshot, monitor, i, history);
	for (unsigned i = 0; i < engine->graph->component_count; i++)
		add_component(snapshot, monitor, engine->graph->components[i]);
	for (size_t i = 0; i < monitor->port_count; i++) {
		const struct monitor_port *known = &monitor->ports[i];
		struct snapshot_port *port = SNAPSHOT_APPEND(snapshot, snapshot->ports);
		port->name = copy(snapshot, known->name);
		port->place = (struct snapshot_place){ -1, -1, -1 };
		monitor_periods(port->period, &known->series, &known->totals,
				sizeof(known->totals));
	}
	for (uint32_t id = 1; id < engine->task_limit; id++)
		if (local_task(engine, id))
			add_counters_and_notes(snapshot, local_task(engine, id));
	for (unsigned i = 0; i < monitor->loss_count; i++)
		add_loss(snapshot, &monitor->losses[i]);
	for (unsigned i = 0; i < monitor->stalls.count; i++)
		add_stall(snapshot, &monitor->stalls.entries[i]);
	add_machine(snapshot, &monitor->worker->topology->machine);
	pthread_mutex_unlock(&engine->shape_lock);

	snapshot_analyse(snapshot);
	return snapshot;
}

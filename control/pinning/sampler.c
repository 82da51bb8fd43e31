// SPDX-License-Identifier: BSD-3-Clause
// Reads the engine's and the kernel's running totals, and subtracts those of the last reading.
#include "control/pinning/sampler.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/observe/bottleneck.h"
#include "dataplane/base/sysfs.h"

// The kernel's scheduler gives a thread that wants a CPU at least as much as one other that does.
#define FAIR_SHARE 0.5
#define MOST_TAKEN 0.95

static void make_arrays(struct live_sample *sample, unsigned task_limit, unsigned lcore_count,
			unsigned edge_count)
{
	sample->tasks = gale_alloc(sample->task_limit = task_limit, sizeof(*sample->tasks));
	sample->lcores = gale_alloc(sample->lcore_count = lcore_count, sizeof(*sample->lcores));
	sample->sent = gale_alloc((sample->edge_count = edge_count) + 1, sizeof(*sample->sent));
}

void live_sample_free(struct live_sample *sample)
{
	free(sample->tasks);
	free(sample->lcores);
	free(sample->sent);
	*sample = (struct live_sample){ 0 };
}

void live_sample_add(struct live_sample *total, const struct live_sample *part, double factor)
{
	if (!total->tasks)
		make_arrays(total, part->task_limit, part->lcore_count, part->edge_count);
	total->ns += factor * part->ns;
	total->paused_ns += factor * part->paused_ns;
	total->tuples += factor * part->tuples;
	total->lost += factor * part->lost;
	for (unsigned id = 0; id < MIN(total->task_limit, part->task_limit); id++) {
		total->tasks[id].busy_ns += factor * part->tasks[id].busy_ns;
		total->tasks[id].tuples += factor * part->tasks[id].tuples;
		total->tasks[id].batches += factor * part->tasks[id].batches;
		total->tasks[id].held_ns += factor * part->tasks[id].held_ns;
	}
	for (unsigned i = 0; i < total->lcore_count; i++) {
		total->lcores[i].busy_ns += factor * part->lcores[i].busy_ns;
		total->lcores[i].preempted_ns += factor * part->lcores[i].preempted_ns;
		total->lcores[i].running_ns += factor * part->lcores[i].running_ns;
		total->lcores[i].idle_ns += factor * part->lcores[i].idle_ns;
	}
	for (unsigned i = 0; i < MIN(total->edge_count, part->edge_count); i++)
		total->sent[i] += factor * part->sent[i];
}

// The fourth and fifth numbers of a CPU's line in /proc/stat are its idle time, without and with
// I/O outstanding. A CPU that has no line counts as having been idle all the time.
static void read_idle_times(const struct engine *engine, struct live_sample *totals)
{
	const double tick_ns = (double)GALE_SECOND / (double)sysconf(_SC_CLK_TCK);
	for (unsigned i = 0; i < engine->lcore_count; i++)
		totals->lcores[i].idle_ns = totals->ns;
	FILE *file = fopen("/proc/stat", "re");
	if (!file)
		return;
	char line[256];
	while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
		char *at = line + 3;
		const long cpu = *at == ' ' ? -1 : strtol(at, &at, 10);
		double ticks[5];
		for (size_t i = 0; i < GALE_COUNT(ticks); i++)
			ticks[i] = (double)strtoull(at, &at, 10);
		for (unsigned i = 0; i < engine->lcore_count; i++)
			if (engine->lcores[i].cpu == cpu)
				totals->lcores[i].idle_ns = (ticks[3] + ticks[4]) * tick_ns;
	}
	fclose(file);
}

// Returns p99.9 of what a histogram has gained since it was `last`, and brings that up to date.
static double advance_latency(struct histogram *last, const struct histogram *now)
{
	struct histogram gained = { 0 };
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		gained.buckets[i].value = now->buckets[i].value - last->buckets[i].value;
	*last = *now;
	return (double)monitor_summarise(&gained, now->max.value).p999;
}

static void read_tasks(const struct monitor *monitor, struct live_sample *totals)
{
	unsigned edge = 0;
	for (uint32_t id = 1; id < totals->task_limit; id++) {
		const gale_task *task = monitor->tasks[id].task;
		if (!task)
			continue;
		const struct task_stats *stats = task->stats;
		totals->tasks[id] = (struct live_task){
			(double)gale_counter_get(&stats->busy_ns),
			(double)gale_counter_get(is_spout(task->component) ? &stats->emitted
									   : &stats->executed),
			(double)gale_counter_get(&stats->batches),
		};
		if (is_spout(task->component))
			totals->tasks[id].held_ns =
				(double)(gale_counter_get(&stats->blocked_ns) +
					 gale_counter_get(&stats->throttled_ns));
		for (unsigned i = 0; i < task->output_count; i++) {
			totals->sent[edge++] = (double)gale_counter_get(&task->outputs[i]->sent);
			totals->lost += (double)gale_counter_get(&task->outputs[i]->shed);
		}
	}
}

// p999_ns is that of the time since the last reading.
static struct live_sample read_totals(struct live_sampler *sampler)
{
	struct monitor *monitor = sampler->monitor;
	const struct engine *engine = monitor->engine;
	monitor_update(monitor);
	const struct snapshot_counts *counts = &monitor->topology.counts;
	struct live_sample totals = { (double)counts->ns, (double)counts->paused_ns,
				      (double)counts->tuples, (double)counts->packets.dropped };
	unsigned edge_count = 0;
	for (uint32_t id = 1; id < engine->task_limit; id++)
		edge_count += monitor->tasks[id].task ? monitor->tasks[id].task->output_count : 0;
	make_arrays(&totals, engine->task_limit, engine->lcore_count, edge_count);
	read_tasks(monitor, &totals);

	if (!sampler->latencies)
		sampler->latencies = gale_alloc(engine->lcore_count + 1, sizeof(struct histogram));
	totals.p999_ns =
		advance_latency(&sampler->latencies[engine->lcore_count], &monitor->topology.first);
	for (unsigned i = 0; i < engine->lcore_count; i++) {
		struct monitor_totals lcore;
		monitor_read_lcore(monitor, i, &lcore);
		const int tid = (int)gale_counter_get(&engine->lcores[i].tid);
		totals.lcores[i] = (struct live_lcore){
			(double)lcore.counts.busy_ns, (double)lcore.counts.preempted_ns,
			(double)strtoull(sysfs_read("/proc/self/task/%d/schedstat", tid).text, NULL,
					 10)
		};
		totals.p999_ns = fmax(totals.p999_ns,
				      advance_latency(&sampler->latencies[i], &lcore.second));
	}
	read_idle_times(engine, &totals);
	return totals;
}

void live_sampler_restart(struct live_sampler *sampler)
{
	live_sample_free(&sampler->totals);
	sampler->totals = read_totals(sampler);
}

struct live_sample live_sampler_take(struct live_sampler *sampler)
{
	struct live_sample before = sampler->totals;
	sampler->totals = read_totals(sampler);
	struct live_sample sample = { .p999_ns = sampler->totals.p999_ns };
	live_sample_add(&sample, &sampler->totals, 1);
	live_sample_add(&sample, &before, -1);
	live_sample_free(&before);
	return sample;
}

void live_sampler_free(struct live_sampler *sampler)
{
	live_sample_free(&sampler->totals);
	free(sampler->latencies);
}

double live_sample_load(const struct live_sample *sample, unsigned lcore)
{
	const struct live_lcore *times = &sample->lcores[lcore];
	return lcore_load(times->busy_ns / sample->ns, times->preempted_ns / sample->ns);
}

// An lcore that sleeps is never preempted, so only the CPU's idle time shows a program on it.
double live_sample_taken(const struct live_sample *sample, unsigned lcore)
{
	const struct live_lcore *times = &sample->lcores[lcore];
	const double others = 1 - (times->idle_ns + times->running_ns) / sample->ns;
	return fmin(fmax(fmin(others, FAIR_SHARE), times->preempted_ns / sample->ns), MOST_TAKEN);
}

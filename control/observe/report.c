// SPDX-License-Identifier: BSD-3-Clause
// Assembles a worker's statistics.
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "control/observe/describe.h"
#include "control/observe/fields.h"
#include "control/observe/stats.h"

// jemalloc's. A program built with a sanitizer has none.
__attribute__((weak, visibility("default"))) int
mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static json_t *task_name(const struct component *component, unsigned index)
{
	return component ? json_sprintf("%s:%u", component->name, index) : json_null();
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

static json_t *report_memory(const struct engine *engine)
{
	uint64_t epoch = 1;
	size_t heap = 0, size = sizeof(heap);
	if (mallctl && mallctl("epoch", NULL, NULL, &epoch, sizeof(epoch)) == 0)
		mallctl("stats.allocated", &heap, &size, NULL, 0);
	return json_pack("{sI sI sI}", "state", (json_int_t)atomic_load(&engine->reserved),
			 "budget", (json_int_t)engine->graph->budget, "heap", (json_int_t)heap);
}

// Where the tasks of a component disagree, the later ones' notes go by NAME:INDEX.
static void add_note(json_t *notes, const gale_task *task, const struct note *report)
{
	json_t *text = lenient_string(report->text);
	const json_t *first = member(notes, report->name);
	char *key = first && !json_equal(first, text)
			    ? gale_sprintf("%s:%u", report->name, task->index)
			    : gale_strdup(report->name);
	json_object_set_new(notes, key, text);
	free(key);
}

static void add_reports(json_t *component, gale_task *task)
{
	pthread_mutex_lock(&task->report_lock);
	for (const struct named_counter *named = task->counters; named; named = named->next) {
		const gale_counter_spec *spec = &named->spec;
		char *key =
			spec->subject == GALE_OF_PORT
				? gale_sprintf("port.%s.%s", spec->label, spec->name)
				: gale_sprintf("%s%s",
					       spec->subject == GALE_OF_PACKETS ? "packets." : "",
					       spec->name);
		counter_add(member(component, "counters"), key, gale_counter_get(&named->counter));
		free(key);
	}
	for (const struct note *note = task->notes; note && !task->replaced; note = note->next)
		add_note(member(component, "notes"), task, note);
	pthread_mutex_unlock(&task->report_lock);
	counter_add(component, "pending", gale_counter_get(&task->stats->pending));
}

static json_t *report_components(const struct monitor *monitor, const struct survey *survey)
{
	const struct engine *engine = monitor->engine;
	json_t *components = json_object();
	for (unsigned i = 0; i < engine->graph->component_count; i++) {
		const struct component *component = engine->graph->components[i];
		const char *kind = is_spout(component) ? "spout" : "bolt";
		json_t *item =
			json_pack("{ss? ss si si s{} s{}}", "type", component->type->name, "kind",
				  component == engine->graph->acker ? "acker" : kind, "parallelism",
				  component->tasks.count, "pending", 0, "counters", "notes");
		describe_component(item, &monitor->components[i], &survey->components[i]);
		json_object_set_new(components, component->name, item);
	}
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		gale_task *task = local_task(engine, id);
		if (task)
			add_reports(member(components, task->component->name), task);
	}
	return components;
}

static json_t *report_lcores(const struct monitor *monitor, const struct survey *survey,
			     bool history)
{
	json_t *lcores = json_array();
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++) {
		const struct lcore *lcore = &monitor->engine->lcores[i];
		json_t *item = json_pack("{si si s[]}", "lcore", i, "cpu", lcore->cpu, "tasks");
		struct lcore_reading reading;
		survey_lcore(survey, lcore, &reading);
		describe_lcore(item, &monitor->lcores[i].series, &reading, history);
		json_array_append_new(lcores, item);
	}
	return lcores;
}

// Also enters the task under its lcore, unless it is between two.
static json_t *report_task(const struct monitor *monitor, const struct survey *survey,
			   const gale_task *task, json_t *lcores)
{
	const struct lcore *lcore = task_lcore(task);
	json_t *home = lcore ? json_array_get(lcores, lcore - monitor->engine->lcores) : NULL;
	json_t *item =
		json_pack("{so ss sO? sO? sf sI}", "name", task_name(task->component, task->index),
			  "component", task->component->name, "lcore", member(home, "lcore"), "cpu",
			  member(home, "cpu"), "ring_fill", task_ring_fill(task), "stuck_ns",
			  (json_int_t)monitor_stuck_ns(monitor, task));
	struct task_reading reading;
	survey_task(survey, task, &reading);
	describe_task(item, &monitor->tasks[task->id].series, &reading);
	json_array_append(member(home, "tasks"), member(item, "name"));
	// The engine books a callback only when it returns.
	if (integer_at(item, "stuck_ns")) {
		json_real_set(member(member(item, "last_second"), "busy"), 1);
		json_real_set(member(member(home, "last_second"), "busy"), 1);
	}
	return item;
}

static json_t *report_tasks(const struct monitor *monitor, const struct survey *survey,
			    json_t *lcores)
{
	const struct graph *graph = monitor->engine->graph;
	json_t *tasks = json_array();
	for (unsigned i = 0; i < graph->component_count; i++) {
		const gale_task_range range = graph->components[i]->tasks;
		for (uint32_t id = range.first; id < range.first + range.count; id++) {
			const gale_task *task = local_task(monitor->engine, id);
			if (task)
				json_array_append_new(tasks,
						      report_task(monitor, survey, task, lcores));
		}
	}
	return tasks;
}

static json_t *report_edges(const struct monitor *monitor, const struct survey *survey)
{
	const struct graph *graph = monitor->engine->graph;
	json_t *edges = json_array();
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *target = graph->components[i];
		for (unsigned n = 0; target != graph->acker && n < target->input_count; n++) {
			const struct subscription *input = target->inputs[n];
			json_t *item = json_pack("{ss ss ss ss sf}", "from", input->source->name,
						 "to", target->name, "stream", input->link.stream,
						 "grouping", input->link.grouping, "ring_fill",
						 survey->edge_fills[input->number]);
			describe_edge(item, &monitor->edges[input->number],
				      &survey->edges[input->number]);
			json_array_append_new(edges, item);
		}
	}
	return edges;
}

static json_t *report_ports(struct monitor *monitor, const struct survey *survey)
{
	json_t *ports = json_array(), *counters;
	const char *name;
	json_object_foreach(survey->ports, name, counters) {
		json_t *item = json_pack("{ss}", "name", name);
		const struct port_reading reading = survey_port(survey, name);
		json_object_update_missing(item, counters);
		describe_port(item, monitor_port_series(monitor, name), &reading);
		json_array_append_new(ports, item);
	}
	return ports;
}

static json_t *report_stalls(const struct monitor *monitor)
{
	static const char *const causes[] = {
		[STALL_COMPUTING] = "slow task",
		[STALL_SLEEPING] = "task blocked",
		[STALL_PREEMPTED] = "core taken",
	};
	json_t *stalls = json_array();
	for (unsigned i = 0; i < monitor->stalls.count; i++) {
		const struct logged_stall *entry = &monitor->stalls.entries[i];
		const struct stall *stall = &entry->stall;
		json_array_append_new(stalls, json_pack("{ss si so sI ss}", "time",
							gale_show(GALE_TIME, &stall->at).text,
							"cpu", entry->cpu, "task",
							task_name(entry->component, entry->index),
							"duration_ns", (json_int_t)stall->ns,
							"cause", causes[stall->cause]));
	}
	return stalls;
}

static json_t *report_cpus(const struct machine *machine)
{
	json_t *cpus = json_array();
	for (const struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++)
		json_array_append_new(cpus,
				      json_pack("{si si si si}", "cpu", cpu->id, "core", cpu->core,
						"cache", cpu->cache, "node", cpu->numa_node));
	return cpus;
}

static json_t *identity(const struct monitor *monitor, const struct survey *survey,
			const char *name)
{
	return json_pack("{so ss si sf}", "name", lenient_string(name), "state", state_of(monitor),
			 "pid", getpid(), "uptime", (double)survey->topology.ns / GALE_SECOND);
}

json_t *monitor_summary(struct monitor *monitor, const char *name)
{
	pthread_mutex_lock(&monitor->engine->shape_lock);
	monitor_catch_up(monitor);
	struct survey *survey = survey_new(monitor);
	json_t *summary = identity(monitor, survey, name), *figures = json_object();
	json_t *cpus = json_array();
	describe_topology(figures, &monitor->series, &survey->topology, false);
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++)
		json_array_append_new(cpus, json_integer(monitor->engine->lcores[i].cpu));
	json_object_set_new(summary, "cpus", cpus);
	json_object_set(summary, "rate", member(member(figures, "last_second"), "rate"));
	json_decref(figures);
	survey_free(survey);
	pthread_mutex_unlock(&monitor->engine->shape_lock);
	return summary;
}

json_t *monitor_report(struct monitor *monitor, const char *name, bool history)
{
	pthread_mutex_lock(&monitor->engine->shape_lock);
	monitor_catch_up(monitor);
	struct survey *survey = survey_new(monitor);
	const gale_time now = gale_now();
	struct utsname system;
	uname(&system);

	json_t *stats = json_pack("{si}", "version", STATS_VERSION);
	json_object_update_new(stats, identity(monitor, survey, name));
	json_object_set_new(stats, "host", lenient_string(system.nodename));
	json_object_set_new(stats, "time", json_string(gale_show(GALE_TIME, &now).text));
	json_object_set_new(
		stats, "seconds",
		json_real((double)MAX(survey->last_at - survey->first_at, 0) / GALE_SECOND));
	json_object_set_new(stats, "bottleneck", json_null()); // its place: people read this
	describe_topology(stats, &monitor->series, &survey->topology, history);
	json_object_update_missing(member(stats, "packets"), survey->packets);

	json_t *lcores = report_lcores(monitor, survey, history);
	json_object_set_new(stats, "memory", report_memory(monitor->engine));
	json_object_set_new(stats, "components", report_components(monitor, survey));
	json_object_set_new(stats, "lcores", lcores);
	json_object_set_new(stats, "tasks", report_tasks(monitor, survey, lcores));
	json_object_set_new(stats, "edges", report_edges(monitor, survey));
	json_object_set_new(stats, "ports", report_ports(monitor, survey));
	json_object_set_new(stats, "stalls", report_stalls(monitor));
	json_object_set_new(stats, "machines",
			    json_pack("[{sO so}]", "host", member(stats, "host"), "cpus",
				      report_cpus(&monitor->worker->topology->machine)));
	survey_free(survey);
	pthread_mutex_unlock(&monitor->engine->shape_lock);

	stats_rank_stalls(stats);
	stats_name_bottleneck(stats);
	return stats;
}

// SPDX-License-Identifier: BSD-3-Clause
// Each metric is a row that names the member of the statistics it comes from.
#include "control/observe/metrics.h"

#include <gale/option.h>
#include <gale/value.h>

#include "control/observe/fields.h"

// A part of the statistics. Its items are the elements of an array or the members of an object.
struct section {
	const char *key; // NULL for the topology itself
	const char *name_label; // takes an item's name
	const char *const *labels; // members of an item, where it has them
};

static const struct section topology = { NULL, NULL, GALE_CHOICES(NULL) };
static const struct section components = { "components", "component", GALE_CHOICES(NULL) };
static const struct section tasks = { "tasks", "task", GALE_CHOICES("component") };
static const struct section lcores = { "lcores", NULL, GALE_CHOICES("worker", "lcore", "cpu") };
static const struct section edges = { "edges", NULL, GALE_CHOICES("from", "to", "stream") };
static const struct section ports = { "ports", "port", GALE_CHOICES("worker") };

enum shape { COUNTER, GAUGE, SUMMARY, UNTYPED };
static const char *const shape_names[] = { "counter", "gauge", "summary", "untyped" };

static const struct metric {
	const char *name;
	enum shape shape;
	const struct section *section;
	const char *key; // one that ends in _ns is given in seconds
	const char *label; // if the member is an object of numbers, this takes their names
} metrics[] = {
	{ "uptime_seconds", GAUGE, &topology, "uptime" },
	{ "packets_total", COUNTER, &topology, "packets", "term" },
	{ "arrival_to_sink_seconds", SUMMARY, &topology, "arrival_to_sink_ns" },
	{ "complete_seconds", SUMMARY, &topology, "complete_ns" },
	{ "component_executed_total", COUNTER, &components, "executed" },
	{ "component_emitted_total", COUNTER, &components, "emitted" },
	{ "component_acked_total", COUNTER, &components, "acked" },
	{ "component_failed_total", COUNTER, &components, "failed" },
	{ "component_value", UNTYPED, &components, "counters", "name" },
	{ "task_cpu", GAUGE, &tasks, "cpu" },
	{ "task_executed_total", COUNTER, &tasks, "executed" },
	{ "task_emitted_total", COUNTER, &tasks, "emitted" },
	{ "task_busy_seconds_total", COUNTER, &tasks, "busy_ns" },
	{ "task_backpressured_seconds_total", COUNTER, &tasks, "backpressured_ns" },
	{ "task_stalls_total", COUNTER, &tasks, "stalls" },
	{ "task_stuck_seconds", GAUGE, &tasks, "stuck_ns" },
	{ "task_ring_fill_ratio", GAUGE, &tasks, "ring_fill" },
	{ "task_queue_wait_seconds", SUMMARY, &tasks, "queue_wait_ns" },
	{ "task_service_seconds", SUMMARY, &tasks, "service_ns" },
	{ "lcore_busy_seconds_total", COUNTER, &lcores, "busy_ns" },
	{ "lcore_preempted_seconds_total", COUNTER, &lcores, "preempted_ns" },
	{ "lcore_involuntary_switches_total", COUNTER, &lcores, "involuntary_switches" },
	{ "lcore_tuples_total", COUNTER, &lcores, "tuples" },
	{ "lcore_batch_size", SUMMARY, &lcores, "batch_size" },
	{ "lcore_latency_seconds", SUMMARY, &lcores, "latency_ns" },
	{ "edge_tuples_total", COUNTER, &edges, "tuples" },
	{ "edge_shed_total", COUNTER, &edges, "shed" },
	{ "port_received_total", COUNTER, &ports, "received" },
	{ "port_dropped_total", COUNTER, &ports, "dropped" },
};

// What is being written: one metric, of one item.
struct writer {
	gale_buffer *out;
	const struct metric *metric;
	gale_buffer labels;
};

static void add_label(gale_buffer *out, const char *separator, const char *name, const char *text)
{
	gale_buffer_printf(out, "%s%s=\"", separator, name);
	gale_format_prometheus(out, text, strlen(text));
	gale_buffer_add_char(out, '"');
}

static void write_sample(struct writer *writer, const char *suffix, const char *label,
			 const char *label_value, const json_t *value)
{
	gale_buffer *out = writer->out;
	gale_buffer_printf(out, "gale_%s%s{%s", writer->metric->name, suffix,
			   gale_buffer_string(&writer->labels));
	if (label)
		add_label(out, ",", label, label_value);
	bool nanoseconds = strstr(writer->metric->key, "_ns") && strcmp(suffix, "_count") != 0;
	if (value == NULL)
		gale_buffer_add_string(out, "} NaN\n");
	else if (nanoseconds)
		gale_buffer_printf(out, "} %.9f\n", json_number_value(value) / GALE_SECOND);
	else if (json_is_integer(value))
		gale_buffer_printf(out, "} %lld\n", json_integer_value(value));
	else
		gale_buffer_printf(out, "} %.12g\n", json_number_value(value));
}

// As is usual for a summary, the quantiles are recent and the totals are those of the whole run.
static void write_summary(struct writer *writer, const json_t *run, const json_t *minute)
{
	static const char *const quantiles[][2] = {
		{ "p50", "0.5" }, { "p99", "0.99" }, { "p999", "0.999" }, { "max", "1" }
	};
	for (size_t i = 0; i < GALE_COUNT(quantiles); i++)
		write_sample(writer, "", "quantile", quantiles[i][1],
			     integer_at(minute, "count") ? member(minute, quantiles[i][0]) : NULL);
	write_sample(writer, "_sum", NULL, NULL, member(run, "sum"));
	write_sample(writer, "_count", NULL, NULL, member(run, "count"));
}

static void write_item(struct writer *writer, const json_t *stats, const char *name,
		       const json_t *item)
{
	const struct metric *metric = writer->metric;
	json_t *value = member(item, metric->key), *part;
	if (value == NULL)
		return;

	writer->labels.size = 0;
	add_label(&writer->labels, "", "topology", text_at(stats, "name"));
	if (metric->section->name_label)
		add_label(&writer->labels, ",", metric->section->name_label, name);
	for (const char *const *label = metric->section->labels; *label; label++) {
		if (json_is_integer(member(item, *label)))
			gale_buffer_printf(&writer->labels, ",%s=\"%lld\"", *label,
					   integer_at(item, *label));
		else if (member(item, *label))
			add_label(&writer->labels, ",", *label, text_at(item, *label));
	}

	const char *key;
	if (metric->shape == SUMMARY)
		write_summary(writer, value, member(member(item, "last_minute"), metric->key));
	else if (metric->label == NULL)
		write_sample(writer, "", NULL, NULL, value);
	else
		json_object_foreach(value, key, part)
			write_sample(writer, "", metric->label, key, part);
}

static void write_section(struct writer *writer, const json_t *stats)
{
	const char *key = writer->metric->section->key, *name;
	if (key == NULL) {
		write_item(writer, stats, "", stats);
		return;
	}
	json_t *items = member(stats, key), *item;
	size_t i;
	json_array_foreach(items, i, item)
		write_item(writer, stats, text_at(item, "name"), item);
	json_object_foreach(items, name, item)
		write_item(writer, stats, name, item);
}

void metrics_write(gale_buffer *out, const json_t *topologies)
{
	struct writer writer = { .out = out };
	for (size_t m = 0; m < GALE_COUNT(metrics); m++) {
		const struct metric *metric = writer.metric = &metrics[m];
		const char *section = metric->section->key;
		gale_buffer_printf(out, "# HELP gale_%s %s%s%s in Gale's docs/metrics.md\n",
				   metric->name, section ? section : "", section ? "." : "",
				   metric->key);
		gale_buffer_printf(out, "# TYPE gale_%s %s\n", metric->name,
				   shape_names[metric->shape]);
		json_t *stats;
		size_t i;
		json_array_foreach(topologies, i, stats)
			write_section(&writer, stats);
	}
	gale_buffer_free(&writer.labels);
}

// SPDX-License-Identifier: BSD-3-Clause
// Printing statistics, and merging those of several workers.
#include "control/observe/stats.h"

#include <stdlib.h>

#include <gale/memory.h>

#include "control/observe/fields.h"

char *stats_dump(const json_t *stats)
{
	char *text = json_dumps(stats, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	char *line = gale_sprintf("%s\n", text);
	free(text);
	return line;
}

static int longer_first(const void *left, const void *right)
{
	long long a = integer_at(*(json_t *const *)left, "duration_ns");
	long long b = integer_at(*(json_t *const *)right, "duration_ns");
	return (a < b) - (a > b);
}

void stats_rank_stalls(json_t *stats)
{
	json_t *stalls = member(stats, "stalls"), *ranked = json_array();
	size_t count = json_array_size(stalls);
	json_t **order = gale_alloc(count + 1, sizeof(json_t *));
	for (size_t i = 0; i < count; i++)
		order[i] = json_array_get(stalls, i);
	qsort(order, count, sizeof(json_t *), longer_first);
	for (size_t i = 0; i < count; i++)
		json_array_append(ranked, order[i]);
	free(order);
	json_object_set_new(stats, "stalls", ranked);
}

static bool is_among(const char *key, const char *const *keys, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(key, keys[i]) == 0)
			return true;
	return false;
}

// Numbers add up, except for these, of which the greatest stands. Quantiles cannot be merged, so
// the worst worker's are an upper bound.
static const char *const greatest[] = { "version", "uptime", "seconds", "parallelism", "ring_fill",
					"p50",     "p99",    "p999",    "max" };

static void add_object(json_t *total, json_t *part, bool all_add)
{
	const char *key;
	json_t *value;
	json_object_foreach(part, key, value) {
		json_t *sum = member(total, key);
		if (sum == NULL) {
			json_object_set_new(total, key, json_deep_copy(value));
		} else if (json_is_object(value)) {
			add_object(sum, value, !all_add && strcmp(key, "counters") == 0);
		} else if (!all_add && is_among(key, greatest, GALE_COUNT(greatest))) {
			if (json_number_value(value) > json_number_value(sum))
				json_object_set_new(total, key, json_copy(value));
		} else if (json_is_integer(value)) {
			json_int_t wrapped;
			__builtin_add_overflow(json_integer_value(sum), json_integer_value(value),
					       &wrapped);
			json_integer_set(sum, wrapped);
		} else if (json_is_real(value)) {
			json_real_set(sum, json_real_value(sum) + json_real_value(value));
		}
	}
	if (!all_add && integer_at(total, "count"))
		json_real_set(member(total, "mean"),
			      number_at(total, "sum") / number_at(total, "count"));
}

static void add_figures(json_t *total, json_t *part)
{
	add_object(total, part, false);
}

static bool agree(const json_t *left, const json_t *right, const char *key)
{
	return text_is(left, key, text_at(right, key));
}

static bool same_edge(const json_t *left, const json_t *right)
{
	return agree(left, right, "from") && agree(left, right, "to") &&
	       agree(left, right, "stream");
}

static bool same_machine(const json_t *left, const json_t *right)
{
	return agree(left, right, "host");
}

static bool same_cpu(const json_t *left, const json_t *right)
{
	return integer_at(left, "cpu") == integer_at(right, "cpu");
}

// An element that has no match is appended; one that has goes to `add`, if there is one.
static void add_matching(json_t *totals, const json_t *parts,
			 bool (*same)(const json_t *, const json_t *),
			 void (*add)(json_t *total, json_t *part))
{
	json_t *part;
	size_t i;
	json_array_foreach(parts, i, part) {
		size_t at = 0;
		while (at < json_array_size(totals) && !same(json_array_get(totals, at), part))
			at++;
		if (at == json_array_size(totals))
			json_array_append(totals, part);
		else if (add)
			add(json_array_get(totals, at), part);
	}
}

// A worker sees only the CPUs that it may use.
static void add_machine(json_t *total, json_t *part)
{
	add_matching(member(total, "cpus"), member(part, "cpus"), same_cpu, NULL);
}

// The seconds are lined up by the newest.
static void add_history(json_t *totals, const json_t *parts)
{
	size_t count = json_array_size(parts);
	for (size_t back = 1; back <= count; back++) {
		json_t *part = json_array_get(parts, count - back);
		if (back > json_array_size(totals))
			json_array_insert(totals, 0, part);
		else
			add_figures(json_array_get(totals, json_array_size(totals) - back), part);
	}
}

static const char *const placed[] = { "lcores", "tasks", "ports", "stalls" };

static void mark_items(json_t *worker, size_t position)
{
	if (member(worker, "worker") == NULL)
		json_object_set_new(worker, "worker", json_integer((json_int_t)position));
	json_t *item;
	size_t i;
	for (size_t k = 0; k < GALE_COUNT(placed); k++) {
		json_array_foreach(member(worker, placed[k]), i, item) {
			json_object_set(item, "worker", member(worker, "worker"));
			json_object_set(item, "host", member(worker, "host"));
		}
	}
	json_object_set(json_array_get(member(worker, "machines"), 0), "host",
			member(worker, "host"));
	json_object_del(worker, "worker");
	json_object_del(worker, "host");
	json_object_del(worker, "pid");
}

json_t *stats_merge(const json_t *workers)
{
	json_t *total = json_pack("{s{} s[] s[] s[] s[] s[] s[]}", "components", "lcores", "tasks",
				  "edges", "ports", "stalls", "machines");
	for (size_t i = 0; i < json_array_size(workers); i++) {
		json_t *part = json_deep_copy(json_array_get(workers, i));
		mark_items(part, i);
		for (size_t k = 0; k < GALE_COUNT(placed); k++)
			json_array_extend(member(total, placed[k]), member(part, placed[k]));
		add_matching(member(total, "edges"), member(part, "edges"), same_edge, add_figures);
		add_matching(member(total, "machines"), member(part, "machines"), same_machine,
			     add_machine);
		add_history(member(total, "history"), member(part, "history"));
		add_figures(total, part);
		json_decref(part);
	}
	stats_rank_stalls(total);
	stats_name_bottleneck(total);
	return total;
}

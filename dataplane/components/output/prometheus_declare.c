// SPDX-License-Identifier: BSD-3-Clause
// Checks the names and fields of the metrics.
#include <gale/columns.h>

#include "../stores.h"
#include "prometheus.h"

#define NAME_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define COUNTER_SUFFIX "_total"
// This is twice Prometheus's default scrape interval.
#define FINAL_LINGER (120 * GALE_SECOND)

static bool check_name(gale_node *node, const char *option, const char *name)
{
	if (strspn(name, NAME_START) && !name[strspn(name, NAME_START "0123456789")] &&
	    strncmp(name, "__", 2) != 0)
		return true;
	return gale_refuse(node, option,
			   "Prometheus cannot take the name \"%s\": use letters, digits and _, and "
			   "begin with a letter",
			   name);
}

// As with marks, Gale's own label gives way to a user's of the same name.
static bool use_labels(gale_node *node, struct prometheus_options *options)
{
	const gale_list labels = options->labels;
	options->meaning = gale_node_sprintf(node, "series by %s", store_list_fields(node, labels));
	options->overflow_labels = "overflow=\"true\"";
	for (size_t i = 0; i < labels.count; i++) {
		if (!check_name(node, "labels", labels.items[i]))
			return false;
		if (strcmp(labels.items[i], "overflow") == 0)
			options->overflow_labels = "_overflow=\"true\"";
	}
	return gale_use_only_columns(node, "labels", labels);
}

static bool add_metric(gale_node *node, struct prometheus_options *options, const char *key,
		       const char *field_name, bool counter)
{
	const char *option = gale_node_sprintf(node, "%s.%s", counter ? "counters" : "gauges", key);
	const char *suffix = strrchr(key, '_');
	struct prometheus_metric metric = { .name = key, .field = field_name, .counter = counter };
	if (!check_name(node, option, key))
		return false;
	if (counter && (!suffix || strcmp(suffix, COUNTER_SUFFIX) != 0))
		metric.name = gale_node_sprintf(node, "%s" COUNTER_SUFFIX, key);
	for (size_t i = 0; i < options->metric_count; i++)
		if (strcmp(options->metrics[i].name, metric.name) == 0)
			return gale_refuse(node, option, "two metrics are named %s", metric.name);

	if (counter && strcmp(field_name, "count") == 0 &&
	    !gale_schema_find(gale_offered(node, 0), "count")) {
		metric.field = NULL;
	} else {
		const gale_field *field = gale_use(node, option, field_name);
		if (!field)
			return false;
		if (field->kind > (counter ? GALE_BOOL : GALE_TIME))
			return gale_refuse(node, option, "\"%s\" is %s; expected a number",
					   field_name, gale_kind_name(field->kind));
	}
	metric.help = metric.field ? gale_node_sprintf(node, "%s %s.",
						       counter ? "Sum of" : "Latest", metric.field)
				   : "Rows counted.";
	for (size_t i = 0; i < options->help.count; i++)
		if (strcmp(options->help.keys[i], key) == 0)
			metric.help = options->help.items[i];
	options->metrics[options->metric_count++] = metric;
	return true;
}

static bool has_key(gale_list map, const char *key)
{
	for (size_t i = 0; i < map.count; i++)
		if (strcmp(map.keys[i], key) == 0)
			return true;
	return false;
}

bool prometheus_declare(gale_node *node, void *untyped)
{
	struct prometheus_options *options = untyped;
	const gale_list counters = options->counters, gauges = options->gauges;
	const char *fault = gale_parse_address(options->listen, 0, &options->address);
	if (fault)
		return gale_refuse(node, "listen", "\"%s\": %s", options->listen, fault);
	if (!counters.count && !gauges.count)
		return gale_refuse(node, NULL, "it needs counters or gauges");
	if (gale_declare_parallelism(node, 1) != 1)
		return gale_refuse(node, "parallelism",
				   "it listens on one port, so it is one task");
	for (size_t i = 0; i < options->help.count; i++)
		if (!has_key(counters, options->help.keys[i]) &&
		    !has_key(gauges, options->help.keys[i]))
			return gale_refuse(node, "help", "\"%s\" is no counter or gauge",
					   options->help.keys[i]);
	options->awaits_scrape = !gale_option_given(node, "linger") && !gale_offered_live(node);
	if (options->awaits_scrape)
		options->linger = FINAL_LINGER;
	// A gauge shows the latest value, so it needs its rows in order or with their times.
	if (!gauges.count || gale_offered_order(node))
		gale_declare_traits(node, GALE_UNORDERED);
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	if (time && gauges.count) {
		gale_use(node, NULL, time->name);
		gale_use_role(node, GALE_ROLE_BEHIND);
	}
	options->in_order = !gale_offered_order(node);

	options->metrics = gale_node_alloc(node, counters.count + gauges.count,
					   sizeof(struct prometheus_metric));
	for (size_t i = 0; i < counters.count; i++)
		if (!add_metric(node, options, counters.keys[i], counters.items[i], true))
			return false;
	for (size_t i = 0; i < gauges.count; i++)
		if (!add_metric(node, options, gauges.keys[i], gauges.items[i], false))
			return false;
	return use_labels(node, options);
}

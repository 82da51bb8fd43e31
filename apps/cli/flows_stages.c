// SPDX-License-Identifier: BSD-3-Clause
// Turns the options that `gale flows` and `gale connections` share into components.
#include <gale/gale.h>

#include "apps/cli/flows.h"
#include "apps/cli/flows_lookup.h"

gale_node *flows_add_branch(const struct flows_chain *chain, const char *name, const char *type)
{
	gale_node *node = gale_add_named(chain->topology, name, type);
	for (size_t i = 0; i < chain->end_count; i++)
		gale_subscribe(node, &chain->ends[i]);
	return node;
}

gale_node *flows_add_stage(struct flows_chain *chain, const char *name, const char *type)
{
	gale_node *node = flows_add_branch(chain, name, type);
	chain->ends[0] = (gale_source){ gale_node_sprintf(chain->spout, "%s", name) };
	chain->end_count = 1;
	return node;
}

void flows_add_write(const struct flows_chain *chain)
{
	if (cli_flag(chain->call, "write"))
		gale_set(flows_add_branch(chain, "write", "pcap"), "file",
			 cli_value(chain->call, "write"));
}

// Each row goes on twice, with each of its ends as `host` and the other as `peer`.
static void add_hosts(struct flows_chain *chain)
{
	static const char *const names[] = { "src_as_host", "dst_as_host" };
	static const char *const fields[] = { "src", "dst" };
	for (size_t i = 0; i < 2; i++) {
		gale_node *end = flows_add_branch(chain, names[i], "project");
		gale_set_entry(end, "compute", "host", fields[i]);
		gale_set_entry(end, "compute", "peer", fields[1 - i]);
	}
	chain->ends[0] = (gale_source){ names[0] };
	chain->ends[1] = (gale_source){ names[1] };
	chain->end_count = 2;
}

static bool mentions_host(const char *expression)
{
	return flows_mentions(expression, "host") || flows_mentions(expression, "peer");
}

static bool counts_by_host(const struct flows_chain *chain)
{
	bool found = false;
	for (size_t i = 0; i < chain->key_count; i++)
		found |= mentions_host(chain->keys[i].expression ?: chain->keys[i].field);
	return found && !chain->has_host;
}

static bool selects_by_host(const cli_call *call)
{
	const gale_list lookups = cli_values(call, "lookup");
	bool found = mentions_host(cli_value(call, "where") ?: "");
	for (size_t i = 0; i < lookups.count; i++)
		found |= strncmp(lookups.items[i], "host=", strlen("host=")) == 0 ||
			 strncmp(lookups.items[i], "peer=", strlen("peer=")) == 0;
	return found;
}

bool flows_add_selection(struct flows_chain *chain, bool writes)
{
	const cli_call *call = chain->call;
	// The rows are doubled as late as possible.
	const bool by_host = counts_by_host(chain), early = by_host && selects_by_host(call);
	chain->counts_both_ends = by_host && !mentions_host(cli_value(call, "where") ?: "");
	if (!by_host && !chain->has_host && mentions_host(cli_value(call, "where") ?: ""))
		return !cli_usage_error(call,
					"in --where, host and peer need --by host; for either "
					"end of a packet, write 'src == X or dst == X'");
	if (early && writes && cli_flag(call, "write") && cli_flag(call, "where"))
		return !cli_usage_error(call, "--write would hold a packet once for each host; use "
					      "src and dst in --where and --lookup, or --filter");
	if (early && writes)
		flows_add_write(chain);
	if (early)
		add_hosts(chain);
	if (!flows_add_lookups(chain))
		return false;
	if (cli_flag(call, "where")) {
		gale_set(flows_add_stage(chain, "where", "filter"), "where",
			 cli_value(call, "where"));
		chain->rows_from = "where";
	}
	if (!early && writes)
		flows_add_write(chain);
	if (!early && by_host)
		add_hosts(chain);
	return true;
}

void flows_add_aggregate(struct flows_chain *chain, const char *name)
{
	gale_node *project = NULL;
	for (size_t i = 0; i < chain->key_count; i++) {
		const struct flows_key *key = &chain->keys[i];
		if (key->expression == NULL)
			continue;
		project = project ?: flows_add_stage(chain, "expressions", "project");
		gale_set_entry(project, "compute", key->field, key->expression);
	}
	chain->aggregate = flows_add_stage(chain, name, "aggregate");
	chain->rows_from = name;
	for (size_t i = 0; i < chain->key_count; i++)
		gale_set(chain->aggregate, "by", chain->keys[i].field);
	if (chain->window)
		gale_set(chain->aggregate, "window", chain->window);
}

static void append_result(struct flows_chain *chain, const char *name, const char *function)
{
	gale_set_entry(chain->aggregate, "compute", name, function);
	GALE_APPEND(chain->results, chain->result_count, name);
}

void flows_add_result(struct flows_chain *chain, const char *name, const char *function)
{
	for (size_t i = 0; i < chain->computed_count; i++)
		if (strcmp(chain->computed[i].name, name) == 0)
			return;
	if (!flows_find_key(chain, name))
		append_result(chain, name, function);
}

// Two times to the nanosecond would make a table wider than a terminal.
void flows_add_times(struct flows_chain *chain, const char *first, const char *last)
{
	const char *sort = cli_value(chain->call, "sort") ?: "";
	const bool wanted = !flows_prints_table(chain->call) || cli_flag(chain->call, "ipfix") ||
			    (cli_flag(chain->call, "bits") && !chain->window);
	if (wanted || strcmp(sort, "first") == 0)
		flows_add_result(chain, "first", first);
	if (wanted || strcmp(sort, "last") == 0)
		flows_add_result(chain, "last", last);
}

void flows_add_computed(struct flows_chain *chain)
{
	for (size_t i = 0; i < chain->computed_count; i++)
		append_result(chain, chain->computed[i].name, chain->computed[i].value);
	if (strcmp(cli_value(chain->call, "sort") ?: "", "flows") == 0)
		flows_add_result(chain, "flows", "exact_distinct(src, dst, proto, sport, dport)");
}

// Gives each prefix the name of its field, and keeps the order of the columns. A collector needs
// the address rather than its text.
static void add_labels(struct flows_chain *chain)
{
	bool needed = false, hides_window = flows_find_key(chain, "window");
	for (size_t i = 0; i < chain->key_count; i++)
		needed |= chain->keys[i].label != NULL;
	if (!needed)
		return;
	for (size_t i = 0; i < chain->result_count; i++)
		hides_window |= strcmp(chain->results[i], "window") == 0;
	gale_node *project = flows_add_stage(chain, "prefixes", "project");
	if (chain->window)
		gale_set(project, "keep", hides_window ? "_window" : "window");
	for (size_t i = 0; i < chain->key_count; i++) {
		const struct flows_key *key = &chain->keys[i];
		gale_set(project, "keep", key->column);
		if (key->label)
			gale_set_entry(project, "compute", key->column,
				       cli_flag(chain->call, "ipfix")
					       ? gale_node_sprintf(chain->spout, "`%s`", key->field)
					       : key->label);
	}
	for (size_t i = 0; i < chain->result_count; i++)
		gale_set(project, "keep", chain->results[i]);
	if (!chain->window && cli_flag(chain->call, "ipfix"))
		gale_set(project, "keep", "reason");
}

static void style_table(const struct flows_chain *chain, gale_node *print, const char *sort)
{
	const cli_call *call = chain->call;
	gale_set(print, "format", "table");
	if (cli_flag(call, "share"))
		gale_set(print, "share", sort);
	// A host's share is that of the traffic in which it takes part, as in `gale summary`. A
	// group of hosts can hold both ends, and would then have more than all of it.
	const struct flows_key *host = flows_find_key(chain, "host");
	if (cli_flag(call, "share") && chain->counts_both_ends && host && !host->expression)
		gale_set(print, "counted", "2");
	if (cli_flag(call, "bits"))
		gale_set(print, "bits", "bytes");
	if (cli_flag(call, "bits") && !(chain->window && chain->aggregate)) {
		gale_set(print, "between", "first");
		gale_set(print, "between", "last");
	}
	if (cli_flag(call, "time-zone"))
		gale_set(print, "time_zone", cli_value(call, "time-zone"));
	if (cli_flag(call, "numeric"))
		gale_set(print, "numeric", "true");
}

gale_node *flows_add_output(struct flows_chain *chain, const char *sort)
{
	const cli_call *call = chain->call;
	const bool table = flows_prints_table(call), by_window = chain->window && !chain->aggregate;
	// A table ranks its rows itself, within the windows that they have. For shares it must see
	// them all.
	const bool shares = table && cli_flag(call, "share") && !by_window;
	const bool ranked = (cli_flag(call, "top") && !shares) ||
			    (cli_flag(call, "sort") && (!table || by_window));
	sort = cli_value(call, "sort") ?: sort;
	if (ranked) {
		const struct flows_key *key = flows_find_key(chain, sort);
		gale_node *top = flows_add_stage(chain, "top", "top");
		gale_set(top, "by", key ? key->field : sort);
		gale_set(top, "n", cli_value(call, "top") ?: "0");
		if (by_window) {
			gale_set(top, "window", chain->window);
			gale_set(top, "start", "window");
		}
	}
	add_labels(chain);
	if (cli_flag(call, "ipfix") && !cli_flag(call, "format"))
		return NULL;
	gale_node *print = flows_add_branch(chain, "out", "print");
	if (table && flows_has_table_option(call))
		style_table(chain, print, sort);
	else if (cli_flag(call, "format"))
		gale_set(print, "format", cli_value(call, "format"));
	if (!ranked && (cli_flag(call, "sort") || shares))
		gale_set(print, "sort", sort);
	if (!ranked && cli_flag(call, "top"))
		gale_set(print, "rows", cli_value(call, "top"));
	return print;
}

gale_node *flows_add_export(const struct flows_chain *chain)
{
	gale_node *export = flows_add_branch(chain, "export", "ipfix");
	gale_set(export, "collector", cli_value(chain->call, "ipfix"));
	return export;
}

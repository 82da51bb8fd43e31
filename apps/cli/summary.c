// SPDX-License-Identifier: BSD-3-Clause
// gale summary: one page about a capture. It builds the components of summary_stages.c, and a
// `summary` sink that prints their results.
#include <sys/param.h>

#include <gale/gale.h>

#include "apps/cli/flows.h"
#include "apps/cli/summary_stages.h"
#include "control/topology/topology.h"

enum { DEFAULT_TOP = 5, MOST_TOP = 1000, LEAST_ROWS = 8 };

static const cli_option options[] = {
	{ "top", "N",
	  "how many hosts, services, conversations and names to show; 5, or as many of those as "
	  "fit the screen, unless given" },
	{ "format", NULL, "a page on a terminal and one JSON object elsewhere, unless given",
	  GALE_CHOICES("table", "json") },
	{ "time-zone", "ZONE",
	  "on the page, show times in this zone, such as local or Asia/Tokyo" },
	FLOWS_PRINT_TOPOLOGY_OPTION,
	{ 0 },
};

// A setting is OPTION=VALUE or OPTION.KEY=VALUE.
static void apply(gale_node *node, const char *setting)
{
	const int name = (int)strcspn(setting, ".="), both = (int)strcspn(setting, "=");
	gale_set_entry(
		node, gale_node_sprintf(node, "%.*s", name, setting),
		name < both ? gale_node_sprintf(node, "%.*s", both - name - 1, setting + name + 1)
			    : NULL,
		setting + both + 1);
}

// A filter chooses among IP packets, so with one the other frames are left out.
static bool is_beyond_filter(const char *stream)
{
	return strcmp(stream, "non_ip") == 0 || strcmp(stream, "malformed") == 0;
}

// A stage reads those of its sources that exist.
static gale_node *add_stage(struct flows_chain *chain, const struct summary_stage *stage)
{
	gale_node *node = gale_add_named(chain->topology, stage->name, stage->type);
	for (size_t i = 0; i < GALE_COUNT(stage->from) && stage->from[i]; i++)
		if (topology_find(chain->topology, stage->from[i]))
			GALE_FROM(node, stage->from[i]);
	for (const char *const *stream = stage->streams; *stream; stream++)
		if (!cli_flag(chain->call, "filter") || !is_beyond_filter(*stream))
			GALE_FROM(node, FLOWS_SPOUT, .stream = *stream);
	for (size_t i = 0; i < GALE_COUNT(stage->settings) && stage->settings[i]; i++)
		apply(node, stage->settings[i]);
	return node;
}

static void add_stages(struct flows_chain *chain, const struct summary_stage *stage,
		       gale_node *page, int64_t top)
{
	for (; stage->name; stage++) {
		if (stage->not_ip && cli_flag(chain->call, "filter"))
			continue;
		gale_node *node = add_stage(chain, stage);
		if (stage->shown == SUMMARY_TOP)
			gale_set(node, "n", gale_node_sprintf(node, "%d", (int)top));
		if (stage->shown || stage->section)
			GALE_FROM(page, stage->name);
		if (stage->section)
			gale_set_entry(page, "facts", stage->name, stage->section);
	}
}

static bool build(struct flows_chain *chain, int64_t top)
{
	const cli_call *call = chain->call;
	gale_node *page = gale_add_named(chain->topology, "out", "summary");
	if (cli_input_is_flows(call))
		add_stages(chain, summary_of_flows, page, top);
	else
		add_stages(chain, summary_of_packets, page, top);
	add_stages(chain, summary_of_talks, page, top);
	if (!cli_input_is_flows(call))
		add_stages(chain, summary_of_connections, page, top);
	if (cli_input_is_live(call))
		add_stages(chain, summary_of_live_input, page, top);
	for (const struct summary_words *words = summary_words; words->field; words++)
		gale_set_entry(page, "say", words->field, words->text);
	gale_set(page, "rows", gale_node_sprintf(page, "%d", (int)MAX(top, LEAST_ROWS)));
	if (cli_flag(call, "top"))
		gale_set(page, "fit", "false");
	if (cli_flag(call, "time-zone"))
		gale_set(page, "time_zone", cli_value(call, "time-zone"));
	if (cli_flag(call, "format") || cli_flag(call, "time-zone"))
		gale_set(page, "format", cli_value(call, "format") ?: "table");
	return true;
}

static int summary(const cli_call *call)
{
	int64_t top = DEFAULT_TOP;
	if (!cli_integer(call, "top", 1, MOST_TOP, &top))
		return CLI_USAGE;
	struct flows_chain chain;
	const bool built = flows_begin(&chain, call) && build(&chain, top);
	return flows_finish(&chain, built, NULL);
}

CLI_VERB(
	summary, .section = CLI_RUN, .summary = "what is in this traffic, on one page",
	.arguments = CLI_FLOW_INPUT_USAGE, .max_arguments = CLI_ANY,
	.description =
		"Reads its input once, and prints its span, its rates over time, its protocols and "
		"packet sizes, the top hosts, services, conversations and names, the health of "
		"TCP, "
		"and what is odd about it. Ports are read until --duration or Ctrl-C.",
	.options = CLI_OPTIONS(cli_input_options, options, cli_collect_options, flows_input_options,
			       cli_run_options),
	.examples = CLI_EXAMPLES(
		{ "summary monday.pcap", "What is this capture?" },
		{ "summary -i eth1 --duration 10s", "Ten seconds of a port." },
		{ "summary monday.pcap --filter 'host 10.1.2.3'", "The same for one host." },
		{ "summary monday.pcap --format json | jq .odd", "Is the capture sound?" }),
	.run = summary);

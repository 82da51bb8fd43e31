// SPDX-License-Identifier: BSD-3-Clause
// The options that `gale flows` and `gale connections` share, and the topology's first and last
// steps.
#include <stdio.h>
#include <unistd.h>

#include <gale/gale.h>

#include "apps/cli/flows.h"
#include "apps/cli/flows_lookup.h"
#include "control/topology/yaml/write.h"

const cli_option flows_input_options[] = {
	{ "inner", NULL, "count the packets inside tunnels" },
	{ "vxlan-port", "PORT",
	  "with --inner: a UDP port that carries VXLAN, besides 4789 and 8472", .repeats = true },
	{ "dedupe", NULL, "count a packet once, however many copies a mirror port made of it" },
	{ "dedupe-window", "DURATION", "the most time between a packet and its copy; 10ms" },
	{ "from", "TIME", "leave out packets before this time, such as 2024-05-01T12:00:00Z" },
	{ "to", "TIME", "leave out packets from this time on" },
	{ "lateness", "DURATION",
	  "how long a window waits for packets that are out of order, or for flow records" },
	{ "rate", "PACKETS_PER_SECOND", "play the captures at this pace" },
	{ 0 },
};

const cli_option flows_query_options[] = {
	{ "by", "KEY,...",
	  "count by these: a field, host for both ends, a prefix such as src/24 or src/24/48, or "
	  "NAME=EXPRESSION; none for totals" },
	{ "where", "EXPRESSION", "count only what this holds for, such as 'dst in 10.0.0.0/8'" },
	{ "compute", "NAME=FUNCTION", "add a column, such as peers='distinct(dst)'",
	  .repeats = true },
	{ "lookup", "FIELD=FILE",
	  "add the columns of a table or a MaxMind database as the fields FIELD_COLUMN",
	  .repeats = true },
	{ "lookup-option", "FIELD.OPTION=VALUE",
	  "set an option of that field's lookup, such as src.repeats=first or src.types.asn=u32",
	  .repeats = true },
	{ "every", "DURATION", "count in windows of packet time, such as 10s" },
	{ "top", "N", "only the N largest rows, of each window" },
	{ "sort", "FIELD", "the column to rank by, or flows for their number; bytes unless given" },
	{ "share", NULL, "in a table, show each row's share of the column that ranks it" },
	{ "bits", NULL,
	  "in a table, show bits a second: over the window, or else from a row's first packet to "
	  "its last" },
	{ "time-zone", "ZONE", "in a table, show times in this zone, such as local or Asia/Tokyo" },
	{ "numeric", NULL, "in a table, show protocols, TCP flags and EtherTypes as numbers" },
	{ "ipfix", "HOST:PORT", "export the rows to a collector instead of printing them" },
	{ "write", "CAPTURE", "also write the packets that are counted to this file" },
	FLOWS_PRINT_TOPOLOGY_OPTION,
	{ 0 },
};

const char *flows_spout_type(const cli_call *call)
{
	return cli_input_is_flows(call) ? "collector" : "packets";
}

static gale_node *add_spout(const cli_call *call, gale_topology *topology)
{
	static const struct {
		const char *given, *option;
	} options[] = {
		{ "from", "from" },
		{ "to", "to" },
		{ "lateness", "lateness" },
		{ "rate", "rate" },
		{ "vxlan-port", "vxlan_ports" },
		{ "dedupe-window", "dedupe_window" },
	};
	gale_node *spout = gale_add_named(topology, FLOWS_SPOUT, flows_spout_type(call));
	GALE_AUTO_FREE load_argument *input = cli_input(call, 0);
	for (const load_argument *setting = input; setting->name; setting++)
		gale_set(spout, setting->name, setting->value);
	for (size_t i = 0; i < GALE_COUNT(options); i++) {
		const gale_list values = cli_values(call, options[i].given);
		for (size_t j = 0; j < values.count; j++)
			gale_set(spout, options[i].option, values.items[j]);
	}
	if (cli_flag(call, "inner"))
		gale_set(spout, "inner", "true");
	if (cli_flag(call, "dedupe"))
		gale_set(spout, "dedupe", "true");
	return spout;
}

bool flows_has_table_option(const cli_call *call)
{
	return cli_flag(call, "share") || cli_flag(call, "bits") || cli_flag(call, "time-zone") ||
	       cli_flag(call, "numeric");
}

bool flows_prints_table(const cli_call *call)
{
	const char *format = cli_value(call, "format");
	if (format)
		return strcmp(format, "table") == 0;
	if (flows_has_table_option(call))
		return true;
	return isatty(STDOUT_FILENO) && !cli_flag(call, "ipfix") &&
	       !cli_flag(call, "print-topology");
}

// The components would refuse these too, but their messages would not name the command's options.
static bool check_usage(const cli_call *call)
{
	int64_t number, every = 1;
	if (!cli_input_check(call))
		return false;
	if (cli_flag(call, "ipfix") && !cli_flag(call, "every") &&
	    (cli_flag(call, "top") || cli_flag(call, "sort")))
		return !cli_usage_error(call, "with --ipfix, --top and --sort need --every");
	if (cli_flag(call, "ipfix") && flows_has_table_option(call) &&
	    (cli_flag(call, "share") || !cli_flag(call, "format")))
		return !cli_usage_error(
			call, "with --ipfix, a table needs --format table, and has no --share");
	if (strcmp(cli_value(call, "write") ?: "", "-") == 0)
		return !cli_usage_error(call, "--write needs a file, since the rows go to stdout");
	if (!cli_integer(call, "top", 1, UINT32_MAX, &number) ||
	    !cli_duration(call, "every", &every))
		return false;
	return every > 0 || !cli_usage_error(call, "--every must be longer than 0");
}

bool flows_begin(struct flows_chain *chain, const cli_call *call)
{
	*chain = (struct flows_chain){
		.call = call,
		.ends = { { FLOWS_SPOUT } },
		.end_count = 1,
		.window = cli_value(call, "every"),
	};
	if (!check_usage(call))
		return false;
	chain->topology = gale_topology_new(cli_value(call, "name") ?: call->verb->name);
	cli_configure(call, chain->topology);
	chain->spout = add_spout(call, chain->topology);
	return flows_read_computed(chain);
}

static int print_topology(const cli_call *call, gale_topology *topology)
{
	if (gale_check(topology) && topology_write_yaml(topology, stdout))
		return CLI_OK;
	cli_fail(call, "%s", gale_error(topology));
	return CLI_USAGE;
}

gale_topology *flows_take_topology(struct flows_chain *chain)
{
	free(chain->keys);
	free(chain->computed);
	free(chain->results);
	return chain->topology;
}

int flows_finish(struct flows_chain *chain, bool built, const char *noun)
{
	const cli_call *call = chain->call;
	gale_topology *topology = flows_take_topology(chain);
	int status = CLI_USAGE;
	if (built && flows_check_lookups(call, topology)) {
		if (!cli_flag(call, "print-topology"))
			return flows_run(
				topology,
				noun && (flows_prints_table(call) || isatty(STDERR_FILENO)),
				chain->rows_from, noun);
		status = print_topology(call, topology);
	}
	gale_topology_free(topology);
	return status;
}

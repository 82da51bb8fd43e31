// SPDX-License-Identifier: BSD-3-Clause
// gale connections: prints two-way connections or one of their logs, or counts those rows by a key.
#include <gale/gale.h>

#include "apps/cli/flows.h"

#define TRACKER "connections"
#define LIVE_WINDOW "10s"

static const cli_option options[] = {
	{ "log", NULL, "which rows; connections unless given",
	  GALE_CHOICES("connections", "dns", "tls", "http") },
	{ 0 },
};

static const struct connections_log {
	const char *name, *noun, *sort;
	const char *table[13]; // the columns that fit a terminal
} logs[] = {
	{ "connections",
	  "connection",
	  "bytes",
	  { "src", "dst", "proto", "sport", "dport", "state", "packets", "bytes", "rtt",
	    "retransmits", "service", "name" } },
	{ "dns",
	  "lookup",
	  "delay",
	  { "time", "src", "dst", "type", "code", "delay", "question", "answers" } },
	{ "tls",
	  "handshake",
	  "delay",
	  { "time", "src", "dst", "proto", "dport", "version", "delay", "ja4", "name" } },
	{ "http",
	  "request",
	  "delay",
	  { "time", "src", "dst", "method", "status", "delay", "host", "path" } },
};

static const struct connections_log *log_of(const cli_call *call)
{
	const struct connections_log *log = logs;
	while (strcmp(log->name, cli_value(call, "log") ?: TRACKER) != 0)
		log++;
	return log;
}

static bool counts_rows(const cli_call *call)
{
	return cli_flag(call, "by") || cli_flag(call, "compute");
}

static bool is_ranked(const cli_call *call)
{
	return cli_flag(call, "top") || cli_flag(call, "sort");
}

static bool check_usage(const cli_call *call)
{
	if (!counts_rows(call) && strcmp(cli_value(call, "sort") ?: "", "flows") == 0)
		return !cli_usage_error(call, "--sort flows ranks the keys of --by; give that too");
	if (cli_flag(call, "ipfix") && (counts_rows(call) || log_of(call) != logs))
		return !cli_usage_error(call,
					"--ipfix exports each connection, so it cannot be given "
					"with --by, --compute or another --log");
	if (cli_flag(call, "write") && cli_flag(call, "where"))
		return !cli_usage_error(call,
					"--write saves packets before --where can judge their "
					"connection; choose them with --filter");
	return true;
}

static void add_counts(struct flows_chain *chain, bool of_connections)
{
	// In windows a long connection has several rows, and is counted in the first.
	if (of_connections && chain->window)
		gale_set_entry(flows_add_stage(chain, "first_rows", "project"), "compute",
			       "is_first_row", "not continued");
	flows_add_aggregate(chain, "totals");
	if (of_connections) {
		flows_add_result(chain, "connections",
				 chain->window ? "sum(is_first_row)" : "count");
		flows_add_result(chain, "packets", "sum(packets)");
		flows_add_result(chain, "bytes", "sum(bytes)");
		flows_add_times(chain, "min(first)", "max(last)");
	} else {
		flows_add_result(chain, "count", "count");
		flows_add_times(chain, "min(time)", "max(time)");
	}
	flows_add_computed(chain);
}

static void choose_columns(const struct flows_chain *chain, gale_node *print)
{
	const cli_call *call = chain->call;
	const struct connections_log *log = log_of(call);
	const char *sort = cli_value(call, "sort");
	if (!is_ranked(call) && !chain->window && !cli_input_is_live(call))
		gale_set(print, "sort", log->sort);
	// Whoever adds a table's columns wants to see them, and their names are not known yet.
	if (cli_flag(call, "lookup"))
		return;
	if (chain->window && is_ranked(call))
		gale_set(print, "fields", "window");
	for (const char *const *column = log->table; *column; column++) {
		gale_set(print, "fields", *column);
		sort = sort && strcmp(sort, *column) == 0 ? NULL : sort;
	}
	if (sort)
		gale_set(print, "fields", sort);
}

// An ICMP connection has its type as `sport`. Its `dport` is the code only for the error messages,
// since the others have the type of their reply there.
static void add_export(struct flows_chain *chain)
{
	gale_node *icmp = flows_add_stage(chain, "icmp", "project");
	gale_set_entry(icmp, "compute", "icmp_type", "if(proto in [icmp, icmp6], sport, 0)");
	gale_set_entry(
		icmp, "compute", "icmp_code",
		"if(proto == icmp and sport in [3, 5, 11, 12] or proto == icmp6 and sport < 128, "
		"dport, 0)");
	gale_set(flows_add_export(chain), "biflow", "true");
}

static bool build(struct flows_chain *chain)
{
	const cli_call *call = chain->call;
	const struct connections_log *log = log_of(call);
	const bool of_connections = log == logs, counts = counts_rows(call);
	if (!chain->window && cli_input_is_live(call) && (counts || is_ranked(call)))
		chain->window = LIVE_WINDOW;

	flows_add_write(chain);
	gale_node *tracker = flows_add_stage(chain, TRACKER, "connections");
	if (of_connections && chain->window)
		gale_set(tracker, "interim", chain->window);
	chain->ends[0].stream = of_connections ? NULL : log->name;
	chain->rows_from = TRACKER;
	chain->has_host = strcmp(log->name, "http") == 0;
	if (!flows_read_keys(chain, cli_value(call, "by") ?: "none") ||
	    !flows_add_selection(chain, false))
		return false;
	if (counts)
		add_counts(chain, of_connections);
	gale_node *print = flows_add_output(chain, counts && !of_connections ? "count" : log->sort);
	if (print && !counts && flows_prints_table(call))
		choose_columns(chain, print);
	if (cli_flag(call, "ipfix"))
		add_export(chain);
	return true;
}

static int connections(const cli_call *call)
{
	if (!check_usage(call))
		return CLI_USAGE;
	struct flows_chain chain;
	const bool built = flows_begin(&chain, call) && build(&chain);
	const bool other_rows = counts_rows(call) ||
				(log_of(call) == logs && (chain.window || cli_input_is_live(call)));
	return flows_finish(&chain, built, other_rows ? "row" : log_of(call)->noun);
}

CLI_VERB(connections, .section = CLI_RUN,
	 .summary = "who talked to whom, by what name, and how well", .arguments = CLI_INPUT_USAGE,
	 .max_arguments = CLI_ANY,
	 .description =
		 "Prints a row for each two-way connection, with its packets and bytes each way, "
		 "its TCP state, round trip and retransmissions, and the name that it was for. "
		 "--log prints DNS lookups, TLS and QUIC handshakes or HTTP requests instead. "
		 "--where chooses among the rows, and --by and --compute count them. "
		 "Ports are counted and ranked in windows of " LIVE_WINDOW
		 ", unless --every is given.",
	 .options = CLI_OPTIONS(options, FLOWS_OPTIONS),
	 .examples = CLI_EXAMPLES(
		 { "connections monday.pcap", "The largest connections." },
		 { "connections monday.pcap --by name --top 10",
		   "The names with the most traffic." },
		 { "connections monday.pcap --by dst,dport --compute slow='quantile(rtt, 0.99)' "
		   "--sort slow",
		   "The servers that are slowest to reach." },
		 { "connections -i eth1 --log dns --where 'code != \"NOERROR\"'",
		   "Failed and unanswered lookups, as they happen." },
		 { "connections monday.pcap --log tls --by ja4", "The kinds of TLS client." },
		 { "connections -i eth1 --ipfix 127.0.0.1:4739", "Export biflows." }),
	 .run = connections);

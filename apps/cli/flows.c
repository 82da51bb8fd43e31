// SPDX-License-Identifier: BSD-3-Clause
// gale flows: builds packets -> aggregate -> top -> print (or ipfix) from its options.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <gale/gale.h>

#include "apps/cli/cli.h"
#include "apps/cli/flows.h"
#include "apps/cli/flows_lookup.h"
#include "control/topology/yaml/write.h"
#include "dataplane/graph/registry.h"

static const cli_option options[] = {
	{ "interface", "PORT",
	  "receive from an interface (the host keeps its traffic), a PCI address or a "
	  "DPDK device string; xdp:INTERFACE uses AF_XDP, which takes the traffic from the host",
	  .letter = 'i', .repeats = true },
	{ "by", "FIELD,...",
	  "count by these fields, not src,dst,proto,sport,dport; none for totals" },
	{ "filter", "BPF", "count only what this tcpdump expression matches" },
	{ "lookup", "FIELD=FILE",
	  "add the columns of a table or a MaxMind database as the fields FIELD_COLUMN",
	  .repeats = true },
	{ "lookup-option", "FIELD.OPTION=VALUE",
	  "set an option of that field's lookup, such as src.repeats=first or src.types.asn=u32",
	  .repeats = true },
	{ "inner", NULL, "count the packets inside tunnels" },
	{ "vxlan-port", "PORT",
	  "with --inner: a UDP port that carries VXLAN, besides 4789 and 8472", .repeats = true },
	{ "dedupe", NULL, "count a packet once, however many copies a mirror port made of it" },
	{ "dedupe-window", "DURATION", "the most time between a packet and its copy; 10ms" },
	{ "from", "TIME", "leave out packets before this time, such as 2024-05-01T12:00:00Z" },
	{ "to", "TIME", "leave out packets from this time on" },
	{ "every", "DURATION", "count in windows of packet time, such as 10s; 1s with -i" },
	{ "lateness", "DURATION", "how long a window waits for packets that are out of order" },
	{ "top", "N", "only the N largest flows, of each window" },
	{ "sort", NULL, "what to rank by; bytes unless given", GALE_CHOICES("bytes", "packets") },
	{ "format", NULL, "a table on a terminal and JSON lines elsewhere, unless given",
	  GALE_CHOICES("table", "json", "csv") },
	{ "ipfix", "HOST:PORT", "export the flows to a collector instead of printing them" },
	{ "loop", "N", "load the captures into memory and play them N times" },
	{ "rate", "PACKETS_PER_SECOND", "play the captures at this pace" },
	{ "print-topology", NULL, "print the topology as a file for `gale run`, and stop" },
	{ 0 },
};

static void pass_on(const cli_call *call, gale_node *node, const char *option)
{
	if (cli_value(call, option))
		gale_set(node, option, cli_value(call, option));
}

static void add_spout(const cli_call *call, gale_topology *topology)
{
	static const char *const same[] = { "filter", "from", "to", "lateness", "loop", "rate" };
	gale_node *spout = gale_add_named(topology, FLOWS_SPOUT, "packets");
	const gale_list ports = cli_values(call, "interface");
	for (size_t i = 0; i < call->arguments.count; i++)
		gale_set(spout, "input", call->arguments.items[i]);
	for (size_t i = 0; i < ports.count; i++)
		gale_set(spout, "ports", ports.items[i]);
	for (size_t i = 0; i < GALE_COUNT(same); i++)
		pass_on(call, spout, same[i]);
	if (cli_flag(call, "inner"))
		gale_set(spout, "inner", "true");
	const gale_list vxlan_ports = cli_values(call, "vxlan-port");
	for (size_t i = 0; i < vxlan_ports.count; i++)
		gale_set(spout, "vxlan_ports", vxlan_ports.items[i]);
	if (cli_flag(call, "dedupe"))
		gale_set(spout, "dedupe", "true");
	if (cli_flag(call, "dedupe-window"))
		gale_set(spout, "dedupe_window", cli_value(call, "dedupe-window"));
}

static bool is_key_field(const cli_call *call, const char *name)
{
	const gale_schema *packet = &registry_type("packets")->output;
	gale_speller speller = { name };
	for (size_t i = 0; i < packet->count; i++) {
		if (strcmp(packet->fields[i].name, name) == 0)
			return strcmp(name, "bytes") != 0 ||
			       !cli_fail(call, "--by: bytes is a result; try wire_bytes");
		gale_speller_offer(&speller, packet->fields[i].name);
	}
	// The aggregate checks the name once the tables have been read.
	if (cli_flag(call, "lookup"))
		return true;
	cli_fail(call, "--by: packets have no field \"%s\"%s", name,
		 speller.hint[0] ? speller.hint : "; `gale components packets` lists them");
	return false;
}

static bool set_key(const cli_call *call, gale_node *counter)
{
	const char *by = cli_value(call, "by") ?: "src,dst,proto,sport,dport";
	if (strcmp(by, "none") == 0)
		return true;
	char *list = gale_strdup(by), *rest = list;
	bool ok = true;
	for (char *name; ok && (name = strsep(&rest, ","));) {
		name += strspn(name, " ");
		if ((ok = is_key_field(call, name)))
			gale_set(counter, "by", name);
	}
	free(list);
	return ok;
}

// A collector reads an ICMP record that has no type as an echo reply.
static void add_icmp_key(const cli_call *call, gale_node *counter)
{
	const char *by = cli_value(call, "by") ?: "proto";
	if (!cli_flag(call, "ipfix") || !strstr(by, "proto"))
		return;
	if (!strstr(by, "icmp_type"))
		gale_set(counter, "by", "icmp_type");
	if (!strstr(by, "icmp_code"))
		gale_set(counter, "by", "icmp_code");
}

// The length of a window; NULL for none.
static const char *window_of(const cli_call *call)
{
	bool live = cli_flag(call, "interface") && !cli_flag(call, "ipfix");
	return cli_value(call, "every") ?: live ? "1s" : NULL;
}

static bool prints_table(const cli_call *call)
{
	const char *format = cli_value(call, "format");
	if (format)
		return strcmp(format, "table") == 0;
	return isatty(STDOUT_FILENO) && !cli_flag(call, "ipfix") &&
	       !cli_flag(call, "print-topology");
}

static bool add_counter(const cli_call *call, gale_topology *topology, const char *source)
{
	gale_node *counter = gale_add_named(topology, FLOWS_COUNTER, "aggregate");
	GALE_FROM(counter, source);
	if (!set_key(call, counter))
		return false;
	add_icmp_key(call, counter);
	if (window_of(call)) {
		gale_set(counter, "window", window_of(call));
	} else if (cli_flag(call, "ipfix")) {
		gale_set(counter, "idle", "30s");
		gale_set(counter, "max_age", "300s");
	}
	gale_set_entry(counter, "compute", "packets", "count");
	gale_set_entry(counter, "compute", "bytes", "sum(bytes)");
	// Two times to the nanosecond would make a table wider than a terminal.
	if (!prints_table(call) || cli_flag(call, "ipfix")) {
		gale_set_entry(counter, "compute", "first", "min(time)");
		gale_set_entry(counter, "compute", "last", "max(time)");
	}
	if (cli_flag(call, "ipfix") && !strstr(cli_value(call, "by") ?: "", "tcp_flags"))
		gale_set_entry(counter, "compute", "tcp_flags", "or(tcp_flags)");
	return true;
}

static void add_sinks(const cli_call *call, gale_topology *topology)
{
	// A table ranks its rows itself.
	bool ranked = cli_flag(call, "top") || (cli_flag(call, "sort") && !prints_table(call));
	const char *source = ranked ? "top" : FLOWS_COUNTER;
	if (ranked) {
		gale_node *top = gale_add_named(topology, source, "top");
		GALE_FROM(top, FLOWS_COUNTER);
		gale_set(top, "by", cli_value(call, "sort") ?: "bytes");
		gale_set(top, "n", cli_value(call, "top") ?: "0");
	}
	if (cli_flag(call, "ipfix")) {
		gale_node *export = gale_add_named(topology, "export", "ipfix");
		GALE_FROM(export, source);
		gale_set(export, "collector", cli_value(call, "ipfix"));
	}
	if (!cli_flag(call, "ipfix") || cli_flag(call, "format")) {
		gale_node *print = gale_add_named(topology, "out", "print");
		GALE_FROM(print, source);
		pass_on(call, print, "format");
		if (!ranked)
			pass_on(call, print, "sort");
	}
}

// The components would refuse these too, but their messages would not name the command's options.
static bool check_usage(const cli_call *call)
{
	int64_t number, every = 1;
	bool live = cli_flag(call, "interface");
	if (live == (call->arguments.count > 0))
		return !cli_usage_error(call, live ? "give either captures or -i, not both"
						   : "give a capture, a folder, - or -i PORT");
	if (live && (cli_flag(call, "loop") || cli_flag(call, "rate")))
		return !cli_usage_error(call, "--loop and --rate are for captures, not for -i");
	if (cli_flag(call, "ipfix") && !cli_flag(call, "every") &&
	    (cli_flag(call, "top") || cli_flag(call, "sort")))
		return !cli_usage_error(call, "with --ipfix, --top and --sort need --every");
	if (!cli_integer(call, "top", 1, UINT32_MAX, &number) ||
	    !cli_integer(call, "loop", 1, UINT32_MAX, &number) ||
	    !cli_duration(call, "every", &every))
		return false;
	return every > 0 || !cli_usage_error(call, "--every must be longer than 0");
}

static int print_topology(const cli_call *call, gale_topology *topology)
{
	if (gale_check(topology) && topology_write_yaml(topology, stdout))
		return CLI_OK;
	cli_fail(call, "%s", gale_error(topology));
	return CLI_USAGE;
}

static int flows(const cli_call *call)
{
	if (!check_usage(call))
		return CLI_USAGE;
	gale_topology *topology = gale_topology_new(cli_value(call, "name") ?: "flows");
	cli_configure(call, topology);
	add_spout(call, topology);
	int status = CLI_USAGE;
	const char *source = flows_add_lookups(call, topology, FLOWS_SPOUT);
	const bool built = source != NULL && add_counter(call, topology, source);
	if (built)
		add_sinks(call, topology);
	if (built && flows_check_lookups(call, topology)) {
		if (!cli_flag(call, "print-topology"))
			return flows_run(topology, prints_table(call) || isatty(STDERR_FILENO),
					 window_of(call) || cli_flag(call, "by") ? "row" : "flow");
		status = print_topology(call, topology);
	}
	gale_topology_free(topology);
	return status;
}

CLI_VERB(flows, .section = CLI_RUN, .summary = "count packets and bytes by flow",
	 .arguments = "(CAPTURE|FOLDER|-)... | (-i PORT)...", .max_arguments = CLI_ANY,
	 .description =
		 "Prints the exact packets and bytes of each flow, from captures or from ports. "
		 "Captures are pcap, pcapng or ERF, also compressed with gzip, zstd, xz, bzip2 or "
		 "lz4; several are "
		 "merged by time. A flow has one direction, and its bytes are those of its IP "
		 "packets.",
	 .options = CLI_OPTIONS(options, cli_run_options),
	 .examples = CLI_EXAMPLES(
		 { "flows monday.pcap", "The largest flows." },
		 { "flows captures/ --by src --every 1m --top 5",
		   "The top talkers of each minute." },
		 { "flows dump.pcapng.gz --filter 'udp port 53' --format csv > dns.csv",
		   "Every DNS flow, for a spreadsheet." },
		 { "flows core.pcap --inner --by tunnel,dst", "Who receives most in each tunnel." },
		 { "flows monday.pcap --lookup src=GeoLite2-ASN.mmdb --by src_asn,src_org",
		   "Which networks send most." },
		 { "flows - --every 1s", "Windows as they close, from tcpdump -U -w - | ..." },
		 { "flows -i eth1 --ipfix 127.0.0.1:4739", "Export a mirror port's flows." }),
	 .run = flows);

// SPDX-License-Identifier: BSD-3-Clause
// gale flows: counts packets by a key, which is the one-way flow unless --by gives another.
#include <stdio.h>
#include <unistd.h>

#include <gale/gale.h>

#include "apps/cli/flows.h"
#include "dataplane/graph/registry.h"

static bool check_field(const struct flows_chain *chain, const char *name)
{
	const cli_call *call = chain->call;
	const gale_type *spout = registry_type(flows_spout_type(call));
	if (!spout)
		return true; // its plugin is missing, which the topology reports
	const gale_schema *packet = &spout->output;
	// With tables, the aggregate checks the name once they have been read.
	if (gale_schema_find(packet, name) || strcmp(name, "host") == 0 ||
	    strcmp(name, "peer") == 0 || cli_flag(call, "lookup"))
		return true;
	gale_speller speller = { name };
	gale_speller_offer(&speller, "host");
	for (size_t i = 0; i < packet->count; i++)
		gale_speller_offer(&speller, packet->fields[i].name);
	cli_fail(call, "--by: %s have no field \"%s\"%s",
		 cli_input_is_flows(call) ? "flow records" : "packets", name,
		 speller.hint[0]
			 ? speller.hint
			 : gale_node_sprintf(chain->spout, "; `gale components %s` lists them",
					     spout->name));
	return false;
}

static bool read_keys(struct flows_chain *chain)
{
	if (!flows_read_keys(chain, cli_value(chain->call, "by") ?: "src,dst,proto,sport,dport"))
		return false;
	for (size_t i = 0; i < chain->key_count; i++)
		if (!chain->keys[i].expression && !check_field(chain, chain->keys[i].field))
			return false;
	const struct flows_key *port = flows_find_key(chain, "port");
	if (port && !port->expression && isatty(STDERR_FILENO) &&
	    cli_values(chain->call, "interface").count < 2)
		fputs("gale flows: port is the index of an interface; TCP's and UDP's ports are "
		      "sport "
		      "and dport\n",
		      stderr);
	// A collector reads an ICMP record that has no type as an echo reply.
	if (!cli_flag(chain->call, "ipfix") || !flows_find_key(chain, "proto"))
		return true;
	return (flows_find_key(chain, "icmp_type") || flows_read_keys(chain, "icmp_type")) &&
	       (flows_find_key(chain, "icmp_code") || flows_read_keys(chain, "icmp_code"));
}

static bool build(struct flows_chain *chain)
{
	const cli_call *call = chain->call;
	const bool exports = cli_flag(call, "ipfix");
	if (!chain->window && cli_input_is_live(call) && !exports)
		chain->window = "1s";
	if (!read_keys(chain) || !flows_add_selection(chain, true))
		return false;
	flows_add_aggregate(chain, "flows");
	if (exports && !chain->window) {
		gale_set(chain->aggregate, "idle", "30s");
		gale_set(chain->aggregate, "max_age", "300s");
	}
	flows_add_result(chain, "packets", "sum(packets)");
	flows_add_result(chain, "bytes", "sum(bytes)");
	if (cli_input_is_flows(call))
		flows_add_times(chain, "min(first)", "max(last)");
	else
		flows_add_times(chain, "min(time)", "max(time)");
	if (exports)
		flows_add_result(chain, "tcp_flags", "or(tcp_flags)");
	flows_add_computed(chain);
	flows_add_output(chain, "bytes");
	if (exports)
		flows_add_export(chain);
	return true;
}

static int flows(const cli_call *call)
{
	struct flows_chain chain;
	const bool built = flows_begin(&chain, call) && build(&chain);
	return flows_finish(&chain, built, chain.window || cli_flag(call, "by") ? "row" : "flow");
}

CLI_VERB(flows, .section = CLI_RUN, .summary = "count packets and bytes by flow",
	 .arguments = CLI_FLOW_INPUT_USAGE, .max_arguments = CLI_ANY,
	 .description =
		 "Prints the exact packets and bytes of each flow, from captures or from ports. "
		 "Captures are pcap, pcapng or ERF, also compressed with gzip, zstd, xz, bzip2 or "
		 "lz4; several are "
		 "merged by time. A flow has one direction, and its bytes are those of its IP "
		 "packets. Live input is counted in windows of 1s, unless --every is given. "
		 "Routers' exports are scaled by their sampling rates, and their windows wait 60s "
		 "for records.",
	 .options = CLI_OPTIONS(cli_collect_options, FLOWS_OPTIONS),
	 .examples = CLI_EXAMPLES(
		 { "flows monday.pcap", "The largest flows." },
		 { "flows captures/ --by src --every 1m --top 5",
		   "The top talkers of each minute." },
		 { "flows dump.pcapng.gz --filter 'udp port 53' --format csv > dns.csv",
		   "Every DNS flow, for a spreadsheet." },
		 { "flows monday.pcap --by src/24 --compute peers='distinct(dst)' --sort peers",
		   "The networks that talk to the most addresses." },
		 { "flows monday.pcap --by host --where 'host in 10.0.0.0/8'",
		   "What each local host sent and received." },
		 { "flows monday.pcap --where 'tcp_flags & RST' --write resets.pcap",
		   "Count the resets, and keep them for Wireshark." },
		 { "flows core.pcap --inner --by tunnel,dst", "Who receives most in each tunnel." },
		 { "flows monday.pcap --lookup src=GeoLite2-ASN.mmdb --by src_asn,src_org",
		   "Which networks send most." },
		 { "flows - --every 1s", "Windows as they close, from tcpdump -U -w - | ..." },
		 { "flows --collect 0.0.0.0:2055 --by exporter,dst_as --every 1m",
		   "Where each router sends its traffic, by NetFlow, IPFIX or sFlow." },
		 { "flows -i eth1 --ipfix 127.0.0.1:4739", "Export a mirror port's flows." }),
	 .run = flows);

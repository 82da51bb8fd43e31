// SPDX-License-Identifier: BSD-3-Clause
// Reads INPUT from the command line.
#include <string.h>

#include "apps/cli/input.h"

const cli_option cli_input_options[] = {
	{ "interface", "PORT",
	  "receive from an interface (the host keeps its traffic), a PCI address or a "
	  "DPDK device string; xdp:INTERFACE uses AF_XDP, which takes the traffic from the host",
	  .letter = 'i', .repeats = true },
	{ "filter", "BPF", "take only the packets that this tcpdump expression matches" },
	{ "loop", "N", "load the captures into memory and play them N times" },
	{ 0 },
};

const cli_option cli_collect_options[] = {
	{ "collect", "ADDRESS:PORT",
	  "listen on UDP for NetFlow v5 and v9, IPFIX and sFlow, such as on 0.0.0.0:2055" },
	{ "exports", NULL, "the captures hold such exports: count the flows that those describe" },
	{ "sampling", "[PREFIX=]N", "the sampling rate of exporters that send none",
	  .repeats = true },
	{ "sampling-override", "[PREFIX=]N", "the sampling rate to use whatever an exporter sends",
	  .repeats = true },
	{ "allow", "PREFIX", "take exports only from these senders", .repeats = true },
	{ 0 },
};

// The first two have no option, since captures are arguments.
static const struct input_setting {
	const char *parameter, *option, *written;
} settings[] = {
	{ "input", NULL, "an input" },
	{ "exports", NULL, "--exports" },
	{ "collect", "collect", "--collect" },
	{ "sampling", "sampling", "--sampling" },
	{ "sampling_override", "sampling-override", "--sampling-override" },
	{ "allow", "allow", "--allow" },
	{ "ports", "interface", "-i" },
	{ "filter", "filter", "--filter" },
	{ "loop", "loop", "--loop" },
};

load_argument *cli_input(const cli_call *call, size_t first)
{
	const gale_list captures = { call->arguments.items + first,
				     .count = call->arguments.count - first };
	const struct input_setting *of_captures = &settings[cli_flag(call, "exports")];
	load_argument *input = NULL;
	size_t count = 0;
	for (const struct input_setting *at = settings; at < settings + GALE_COUNT(settings);
	     at++) {
		const gale_list values = at->option          ? cli_values(call, at->option)
					 : at == of_captures ? captures
							     : (gale_list){ 0 };
		for (size_t i = 0; i < values.count; i++)
			GALE_APPEND(input, count,
				    (load_argument){ at->parameter, values.items[i], at->written });
	}
	GALE_APPEND(input, count, (load_argument){ 0 });
	return input;
}

const cli_option *cli_input_option(const char *parameter)
{
	const cli_option *const tables[] = { cli_input_options, cli_collect_options };
	for (size_t i = 0; i < GALE_COUNT(settings); i++) {
		if (strcmp(settings[i].parameter, parameter) != 0)
			continue;
		for (size_t table = 0; table < GALE_COUNT(tables); table++)
			for (const cli_option *option = tables[table]; option->name; option++)
				if (strcmp(option->name, settings[i].option ?: parameter) == 0)
					return option;
	}
	return NULL;
}

bool cli_input_is_live(const cli_call *call)
{
	return cli_flag(call, "interface") || cli_flag(call, "collect");
}

bool cli_input_is_flows(const cli_call *call)
{
	return cli_flag(call, "collect") || cli_flag(call, "exports");
}

bool cli_input_check_kind(const cli_call *call, size_t first)
{
	static const char *const of_packets[] = {
		"interface", "filter",        "loop", "rate", "inner", "vxlan-port",
		"dedupe",    "dedupe-window", "from", "to",   "write",
	};
	const bool flows = cli_input_is_flows(call), captures = call->arguments.count > first;
	for (size_t i = 0; flows && i < GALE_COUNT(of_packets); i++)
		if (cli_flag(call, of_packets[i]))
			return !cli_usage_error(call,
						"--%s is for packets, and not for flow exports",
						of_packets[i]);
	for (const cli_option *option = cli_collect_options; !flows && option->name; option++)
		if (cli_flag(call, option->name))
			return !cli_usage_error(call, "--%s needs --collect or --exports",
						option->name);
	if (cli_flag(call, "collect") && (captures || cli_flag(call, "exports")))
		return !cli_usage_error(call, "give either --collect, or --exports with captures");
	return !cli_flag(call, "exports") || captures ||
	       !cli_usage_error(call, "--exports needs a capture, a folder or -");
}

bool cli_input_check(const cli_call *call)
{
	const bool live = cli_input_is_live(call);
	int64_t loops;
	if (!cli_input_check_kind(call, 0))
		return false;
	if (live == (call->arguments.count > 0))
		return !cli_usage_error(call, live ? "give either captures or -i, not both"
						   : "give a capture, a folder, - or -i PORT");
	if (live && (cli_flag(call, "loop") || cli_flag(call, "rate")))
		return !cli_usage_error(call, "--loop and --rate are for captures, not for -i");
	return cli_integer(call, "loop", 1, UINT32_MAX, &loops);
}

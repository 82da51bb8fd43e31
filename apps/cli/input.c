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

// The first has no option, since captures are arguments.
static const struct input_setting {
	const char *parameter, *option, *written;
} settings[] = {
	{ "input", NULL, "an input" },
	{ "ports", "interface", "-i" },
	{ "filter", "filter", "--filter" },
	{ "loop", "loop", "--loop" },
};

load_argument *cli_input(const cli_call *call, size_t first)
{
	const gale_list captures = { call->arguments.items + first,
				     .count = call->arguments.count - first };
	load_argument *input = NULL;
	size_t count = 0;
	for (const struct input_setting *at = settings; at < settings + GALE_COUNT(settings);
	     at++) {
		const gale_list values = at->option ? cli_values(call, at->option) : captures;
		for (size_t i = 0; i < values.count; i++)
			GALE_APPEND(input, count,
				    (load_argument){ at->parameter, values.items[i], at->written });
	}
	GALE_APPEND(input, count, (load_argument){ 0 });
	return input;
}

const char *cli_input_option(const char *parameter)
{
	for (size_t i = 1; i < GALE_COUNT(settings); i++)
		if (strcmp(settings[i].parameter, parameter) == 0)
			return settings[i].option;
	return NULL;
}

bool cli_input_is_live(const cli_call *call)
{
	return cli_flag(call, "interface");
}

bool cli_input_check(const cli_call *call)
{
	const bool live = cli_input_is_live(call);
	int64_t loops;
	if (live == (call->arguments.count > 0))
		return !cli_usage_error(call, live ? "give either captures or -i, not both"
						   : "give a capture, a folder, - or -i PORT");
	if (live && (cli_flag(call, "loop") || cli_flag(call, "rate")))
		return !cli_usage_error(call, "--loop and --rate are for captures, not for -i");
	return cli_integer(call, "loop", 1, UINT32_MAX, &loops);
}

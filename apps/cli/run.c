// SPDX-License-Identifier: BSD-3-Clause
// gale run: runs a topology file.
#include <gale/run.h>

#include "apps/cli/input.h"
#include "apps/cli/shipped.h"

static int run(const cli_call *call)
{
	if (call->arguments.count == 0) {
		cli_usage_error(call, "expected TOPOLOGY.yaml, or the name of a shipped topology");
		fputc('\n', stderr);
		shipped_list(stderr);
		return CLI_USAGE;
	}
	return shipped_check_name(call) && cli_input_check_kind(call, 1) ? gale_run(cli_load(call))
									 : CLI_USAGE;
}

CLI_VERB(run, .section = CLI_RUN, .summary = "run a topology file, or one that ships with Gale",
	 .arguments = "TOPOLOGY.yaml|NAME [" CLI_FLOW_INPUT_USAGE "]", .max_arguments = CLI_ANY,
	 .description =
		 "Runs a topology until its input ends. SIGINT and SIGTERM drain it and write "
		 "what is pending; SIGHUP reloads its look-up tables. A bare name, such as "
		 "talkers, is a topology that ships with Gale. Captures, -i, --filter and --loop "
		 "set the topology's parameters input, ports, filter and loop, and the options "
		 "for flow exports those of their own names.",
	 .options = CLI_OPTIONS(cli_input_options, cli_collect_options, cli_format_options,
				cli_set_options, cli_secret_options, cli_run_options),
	 .examples = CLI_EXAMPLES(
		 { "run talkers monday.pcap", "The largest sources of each second." },
		 { "run talkers --help", "What that topology does, and its parameters." },
		 { "run alarm.yaml -i eth1 --cores 2-5 --http 127.0.0.1:8080",
		   "A topology of your own on four lcores, with its web page." }),
	 .help = shipped_help, .run = run);

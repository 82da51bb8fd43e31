// SPDX-License-Identifier: BSD-3-Clause
// gale run: runs a topology file.
#include <gale/run.h>

#include "apps/cli/cli.h"

static int run(const cli_call *call)
{
	return gale_run(cli_load(call));
}

CLI_VERB(run, .section = CLI_RUN, .summary = "run a topology file", .arguments = "TOPOLOGY.yaml",
	 .min_arguments = 1, .max_arguments = 1,
	 .description =
		 "Runs a topology until its input ends. SIGINT and SIGTERM drain it and write "
		 "what is pending; SIGHUP reloads its look-up tables. A bare name, such as "
		 "talkers, is a topology that ships with Gale.",
	 .options = CLI_OPTIONS(cli_set_options, cli_secret_options, cli_run_options),
	 .examples = CLI_EXAMPLES(
		 { "run talkers --set input=monday.pcap", "The largest sources of each second." },
		 { "run alarm.yaml --set ports=eth1 --cores 2-5 --http 127.0.0.1:8080",
		   "A topology of your own on four lcores, with its web page." }),
	 .run = run);

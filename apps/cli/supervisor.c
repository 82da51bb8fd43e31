// SPDX-License-Identifier: BSD-3-Clause
// gale supervisor, and the hidden verb that its workers run.
#include "apps/cli/cluster.h"
#include "control/cluster/member.h"

static const cli_option options[] = {
	{ "cores", "LIST", "the CPUs to offer, such as 2-7 (all that it may use)" },
	{ "name", "NAME", "this machine's name in the cluster (its address)" },
	{ "label", "LABEL", "something that components can be placed by", .repeats = true },
	{ "worker-port", "PORT",
	  "workers listen on the first free one of 100 ports from here (any port)" },
	{ 0 },
};

static int supervisor(const cli_call *call)
{
	struct supervisor_options given = {
		.name = cli_value(call, "name"),
		.cores = cli_value(call, "cores"),
		.labels = cli_values(call, "label"),
	};
	int64_t port = 0;
	if (cli_read_daemon_options(call, &given.daemon) != CLI_OK ||
	    !cli_integer(call, "worker-port", 1, UINT16_MAX - 100, &port))
		return CLI_USAGE;
	given.first_port = port;
	char *error = NULL;
	if (!supervisor_check(&given, &error)) {
		cli_take_error(call, false, error);
		return CLI_USAGE;
	}
	bool ran = supervisor_run(&given, &error);
	return cli_take_error(call, ran, error);
}

CLI_VERB(supervisor, .section = CLI_CLUSTER, .summary = "offer this machine to a cluster",
	 .description =
		 "Offers the machine's cores, ports and labels, and starts, restarts and stops the "
		 "workers that are assigned to it. They drain and end when it does.",
	 .options = CLI_OPTIONS(cli_cluster_options, cli_daemon_options, options),
	 .examples = CLI_EXAMPLES(
		 { "supervisor --zookeeper zk1:2181 --key cluster.key --listen tap1:6628 "
		   "--dir /var/lib/gale --cores 2-7 --label paris",
		   "offer six cores" }),
	 .run = supervisor);

static int worker(const cli_call *call)
{
	return member_run(call->arguments.items[0]);
}

CLI_VERB(worker, .section = CLI_CLUSTER, .summary = "run a share of a topology",
	 .arguments = "BRIEF", .min_arguments = 1, .max_arguments = 1, .hidden = true,
	 .run = worker);

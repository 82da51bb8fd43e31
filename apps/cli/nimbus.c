// SPDX-License-Identifier: BSD-3-Clause
// gale nimbus
#include "apps/cli/cluster.h"

static int nimbus(const cli_call *call)
{
	struct daemon_options options;
	int status = cli_read_daemon_options(call, &options);
	if (status != CLI_OK)
		return status;
	char *error = NULL;
	bool ran = nimbus_run(&options, &error);
	return cli_take_error(call, ran, error);
}

CLI_VERB(nimbus, .section = CLI_CLUSTER,
	 .summary = "keep a cluster's packages and assign its tasks",
	 .description =
		 "Run one or more. One leads, and another takes over if it is lost. Topologies "
		 "that are running do not need it.",
	 .options = CLI_OPTIONS(cli_cluster_options, cli_daemon_options),
	 .examples = CLI_EXAMPLES({ "nimbus --zookeeper zk1:2181 --key cluster.key --listen "
				    "head:6627 --dir /var/lib/gale",
				    "run a nimbus" }),
	 .run = nimbus);

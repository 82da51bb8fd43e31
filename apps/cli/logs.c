// SPDX-License-Identifier: BSD-3-Clause
// gale logs
#include "apps/cli/cluster.h"
#include "control/cluster/schedule.h"

static const cli_option options[] = {
	{ "worker", "N", "only this worker's, counting from 0" },
	{ "follow", NULL, "go on until the topology ends", .letter = 'f' },
	{ 0 },
};

static int logs(const cli_call *call)
{
	struct log_request request = { call->arguments.items[0], -1, cli_flag(call, "follow"),
				       stdout, stderr };
	if (!cli_integer(call, "worker", 0, SCHEDULE_MAX_WORKERS - 1, &request.worker))
		return CLI_USAGE;
	struct client *client;
	int status = operate_connect(call, &client)
			     ?: cli_take_reply(call, cluster_print_logs(client, &request));
	client_close(client);
	return status;
}

CLI_VERB(logs, .section = CLI_CLUSTER, .summary = "print what a topology's workers have written",
	 .arguments = "NAME", .min_arguments = 1, .max_arguments = 1,
	 .description = "What sinks printed goes to stdout, and the workers' messages and errors "
			"to stderr, "
			"one worker after another. It also works after the topology has ended.",
	 .options = CLI_OPTIONS(cli_cluster_options, options),
	 .examples = CLI_EXAMPLES({ "logs talkers -f --zookeeper zk1:2181 --key cluster.key",
				    "watch the results" }),
	 .run = logs);

// SPDX-License-Identifier: BSD-3-Clause
// The options that the cluster's verbs share.
#include "apps/cli/cluster.h"

#include <stdlib.h>

const cli_option cli_cluster_options[] = {
	{ "zookeeper", "HOSTS", "the cluster's ZooKeeper servers, as HOST:PORT,...",
	  .required = true },
	{ "key", "FILE", "the cluster's key, from gale keygen", .required = true },
	{ 0 },
};

const cli_option cli_daemon_options[] = {
	{ "listen", "ADDRESS:PORT", "where the rest of the cluster reaches it", .required = true },
	{ "dir", "FOLDER", "where it keeps its files", .required = true },
	{ "session-timeout", "DURATION",
	  "the silence after which ZooKeeper takes it for dead (6s)" },
	{ 0 },
};

int cli_take_error(const cli_call *call, bool succeeded, char *error)
{
	int status = succeeded ? CLI_OK : cli_fail(call, "%s", error);
	free(error);
	return status;
}

int cli_take_reply(const cli_call *call, json_t *reply)
{
	int status = operate_check(call, reply);
	json_decref(reply);
	return status;
}

int cli_read_daemon_options(const cli_call *call, struct daemon_options *options)
{
	*options = (struct daemon_options){
		.zookeeper = cli_value(call, "zookeeper"),
		.key_file = cli_value(call, "key"),
		.folder = cli_value(call, "dir"),
		.session_timeout = STORE_DEFAULT_TIMEOUT,
	};
	const char *why = gale_parse_address(cli_value(call, "listen"), 0, &options->listen);
	if (why != NULL)
		return cli_usage_error(call, "--listen %s: %s", cli_value(call, "listen"), why);
	if (!cli_duration(call, "session-timeout", &options->session_timeout))
		return CLI_USAGE;
	if (options->session_timeout < GALE_SECOND || options->session_timeout > 3600 * GALE_SECOND)
		return cli_usage_error(call, "--session-timeout must be from 1s to 1h");
	return CLI_OK;
}

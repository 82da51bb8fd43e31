// SPDX-License-Identifier: BSD-3-Clause
// Runs the cluster's verbs. Only gale-cluster links this.
#include <signal.h>
#include <sys/prctl.h>

#include "apps/cli/cluster.h"
#include "control/cluster/client.h"
#include "control/cluster/daemon.h"
#include "control/cluster/member.h"
#include "control/cluster/offer.h"
#include "control/cluster/schedule.h"

// This runs before main, for every verb. ZooKeeper's client writes to its sockets with write(2),
// so a server that closes one would otherwise end the process.
__attribute__((constructor)) static void prepare_process(void)
{
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "gale"); // ps shows the name that the user typed
}

int cli_cluster_connect(const cli_call *call, struct client **client)
{
	GALE_AUTO_FREE char *error = NULL;
	*client = cluster_connect(cli_value(call, "zookeeper"), cli_value(call, "key"), &error);
	return *client != NULL ? CLI_OK : cli_fail(call, "%s", error);
}

static int keygen(const cli_call *call)
{
	GALE_AUTO_FREE char *error = NULL;
	return key_generate(call->arguments.items[0], &error) ? CLI_OK
							      : cli_fail(call, "%s", error);
}

static int read_daemon_options(const cli_call *call, struct daemon_options *options)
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

static int nimbus(const cli_call *call)
{
	struct daemon_options options;
	if (read_daemon_options(call, &options) != CLI_OK)
		return CLI_USAGE;
	GALE_AUTO_FREE char *error = NULL;
	return nimbus_run(&options, &error) ? CLI_OK : cli_fail(call, "%s", error);
}

static bool check_name(const char *name, char **error)
{
	return is_plain_name(name) ||
	       set_error(error, "\"%s\" is not 1 to 128 letters, digits and _-.:", name);
}

static int supervisor(const cli_call *call)
{
	struct supervisor_options options = { .name = cli_value(call, "name"),
					      .labels = cli_values(call, "label") };
	if (read_daemon_options(call, &options.daemon) != CLI_OK ||
	    !cli_integer(call, "worker-port", 1, UINT16_MAX - 100, &options.first_port))
		return CLI_USAGE;
	GALE_AUTO_FREE char *error = NULL;
	json_auto_t *cpus = offer_cpus(cli_value(call, "cores"), &error);
	bool valid = cpus != NULL && (options.name == NULL || check_name(options.name, &error));
	for (size_t i = 0; valid && i < options.labels.count; i++)
		valid = check_name(options.labels.items[i], &error);
	options.cpus = cpus;
	if (valid && supervisor_run(&options, &error))
		return CLI_OK;
	cli_fail(call, "%s", error);
	return valid ? CLI_FAILED : CLI_USAGE;
}

static int logs(const cli_call *call)
{
	struct log_request request = { call->arguments.items[0], -1, cli_flag(call, "follow"),
				       stdout, stderr };
	if (!cli_integer(call, "worker", 0, SCHEDULE_MAX_WORKERS - 1, &request.worker))
		return CLI_USAGE;
	struct client *client;
	if (cli_cluster_connect(call, &client) != CLI_OK)
		return CLI_FAILED;
	json_auto_t *reply = cluster_print_logs(client, &request);
	client_close(client);
	return operate_check(call, reply);
}

int cli_cluster_run(const cli_call *call)
{
	static const cli_verb verbs[] = {
		{ "keygen", .run = keygen },         { "logs", .run = logs },
		{ "nimbus", .run = nimbus },         { "submit", .run = cli_submit },
		{ "supervisor", .run = supervisor },
	};
	for (size_t i = 0; i < GALE_COUNT(verbs); i++)
		if (strcmp(verbs[i].name, call->verb->name) == 0)
			return verbs[i].run(call);
	abort();
}

static int worker(const cli_call *call)
{
	return member_run(call->arguments.items[0]);
}

// A supervisor starts its workers with this verb.
CLI_VERB(worker, .section = CLI_CLUSTER, .summary = "run a share of a topology",
	 .arguments = "CONFIG", .min_arguments = 1, .max_arguments = 1, .hidden = true,
	 .run = worker);

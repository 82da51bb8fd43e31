// SPDX-License-Identifier: BSD-3-Clause
// Chooses between this machine and a cluster, and turns replies into exit statuses.
#include "apps/cli/operate.h"

#include <stdlib.h>

#include <gale/value.h>

#include "apps/cli/cluster.h"
#include "control/observe/fields.h"
#include "control/observe/stats.h"

const cli_option operate_options[] = {
	{ "zookeeper", "HOSTS", "act on the cluster that keeps its state there" },
	{ "key", "FILE", "the cluster's key" },
	{ 0 },
};

int operate_connect(const cli_call *call, struct client **client)
{
	const char *hosts = cli_value(call, "zookeeper"), *key = cli_value(call, "key");
	*client = NULL;
	if (!hosts != !key)
		return cli_usage_error(call, "a cluster needs both --zookeeper and --key");
	if (hosts)
		return cli_cluster_connect(call, client);
	*client = client_local();
	return CLI_OK;
}

int operate_check(const cli_call *call, const json_t *reply)
{
	if (reply_error(reply) == NULL)
		return CLI_OK;
	cli_fail(call, "%s", reply_error(reply));
	return json_is_true(member(reply, "usage")) ? CLI_USAGE : CLI_FAILED;
}

int operate(const cli_call *call, json_t *details, void (*show)(const json_t *reply))
{
	json_auto_t *request = details ? details : json_object();
	json_object_set_new(request, "verb", json_string(call->verb->name));
	if (call->arguments.count)
		json_object_set_new(request, "name", lenient_string(call->arguments.items[0]));

	struct client *client;
	int status = operate_connect(call, &client);
	if (client) {
		json_auto_t *reply = client->call(client, request);
		status = operate_check(call, reply);
		if (member(reply, "note"))
			fprintf(stderr, "gale %s: %s\n", call->verb->name, text_at(reply, "note"));
		if (status == CLI_OK && show)
			show(reply);
	}
	client_close(client);
	return status;
}

void operate_print(const json_t *reply)
{
	GALE_AUTO_FREE char *text = stats_dump(reply);
	fputs(text, stdout);
}

bool operate_number(const char *text, int least, int *number)
{
	int32_t value = 0;
	const bool valid = gale_parse_value(GALE_I32, text, strlen(text), &value);
	*number = value;
	return valid && value >= least;
}

// SPDX-License-Identifier: BSD-3-Clause
// `gale rebalance`: changes how many tasks a running bolt has.
#include "apps/cli/operate.h"
#include "control/observe/fields.h"

static const cli_option options[] = {
	{ "workers", "N", "on a cluster, how many workers to run" },
	{ 0 },
};

static int run(const cli_call *call)
{
	int64_t workers = 0;
	if (!cli_integer(call, "workers", 1, INT32_MAX, &workers))
		return CLI_USAGE;
	if (workers && !cli_value(call, "zookeeper"))
		return cli_usage_error(call, "--workers is for a cluster");
	if (call->arguments.count == 1)
		return workers ? operate(call, json_pack("{si}", "workers", (int)workers), NULL)
			       : cli_usage_error(call, "expected COMPONENT=N after the name");

	const char *change = call->arguments.items[1], *equals = strrchr(change, '=');
	int tasks;
	json_t *component = NULL;
	if (equals && equals > change && operate_number(equals + 1, 1, &tasks))
		component = json_stringn(change, equals - change);
	if (component == NULL)
		return cli_usage_error(call, "\"%s\" is not COMPONENT=N, with N from 1", change);
	return operate(call,
		       json_pack("{so si so*}", "component", component, "parallelism", tasks,
				 "workers", workers ? json_integer(workers) : NULL),
		       NULL);
}

CLI_VERB(rebalance, .section = CLI_OPERATE, .summary = "change a running bolt's parallelism",
	 .arguments = "NAME COMPONENT=N", .min_arguments = 1, .max_arguments = 2,
	 .description =
		 "The bolt's keyed state follows its keys to the new tasks. On a cluster, the "
		 "topology drains and its workers start again.",
	 .options = CLI_OPTIONS(options, operate_options),
	 .examples = CLI_EXAMPLES({ "rebalance wordcount count=4", "count in four tasks" }),
	 .run = run);

// SPDX-License-Identifier: BSD-3-Clause
// `gale rebalance`: changes how many tasks a running bolt has.
#include "apps/cli/operate.h"
#include "control/observe/fields.h"

static int run(const cli_call *call)
{
	const char *change = call->arguments.items[1], *equals = strrchr(change, '=');
	int tasks;
	json_t *component = NULL;
	if (equals && equals > change && operate_number(equals + 1, 1, &tasks))
		component = json_stringn(change, equals - change);
	if (component == NULL)
		return cli_usage_error(call, "\"%s\" is not COMPONENT=N, with N from 1", change);
	return operate(call, json_pack("{so si}", "component", component, "parallelism", tasks),
		       NULL);
}

CLI_VERB(rebalance, .section = CLI_OPERATE, .summary = "change a running bolt's parallelism",
	 .arguments = "NAME COMPONENT=N", .min_arguments = 2, .max_arguments = 2,
	 .description = "The bolt's keyed state follows its keys to the new tasks.",
	 .options = CLI_OPTIONS(operate_options),
	 .examples = CLI_EXAMPLES({ "rebalance wordcount count=4", "count in four tasks" }),
	 .run = run);

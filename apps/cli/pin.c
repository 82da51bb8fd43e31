// SPDX-License-Identifier: BSD-3-Clause
// `gale pin`: moves a running task.
#include "apps/cli/operate.h"
#include "control/observe/fields.h"

static int run(const cli_call *call)
{
	const char *const *arguments = call->arguments.items;
	int cpu;
	if (!operate_number(arguments[2], 0, &cpu))
		return cli_usage_error(call, "\"%s\" is not the number of a CPU", arguments[2]);
	return operate(call, json_pack("{so si}", "task", lenient_string(arguments[1]), "cpu", cpu),
		       NULL);
}

CLI_VERB(pin, .section = CLI_OPERATE, .summary = "move a task to another CPU while it runs",
	 .arguments = "NAME TASK CPU", .min_arguments = 3, .max_arguments = 3,
	 .description = "TASK is COMPONENT:INDEX, as `gale top` shows it, and CPU is one of the "
			"topology's cores. No tuple is lost, repeated or reordered.",
	 .options = CLI_OPTIONS(operate_options),
	 .examples = CLI_EXAMPLES({ "pin wordcount split:0 3", "run split:0 on CPU 3" }),
	 .run = run);

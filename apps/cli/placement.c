// SPDX-License-Identifier: BSD-3-Clause
// `gale placement`: saves where a running topology's tasks are.
#include "apps/cli/operate.h"
#include "control/observe/fields.h"

static void show(const json_t *reply)
{
	fputs(text_at(reply, "placement"), stdout);
}

static int run(const cli_call *call)
{
	return operate(call, NULL, show);
}

CLI_VERB(placement, .section = CLI_OPERATE,
	 .summary = "print a running topology's placement, for --placement", .arguments = "NAME",
	 .min_arguments = 1, .max_arguments = 1,
	 .description = "Keeps what `gale pin` and `gale rebalance` did for the next run.",
	 .examples = CLI_EXAMPLES({ "placement wordcount > wordcount.json", "save it" }),
	 .run = run);

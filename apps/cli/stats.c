// SPDX-License-Identifier: BSD-3-Clause
// `gale stats`: a running topology's statistics.
#include "apps/cli/operate.h"

static int run(const cli_call *call)
{
	return operate(call, NULL, operate_print);
}

CLI_VERB(stats, .section = CLI_OPERATE, .summary = "print a topology's statistics as JSON",
	 .arguments = "NAME", .min_arguments = 1, .max_arguments = 1,
	 .description = "Counts, shares and latencies for the whole run, the last second and the "
			"last minute. docs/reference/metrics.md defines each one.",
	 .options = CLI_OPTIONS(operate_options),
	 .examples = CLI_EXAMPLES({ "stats flows | jq .bottleneck", "what limits it now" }),
	 .run = run);

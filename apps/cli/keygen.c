// SPDX-License-Identifier: BSD-3-Clause
// gale keygen
#include "apps/cli/cluster.h"

static int keygen(const cli_call *call)
{
	char *error = NULL;
	bool made = key_generate(call->arguments.items[0], &error);
	return cli_take_error(call, made, error);
}

CLI_VERB(keygen, .section = CLI_CLUSTER, .summary = "make a cluster's key", .arguments = "FILE",
	 .min_arguments = 1, .max_arguments = 1,
	 .description =
		 "Writes a new random key that only its owner can read. Every machine and user of "
		 "the cluster needs a copy, and whoever has one can run any code on it.",
	 .examples = CLI_EXAMPLES({ "keygen cluster.key", "make a key" }), .run = keygen);

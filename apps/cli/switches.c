// SPDX-License-Identifier: BSD-3-Clause
// gale activate, deactivate, reload and kill, which take only a topology's name and print nothing.
#include "apps/cli/operate.h"

static int run(const cli_call *call)
{
	return operate(call, NULL, NULL);
}

#define SWITCH(name, summary_, description_)                                                       \
	CLI_VERB(name, .section = CLI_OPERATE, .summary = (summary_), .arguments = "NAME",         \
		 .min_arguments = 1, .max_arguments = 1, .description = (description_),            \
		 .options = CLI_OPTIONS(operate_options), .run = run)

SWITCH(activate, "let a topology's spouts emit again", "Undoes `gale deactivate`.");

SWITCH(deactivate, "pause a topology's spouts",
       "Bolts finish what they have and keep their state. Packets that reach a port meanwhile "
       "are not counted.");

SWITCH(reload, "have a topology read its tables and reopen its files",
       "The same as SIGHUP, but the command waits for the result. It fails if a table could not be "
       "read, or if the topology file or the file of a parameter has been edited, since only a "
       "restart applies that.");

SWITCH(kill, "drain a topology and end it",
       "The same as SIGTERM: open windows close and pending output is written. The command waits "
       "a few seconds for the end, and says so if the topology is still draining then.");

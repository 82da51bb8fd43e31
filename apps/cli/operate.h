// SPDX-License-Identifier: BSD-3-Clause
// For the verbs that act on running topologies, on this machine or in a cluster.
#pragma once

#include "apps/cli/cli.h"
#include "control/observe/client.h"

extern const cli_option operate_options[]; // --zookeeper and --key

// These return an exit status, having printed the cause of any but CLI_OK.
int operate_connect(const cli_call *call, struct client **client);
int operate_check(const cli_call *call, const json_t *reply);

// Sends the verb, with the first argument as `name` and the members of `details` (consumed; may be
// NULL). A reply that is no failure goes to `show`, if there is one.
int operate(const cli_call *call, json_t *details, void (*show)(const json_t *reply));
void operate_print(const json_t *reply); // as JSON

// Parses an argument as a whole number, and returns false unless it is at least `least`.
bool operate_number(const char *text, int least, int *number);

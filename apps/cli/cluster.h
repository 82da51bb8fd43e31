// SPDX-License-Identifier: BSD-3-Clause
// The options that the cluster's verbs share.
#pragma once

#include "apps/cli/operate.h"
#include "control/cluster/client.h"
#include "control/cluster/daemon.h"

extern const cli_option cli_cluster_options[]; // --zookeeper and --key, both required
extern const cli_option cli_daemon_options[]; // --listen, --dir and --session-timeout

// These report a failure themselves, and return its exit status.
int cli_read_daemon_options(const cli_call *call, struct daemon_options *options);
int cli_take_error(const cli_call *call, bool succeeded, char *error); // frees the error
int cli_take_reply(const cli_call *call, json_t *reply); // frees the reply

// SPDX-License-Identifier: BSD-3-Clause
// INPUT on the command line, for every verb that takes it: captures as arguments, ports with -i,
// or routers' flow exports. It becomes options of a spout, or the parameters of a topology file
// that have the same names.
#pragma once

#include "apps/cli/cli.h"
#include "control/topology/yaml/load.h"

#define CLI_INPUT_USAGE "(CAPTURE|FOLDER|-)... | (-i PORT)..."

#define CLI_FLOW_INPUT_USAGE CLI_INPUT_USAGE " | --collect ADDRESS:PORT"

// A verb that can take flows in place of packets has both.
extern const cli_option cli_input_options[], cli_collect_options[];

// Returns the settings that INPUT stands for, ended by { 0 }, to be freed. The captures are the
// arguments from `first` on.
load_argument *cli_input(const cli_call *call, size_t first);

// Returns the command's option that gives a parameter of this name, or NULL.
const cli_option *cli_input_option(const char *parameter);

bool cli_input_is_live(const cli_call *call);
bool cli_input_is_flows(const cli_call *call); // so its spout is `collector`, and not `packets`

// Returns false after a usage error, if an option does not suit the kind of input. The captures are
// the arguments from `first` on.
bool cli_input_check_kind(const cli_call *call, size_t first);

// Returns false after a usage error, unless exactly one kind of input is given.
bool cli_input_check(const cli_call *call);

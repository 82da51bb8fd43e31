// SPDX-License-Identifier: BSD-3-Clause
// INPUT on the command line, for every verb that takes it: captures as arguments, or ports with -i.
// It becomes options of a spout, or the parameters of a topology file that have the same names.
#pragma once

#include "apps/cli/cli.h"
#include "control/topology/yaml/load.h"

#define CLI_INPUT_USAGE "(CAPTURE|FOLDER|-)... | (-i PORT)..."

extern const cli_option cli_input_options[];

// Returns the settings that INPUT stands for, ended by { 0 }, to be freed. The captures are the
// arguments from `first` on.
load_argument *cli_input(const cli_call *call, size_t first);

// Returns the command's option that gives a parameter of this name, or NULL.
const char *cli_input_option(const char *parameter);

bool cli_input_is_live(const cli_call *call);

// Returns false after a usage error, unless exactly one kind of input is given.
bool cli_input_check(const cli_call *call);

// SPDX-License-Identifier: BSD-3-Clause
// The topologies that ship with Gale, and the help that any topology file gives about itself.
#pragma once

#include <stdio.h>

#include "apps/cli/cli.h"

// Returns the file of the shipped topology that a bare name stands for, and any other path as it
// is. The result lasts until the next call.
const char *shipped_path(const char *name);

// Returns false after a usage error if the first argument is a bare name that stands for nothing.
bool shipped_check_name(const cli_call *call);

void shipped_list(FILE *to);

// Prints `gale run NAME --help`, and returns the exit status.
int shipped_help(const cli_call *call);

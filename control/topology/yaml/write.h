// SPDX-License-Identifier: BSD-3-Clause
// Prints a built topology as a file that loads to the same topology.
#pragma once

#include <stdio.h>

#include <gale/base.h>

// A secret option becomes a parameter without a value. False, with the cause in gale_error, if the
// topology has an error or text that is not UTF-8.
bool topology_write_yaml(gale_topology *topology, FILE *file);

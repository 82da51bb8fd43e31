// SPDX-License-Identifier: BSD-3-Clause
// For a bolt whose results depend on the order of each key's rows.
#pragma once

#include <gale/declare.h>

// If that order is left to chance, puts a stage before the bolt that sorts each key's rows by time.
// The bolt's options must begin with its key, a gale_list, and it must not have used a field yet.
// Returns false if it refused the topology.
bool sort_declare_before(gale_node *node, gale_list key);

// SPDX-License-Identifier: BSD-3-Clause
// Explains a missing field, where there is more to say than that its name may be misspelt.
#pragma once

#include <gale/declare.h>

// Returns a whole message, or NULL. `option` is the one that names the field, or NULL.
const char *node_explain_missing(gale_node *node, const char *option, const char *name);

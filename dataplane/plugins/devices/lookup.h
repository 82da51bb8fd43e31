// SPDX-License-Identifier: BSD-3-Clause
// The system's resolver on a thread of its own, so that one slow name holds up no other device.
#pragma once

#include <gale/net.h>

struct lookup;

struct lookup *lookup_start(const gale_address *address, unsigned attempt);
// False while it is under way. Then `why` is NULL, or the cause of its failure.
bool lookup_result(const struct lookup *lookup, gale_endpoint *endpoint, const char **why);
// At any time; accepts NULL.
void lookup_release(struct lookup *lookup);

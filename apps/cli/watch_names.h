// SPDX-License-Identifier: BSD-3-Clause
// Host names for `gale watch`. Threads of their own look them up, so nobody waits for a server.
#pragma once

#include <gale/schema.h>

enum { WATCH_NAME_MAX = 256 };

// Stores the address's name, in printable ASCII, and returns true if it is known. Otherwise it asks
// for it once. Nothing is looked up before the first call.
bool watch_name_of(const gale_ip *ip, char name[WATCH_NAME_MAX]);

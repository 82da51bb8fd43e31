// SPDX-License-Identifier: BSD-3-Clause
// What Gale's own HTTP servers need beyond gale/net.h.
#pragma once

#include <gale/net.h>

// Whether the host is localhost, in 127.0.0.0/8 or ::1. It looks nothing up.
bool http_is_loopback(const gale_address *address);

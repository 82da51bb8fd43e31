// SPDX-License-Identifier: BSD-3-Clause
// What the drivers for the host's own interfaces share: finding the interface, and following its
// link and the frames that its device lost.
#pragma once

#include "dataplane/port/driver.h"
#include "dataplane/port/interface.h"

// The name of all interfaces at once. Its index is 0.
#define HOST_ANY "any"

struct host_link {
	struct interface interface;
	uint64_t missed, errors; // as last read
};

// False after port_fail.
bool host_link_open(struct port *port, struct host_link *link);
void host_link_sample(struct port *port, struct host_link *link);

// Calls port_fail for a system call that set errno. If permission was denied, the message says how
// to grant these capabilities.
bool host_fail(const struct port *port, const char *action, const char *capabilities);

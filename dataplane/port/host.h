// SPDX-License-Identifier: BSD-3-Clause
// What the drivers for the host's own interfaces share: finding the interface, and following its
// link and the frames that its device lost.
#pragma once

#include "dataplane/port/driver.h"
#include "dataplane/port/interface.h"
#include "dataplane/port/quirks.h"

// The name of all interfaces at once. Its index is 0.
#define HOST_ANY "any"

struct host_link {
	struct interface interface;
	const struct nic_quirks *quirks;
	uint64_t missed, errors; // as last read

	// No frame on the wire is longer than this. Readers set saw_merged for the monitor.
	uint32_t longest_frame;
	bool saw_merged, reported_merged;
};

// False after port_fail.
bool host_link_open(struct port *port, struct host_link *link);
void host_link_sample(struct port *port, struct host_link *link);

// A reader calls this with a frame's length, so that the user is told if offloads merge packets.
static inline void host_link_see_frame(struct host_link *link, uint32_t wire)
{
	if (__builtin_expect(wire > __atomic_load_n(&link->longest_frame, __ATOMIC_RELAXED), 0))
		__atomic_store_n(&link->saw_merged, true, __ATOMIC_RELAXED);
}

// The frames that the device has found damaged or too long.
uint64_t host_damaged_frames(const struct interface *interface);

// Says how the host depends on this interface, as in "bond0, above eth0, has the address 10.0.0.1",
// for the caller to free. Returns NULL if neither it nor any interface above it has an address or a
// route, other than link-local ones.
char *host_dependence(const char *interface);

// For a port that takes this interface's traffic from the host. False after port_fail.
bool host_may_take(const struct port *port, const char *interface);

// Calls port_fail for a system call that set errno. If permission was denied, the message says how
// to grant these capabilities.
bool host_fail(const struct port *port, const char *action, const char *capabilities);

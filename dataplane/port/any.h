// SPDX-License-Identifier: BSD-3-Clause
// The port `any` counts each packet once, although a packet socket gets a copy of it on every
// interface that it crosses. Of a packet that arrives, the copy on the interface where it enters
// the host is kept. Of a packet that the host sends, the copy on the interface where it leaves is.
//
// The socket's filter rejects the outgoing copies of forwarded packets. The copies on stacked
// interfaces, such as bridges, bonds and VLANs, are removed after they have been read.
#pragma once

#include "dataplane/port/driver.h"

// What is known of the host's interfaces. The monitor's thread updates it, and the tasks read it.
struct any_interfaces;

struct any_interfaces *any_open(const struct port *port); // NULL after port_fail
void any_update(struct any_interfaces *interfaces);
void any_close(struct any_interfaces *interfaces); // accepts NULL

// Loads the socket filter. It keeps `plain_bytes` of IPv4 packets and of TCP or UDP directly in
// IPv6, and `other_bytes` of other frames. Returns its descriptor, or -1 with errno set.
int any_load_filter(uint32_t plain_bytes, uint32_t other_bytes);

// The frames that recently left by a port of a bridge, for one queue. Zero-initialise it.
struct any_floods {
	struct any_flood {
		uint32_t hash, ifindex;
		int64_t time;
	} recent[64];
};

// Removes the further copies of packets from a burst, and returns how many frames are left.
unsigned any_remove_copies(struct any_interfaces *interfaces, struct any_floods *floods,
			   gale_frame *frames, unsigned count);

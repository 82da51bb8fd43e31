// SPDX-License-Identifier: BSD-3-Clause
// The collector's UDP socket. An I/O thread reads it into the pooled parcels of a feed. It also
// sends a parcel when nothing has arrived, so that time moves on. After a stop has been requested,
// it reads what had arrived by then, and ends the feed.
#pragma once

#include <gale/feed.h>
#include <gale/net.h>

#include "decoder.h"

enum { PARCEL_DATAGRAMS = 256 };

// The `owner` of a parcel.
struct arrivals {
	int64_t until; // all that arrived before this has been read
	uint32_t dropped; // by the socket, between the next two times
	int64_t dropped_from, dropped_to;
	unsigned count;
	struct export_datagram datagrams[PARCEL_DATAGRAMS];
};

struct udp_listener;

// Binds the socket and starts the thread. NULL after gale_abort.
struct udp_listener *listener_open(gale_task *task, const gale_address *address, int64_t buffer);
void listener_close(struct udp_listener *listener); // accepts NULL
gale_feed *listener_feed(const struct udp_listener *listener);

// SPDX-License-Identifier: BSD-3-Clause
// Protects the lcores that use a memif port from its peer disconnecting.
//
// On a disconnect, the driver unmaps the rings from EAL's interrupt thread, even while an lcore is
// using them, and the frames still in them are lost. So while a guard exists, that thread is held
// in a callback. Every 10 ms it closes the ports' gates, moves what their rings hold into the
// guards, and returns to EAL to handle any events. It waits longer only in two cases: while frames
// keep coming and DPDK has no other port to serve, and while a reader is too far behind to make
// room.
#pragma once

#include <stdint.h>

#include "dataplane/port/poll_gate.h"

struct memif_guard;
struct rte_mbuf;

enum { MEMIF_GUARD_FRAMES = 2048 }; // the most that a guard holds: twice the usual ring

// Call this before the port is started. Returns NULL if the callback could not be set up.
struct memif_guard *memif_guard_new(uint16_t port_id, struct poll_gate *gate);

// The reader calls these inside the gate. take gives frames that precede those in the ring, and
// must be called first. The reader reports with saw_frames that the ring had some.
unsigned memif_guard_take(struct memif_guard *guard, struct rte_mbuf **mbufs, unsigned most);
void memif_guard_saw_frames(struct memif_guard *guard);

// Stops the port, and may close it, while the interrupt thread is held. It frees the guard.
void memif_guard_close(struct memif_guard *guard, bool close_port);

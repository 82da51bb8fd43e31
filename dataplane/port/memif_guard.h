// SPDX-License-Identifier: BSD-3-Clause
// Protects a memif port's reader from the peer disconnecting.
//
// On a disconnect, the driver unmaps the rings from EAL's interrupt thread, even while an lcore is
// reading them, and the frames still in them are lost. So while a guard exists, that thread is held
// in a callback. It is released to handle its events only while the readers are locked out, and
// only when the rings are empty or, if DPDK has other ports, after half a second of steady traffic.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memif_guard;
struct rte_mbuf;

// Call this before the port is started. Returns NULL if the callback could not be set up.
struct memif_guard *memif_guard_new(uint16_t port_id);

// The reader calls these around each poll. enter never blocks: it returns false if the reader must
// try later. It sets *first to a frame that precedes those in the ring, or to NULL.
bool memif_guard_enter(struct memif_guard *guard, struct rte_mbuf **first);
void memif_guard_leave(struct memif_guard *guard, bool found_frames);

// Stops the port, and may close it, while the interrupt thread is held. It frees the guard.
void memif_guard_close(struct memif_guard *guard, bool close_port);

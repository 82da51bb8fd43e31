// SPDX-License-Identifier: BSD-3-Clause
// Makes a memif port safe against its peer's leaving.
//
// The driver then unmaps the rings from EAL's interrupt thread, whether or not an lcore is reading
// them, and whatever they still hold is lost. So while a guard exists, that thread is kept waiting
// in a callback. It is let out to do its work only with the readers locked out, and only when it
// has just found the rings empty or, beside other ports, traffic has not paused for half a second.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memif_guard;
struct rte_mbuf;

// Before the port is started. NULL if DPDK refused the callback.
struct memif_guard *memif_guard_new(uint16_t port_id);

// The reader's side, around each poll. It never blocks: false means come back later. *first is a
// frame that comes before those in the ring, or NULL.
bool memif_guard_enter(struct memif_guard *guard, struct rte_mbuf **first);
void memif_guard_leave(struct memif_guard *guard, bool found_frames);

// Runs close_port while the interrupt thread is kept waiting, and frees the guard.
void memif_guard_free(struct memif_guard *guard, void (*close_port)(void *), void *argument);

// SPDX-License-Identifier: BSD-3-Clause
// Single-producer, single-consumer rte_rings on the heap, which need no memzone, name or EAL.
#pragma once

#include <rte_ring.h>

#include "dataplane/base/memory.h"

static inline size_t ring_size(unsigned capacity, unsigned element_size)
{
	return round_up(rte_ring_get_memsize_elem(element_size, rte_align32pow2(capacity + 1)),
			CACHE_LINE);
}

// Makes a ring in ring_size bytes that begin on a cache line.
static inline struct rte_ring *ring_init(void *memory, unsigned capacity)
{
	rte_ring_init(memory, "", capacity, RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
	return memory;
}

// Release it with free().
static inline struct rte_ring *ring_new(unsigned capacity, unsigned element_size)
{
	return ring_init(alloc_lines(ring_size(capacity, element_size)), capacity);
}

static inline bool ring_put(struct rte_ring *ring, void *pointer)
{
	return rte_ring_sp_enqueue(ring, pointer) == 0;
}

// NULL when empty.
static inline void *ring_take(struct rte_ring *ring)
{
	void *pointer;
	return rte_ring_sc_dequeue(ring, &pointer) == 0 ? pointer : NULL;
}

// rte_ring_count reads the indexes as plain variables, which is a race from any other thread.
static inline unsigned ring_count(const struct rte_ring *ring)
{
	const uint32_t taken = __atomic_load_n(&ring->cons.tail, __ATOMIC_ACQUIRE);
	return RTE_MIN(__atomic_load_n(&ring->prod.tail, __ATOMIC_ACQUIRE) - taken, ring->capacity);
}

// SPDX-License-Identifier: BSD-3-Clause
// Roots, and the messages about them between tasks and ackers.
//
// A root is, from the top: 3 bits for a message's kind, 17 for the id of the task that owns the
// tree, 6 for that task's incarnation, and 38 for a serial number, which wraps. Trees are kept in
// pages of consecutive roots, by their owner and by the page's acker.
#pragma once

#include <gale/component.h>

enum {
	PAGE_BITS = 9,
	PAGE_TREES = 1 << PAGE_BITS,
	SERIAL_BITS = 38,
	INCARNATION_BITS = 6,
	OWNER_SHIFT = SERIAL_BITS + INCARNATION_BITS,
	KIND_SHIFT = 61,
};

#define ROOT_MASK ((UINT64_C(1) << KIND_SHIFT) - 1)
#define PAGE_SERIAL_MASK ((UINT64_C(1) << (SERIAL_BITS - PAGE_BITS)) - 1)

enum update_kind {
	UPDATE_XOR, // as a verdict: `value` trees from this root on are complete
	UPDATE_FAIL, // value: a packed gale_failure; passed on to the owner
	UPDATE_RENEW, // passed on to the owner
	UPDATE_OPEN, // from the owner: it begins to use this page
	UPDATE_RETIRE, // from the owner: all trees of this page are resolved
};

struct update {
	uint64_t root; // with the kind
	uint64_t value;
};

static inline struct update update_of(enum update_kind kind, uint64_t root, uint64_t value)
{
	return (struct update){ (uint64_t)kind << KIND_SHIFT | root, value };
}

static inline enum update_kind update_kind(struct update update)
{
	return update.root >> KIND_SHIFT;
}

static inline uint32_t root_owner(uint64_t root)
{
	return (root & ROOT_MASK) >> OWNER_SHIFT;
}

static inline uint64_t root_page(uint64_t root)
{
	return (root & ROOT_MASK) >> PAGE_BITS;
}

static inline uint64_t failure_pack(gale_failure why)
{
	return (uint64_t)why.reason << 32 | why.task;
}

static inline gale_failure failure_unpack(uint64_t value)
{
	return (gale_failure){ value >> 32 == GALE_SHED        ? GALE_SHED
			       : value >> 32 == GALE_TIMED_OUT ? GALE_TIMED_OUT
							       : GALE_FAILED,
			       (uint32_t)value };
}

// SPDX-License-Identifier: BSD-3-Clause
// Roots, which identify trees, and the updates about them that pass between tasks and ackers.
//
// From the top, a root has one bit that marks a control update, 17 bits for the id of the task that
// owns the tree, 12 for that task's incarnation, and 34 for a serial number. The serial number
// wraps after five minutes at 50 million trees a second, ten times the default timeout. The owner
// and the acker both keep trees in pages of consecutive roots.
#pragma once

#include <gale/component.h>

enum {
	PAGE_BITS = 9,
	PAGE_TREES = 1 << PAGE_BITS,
	VERDICT_TREES = 64,
	SERIAL_BITS = 34,
	INCARNATION_BITS = 12,
	OWNER_SHIFT = SERIAL_BITS + INCARNATION_BITS,
	KIND_SHIFT = 56, // in the value of a control update
};

#define ROOT_MASK (UINT64_MAX >> 1)
#define ARGUMENT_MASK ((UINT64_C(1) << KIND_SHIFT) - 1)
#define PAGE_SERIAL_MASK ((UINT64_C(1) << (SERIAL_BITS - PAGE_BITS)) - 1)

enum update_kind {
	// The value is XORed into the tree's entry. In a verdict from the acker, the root is a
	// multiple of VERDICT_TREES, and bit i of the value says that tree root + i is complete.
	UPDATE_XOR,
	// The rest are control updates. The acker passes the first two on to the owner.
	UPDATE_FAIL, // the argument is a packed gale_failure
	UPDATE_RENEW,
	// From a task: the argument is XORed into the tree's parked ids, once when a window begins
	// to hold a tuple and again when it ends. As a verdict: all that is left of the tree is
	// parked.
	UPDATE_PARK,
	UPDATE_OPEN, // the owner begins to use this page; the argument is its whole incarnation
	UPDATE_RETIRE, // the owner has resolved all trees of this page
};

struct update {
	uint64_t root;
	uint64_t value;
};

static inline struct update control_update(enum update_kind kind, uint64_t root, uint64_t argument)
{
	return (struct update){ ~ROOT_MASK | root,
				(uint64_t)kind << KIND_SHIFT | (argument & ARGUMENT_MASK) };
}

static inline enum update_kind update_kind(struct update update)
{
	return update.root & ~ROOT_MASK ? (update.value >> KIND_SHIFT ?: UPDATE_RENEW) : UPDATE_XOR;
}

static inline uint64_t update_argument(struct update update)
{
	return update.value & ARGUMENT_MASK;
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

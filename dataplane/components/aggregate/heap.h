// SPDX-License-Identifier: BSD-3-Clause
// Binary heaps over items of any type, which the caller stores and refers to by index. When `order`
// is a constant, the compiler inlines its callbacks.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct heap_order {
	bool (*above)(void *heap, size_t a, size_t b);
	void (*swap)(void *heap, size_t a, size_t b);
};

static inline __attribute__((always_inline)) void heap_raise(struct heap_order order, void *heap,
							     size_t at)
{
	for (; at && order.above(heap, at, (at - 1) / 2); at = (at - 1) / 2)
		order.swap(heap, at, (at - 1) / 2);
}

// Moves the top item down to its place.
static inline __attribute__((always_inline)) void heap_sink(struct heap_order order, void *heap,
							    size_t count)
{
	for (size_t child, at = 0; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && order.above(heap, child + 1, child);
		if (!order.above(heap, child, at))
			return;
		order.swap(heap, at, child);
	}
}

// SPDX-License-Identifier: BSD-3-Clause
// Asks for memory ahead of its use: one cache line for each GALE_CACHE_LINE bytes, from `start` on.
// The addresses need not be valid.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { GALE_CACHE_LINE = 64 };

static inline void gale_prefetch(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += GALE_CACHE_LINE)
		__builtin_prefetch((const void *)((uintptr_t)start + at));
	// Without this, gcc may drop a function that only prefetches, as having no effect.
	__asm__ volatile("");
}

// Takes the lines from another core, which gale_prefetch would only share them with.
static inline void gale_prefetch_to_write(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += GALE_CACHE_LINE) {
		const void *line = (const void *)((uintptr_t)start + at);
#ifdef __x86_64__
		// Compilers use it only for CPUs newer than DPDK's baseline. Older ones ignore it.
		__asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
		__builtin_prefetch(line, 1);
		__asm__ volatile("");
#endif
	}
}

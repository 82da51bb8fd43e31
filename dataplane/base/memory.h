// SPDX-License-Identifier: BSD-3-Clause
// The engine's additions to gale/memory.h.
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include <gale/memory.h>

// Two lines of 64 bytes, because CPUs prefetch them in pairs.
#define CACHE_LINE 128
#define OWN_CACHE_LINE __attribute__((aligned(CACHE_LINE)))

static inline size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

// Allocates zeroed memory that shares no cache line with any other.
void *alloc_lines(size_t size);
// The same for pages, so that the memory can move to a NUMA node alone.
void *alloc_pages(size_t size);

char *format_list(const char *format, va_list arguments) GALE_PRINTF(1, 0);

// In a variadic function: its formatted arguments, on the heap.
#define FORMAT_ARGUMENTS(format)                                                                   \
	({                                                                                         \
		va_list arguments_;                                                                \
		va_start(arguments_, format);                                                      \
		char *text_ = format_list(format, arguments_);                                     \
		va_end(arguments_);                                                                \
		text_;                                                                             \
	})

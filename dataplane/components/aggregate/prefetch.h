// SPDX-License-Identifier: BSD-3-Clause
// Prefetches a small object. Beyond its first few cache lines, the CPU's own prefetcher takes over.
#pragma once

#include <stddef.h>

static inline void prefetch_object(const void *object, size_t size)
{
	enum { LINE = 64, MOST = 4 * LINE };
	for (size_t at = 0; at < size && at < MOST; at += LINE)
		__builtin_prefetch((const char *)object + at);
}

// SPDX-License-Identifier: BSD-3-Clause
// Prefetches a small object. Beyond its first few cache lines, the CPU's own prefetcher takes over.
#pragma once

#include <sys/param.h>

#include <gale/prefetch.h>

static inline void prefetch_object(const void *object, size_t size)
{
	gale_prefetch(object, MIN(size, 4 * (size_t)GALE_CACHE_LINE));
}

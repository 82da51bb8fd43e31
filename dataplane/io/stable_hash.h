// SPDX-License-Identifier: BSD-3-Clause
// A hash for what is stored or shared between machines: FNV-1a, with its high bits folded in so
// that it can be reduced by a modulus.
#pragma once

#include <gale/base.h>

static inline uint64_t stable_hash(const void *data, size_t size)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash ^ hash >> 32;
}

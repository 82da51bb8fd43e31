// SPDX-License-Identifier: BSD-3-Clause
// Loads from any alignment: in the host's order, and in the network's.
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t load16(const void *at)
{
	uint16_t value;
	memcpy(&value, at, sizeof value);
	return value;
}

static inline uint32_t load32(const void *at)
{
	uint32_t value;
	memcpy(&value, at, sizeof value);
	return value;
}

static inline uint64_t load64(const void *at)
{
	uint64_t value;
	memcpy(&value, at, sizeof value);
	return value;
}

static inline uint16_t load_be16(const void *at)
{
	return be16toh(load16(at));
}

static inline uint32_t load_be32(const void *at)
{
	return be32toh(load32(at));
}

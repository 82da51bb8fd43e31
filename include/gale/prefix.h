// SPDX-License-Identifier: BSD-3-Clause
// IP prefixes, and a map from an address to its longest matching prefix. IPv4 and IPv6 are
// separate, so ::/0 holds no IPv4 address. Any thread may call these functions.
#pragma once

#include <gale/schema.h>

typedef struct {
	gale_ip ip;
	uint8_t length; // within its family: at most 32 for IPv4
} gale_prefix;

// Keeps the first `length` bits, counted within the address's family.
GALE_API gale_ip gale_ip_mask(const gale_ip *ip, unsigned length);

// Reads ADDRESS/LENGTH, or an address alone. Returns NULL, or what is wrong with the text.
GALE_API const char *gale_parse_prefix(const char *text, size_t size, gale_prefix *prefix);

typedef struct gale_prefix_map gale_prefix_map;
enum { GALE_NO_PREFIX = INT32_MAX };

// The map never changes, so it needs no lock. If a prefix is repeated, its first index is found.
// Returns NULL if the map would take more than `max_bytes`.
GALE_API gale_prefix_map *gale_prefix_map_new(const gale_prefix *prefixes, uint32_t count,
					      size_t max_bytes);
GALE_API void gale_prefix_map_free(gale_prefix_map *map);
GALE_API size_t gale_prefix_map_bytes(const gale_prefix_map *map);

// For up to GALE_BATCH_MAX addresses, `stride` bytes apart: the index of the longest prefix that
// holds each, or GALE_NO_PREFIX.
GALE_API void gale_prefix_map_find(const gale_prefix_map *map, const gale_ip *ips, size_t stride,
				   unsigned count, uint32_t *found);

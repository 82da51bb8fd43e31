// SPDX-License-Identifier: BSD-3-Clause
// IP prefixes, and a map from an address to its longest matching prefix. IPv4 and IPv6 are
// separate, so ::/0 holds no IPv4 address. An IPv4-mapped address (::ffff:192.0.2.1) is looked up
// among the IPv4 prefixes first, and then among the IPv6 ones. Any thread may call these functions.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

static inline bool gale_ip_is_mapped(const gale_ip *ip)
{
	return memcmp(ip->bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff", GALE_IP4_OFFSET) == 0;
}

// Returns the IPv4 address in an IPv4-mapped one, and any other address as it is.
static inline gale_ip gale_ip_unmap(const gale_ip *ip)
{
	return gale_ip_is_mapped(ip) ? gale_ip4(ip->bytes + GALE_IP4_OFFSET) : *ip;
}

// Compares as strcmp does. Addresses are in numeric order, and IPv4 comes before IPv6.
static inline int gale_ip_compare(const gale_ip *left, const gale_ip *right)
{
	return (gale_ip_is4(right) - gale_ip_is4(left)) ?: memcmp(left, right, sizeof(*left));
}

// An address as a number within its family, so that an IPv4 one is below 2^32.
__extension__ typedef unsigned __int128 gale_ip_number;

GALE_API gale_ip_number gale_ip_to_number(const gale_ip *ip);
GALE_API gale_ip gale_ip_from_number(gale_ip_number number, bool is4);

typedef struct {
	gale_ip ip;
	uint8_t length; // within its family: at most 32 for IPv4
} gale_prefix;

// Keeps the first `length` bits, counted within the address's family.
GALE_API gale_ip gale_ip_mask(const gale_ip *ip, unsigned length);

// Reads ADDRESS/LENGTH, or an address alone. Returns NULL, or what is wrong with the text.
GALE_API const char *gale_parse_prefix(const char *text, size_t size, gale_prefix *prefix);

// The addresses from `first` to `last`, which are of one family, and what a map gives for them.
typedef struct {
	gale_ip first, last;
	uint32_t value; // below GALE_NO_PREFIX
} gale_ip_range;

GALE_API gale_ip_range gale_prefix_range(const gale_prefix *prefix); // with the value 0

typedef struct gale_prefix_map gale_prefix_map;
enum { GALE_NO_PREFIX = INT32_MAX };

// The map never changes, so it needs no lock. If a prefix is repeated, its first index is found.
// Returns NULL if the map would take more than `max_bytes`.
GALE_API gale_prefix_map *gale_prefix_map_new(const gale_prefix *prefixes, uint32_t count,
					      size_t max_bytes);

// Makes a map that finds the value of the narrowest range that holds an address or, among equally
// wide ones, the least value. It sorts `ranges`. It charges all its memory to the account before it
// allocates it, and leaves gale_prefix_map_bytes charged. Returns NULL if a charge fails.
GALE_API gale_prefix_map *gale_prefix_map_of_ranges(gale_ip_range *ranges, uint32_t count,
						    gale_account *account);

GALE_API void gale_prefix_map_free(gale_prefix_map *map);
GALE_API size_t gale_prefix_map_bytes(const gale_prefix_map *map);

// For up to GALE_BATCH_MAX addresses, `stride` bytes apart: the index of the longest prefix that
// holds each, or GALE_NO_PREFIX.
GALE_API void gale_prefix_map_find(const gale_prefix_map *map, const gale_ip *ips, size_t stride,
				   unsigned count, uint32_t *found);

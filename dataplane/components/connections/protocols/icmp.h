// SPDX-License-Identifier: BSD-3-Clause
// The ICMP types that answer one another. Zeek and the Community ID use such a pair as the ports.
#pragma once

#include <netinet/in.h>

#include <gale/base.h>

// Gives the type that answers `type`, or that it answers. Returns false for a one-way type.
static inline bool icmp_counterpart(uint8_t proto, uint8_t type, uint8_t *other)
{
	static const struct {
		uint8_t proto, request, reply;
	} pairs[] = {
		{ IPPROTO_ICMP, 8, 0 },       { IPPROTO_ICMP, 10, 9 },
		{ IPPROTO_ICMP, 13, 14 },     { IPPROTO_ICMP, 15, 16 },
		{ IPPROTO_ICMP, 17, 18 },     { IPPROTO_ICMPV6, 128, 129 },
		{ IPPROTO_ICMPV6, 130, 131 }, { IPPROTO_ICMPV6, 133, 134 },
		{ IPPROTO_ICMPV6, 135, 136 }, { IPPROTO_ICMPV6, 139, 140 },
		{ IPPROTO_ICMPV6, 144, 145 },
	};
	for (size_t i = 0; i < GALE_COUNT(pairs); i++) {
		if (pairs[i].proto == proto &&
		    (type == pairs[i].request || type == pairs[i].reply)) {
			*other = type == pairs[i].request ? pairs[i].reply : pairs[i].request;
			return true;
		}
	}
	return false;
}

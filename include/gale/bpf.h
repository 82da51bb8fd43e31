// SPDX-License-Identifier: BSD-3-Clause
// Filters in tcpdump's language (docs/reference/packets.md). A filter is run on the IP packet,
// unless the expression names the link layer (ether, vlan, ...), in which case it is run on the
// whole frame. Any number of threads may run one filter at once.
#pragma once

#include <gale/packet.h>

typedef struct gale_packet_filter gale_packet_filter;

// If the expression is wrong, this returns NULL and a message that the caller frees.
GALE_API gale_packet_filter *gale_packet_filter_new(const char *expression, char **error);
GALE_API void gale_packet_filter_free(gale_packet_filter *filter); // accepts NULL

// `port` and `portrange` test the ports of the packet's key, so they match a later fragment once
// gale_fragments_resolve has given it those of its first.
GALE_API bool gale_packet_filter_match(const gale_packet_filter *filter, const gale_frame *frame,
				       const gale_packet *packet);

// The same for a frame that gale_decode_key took, with the IP header that it returned.
GALE_API bool gale_packet_filter_match_common(const gale_packet_filter *filter,
					      const gale_frame *frame, const uint8_t *ip);

// False if the filter tests no more than a packet's link header, IP headers and ports.
GALE_API bool gale_packet_filter_reads_payload(const gale_packet_filter *filter);

// Why the filter can match no frame like this one (such as `vlan` on raw IP), or NULL.
GALE_API const char *gale_packet_filter_unfit(const gale_packet_filter *filter,
					      const gale_frame *frame);

// SPDX-License-Identifier: BSD-3-Clause
// The numbers and names of link layers.
#include <pcap/pcap.h>

#include "dataplane/packet/frame.h"

enum { TYPE_RAW = 101, TYPE_RAW_LINUX = 12, TYPE_RAW_OPENBSD = 14, TYPE_USER = 147 };

static const struct {
	int dlt;
	uint16_t type, header_size;
} links[] = {
	[LINK_ETHERNET] = { DLT_EN10MB, 1, 14 },    [LINK_RAW] = { DLT_RAW, TYPE_RAW, 0 },
	[LINK_IPV4] = { DLT_IPV4, 228, 0 },         [LINK_IPV6] = { DLT_IPV6, 229, 0 },
	[LINK_COOKED] = { DLT_LINUX_SLL, 113, 16 }, [LINK_COOKED2] = { DLT_LINUX_SLL2, 276, 20 },
	[LINK_NULL] = { DLT_NULL, 0, 4 },           [LINK_LOOP] = { DLT_LOOP, 108, 4 },
	[LINK_OTHER] = { DLT_USER0, TYPE_USER, 0 },
};

enum link link_of_type(uint32_t link_type)
{
	// Old files hold their system's own number.
	if (link_type == TYPE_RAW_LINUX || link_type == TYPE_RAW_OPENBSD)
		return LINK_RAW;
	enum link link = 0;
	while (link < LINK_OTHER && links[link].type != link_type)
		link++;
	return link;
}

uint16_t link_type_of(enum link link)
{
	return links[link].type;
}

int link_dlt(enum link link)
{
	return links[link].dlt;
}

const char *link_type_name(uint32_t link_type)
{
	const char *name = pcap_datalink_val_to_name((int)link_type);
	return name ? name : "unknown";
}

unsigned link_header_size(enum link link)
{
	return links[link].header_size;
}

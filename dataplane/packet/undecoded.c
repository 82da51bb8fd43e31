// SPDX-License-Identifier: BSD-3-Clause
// Names what the decoder stopped at. The low bits of gale_packet's `undecoded` are the value that
// ended the walk, and the top byte is the kind of tunnel in which that happened, if any.
#include <linux/if_ether.h>
#include <stdio.h>

#include "dataplane/packet/walk.h"

enum { TUNNEL_SHIFT = 24 };

static const struct undecoded_cause {
	uint32_t next;
	const char *name;
	bool may_hide_ip;
} causes[] = {
	{ ETH_P_ARP, "ARP" },
	{ NEXT_OTHER_LLC, "spanning tree or other LLC" },
	{ ETH_P_LLDP, "LLDP" },
	{ ETH_P_SLOW, "LACP" },
	{ ETH_P_PAE, "EAPOL" },
	{ ETH_P_1588, "PTP" },
	{ ETH_P_CFM, "CFM" },
	{ ETH_P_PAUSE, "pause frames" },
	{ ETH_P_PPP_DISC, "PPPoE discovery" },
	{ ETH_P_RARP, "RARP" },
	{ ETH_P_LOOPBACK, "loopback tests" },
	{ ETH_P_FCOE, "FCoE" },
	{ ETH_P_PROFINET, "PROFINET" },
	{ ETH_P_ETHERCAT, "EtherCAT" },
	{ ETH_P_IPX, "IPX" },
	{ 0x2000, "CDP" },
	{ 0x2001, "NHRP" },
	{ 0x88b8, "GOOSE" },
	{ NEXT_PPP_CONTROL, "PPP or HDLC control" },
	{ NEXT_WLAN_CONTROL, "802.11 management or control" },
	{ NEXT_WLAN_FRAGMENT, "later 802.11 fragments, whose packets count by their first" },
	{ NEXT_BAD_FCS, "802.11 with a bad FCS" },
	{ NEXT_OTHER_FAMILY, "another protocol family" },
	{ NEXT_CUT, "cut headers", true },
	{ NEXT_INVALID, "invalid or cut headers", true },
	{ NEXT_ENCRYPTED, "encrypted or compressed data", true },
	{ NEXT_UNKNOWN, "an unknown version or payload", true },
	{ NEXT_OTHER_LINK, "an unsupported link type", true },
	{ NEXT_OTHER_MPLS, "MPLS with an unknown payload", true },
	{ NEXT_OTHER_PPP, "compressed, encrypted or multilink PPP", true },
	{ NEXT_WLAN_ENCRYPTED, "encrypted 802.11", true },
	{ NEXT_WLAN_AGGREGATE, "further packets of an 802.11 A-MSDU", true },
	{ NEXT_MACSEC_ENCRYPTED, "encrypted MACsec", true },
};

static const struct undecoded_cause *find(uint32_t next)
{
	for (size_t i = 0; i < GALE_COUNT(causes); i++)
		if (causes[i].next == next)
			return &causes[i];
	return NULL;
}

const char *next_name(uint32_t next)
{
	const struct undecoded_cause *cause = find(next);
	return cause ? cause->name : NULL;
}

bool next_may_hide_ip(uint32_t next)
{
	const struct undecoded_cause *cause = find(next);
	return !cause || cause->may_hide_ip;
}

// A tunnel that carries ARP, say, was opened well enough.
uint32_t undecoded_in_tunnel(uint32_t cause, uint8_t tunnel_kind)
{
	return tunnel_kind && next_may_hide_ip(cause)
		       ? (uint32_t)tunnel_kind << TUNNEL_SHIFT | cause
		       : 0;
}

gale_undecoded_info gale_undecoded_describe(uint32_t undecoded)
{
	const uint32_t next = undecoded & ((1U << TUNNEL_SHIFT) - 1);
	const struct undecoded_cause *cause = find(next);
	const char *tunnel = tunnel_name(undecoded >> TUNNEL_SHIFT);
	gale_undecoded_info info = { .may_hide_ip = next_may_hide_ip(next) };
	const int size = cause ? snprintf(info.name, sizeof info.name, "%s", cause->name)
			       : snprintf(info.name, sizeof info.name, "EtherType 0x%04x", next);
	if (tunnel)
		snprintf(info.name + size, sizeof info.name - size, " in %s", tunnel);
	return info;
}

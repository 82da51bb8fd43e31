// SPDX-License-Identifier: BSD-3-Clause
// The tags and other headers between a link header and the IP packet. To add one, give it a row in
// `headers`, and a step if none of these fits.
#include <linux/if_ether.h>
#include <linux/ppp_defs.h>

#include "dataplane/packet/walk.h"

// The frame's own `vlan` and `ethertype` are not those of a frame that it carries.
static uint32_t inner_ethernet(struct packet_walk *walk, const uint8_t *header)
{
	walk->typed = true;
	return step_typed(walk, header);
}

static uint32_t vlan(struct packet_walk *walk, const uint8_t *header)
{
	if (!walk->tagged && !walk->typed)
		walk->vlan = gale_load_be16(header) & 0xfff;
	walk->tagged = true;
	return step_typed(walk, header);
}

// Only a SNAP header with the OUI of RFC 1042 or of 802.1H carries an EtherType.
static uint32_t llc(struct packet_walk *walk, const uint8_t *header)
{
	if (!walk_has(walk, 8) || memcmp(header, "\xaa\xaa\x03\0\0", 5) != 0 ||
	    (header[5] != 0 && header[5] != 0xf8))
		return NEXT_OTHER_LLC;
	return walk_run(walk, 8, step_typed);
}

static uint32_t mpls(struct packet_walk *walk, const uint8_t *label)
{
	while (label && !(label[2] & 1))
		label = walk_take(walk, 4);
	return label && walk_has(walk, 1) ? walk_guess_mpls(walk) : NEXT_CUT;
}

uint32_t step_ppp(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	enum { BRIDGED = 0x31, OSI = 0x23, CDP = 0x207, FIRST_CONTROL = 0x8000 };
	if (walk_has(walk, 2) &&
	    gale_load_be16(walk->data + walk->at) == (PPP_ALLSTATIONS << 8 | PPP_UI))
		walk->at += 2;
	if (!walk_has(walk, 2))
		return NEXT_CUT;
	const uint8_t *field = walk->data + walk->at;
	// An odd first byte is a protocol number compressed to that byte.
	const bool compressed = field[0] & 1;
	const uint16_t protocol = compressed ? field[0] : gale_load_be16(field);
	walk->at += compressed ? 1 : 2;
	switch (protocol) {
	case PPP_IP:
		return ETHERTYPE_IP;
	case PPP_IPV6:
		return ETHERTYPE_IPV6;
	case PPP_MPLS_UC:
	case PPP_MPLS_MC:
		return NEXT_MPLS;
	case BRIDGED:
		return walk_take(walk, 2) ? NEXT_ETHERNET : NEXT_CUT;
	case OSI:
	case CDP:
		return NEXT_PPP_CONTROL;
	default:
		return protocol >= FIRST_CONTROL ? NEXT_PPP_CONTROL : NEXT_OTHER_PPP;
	}
}

// IEEE 802.1AE. The payload is in the clear unless the tag says that it was encrypted or changed.
static uint32_t macsec(struct packet_walk *walk, const uint8_t *header)
{
	enum { HAS_CHANNEL = 0x20, ENCRYPTED = 0x08, CHANGED = 0x04 };
	if (header[0] & (ENCRYPTED | CHANGED))
		return NEXT_MACSEC_ENCRYPTED;
	return walk_run(walk, header[0] & HAS_CHANNEL ? 10 : 2, step_typed);
}

// Cisco's metadata, which holds the security group tag, gives the size of its options in words.
static uint32_t cisco_metadata(struct packet_walk *walk, const uint8_t *header)
{
	return walk_run(walk, 4 * header[1] + 2, step_typed);
}

// Subtype 1 is a timestamp, of 64 bits in format 1 and of 48 bits in format 2.
static uint32_t arista(struct packet_walk *walk, const uint8_t *header)
{
	const unsigned format = header[3] >> 4;
	if (gale_load_be16(header) != 1 || (format != 1 && format != 2))
		return NEXT_UNKNOWN;
	return walk_run(walk, format == 1 ? 10 : 8, step_typed);
}

uint32_t next_of_nsh(uint8_t protocol)
{
	static const uint32_t types[] = { NEXT_UNKNOWN,  ETHERTYPE_IP, ETHERTYPE_IPV6,
					  NEXT_ETHERNET, NEXT_NSH,     NEXT_MPLS };
	return protocol < GALE_COUNT(types) ? types[protocol] : NEXT_UNKNOWN;
}

// RFC 8300.
static uint32_t nsh(struct packet_walk *walk, const uint8_t *header)
{
	return walk_past(walk, header, 4 * (header[1] & 0x3f), next_of_nsh(header[3]));
}

// RFC 6325.
static uint32_t trill(struct packet_walk *walk, const uint8_t *header)
{
	return walk_take(walk, 4 * (gale_load_be16(header) >> 6 & 0x1f)) ? NEXT_ETHERNET : NEXT_CUT;
}

// The table is searched from the top, so the most common come first.
static const struct link_header {
	uint32_t type;
	uint32_t size; // of the fixed part, from behind the EtherType that announces it
	walk_step *step;
} headers[] = {
	{ NEXT_ETHERNET, ETHER_HDR_LEN, inner_ethernet },
	{ ETH_P_8021Q, GALE_VLAN_TAG, vlan },
	{ ETH_P_8021AD, GALE_VLAN_TAG, vlan },
	{ ETH_P_MPLS_UC, 4, mpls },
	{ ETH_P_PPP_SES, 6, step_ppp },
	{ NEXT_PPP, 0, step_ppp },
	{ NEXT_LLC, 0, llc },
	{ NEXT_WLAN, 0, step_wlan },
	{ ETH_P_QINQ1, GALE_VLAN_TAG, vlan },
	{ ETH_P_QINQ2, GALE_VLAN_TAG, vlan },
	{ ETH_P_MPLS_MC, 4, mpls },
	{ ETH_P_8021AH, 4 + ETHER_HDR_LEN, inner_ethernet },
	{ ETH_P_MACSEC, 6, macsec },
	{ NEXT_NSH, 8, nsh },
	{ ETH_P_HSR, 6, step_typed },
	{ ETH_P_EDSA, 8, step_typed }, // Marvell's switch tag
	{ 0x22f3, 6, trill },
	{ 0x8870, 0, llc }, // LLC in a jumbo frame
	{ 0x8903, 2 + ETHER_HDR_LEN, step_typed }, // Cisco FabricPath
	{ 0x8909, 2, cisco_metadata },
	{ 0x8926, 6, step_typed }, // Cisco VN-Tag
	{ 0x893f, 8, step_typed }, // 802.1BR E-Tag
	{ 0x8988, 8, step_typed }, // Cisco Nexus timestamp tag
	{ 0xd28b, 4, arista },
	{ 0xf1c1, 6, step_typed }, // 802.1CB R-Tag
};

uint32_t walk_to_ip(struct packet_walk *walk, uint32_t next)
{
	while (!next_is_ip(next) && next != ETHERTYPE_ARP) {
		const struct link_header *header = headers;
		while (header->type != next)
			if (++header == headers + GALE_COUNT(headers))
				return next;
		next = walk_run(walk, header->size, header->step);
	}
	return next;
}

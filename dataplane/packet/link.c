// SPDX-License-Identifier: BSD-3-Clause
// The link layers, which a capture file names by number. To add one, give it a member in
// gale_link_layer and a row in `links`.
#include <endian.h>
#include <linux/if_ether.h>

#include "dataplane/packet/erf.h"
#include "dataplane/packet/walk.h"

static uint16_t load_le16(const uint8_t *at)
{
	return le16toh(GALE_LOAD(uint16_t, at));
}

static uint32_t load_le32(const uint8_t *at)
{
	return le32toh(GALE_LOAD(uint32_t, at));
}

// Reads a number below 65,536 from 32 bits in the byte order of the system that captured it.
static uint32_t load_small(const uint8_t *at)
{
	const uint32_t value = GALE_LOAD(uint32_t, at);
	return value > UINT16_MAX ? __builtin_bswap32(value) : value;
}

// Each system numbers the address family of IPv6 in its own way.
static uint32_t next_of_family(uint32_t family)
{
	switch (family) {
	case 2:
		return ETHERTYPE_IP;
	case 10: // Linux
	case 23: // Windows
	case 24: // NetBSD, OpenBSD
	case 26: // Solaris
	case 28: // FreeBSD
	case 30: // macOS
		return ETHERTYPE_IPV6;
	default:
		return NEXT_OTHER_FAMILY;
	}
}

static uint32_t next_of_ethertype(struct packet_walk *walk, uint16_t type)
{
	return type < ETH_P_802_3_MIN ? NEXT_OTHER_FAMILY : (walk->ethertype = type);
}

static uint32_t next_of_cooked(struct packet_walk *walk, uint16_t device, uint16_t protocol)
{
	enum { DEVICE_RADIOTAP = 803, DEVICE_NETLINK = 824 };
	if (device == DEVICE_NETLINK)
		return NEXT_OTHER_FAMILY;
	if (protocol >= ETH_P_802_3_MIN)
		return walk->ethertype = protocol;
	if (device == DEVICE_RADIOTAP)
		return walk_link(walk, GALE_LINK_RADIOTAP);
	if (protocol == ETH_P_ALL)
		return NEXT_ETHERNET;
	return protocol == ETH_P_802_2 ? NEXT_LLC : NEXT_OTHER_FAMILY;
}

static uint32_t cooked(struct packet_walk *walk, const uint8_t *header)
{
	return next_of_cooked(walk, gale_load_be16(header + 2), gale_load_be16(header + 14));
}

static uint32_t cooked2(struct packet_walk *walk, const uint8_t *header)
{
	return next_of_cooked(walk, gale_load_be16(header + 8), gale_load_be16(header));
}

// The header is an address family or, from some tunnel drivers, an EtherType.
static uint32_t loopback(struct packet_walk *walk, const uint8_t *header)
{
	const uint32_t value = load_small(header);
	if (value < ETH_P_802_3_MIN)
		return next_of_family(value);
	return next_of_ethertype(walk, value > UINT16_MAX ? gale_load_be16(header + 2) : value);
}

// The packet is one of a list of netlink attributes, which are in the capturing system's byte
// order. The first has a small type and no flags, and so shows that order.
static uint32_t nflog(struct packet_walk *walk, const uint8_t *header)
{
	enum { ATTRIBUTE_HEADER = 4, PACKET_HEADER = 1, PAYLOAD = 9 };
	const bool big_endian = walk_has(walk, ATTRIBUTE_HEADER) && !walk->data[walk->at + 2];
	uint32_t next = next_of_family(header[0]);
	for (const uint8_t *attribute; (attribute = walk_take(walk, ATTRIBUTE_HEADER));) {
		const uint32_t size = big_endian ? gale_load_be16(attribute) : load_le16(attribute);
		const uint8_t type = attribute[2 + big_endian];
		if (type == PAYLOAD)
			return next;
		if (size < ATTRIBUTE_HEADER)
			return NEXT_INVALID;
		if (!walk_take(walk, roundup(size, 4) - ATTRIBUTE_HEADER))
			break;
		// The family of a bridge's rule does not say what the packet is.
		if (type == PACKET_HEADER && size > ATTRIBUTE_HEADER && !next_is_ip(next))
			next = next_of_ethertype(walk,
						 gale_load_be16(attribute + ATTRIBUTE_HEADER));
	}
	return NEXT_CUT;
}

static uint32_t pflog(struct packet_walk *walk, const uint8_t *header)
{
	return walk_past(walk, header, roundup(header[0], 4), next_of_family(header[1]));
}

static uint32_t enc(struct packet_walk *walk UNUSED, const uint8_t *header)
{
	return next_of_family(load_small(header));
}

static uint32_t ipnet(struct packet_walk *walk UNUSED, const uint8_t *header)
{
	return next_of_family(header[1]);
}

static uint32_t cisco_hdlc(struct packet_walk *walk, const uint8_t *header)
{
	enum { SLARP = 0x8035, CDP = 0x2000, OSI = 0xfefe };
	const uint16_t type = gale_load_be16(header + 2);
	return type == SLARP || type == CDP || type == OSI ? NEXT_PPP_CONTROL
							   : next_of_ethertype(walk, type);
}

// Captures of a serial line hold PPP or Cisco's HDLC under either link type. Cisco's addresses tell
// them apart.
static uint32_t serial(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	enum { UNICAST = 0x0f, BROADCAST = 0x8f };
	const uint8_t address = walk_has(walk, 1) ? walk->data[walk->at] : 0;
	return address == UNICAST || address == BROADCAST ? walk_run(walk, 4, cisco_hdlc)
							  : NEXT_PPP;
}

// A two-byte address is followed by an EtherType on Cisco's routers, and else by RFC 2427's header.
static uint32_t frame_relay(struct packet_walk *walk, const uint8_t *header)
{
	enum { UNNUMBERED = 0x03, NLPID_IPV4 = 0xcc, NLPID_IPV6 = 0x8e };
	if (header[2] != UNNUMBERED)
		return next_of_ethertype(walk, gale_load_be16(header + 2));
	if (header[3] == NLPID_IPV4 || header[3] == NLPID_IPV6)
		return NEXT_IP;
	const bool snap = walk_has(walk, 4) && memcmp(header + 3, "\0\x80\0\0\0", 5) == 0;
	return snap ? walk_run(walk, 6, step_typed) : NEXT_OTHER_FAMILY;
}

// RFC 1051 has no header beyond the protocol. RFC 1201 adds one, which marks later fragments.
static uint32_t arcnet(struct packet_walk *walk, const uint8_t *header)
{
	enum { IPV6 = 196, IPV4 = 212, OLD_IPV4 = 240 };
	if (header[4] != IPV4 && header[4] != IPV6)
		return header[4] == OLD_IPV4 ? NEXT_IP : NEXT_OTHER_FAMILY;
	const uint8_t *split = walk_take(walk, 3);
	return !split ? NEXT_CUT : *split && *split % 2 == 0 ? NEXT_OTHER_FAMILY : NEXT_IP;
}

static uint32_t infiniband(struct packet_walk *walk, const uint8_t *header)
{
	return next_of_ethertype(walk, gale_load_be16(header + 40));
}

// The fields follow a chain of bitmaps that say which are present. Only the timer, which is aligned
// to its size, can precede the flags.
static uint32_t radiotap(struct packet_walk *walk, const uint8_t *header)
{
	enum { HAS_TIMER = 0x01, HAS_FLAGS = 0x02, MORE_BITMAPS = 0x80, TIMER = 8, BAD_FCS = 0x40 };
	const uint32_t size = load_le16(header + 2),
		       next = walk_past(walk, header, size, NEXT_WLAN);
	if (next != NEXT_WLAN || !(header[4] & HAS_FLAGS))
		return next;
	uint32_t at = 8;
	while (at < size && header[at - 1] & MORE_BITMAPS)
		at += 4;
	if (header[4] & HAS_TIMER)
		at = roundup(at, TIMER) + TIMER;
	return at < size && header[at] & BAD_FCS ? NEXT_BAD_FCS : next;
}

// Prism's header and that of AVS both give their size in the second word.
static uint32_t prism(struct packet_walk *walk, const uint8_t *header)
{
	return walk_past(walk, header, load_small(header + 4), NEXT_WLAN);
}

// For traffic of the router itself, Junos puts a protocol number in place of the link header.
static uint32_t juniper_protocol(struct packet_walk *walk UNUSED, const uint8_t *header)
{
	static const uint32_t types[] = {
		[2] = ETHERTYPE_IP,   [3] = ETHERTYPE_IP,   [4] = NEXT_MPLS, [5] = NEXT_MPLS,
		[6] = ETHERTYPE_IPV6, [7] = ETHERTYPE_IPV6, [8] = NEXT_MPLS,
	};
	const uint32_t protocol = load_small(header);
	return protocol < GALE_COUNT(types) && types[protocol] ? types[protocol]
							       : NEXT_OTHER_FAMILY;
}

static uint32_t juniper(struct packet_walk *walk, const uint8_t *header, gale_link_layer link)
{
	enum { NO_LINK_HEADER = 0x02, HAS_EXTENSIONS = 0x80 };
	if (memcmp(header, "MGC", 3) != 0)
		return NEXT_INVALID;
	if (header[3] & HAS_EXTENSIONS) {
		const uint8_t *size = walk_take(walk, 2);
		if (!size || !walk_take(walk, gale_load_be16(size)))
			return NEXT_CUT;
	}
	return header[3] & NO_LINK_HEADER ? walk_run(walk, 4, juniper_protocol)
					  : walk_link(walk, link);
}

static uint32_t juniper_ethernet(struct packet_walk *walk, const uint8_t *header)
{
	return juniper(walk, header, GALE_LINK_ETHERNET);
}

static uint32_t juniper_serial(struct packet_walk *walk, const uint8_t *header)
{
	return juniper(walk, header, GALE_LINK_PPP);
}

// Skips a header of `size` bytes that wraps a frame of another link layer. That may not be such a
// wrapper again, so that the recursion is bounded.
static uint32_t unwrap(struct packet_walk *walk, const uint8_t *header, uint32_t size,
		       gale_link_layer link)
{
	const uint32_t next = walk_past(walk, header, size, NEXT_OTHER_LINK);
	return next == NEXT_OTHER_LINK && link < GALE_LINK_PPI ? walk_link(walk, link) : next;
}

static uint32_t ppi(struct packet_walk *walk, const uint8_t *header)
{
	return unwrap(walk, header, load_le16(header + 2),
		      gale_link_of_type(load_le32(header + 4)));
}

static uint32_t pktap(struct packet_walk *walk, const uint8_t *header)
{
	return unwrap(walk, header, load_small(header), gale_link_of_type(load_small(header + 8)));
}

static uint32_t erf_record(struct packet_walk *walk, const uint8_t *header)
{
	const size_t captured = walk->data + walk->end - header;
	return unwrap(walk, header, erf_header_size(header, captured), erf_link(header));
}

static const struct link_layer {
	gale_link_info info; // its header_size is that of the fixed part, which the step is given
	walk_step *step;
	uint32_t next; // what follows, if there is no step
} links[] = {
	[GALE_LINK_ETHERNET] = { { "EN10MB", 1, ETHER_HDR_LEN }, step_typed },
	[GALE_LINK_RAW] = { { "RAW", 101, 0 }, .next = NEXT_IP },
	[GALE_LINK_IPV4] = { { "IPV4", 228, 0 }, .next = NEXT_IP },
	[GALE_LINK_IPV6] = { { "IPV6", 229, 0 }, .next = NEXT_IP },
	[GALE_LINK_COOKED] = { { "LINUX_SLL", 113, 16 }, cooked },
	[GALE_LINK_COOKED2] = { { "LINUX_SLL2", 276, 20 }, cooked2 },
	[GALE_LINK_NULL] = { { "NULL", 0, 4 }, loopback },
	[GALE_LINK_LOOP] = { { "LOOP", 108, 4 }, loopback },
	[GALE_LINK_NFLOG] = { { "NFLOG", 239, 4 }, nflog },
	[GALE_LINK_PFLOG] = { { "PFLOG", 117, 4 }, pflog },
	[GALE_LINK_ENC] = { { "ENC", 109, 12 }, enc },
	[GALE_LINK_IPNET] = { { "IPNET", 226, 24 }, ipnet },
	[GALE_LINK_PPP] = { { "PPP", 9, 0 }, serial },
	[GALE_LINK_PPP_SERIAL] = { { "PPP_SERIAL", 50, 0 }, serial },
	[GALE_LINK_PPP_DIRECTED] = { { "PPP_WITH_DIR", 204, 1 }, serial },
	[GALE_LINK_PPPOE] = { { "PPP_ETHER", 51, 6 }, step_ppp },
	[GALE_LINK_CISCO_HDLC] = { { "C_HDLC", 104, 0 }, serial },
	[GALE_LINK_FRAME_RELAY] = { { "FRELAY", 107, 4 }, frame_relay },
	[GALE_LINK_DSA] = { { "DSA_TAG_DSA", 284, ETHER_HDR_LEN + 4 }, step_typed },
	[GALE_LINK_EDSA] = { { "DSA_TAG_EDSA", 285, ETHER_HDR_LEN + 8 }, step_typed },
	[GALE_LINK_BROADCOM] = { { "DSA_TAG_BRCM", 281, ETHER_HDR_LEN + 4 }, step_typed },
	[GALE_LINK_BROADCOM_PREPENDED] = { { "DSA_TAG_BRCM_PREPEND", 282, ETHER_HDR_LEN + 4 },
					   step_typed },
	[GALE_LINK_ARCNET] = { { "ARCNET_LINUX", 129, 5 }, arcnet },
	[GALE_LINK_FDDI] = { { "FDDI", 10, 13 }, .next = NEXT_LLC },
	[GALE_LINK_INFINIBAND] = { { "IPOIB", 242, 44 }, infiniband },
	[GALE_LINK_WLAN] = { { "IEEE802_11", 105, 0 }, step_wlan },
	[GALE_LINK_RADIOTAP] = { { "IEEE802_11_RADIO", 127, 8 }, radiotap },
	[GALE_LINK_PRISM] = { { "PRISM_HEADER", 119, 8 }, prism },
	[GALE_LINK_AVS] = { { "IEEE802_11_RADIO_AVS", 163, 8 }, prism },
	[GALE_LINK_JUNIPER_ETHERNET] = { { "JUNIPER_ETHER", 178, 4 }, juniper_ethernet },
	[GALE_LINK_JUNIPER_PPP] = { { "JUNIPER_PPP", 179, 4 }, juniper_serial },
	[GALE_LINK_JUNIPER_HDLC] = { { "JUNIPER_CHDLC", 181, 4 }, juniper_serial },
	[GALE_LINK_PPI] = { { "PPI", 192, 8 }, ppi },
	[GALE_LINK_PKTAP] = { { "PKTAP", 258, 12 }, pktap },
	[GALE_LINK_ERF] = { { "ERF", 197, ERF_HEADER }, erf_record },
	[GALE_LINK_OTHER] = { { "USER0", 147, 0 }, .next = NEXT_OTHER_LINK },
};

const gale_link_info *gale_link_describe(gale_link_layer link)
{
	return &links[link].info;
}

gale_link_layer gale_link_of_type(uint32_t type)
{
	// Old files hold the number that their own system gave to raw IP, and macOS still does
	// so for pktap.
	enum { RAW_ON_LINUX = 12, RAW_ON_OPENBSD = 14, PKTAP_ON_MACOS = 149 };
	if (type == PKTAP_ON_MACOS)
		return GALE_LINK_PKTAP;
	if (type == RAW_ON_LINUX || type == RAW_ON_OPENBSD)
		return GALE_LINK_RAW;
	gale_link_layer link = 0;
	while (link < GALE_LINK_OTHER && links[link].info.type != type)
		link++;
	return link;
}

uint32_t walk_link(struct packet_walk *walk, gale_link_layer link)
{
	const struct link_layer *layer = &links[link];
	return walk_row(walk, layer->info.header_size, layer->step, layer->next);
}

// SPDX-License-Identifier: BSD-3-Clause
// The headers between an IP packet and another inside it. To add a tunnel, give it a row in
// `tunnel_kinds`, and a step unless its header is always alike.
#include <linux/if_ether.h>

#include "dataplane/packet/walk.h"

enum {
	GRE_CHECKSUM = 0x8000,
	GRE_ROUTING = 0x4000,
	GRE_KEY = 0x2000,
	GRE_SEQUENCE = 0x1000,
	GRE_ACKNOWLEDGEMENT = 0x80, // PPTP's version 1 only
	GRE_VERSION = 7,
};
enum { GRE_MIKROTIK = 0x6400, GRE_WCCP = 0x883e, GRE_CISCO_METADATA = 0x8909 };
enum { GRE_ARUBA_FIRST = 0x8200, GRE_ARUBA_LAST = 0x8370 };
enum { GTP_VERSION_1 = 0x30, GTP_EXTENSION = 4, GTP_OPTIONS = 7, GTP_DATA = 255 };
enum { CAPWAP_PORT = 5247, CAPWAP_HEADER = 8, CAPWAP_FRAGMENT = 0x80 };

static uint32_t by_protocol(struct packet_walk *walk, uint8_t protocol);

// Any client may choose a tunnel's port. So a failure to open a packet is reported only if its
// header could hardly be that of other traffic.
static void report_only_if(struct packet_walk *walk, bool is_tunnel)
{
	if (!is_tunnel)
		walk->tunnel_kind = 0;
}

// For tunnels whose header has nothing by which other traffic on their port could be told apart.
static uint32_t likely_ip(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	walk->strict = true;
	return walk_guess(walk, &(struct walk_layout){ 0, NEXT_IP }, 1, NEXT_NOTHING);
}

// SRv6 carried Ethernet as "no next header" before it had a number of its own.
static uint32_t likely_ethernet(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	return walk_guess(walk, &(struct walk_layout){ 0, NEXT_ETHERNET }, 1, NEXT_NOTHING);
}

// ERSPAN types II and III, whose version fields are 1 and 2.
static uint32_t erspan(struct packet_walk *walk, const uint8_t *header)
{
	enum { TRUNCATED = 0x04 };
	walk->tunnel = gale_load_be16(header + 2) & 0x3ff;
	walk->truncated |= header[2] & TRUNCATED;
	if (header[0] >> 4 != 2)
		return header[0] >> 4 == 1 ? NEXT_ETHERNET : NEXT_UNKNOWN;
	const uint8_t *rest = walk_take(walk, 4);
	// The last bit says that a platform-specific subheader follows.
	if (!rest || (rest[3] & 1 && !walk_take(walk, 8)))
		return NEXT_CUT;
	unsigned frame_type = rest[2] >> 2 & 0x1f;
	return frame_type == 2 ? NEXT_IP : NEXT_ETHERNET;
}

// In GRE, the EtherType comes before Cisco's metadata.
static uint32_t cisco_metadata(struct packet_walk *walk, const uint8_t *header)
{
	return walk_take(walk, 4 * header[3]) ? gale_load_be16(header) : NEXT_CUT;
}

static uint32_t gre_payload(struct packet_walk *walk, uint16_t flags, uint16_t type)
{
	switch (type) {
	case ETH_P_ERSPAN: // type I has neither a sequence number nor a header
		return flags & GRE_SEQUENCE ? walk_run(walk, 8, erspan) : NEXT_ETHERNET;
	case ETH_P_ERSPAN2:
		return walk_run(walk, 8, erspan);
	case GRE_WCCP: // version 2 puts a word before the IPv4 header
		if (walk_has(walk, 4) && walk->data[walk->at] >> 4 != 4)
			walk->at += 4;
		return ETHERTYPE_IP;
	case GRE_MIKROTIK:
		return NEXT_ETHERNET;
	case GRE_CISCO_METADATA:
		return walk_run(walk, 4, cisco_metadata);
	case NEXT_PPP: // without a sequence number, PPTP only acknowledges
		return flags & GRE_VERSION && !(flags & GRE_SEQUENCE) && !walk_has(walk, 1)
			       ? NEXT_NOTHING
			       : NEXT_PPP;
	case GRE_ARUBA_FIRST ... GRE_ARUBA_LAST:
		return type % 16 ? type : NEXT_WLAN;
	default:
		return type < ETH_P_802_3_MIN ? NEXT_NOTHING : type;
	}
}

static uint32_t gre(struct packet_walk *walk, const uint8_t *header)
{
	const uint16_t flags = gale_load_be16(header);
	if (flags & GRE_ROUTING || (flags & GRE_VERSION) > 1)
		return NEXT_UNKNOWN;
	uint32_t key_at = flags & GRE_CHECKSUM ? 4 : 0;
	uint32_t size = key_at + (flags & GRE_KEY ? 4 : 0) + (flags & GRE_SEQUENCE ? 4 : 0) +
			(flags & GRE_VERSION && flags & GRE_ACKNOWLEDGEMENT ? 4 : 0);
	const uint8_t *options = walk_take(walk, size);
	if (!options)
		return NEXT_CUT;
	if (flags & GRE_KEY)
		walk->tunnel = gale_load_be32(options + key_at);
	return gre_payload(walk, flags, gale_load_be16(header + 2));
}

// RFC 8086.
static uint32_t gre_in_udp(struct packet_walk *walk, const uint8_t *header)
{
	if (gale_load_be16(header) & ~(GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE))
		return NEXT_NOTHING;
	const uint16_t type = gale_load_be16(header + 2);
	report_only_if(walk, next_is_ip(type) || type == NEXT_ETHERNET || type == NEXT_MPLS);
	return gre(walk, header);
}

// RFC 7510. Any four bytes can be a label.
static uint32_t mpls_in_udp(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	report_only_if(walk, false);
	walk->strict = true;
	return NEXT_MPLS;
}

static uint32_t vxlan(struct packet_walk *walk, const uint8_t *header)
{
	// The extension for group policy has two flags and an id where plain VXLAN has zeros.
	enum { PLAIN = 0x08000000, GROUP_POLICY = 0x8800, POLICY_FLAGS = 0x48 };
	report_only_if(walk, gale_load_be32(header) == PLAIN ||
				     ((gale_load_be16(header) & ~POLICY_FLAGS) == GROUP_POLICY &&
				      !header[7]));
	walk->tunnel = gale_load_be32(header + 4) >> 8;
	return gale_has_vxlan_flags(header) ? NEXT_ETHERNET : likely_ethernet(walk, header);
}

static uint32_t vxlan_gpe(struct packet_walk *walk, const uint8_t *header)
{
	enum { HAS_PROTOCOL = 0x04, VERSION_AND_RESERVED = 0xf0 };
	if (header[0] & VERSION_AND_RESERVED || header[1] || header[2] || header[7])
		return NEXT_NOTHING;
	walk->tunnel = gale_load_be32(header + 4) >> 8;
	return header[0] & HAS_PROTOCOL || header[3] ? next_of_nsh(header[3]) : NEXT_ETHERNET;
}

static uint32_t geneve(struct packet_walk *walk, const uint8_t *header)
{
	walk->tunnel = gale_load_be32(header + 4) >> 8;
	return walk_take(walk, 4 * (header[0] & 0x3f)) ? gale_load_be16(header + 2) : NEXT_CUT;
}

static uint32_t gtp(struct packet_walk *walk, const uint8_t *header)
{
	if ((header[0] & 0xf0) != GTP_VERSION_1 || header[1] != GTP_DATA)
		return NEXT_NOTHING;
	walk->tunnel = gale_load_be32(header + 4);
	if (header[0] & GTP_OPTIONS && !walk_take(walk, 4))
		return NEXT_CUT;
	// An extension starts with its length in words, and ends with the next one's type.
	while (header[0] & GTP_EXTENSION && walk->data[walk->at - 1]) {
		uint32_t words = walk_has(walk, 1) ? walk->data[walk->at] : 0;
		if (!words || !walk_take(walk, 4 * words))
			return NEXT_CUT;
	}
	return NEXT_IP;
}

// RFC 3931. Only the two ends know whether a cookie of 4 or 8 bytes and a sublayer of 4 follow the
// session, and what it carries. Session 0 is that of control messages.
static uint32_t l2tp_v3(struct packet_walk *walk, const uint8_t *session)
{
	static const struct walk_layout layouts[] = {
		{ 0, NEXT_ETHERNET },  { 4, NEXT_ETHERNET }, { 8, NEXT_ETHERNET },
		{ 12, NEXT_ETHERNET }, { 0, NEXT_IP },       { 4, NEXT_IP },
		{ 8, NEXT_IP },        { 12, NEXT_IP },
	};
	walk->tunnel = gale_load_be32(session);
	return walk->tunnel ? walk_guess(walk, layouts, GALE_COUNT(layouts), NEXT_UNKNOWN)
			    : NEXT_NOTHING;
}

// RFC 2661, or version 3 over UDP.
static uint32_t l2tp(struct packet_walk *walk, const uint8_t *header)
{
	enum { HAS_LENGTH = 0x40, HAS_SEQUENCE = 0x08, HAS_OFFSET = 0x02, PRIORITY = 0x01 };
	enum { VERSION_3_DATA = 0x00030000, PPP_ADDRESS_AND_CONTROL = 0xff03 };
	if (gale_load_be32(header) == VERSION_3_DATA)
		return walk_run(walk, 4, l2tp_v3);
	if (header[0] & ~(HAS_LENGTH | HAS_SEQUENCE | HAS_OFFSET | PRIORITY) || header[1] != 2)
		return NEXT_NOTHING;
	const bool length_agrees =
		header[0] & HAS_LENGTH &&
		gale_load_be16(header + 2) == walk->data + walk->wire_end - header;
	uint32_t next = NEXT_CUT;
	if (walk_take(walk, header[0] & HAS_LENGTH ? 4 : 2)) {
		walk->tunnel = gale_load_be16(walk->data + walk->at - 2);
		const uint32_t size =
			(header[0] & HAS_SEQUENCE ? 4 : 0) + (header[0] & HAS_OFFSET ? 2 : 0);
		if (walk_take(walk, size) &&
		    (!(header[0] & HAS_OFFSET) ||
		     walk_take(walk, gale_load_be16(walk->data + walk->at - 2))))
			next = NEXT_PPP;
	}
	report_only_if(walk, length_agrees || (next == NEXT_PPP && walk_has(walk, 2) &&
					       gale_load_be16(walk->data + walk->at) ==
						       PPP_ADDRESS_AND_CONTROL));
	return next;
}

// The data channel of RFC 5415.
static uint32_t capwap(struct packet_walk *walk, const uint8_t *header)
{
	enum { PREAMBLE_DTLS = 1, NATIVE_FRAME = 0x01, KEEP_ALIVE = 0x08, RESERVED = 0x07 };
	enum { BINDING = 0x3e, BINDING_WLAN = 0x02 };
	const uint32_t size = 4 * (header[1] >> 3);
	if (gale_load_be32(header) == PREAMBLE_DTLS << 24)
		return NEXT_ENCRYPTED;
	if (header[0] || size < CAPWAP_HEADER || header[3] & KEEP_ALIVE)
		return NEXT_NOTHING;
	const bool fragment = header[3] & CAPWAP_FRAGMENT;
	const uint16_t offset = gale_load_be16(header + 6);
	if (fragment && offset >> 3)
		return NEXT_LATER_PART;
	report_only_if(walk,
		       (header[2] & BINDING) == BINDING_WLAN && !(header[3] & RESERVED) && !offset);
	walk->truncated |= fragment;
	walk->first_part |= fragment;
	return walk_past(walk, header, size, header[2] & NATIVE_FRAME ? NEXT_WLAN : NEXT_ETHERNET);
}

bool tunnel_part_id(const gale_frame *frame, const gale_packet *packet, uint32_t *id)
{
	const gale_flow_key *key = &packet->key;
	if (key->proto != IPPROTO_UDP || (key->sport != CAPWAP_PORT && key->dport != CAPWAP_PORT))
		return false;
	const gale_bytes payload = gale_packet_payload(frame, packet);
	const uint8_t *header = payload.data;
	if (payload.size < CAPWAP_HEADER || !(header[3] & CAPWAP_FRAGMENT))
		return false;
	// Access points behind one NAT address differ in their ports.
	*id = (uint32_t)(key->sport ^ key->dport) << 16 | gale_load_be16(header + 4);
	return true;
}

// MikroTik's sniffer streams frames in this. A list of tags precedes each.
static uint32_t tzsp(struct packet_walk *walk, const uint8_t *header)
{
	enum { VERSION = 1, TRANSMITTED = 1, ETHERNET = 1, WLAN = 18, PADDING = 0, END = 1 };
	if (header[0] != VERSION || header[1] > TRANSMITTED || header[2])
		return NEXT_NOTHING;
	for (const uint8_t *tag; (tag = walk_take(walk, 1));) {
		if (*tag == END)
			return header[3] == ETHERNET ? NEXT_ETHERNET
			       : header[3] == WLAN   ? NEXT_WLAN
						     : NEXT_UNKNOWN;
		if (*tag != PADDING && !(walk_take(walk, 1) && walk_take(walk, tag[1])))
			break;
	}
	return NEXT_CUT;
}

// RFC 4380. An authentication header and then an origin header may precede the IPv6 packet.
static uint32_t teredo(struct packet_walk *walk, const uint8_t *header)
{
	enum { ORIGIN = 0, ORIGIN_SIZE = 8, AUTHENTICATION = 1, AUTHENTICATION_SIZE = 13 };
	enum { PREFIX = 0x20010000 };
	if (walk_has(walk, 4) && gale_load_be16(header) == AUTHENTICATION)
		walk_take(walk, AUTHENTICATION_SIZE + header[2] + header[3]);
	if (walk_has(walk, 2) && gale_load_be16(walk->data + walk->at) == ORIGIN)
		walk_take(walk, ORIGIN_SIZE);
	const uint8_t *ip = walk->data + walk->at;
	if (!walk_has(walk, GALE_IPV6_HEADER) || ip[0] >> 4 != 6)
		return NEXT_NOTHING;
	const bool is_teredo = ip != header ||
			       gale_load_be32(ip + gale_ip_layouts[1].src_at) == PREFIX ||
			       gale_load_be32(ip + gale_ip_layouts[1].dst_at) == PREFIX;
	return is_teredo ? likely_ip(walk, header) : NEXT_NOTHING;
}

// The header is followed by an identity, whose size is a power of two, and by a signature.
static uint32_t ayiya(struct packet_walk *walk, const uint8_t *header)
{
	return walk_take(walk, (1U << (header[0] >> 4)) + 4 * (header[1] >> 4))
		       ? likely_ip(walk, header)
		       : NEXT_NOTHING;
}

// RFC 7450.
static uint32_t amt(struct packet_walk *walk, const uint8_t *header)
{
	enum { MULTICAST_DATA = 6 };
	return header[0] == MULTICAST_DATA ? likely_ip(walk, header) : NEXT_NOTHING;
}

// A Register message carries a multicast packet to the rendezvous point (RFC 7761).
static uint32_t pim(struct packet_walk *walk, const uint8_t *header)
{
	enum { REGISTER = 0x21, NULL_REGISTER = 0x40 };
	const uint8_t *flags = header[0] == REGISTER ? walk_take(walk, 4) : NULL;
	return flags && !(flags[0] & NULL_REGISTER) ? NEXT_IP : NEXT_NOTHING;
}

// IPsec's authentication header leaves its payload in the clear.
static uint32_t ah(struct packet_walk *walk, const uint8_t *header)
{
	if (header[0] == IPPROTO_AH || !walk_take(walk, 4 * header[1]))
		return NEXT_NOTHING;
	return by_protocol(walk, header[0]);
}

// On the same port, a first word of 0 marks a key exchange (RFC 3948).
static uint32_t esp_in_udp(struct packet_walk *walk UNUSED, const uint8_t *header)
{
	return gale_load_be32(header) ? NEXT_ENCRYPTED : NEXT_NOTHING;
}

static uint32_t wireguard(struct packet_walk *walk UNUSED, const uint8_t *header)
{
	return memcmp(header, "\4\0\0\0", 4) == 0 ? NEXT_ENCRYPTED : NEXT_NOTHING;
}

// A number is an IP protocol, or above 255 a UDP port.
static const struct tunnel_kind {
	const char *name;
	uint16_t number;
	uint8_t size; // of the fixed part of its header
	walk_step *step;
	uint32_t next; // what follows, if there is no step
	// Whether it is also sent from its port to any other. If not, a packet from that port may
	// well be other traffic, so a failure to open it is not reported.
	bool replies;
} tunnel_kinds[] = {
	{ .next = NEXT_NOTHING },
	{ "VXLAN", GALE_UDP_VXLAN, GALE_VXLAN_HEADER, vxlan },
	{ "GTP-U", 2152, 8, gtp, .replies = true },
	{ "GENEVE", 6081, 8, geneve },
	{ "VXLAN", GALE_UDP_VXLAN_LINUX, GALE_VXLAN_HEADER, vxlan },
	{ "VXLAN-GPE", 4790, GALE_VXLAN_HEADER, vxlan_gpe },
	{ "MPLS over UDP", 6635, 0, mpls_in_udp },
	{ "GRE over UDP", 4754, 4, gre_in_udp },
	{ "L2TP", 1701, 4, l2tp, .replies = true },
	{ "CAPWAP", CAPWAP_PORT, CAPWAP_HEADER, capwap, .replies = true },
	{ "TZSP", 37008, 4, tzsp },
	{ "LISP", 4341, 8, likely_ip },
	{ "Teredo", 3544, 0, teredo, .replies = true },
	{ "AYIYA", 5072, 8, ayiya, .replies = true },
	{ "AMT", 2268, 2, amt, .replies = true },
	{ "ESP over UDP", 4500, 8, esp_in_udp, .replies = true },
	{ "WireGuard", 51820, 4, wireguard, .replies = true },
	{ "GRE", IPPROTO_GRE, 4, gre },
	{ "IP-in-IP", IPPROTO_IPIP, 0, .next = NEXT_IP },
	{ "IP-in-IP", IPPROTO_IPV6, 0, .next = NEXT_IP },
	{ "SRv6", IPPROTO_ETHERNET, 0, .next = NEXT_ETHERNET },
	{ "SRv6", IPPROTO_NONE, 0, likely_ethernet },
	{ "EtherIP", 97, 2, .next = NEXT_ETHERNET },
	{ "L2TP", 115, 4, l2tp_v3 },
	{ "MPLS over IP", IPPROTO_MPLS, 0, .next = NEXT_MPLS },
	{ "NSH", 145, 0, .next = NEXT_NSH },
	{ "PIM", IPPROTO_PIM, 4, pim },
	{ "AH", IPPROTO_AH, 8, ah },
	{ "ESP", IPPROTO_ESP, 0, .next = NEXT_ENCRYPTED },
	{ "IPComp", IPPROTO_COMP, 0, .next = NEXT_ENCRYPTED },
};
enum { KIND_VXLAN = 1 };

// These two index the table, and are constant once the program has started.
static gale_tunnels known_tunnels;
static uint8_t kind_of_protocol[UINT8_MAX + 1];

const gale_tunnels *const gale_known_tunnels = &known_tunnels;

static void add_port(uint64_t *ports, uint16_t port)
{
	ports[port / 64] |= UINT64_C(1) << port % 64;
}

static __attribute__((constructor)) void index_tunnel_kinds(void)
{
	for (size_t kind = 1; kind < GALE_COUNT(tunnel_kinds); kind++) {
		const uint16_t number = tunnel_kinds[kind].number;
		if (number > UINT8_MAX)
			add_port(known_tunnels.any, number);
		else
			kind_of_protocol[number] = kind;
	}
}

void gale_tunnels_add_vxlan(gale_tunnels *tunnels, uint16_t port)
{
	add_port(tunnels->any, port);
	add_port(tunnels->vxlan, port);
}

const char *tunnel_name(uint8_t tunnel_kind)
{
	return tunnel_kind < GALE_COUNT(tunnel_kinds) ? tunnel_kinds[tunnel_kind].name : NULL;
}

static uint32_t by_protocol(struct packet_walk *walk, uint8_t protocol)
{
	const struct tunnel_kind *kind =
		&tunnel_kinds[walk->tunnel_kind = kind_of_protocol[protocol]];
	return walk_row(walk, kind->size, kind->step, kind->next);
}

static inline uint32_t by_port(struct packet_walk *walk, const gale_tunnels *tunnels, uint16_t port,
			       bool is_source)
{
	if (!gale_has_udp_port(tunnels->any, port))
		return NEXT_NOTHING;
	unsigned index = KIND_VXLAN;
	if (!gale_has_udp_port(tunnels->vxlan, port))
		while (tunnel_kinds[index].number != port)
			index++;
	const struct tunnel_kind *kind = &tunnel_kinds[index];
	walk->tunnel_kind = is_source && !kind->replies ? 0 : index;
	return walk_has(walk, kind->size) ? walk_row(walk, kind->size, kind->step, kind->next)
					  : NEXT_NOTHING;
}

static uint32_t udp(struct packet_walk *walk, const gale_tunnels *tunnels, const gale_flow_key *key)
{
	if (!walk_take(walk, GALE_UDP_HEADER))
		return NEXT_NOTHING;
	const uint32_t payload = walk->at, next = by_port(walk, tunnels, key->dport, false);
	if (next != NEXT_NOTHING)
		return next;
	walk->at = payload;
	return by_port(walk, tunnels, key->sport, true);
}

uint32_t walk_tunnel(struct packet_walk *walk, const gale_tunnels *tunnels,
		     const gale_packet *packet)
{
	if (packet->fragment == GALE_LATER_FRAGMENT)
		return NEXT_NOTHING;
	walk->wire_end = packet->ip + packet->bytes;
	walk->truncated = packet->fragment == GALE_FIRST_FRAGMENT;
	walk->strict = false;
	return packet->key.proto == IPPROTO_UDP ? udp(walk, tunnels, &packet->key)
						: by_protocol(walk, packet->key.proto);
}

// SPDX-License-Identifier: BSD-3-Clause
// The decoder's walk through a frame. Each step skips one header and returns the EtherType of the
// next, so link layers and tunnels can nest in any order. Every step moves forward, so a walk ends.
//
// The steps are rows of three tables: the link layers in link.c, the headers that an EtherType
// announces in headers.c, and the tunnels in tunnel.c.
#pragma once

#include <gale/packet_inline.h>

// What can come next, besides the usual EtherTypes.
enum {
	NEXT_ETHERNET = 0x6558, // as GRE and GENEVE name it
	NEXT_PPP = 0x880b,
	NEXT_MPLS = 0x8847,
	NEXT_NSH = 0x894f,
	NEXT_IP = 0x10000, // of either version
	NEXT_LLC,
	NEXT_WLAN,

	// The rest end a walk, as an unknown EtherType does. undecoded.c has their names.
	NEXT_CUT, // the bytes ran out
	NEXT_INVALID,
	NEXT_BAD_FCS,
	NEXT_NOTHING, // the packet is no tunnel, or is one of a tunnel's control messages
	NEXT_LATER_PART, // see GALE_LATER_PART
	NEXT_ENCRYPTED,
	NEXT_UNKNOWN,
	NEXT_OTHER_LINK,
	NEXT_OTHER_FAMILY,
	NEXT_OTHER_LLC,
	NEXT_OTHER_MPLS,
	NEXT_OTHER_PPP,
	NEXT_PPP_CONTROL,
	NEXT_WLAN_CONTROL,
	NEXT_WLAN_FRAGMENT,
	NEXT_WLAN_ENCRYPTED,
	NEXT_WLAN_AGGREGATE,
	NEXT_MACSEC_ENCRYPTED,
};

static inline bool next_is_ip(uint32_t next)
{
	return next == ETHERTYPE_IP || next == ETHERTYPE_IPV6 || next == NEXT_IP;
}

static inline bool is_ipv6_extension(uint8_t proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS;
}

// Fields of the same size are kept apart. Otherwise gcc merges two loads into one, which then
// stalls on store forwarding.
struct packet_walk {
	uint32_t at;
	uint32_t wire_end; // where the frame or the enclosing packet ends, whatever was captured
	const uint8_t *data;
	uint32_t end;
	uint16_t vlan;
	bool tagged; // vlan is final
	bool truncated; // what is carried may go on beyond wire_end, as in a first fragment
	uint32_t tunnel;
	uint16_t ethertype;
	bool typed; // ethertype is final
	uint8_t tunnel_kind; // the latest tunnel, for tunnel_name; 0 if it may well be none
	bool aggregate; // further packets follow the one that the walk leads to
	bool first_part; // a tunnel's own header says that the packet goes on in further ones
	bool strict; // only a port suggests this tunnel, so a guess needs strong evidence
	uint8_t guesses; // how many calls of walk_guess are under way
};

// A step is given the fixed part of its header, which the walk has already passed. It skips any
// rest, and returns what comes next.
typedef uint32_t walk_step(struct packet_walk *walk, const uint8_t *header);

#define UNUSED __attribute__((unused))

static inline bool walk_has(const struct packet_walk *walk, uint32_t size)
{
	return walk->end - walk->at >= size;
}

// Skips `size` bytes and returns them, or NULL if they were not all captured.
static inline const uint8_t *walk_take(struct packet_walk *walk, uint32_t size)
{
	if (!walk_has(walk, size))
		return NULL;
	walk->at += size;
	return walk->data + walk->at - size;
}

// Runs a step whose header has a fixed part of `size` bytes.
static inline uint32_t walk_run(struct packet_walk *walk, uint32_t size, walk_step *step)
{
	if (!walk_has(walk, size))
		return NEXT_CUT;
	walk->at += size;
	return step(walk, walk->data + walk->at - size);
}

// Runs the row of a table, which has either a step or a header that is always followed by `next`.
static inline uint32_t walk_row(struct packet_walk *walk, uint32_t size, walk_step *step,
				uint32_t next)
{
	if (step)
		return walk_run(walk, size, step);
	return walk_has(walk, size) ? (walk->at += size, next) : NEXT_CUT;
}

// Skips the rest of a header that states its whole size, and returns `next`.
static inline uint32_t walk_past(struct packet_walk *walk, const uint8_t *header, uint32_t size,
				 uint32_t next)
{
	const uint32_t passed = walk->data + walk->at - header;
	if (size < passed)
		return NEXT_INVALID;
	return walk_take(walk, size - passed) ? next : NEXT_CUT;
}

// Skips the frame's first header.
uint32_t walk_link(struct packet_walk *walk, gale_link_layer link);

// Skips all that precedes an IP header. Returns a value for which next_is_ip holds, or else the one
// that ended the walk.
uint32_t walk_to_ip(struct packet_walk *walk, uint32_t next);

// Skips the tunnel header at the transport offset of `packet`. Returns NEXT_NOTHING if there is
// none.
uint32_t walk_tunnel(struct packet_walk *walk, const gale_tunnels *tunnels,
		     const gale_packet *packet);

// If the packet is one of the parts into which CAPWAP has split a frame, this gives the number that
// those parts share.
bool tunnel_part_id(const gale_frame *frame, const gale_packet *packet, uint32_t *id);

// The step for a header that ends in an EtherType, or in the length of an 802.3 frame.
static inline uint32_t step_typed(struct packet_walk *walk, const uint8_t *header UNUSED)
{
	const uint16_t type = gale_load_be16(walk->data + walk->at - 2);
	if (type < ETH_P_802_3_MIN)
		return NEXT_LLC;
	if (!walk->typed)
		walk->ethertype = type;
	return type;
}

// These steps start where the walk is, so they skip any fixed part unread.
walk_step step_ppp, step_wlan;

// What a "next protocol" number of NSH or VXLAN-GPE stands for.
uint32_t next_of_nsh(uint8_t protocol);

// The ways in which a payload that does not state its type may be laid out.
struct walk_layout {
	uint8_t skip; // bytes before it
	uint32_t next;
};

// Walks to the IP header by the layout that agrees best with the length of the frame. If none
// does, it leaves the walk where it is and returns `otherwise`.
uint32_t walk_guess(struct packet_walk *walk, const struct walk_layout *layouts, size_t count,
		    uint32_t otherwise);

// Guesses what follows a stack of MPLS labels.
uint32_t walk_guess_mpls(struct packet_walk *walk);

// False if `next` is a protocol that is known to carry no IP.
bool next_may_hide_ip(uint32_t next);
const char *next_name(uint32_t next); // or NULL

// The value of gale_packet's `undecoded` for a tunnel whose walk ended in `cause`.
uint32_t undecoded_in_tunnel(uint32_t cause, uint8_t tunnel_kind);
const char *tunnel_name(uint8_t tunnel_kind);

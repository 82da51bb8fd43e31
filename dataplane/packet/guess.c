// SPDX-License-Identifier: BSD-3-Clause
// Finds the IP header in a payload that does not state its type, such as that of MPLS. A MAC
// address can begin like an IP header, so a guess counts only if the header's length agrees with
// the frame.
#include <linux/if_ether.h>

#include "dataplane/packet/walk.h"

// Taps and MACsec append up to this much to a frame, with the FCS.
enum { TRAILER_MAX = 40 };
// Each guess tries several layouts, so their cost would grow exponentially with their nesting.
enum { NESTED_GUESSES_MAX = 3 };

// How well a layout is borne out, from worst to best. An EtherType is evidence of its own.
enum guess_score {
	GUESS_WRONG,
	GUESS_FITS,
	GUESS_CUT, // the snap length hides the evidence
	GUESS_NOT_IP, // the EtherType is that of a known protocol, such as ARP
	GUESS_TYPED_FITS,
	GUESS_EXACT,
	GUESS_TYPED_CUT,
	GUESS_TYPED_EXACT,
};

static bool has_right_checksum(const struct packet_walk *walk, const uint8_t *ip)
{
	const uint32_t size = 4 * (ip[0] & 0xf);
	if (ip[0] >> 4 != 4 || !walk_has(walk, size))
		return false;
	uint32_t sum = 0;
	for (uint32_t at = 0; at < size; at += 2)
		sum += gale_load_be16(ip + at);
	return sum % UINT16_MAX == 0;
}

static uint32_t bytes_left(const struct packet_walk *walk)
{
	return MAX(walk->wire_end, walk->end) - walk->at;
}

// The length that an IP header states, or UINT32_MAX if these bytes cannot be one.
static inline uint32_t stated_length(const uint8_t *ip)
{
	if (ip[0] >> 4 == 6)
		return gale_load_be16(ip + 4) + GALE_IPV6_HEADER;
	return ip[0] >= 0x45 && ip[0] <= 0x4f ? gale_load_be16(ip + 2) : UINT32_MAX;
}

// Global addresses are assigned from 2000::/4 and 3f00::/8. The rest are the special ones in ::/8,
// and the local and multicast ones.
static bool is_assigned(const uint8_t *address)
{
	return address[0] >> 4 == 2 || address[0] >= 0xfc || address[0] == 0 || address[0] == 0x3f;
}

// IPv6 has no checksum, so its addresses are the evidence, as far as they were captured.
static bool has_likely_addresses(const struct packet_walk *walk, const uint8_t *ip)
{
	const struct gale_ip_layout *layout = &gale_ip_layouts[1];
	return is_assigned(ip + layout->src_at) &&
	       (!walk_has(walk, GALE_IPV6_HEADER) || is_assigned(ip + layout->dst_at));
}

// Random bytes pass this test about once in a hundred million times. A checksum of 0 is one that
// was left to the NIC.
static bool is_surely_ip(const struct packet_walk *walk, const uint8_t *ip, uint32_t length)
{
	const uint32_t left = bytes_left(walk);
	if (length != left && !(walk->truncated && length > left))
		return false;
	return ip[0] >> 4 == 6 ? has_likely_addresses(walk, ip)
			       : has_right_checksum(walk, ip) || !gale_load_be16(ip + 10);
}

static bool is_arp_for_ipv4(const struct packet_walk *walk)
{
	static const uint8_t start[] = { 0, 1, 8, 0, ETH_ALEN, 4 };
	return walk_has(walk, sizeof start) &&
	       memcmp(walk->data + walk->at, start, sizeof start) == 0;
}

static enum guess_score score_ip(const struct packet_walk *walk, bool typed)
{
	const uint8_t *ip = walk->data + walk->at;
	if (!walk_has(walk, GALE_IPV4_HEADER))
		return typed && walk->end < walk->wire_end ? GUESS_TYPED_CUT : GUESS_WRONG;
	const uint32_t length = stated_length(ip);
	if (length == UINT32_MAX)
		return GUESS_WRONG;
	if (walk->strict && !typed && !is_surely_ip(walk, ip, length))
		return GUESS_WRONG;
	const bool ipv6 = ip[0] >> 4 == 6, likely_ipv6 = ipv6 && has_likely_addresses(walk, ip);
	// A checksum vouches for a header whose frame was cut short by a mirror, too.
	const uint32_t left = bytes_left(walk);
	if (length == left || length + ETHER_CRC_LEN == left || has_right_checksum(walk, ip))
		return typed ? GUESS_TYPED_EXACT : ipv6 && !likely_ipv6 ? GUESS_FITS : GUESS_EXACT;
	// A packet broker slices frames, and the capture then takes the slice for the whole frame.
	if (length > left && !walk->truncated)
		return !likely_ipv6 ? GUESS_WRONG : typed ? GUESS_TYPED_FITS : GUESS_FITS;
	if (typed)
		return GUESS_TYPED_FITS;
	// Segmentation offload leaves the length 0.
	const bool offloaded =
		ip[0] == 0x45 ? length == 0 : length == GALE_IPV6_HEADER && left > UINT16_MAX;
	const bool padded =
		length >= GALE_IPV4_HEADER && left <= MAX(length, ETHERMIN) + TRAILER_MAX;
	return offloaded || padded ? GUESS_FITS : GUESS_WRONG;
}

uint32_t walk_guess(struct packet_walk *walk, const struct walk_layout *layouts, size_t count,
		    uint32_t otherwise)
{
	if (walk->guesses == NESTED_GUESSES_MAX)
		return otherwise;
	const struct packet_walk start = *walk;
	enum guess_score best = GUESS_WRONG;
	uint32_t found = otherwise;
	for (size_t i = 0; i < count && best < GUESS_TYPED_EXACT; i++) {
		struct packet_walk trial = start;
		trial.guesses++;
		if (!walk_take(&trial, layouts[i].skip))
			continue;
		const uint32_t next = walk_to_ip(&trial, layouts[i].next);
		enum guess_score score = GUESS_WRONG;
		if (next_is_ip(next))
			score = score_ip(&trial, layouts[i].next != NEXT_IP);
		else if (next == NEXT_CUT && start.end < start.wire_end)
			score = GUESS_CUT;
		else if (next == ETHERTYPE_ARP && is_arp_for_ipv4(&trial))
			score = GUESS_TYPED_EXACT;
		else if (next == NEXT_MACSEC_ENCRYPTED || next == NEXT_PPP_CONTROL ||
			 (next <= UINT16_MAX && !next_may_hide_ip(next)))
			score = GUESS_NOT_IP;
		if (score > best) {
			best = score;
			found = next;
			*walk = trial;
			walk->guesses--;
		}
	}
	return found;
}

// True for nearly every IP packet under MPLS, which then needs no trials.
static bool is_plainly_ip(const struct packet_walk *walk, const uint8_t *ip)
{
	if (stated_length(ip) != bytes_left(walk) || walk->strict)
		return false;
	// As the start of a MAC address, 0x45 would be a multicast group that is not assigned.
	if (ip[0] == 0x45)
		return true;
	switch (gale_load_be16(ip + 2 * ETH_ALEN)) {
	case ETHERTYPE_IP:
	case ETHERTYPE_IPV6:
	case ETHERTYPE_ARP:
	case ETH_P_8021Q:
	case ETH_P_8021AD:
	case ETH_P_QINQ1:
	case ETH_P_PPP_SES:
	case ETH_P_MPLS_UC:
	case ETH_P_MACSEC:
		return false;
	default:
		return ip[0] >> 4 == 6 && has_likely_addresses(walk, ip);
	}
}

uint32_t walk_guess_mpls(struct packet_walk *walk)
{
	// An Ethernet pseudowire may have a control word, whose first four bits are 0 (RFC 4448).
	static const struct walk_layout layouts[] = { { 4, NEXT_ETHERNET },
						      { 0, NEXT_ETHERNET },
						      { 0, NEXT_IP } };
	const uint8_t *payload = walk->data + walk->at;
	const unsigned version = payload[0] >> 4;
	if (!walk_has(walk, GALE_IPV4_HEADER))
		return version == 4 || version == 6 ? NEXT_CUT : NEXT_OTHER_MPLS;
	if (is_plainly_ip(walk, payload))
		return NEXT_IP;
	const size_t first = version != 0;
	return walk_guess(walk, layouts + first, GALE_COUNT(layouts) - first, NEXT_OTHER_MPLS);
}

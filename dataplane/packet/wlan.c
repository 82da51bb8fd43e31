// SPDX-License-Identifier: BSD-3-Clause
// The MAC header of IEEE 802.11.
#include "dataplane/packet/walk.h"

enum { WLAN_HEADER = 24, QOS_CONTROL = 2, HT_CONTROL = 4, MESH_CONTROL = 6, SNAP_HEADER = 8 };
// The two bytes of the frame control field.
enum { VERSION = 0x03, TYPE = 0x0c, TYPE_DATA = 0x08, NO_DATA = 0x40, HAS_QOS = 0x80 };
enum { FOUR_ADDRESSES = 0x03, MORE_FRAGMENTS = 0x04, PROTECTED = 0x40, HAS_HT = 0x80 };
enum { QOS_AGGREGATE = 0x80 };

static bool snap_follows(const struct packet_walk *walk, uint32_t gap)
{
	return walk_has(walk, gap + SNAP_HEADER) &&
	       memcmp(walk->data + walk->at + gap, "\xaa\xaa\x03", 3) == 0;
}

// Some drivers pad the header to a multiple of four bytes, and a mesh adds a header with up to two
// addresses. Neither is announced reliably, so the SNAP header is looked for behind each.
static uint32_t find_snap(struct packet_walk *walk, uint32_t padding)
{
	for (uint32_t mesh = 0; mesh <= MESH_CONTROL + 2 * ETH_ALEN; mesh += ETH_ALEN) {
		const uint32_t gap = snap_follows(walk, mesh) ? mesh : mesh + padding;
		if (snap_follows(walk, gap)) {
			walk->at += gap;
			return NEXT_LLC;
		}
	}
	return walk_has(walk, SNAP_HEADER) ? NEXT_OTHER_LLC : NEXT_CUT;
}

// An A-MSDU puts two addresses and a length before each of its packets. Only the first is taken.
static uint32_t first_subframe(struct packet_walk *walk, const uint8_t *header)
{
	const uint32_t end = walk->at + gale_load_be16(header + 2 * ETH_ALEN);
	walk->aggregate |= end + ETHER_HDR_LEN + SNAP_HEADER <= walk->wire_end;
	return NEXT_LLC;
}

uint32_t step_wlan(struct packet_walk *walk, const uint8_t *start UNUSED)
{
	const uint8_t *header = walk_take(walk, 2);
	if (!header)
		return NEXT_CUT;
	// Cisco's access points swap the bytes of the 16-bit fields in CAPWAP. The direction of a
	// data frame then lies where the version belongs, which is otherwise 0.
	const bool swapped = header[0] & VERSION;
	const uint8_t kind = header[swapped], flags = header[!swapped];
	if ((kind & (VERSION | TYPE | NO_DATA)) != TYPE_DATA)
		return NEXT_WLAN_CONTROL;
	if (flags & PROTECTED)
		return NEXT_WLAN_ENCRYPTED;
	const uint32_t qos_at =
		WLAN_HEADER + ((flags & FOUR_ADDRESSES) == FOUR_ADDRESSES ? ETH_ALEN : 0);
	const uint32_t size =
		qos_at + (kind & HAS_QOS ? QOS_CONTROL + (flags & HAS_HT ? HT_CONTROL : 0) : 0);
	if (!walk_take(walk, size - 2))
		return NEXT_CUT;
	// A later fragment has no headers, and its first states the length of the whole packet.
	if (header[WLAN_HEADER - 2 + swapped] & 0xf)
		return NEXT_WLAN_FRAGMENT;
	walk->truncated |= flags & MORE_FRAGMENTS;
	if (kind & HAS_QOS && header[qos_at] & QOS_AGGREGATE && !snap_follows(walk, 0))
		return walk_run(walk, ETHER_HDR_LEN, first_subframe);
	return find_snap(walk, -size % 4);
}

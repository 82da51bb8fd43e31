// SPDX-License-Identifier: BSD-3-Clause
// Hashes the two ends of a flow.
#include "spread.h"

#include <net/ethernet.h>

#include <gale/packet_inline.h>
#include <gale/task.h>
#include <gale/value.h>

enum { ADDRESS, PORT };

// Returns false if the rows lack an address.
static bool find_ends(const gale_schema *schema, const gale_field *ends[2][2])
{
	static const char *const names[2][2] = { { "src", "sport" }, { "dst", "dport" } };
	for (size_t end = 0; end < 2; end++) {
		ends[end][ADDRESS] = field_of_kind(schema, names[end][ADDRESS], GALE_IP);
		ends[end][PORT] = field_of_kind(schema, names[end][PORT], GALE_U16);
	}
	// One port without the other would part the two directions.
	if (!ends[0][PORT] || !ends[1][PORT])
		ends[0][PORT] = ends[1][PORT] = NULL;
	return ends[0][ADDRESS] && ends[1][ADDRESS];
}

void spread_declare(gale_node *node, unsigned input)
{
	const gale_field *ends[2][2];
	if (!find_ends(gale_offered(node, input), ends))
		return;
	for (size_t i = 0; i < 4; i++)
		if (ends[i / 2][i % 2])
			gale_use_in(node, NULL, input, ends[i / 2][i % 2]->name);
}

void spread_open(struct transmit_spread *spread, gale_task *task, unsigned input, unsigned ports)
{
	spread->ports = ports;
	if (ports > 1 && !find_ends(gale_input_link(task, input)->schema, spread->ends))
		spread->fragments = gale_fragments_new(task);
}

void spread_close(struct transmit_spread *spread)
{
	gale_fragments_free(spread->fragments);
}

static uint64_t mix(uint64_t value)
{
	const __uint128_t product = (__uint128_t)(value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_end(const void *address, uint16_t port)
{
	const uint64_t *halves = address;
	return mix(mix(GALE_LOAD(uint64_t, halves) + port) + GALE_LOAD(uint64_t, halves + 1));
}

static uint64_t hash_row(const struct transmit_spread *spread, const void *row)
{
	uint64_t hash = 0;
	for (size_t end = 0; end < 2; end++) {
		const gale_field *port = spread->ends[end][PORT];
		hash += hash_end(gale_field_in(row, spread->ends[end][ADDRESS]),
				 port ? *(const uint16_t *)gale_field_in(row, port) : 0);
	}
	return hash;
}

// For a frame without IP, the ends are its MAC addresses.
static uint64_t hash_frame(struct transmit_spread *spread, const gale_frame *frame)
{
	gale_timed_packet timed = { frame, .time = frame->time };
	const gale_flow_key *key = &timed.packet.key;
	if (gale_decode_common(frame, false, &timed.packet) ||
	    gale_decode(frame, false, &timed.packet) == GALE_FRAME_IP) {
		if (timed.packet.fragment != GALE_UNFRAGMENTED)
			gale_fragments_resolve(spread->fragments, &timed, 1);
		return hash_end(&key->src, key->sport) + hash_end(&key->dst, key->dport);
	}
	uint64_t macs[2] = { 0 };
	for (size_t end = 0; end < 2 && frame->captured >= ETH_HLEN; end++)
		memcpy(&macs[end], frame->data + end * ETH_ALEN, ETH_ALEN);
	return mix(macs[0]) + mix(macs[1]);
}

unsigned spread_choose(struct transmit_spread *spread, const void *row, const gale_frame *frame)
{
	const uint64_t hash = spread->fragments ? hash_frame(spread, frame) : hash_row(spread, row);
	return (mix(hash) >> 32) * spread->ports >> 32;
}

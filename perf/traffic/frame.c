// SPDX-License-Identifier: BSD-3-Clause
// Writes the headers of a frame.
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>

#include "traffic.h"

enum { ETHERNET = 14, TAG = 4, IPV4 = 20, IPV6 = 40, IPV6_FRAGMENT = 8, TCP = 20, UDP = 8 };
enum { VXLAN = 8, VXLAN_PORT = 4789, TUNNEL = IPV4 + UDP + VXLAN + ETHERNET };

static uint8_t *put(uint8_t *at, uint64_t value, unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		at[i] = value >> 8 * (size - 1 - i);
	return at + size;
}

static uint8_t *ethernet(uint8_t *at, bool tagged, bool ipv6)
{
	at = put(put(at, 0x020000000002, 6), 0x020000000001, 6);
	if (tagged)
		at = put(put(at, 0x8100, 2), 100, 2);
	return put(at, ipv6 ? 0x86dd : 0x0800, 2);
}

static uint8_t *ipv4(uint8_t *at, const struct flow *flow, uint32_t length, uint32_t fragment)
{
	uint8_t *header = at;
	at = put(put(put(at, 0x4500, 2), length, 2), fragment, 4);
	at = put(put(put(at, 64, 1), flow->proto, 1), 0, 2);
	at = mempcpy(mempcpy(at, flow->src, 4), flow->dst, 4);
	uint32_t sum = 0;
	for (unsigned i = 0; i < IPV4; i += 2)
		sum += header[i] << 8 | header[i + 1];
	put(header + 10, 0xffff - sum % 0xffff, 2);
	return at;
}

static uint8_t *ipv6(uint8_t *at, const struct flow *flow, uint32_t length, uint8_t next)
{
	at = put(put(put(put(at, 6 << 28, 4), length - IPV6, 2), next, 1), 64, 1);
	return mempcpy(mempcpy(at, flow->src, 16), flow->dst, 16);
}

static uint8_t *transport(uint8_t *at, const struct flow *flow, uint32_t length)
{
	at = put(put(at, flow->sport, 2), flow->dport, 2);
	if (flow->proto == IPPROTO_UDP)
		return put(put(at, length, 2), 0, 2);
	return put(put(put(at, 1, 4), 1, 4), 0x5010ffff00000000, 8);
}

static uint8_t *tunnel(uint8_t *at, const struct flow *flow, uint32_t length)
{
	const struct flow outer = {
		{ 192, 0, 2, 1 }, { 192, 0, 2, 2 }, 0xc000 | flow->sport, VXLAN_PORT, IPPROTO_UDP
	};
	at = transport(ipv4(at, &outer, length, 0x4000), &outer, length - IPV4);
	return ethernet(put(put(at, 0x08000000, 4), 42 << 8, 4), false, flow->ipv6);
}

void frame_make(struct made_frame *frame, const struct flow *flow, uint32_t wire, enum part part,
		uint32_t id)
{
	uint32_t link = ETHERNET + (flow->tagged ? TAG : 0);
	uint32_t before = link + (flow->tunnelled ? TUNNEL : 0);
	uint32_t ip = flow->ipv6 ? IPV6 + (part == WHOLE ? 0 : IPV6_FRAGMENT) : IPV4;
	uint32_t carried = MAX(wire, before + ip + (flow->proto == IPPROTO_TCP ? TCP : UDP));
	carried -= before + ip;
	if (part != WHOLE)
		carried = roundup(carried, 8);
	frame->ip_bytes = ip + carried;
	frame->wire = before + frame->ip_bytes;

	uint8_t *at = ethernet(frame->data, flow->tagged, flow->ipv6 && !flow->tunnelled);
	if (flow->tunnelled)
		at = tunnel(at, flow, frame->wire - link);
	if (flow->ipv6) {
		at = ipv6(at, flow, frame->ip_bytes,
			  part == WHOLE ? flow->proto : IPPROTO_FRAGMENT);
		if (part != WHOLE)
			at = put(put(put(at, flow->proto << 8, 2),
				     part == FIRST_FRAGMENT ? 1 : carried, 2),
				 id, 4);
	} else {
		uint32_t place = part == FIRST_FRAGMENT ? 0x2000 : carried / 8;
		at = ipv4(at, flow, frame->ip_bytes, part == WHOLE ? 0x4000 : id << 16 | place);
	}
	if (part != LAST_FRAGMENT)
		at = transport(at, flow, part == WHOLE ? carried : 2 * carried);
	uint32_t headers = at - frame->data;
	if (frame->headers > headers)
		memset(at, 0, frame->headers - headers);
	frame->headers = headers;
}

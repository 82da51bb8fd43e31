// SPDX-License-Identifier: BSD-3-Clause
// Tells which copies of a packet the port `any` keeps.
#include "dataplane/port/any.h"

#include <errno.h>
#include <net/ethernet.h>
#include <netinet/ip6.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include <bpf/bpf.h>
#include <libmnl/libmnl.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <rte_hash_crc.h>

#include <gale/memory.h>

#include "dataplane/port/interface.h"

// A bridge sends the copies of a flooded frame one straight after another.
#define FLOOD_INTERVAL (5 * GALE_MILLISECOND)

enum { INTERFACE_SLOTS = 1 << 16, HASHED_BYTES = 96, LOOPBACK_IFINDEX = 1 };

enum any_role {
	COPIES_INBOUND = 1 << GALE_INBOUND, // what it receives has been seen on another interface
	COPIES_OUTBOUND = 1 << GALE_OUTBOUND, // what it sends will be seen on another interface
	HAS_MASTER = 1 << 3, // it may be one of several that send the same frame
	IS_KNOWN = 1 << 4,
};

struct any_interfaces {
	pthread_mutex_t lock; // of an update
	struct mnl_socket *changes; // is readable once an interface has changed
	bool stale;
	// A set of any_role for each interface, by the low bits of its index. Those of a removed
	// interface stay, since the rings may still have frames of it.
	_Atomic uint8_t roles[INTERFACE_SLOTS];
};

static bool is_one_of(const char *kind, const char *const *kinds)
{
	while (*kinds && strcmp(kind, *kinds) != 0)
		kinds++;
	return *kinds;
}

static bool has_master(const struct interface *all, size_t count, unsigned index)
{
	for (size_t i = 0; index && i < count; i++)
		if (all[i].index == index)
			return all[i].master;
	return false;
}

static uint8_t roles_of(const struct interface *interface, const struct interface *all,
			size_t count)
{
	static const char *const masters[] = { "bridge", "bond", "team", "openvswitch", NULL };
	static const char *const children[] = { "vlan",   "macvlan", "macvtap",
						"ipvlan", "ipvtap",  NULL };
	uint8_t roles = IS_KNOWN | (interface->master ? HAS_MASTER : 0);
	if (is_one_of(interface->kind, masters) ||
	    (is_one_of(interface->kind, children) && interface->link))
		roles |= COPIES_INBOUND | COPIES_OUTBOUND;
	// A VRF receives only the traffic between its own addresses, as loopback does.
	if (strcmp(interface->kind, "vrf") == 0)
		roles |= COPIES_OUTBOUND;
	// What comes out of one of this host's own bridges has entered the host earlier.
	if (strcmp(interface->kind, "veth") == 0 && has_master(all, count, interface->link))
		roles |= COPIES_INBOUND;
	return roles;
}

// A list that changes while it is read fails, and is read again at the next update.
static void update(struct any_interfaces *interfaces)
{
	// The notifications are not parsed. ENOBUFS means that some of them were lost.
	while (recv(mnl_socket_get_fd(interfaces->changes), NULL, 0, 0) >= 0 || errno == ENOBUFS)
		interfaces->stale = true;
	if (!interfaces->stale)
		return;
	GALE_AUTO_FREE struct interface *all = NULL;
	size_t count;
	interfaces->stale = !interface_list(&all, &count);
	for (size_t i = 0; i < count; i++)
		atomic_store_explicit(&interfaces->roles[all[i].index % INTERFACE_SLOTS],
				      roles_of(&all[i], all, count), memory_order_relaxed);
}

void any_update(struct any_interfaces *interfaces)
{
	pthread_mutex_lock(&interfaces->lock);
	update(interfaces);
	pthread_mutex_unlock(&interfaces->lock);
}

// A new interface's first frames can come before the monitor has heard of it.
static uint8_t roles_at(struct any_interfaces *interfaces, unsigned index)
{
	_Atomic uint8_t *slot = &interfaces->roles[index % INTERFACE_SLOTS];
	const uint8_t roles = atomic_load_explicit(slot, memory_order_relaxed);
	if (roles & IS_KNOWN)
		return roles;
	any_update(interfaces);
	return atomic_fetch_or(slot, IS_KNOWN);
}

struct any_interfaces *any_open(const struct port *port)
{
	struct any_interfaces *interfaces = gale_alloc(1, sizeof(*interfaces));
	pthread_mutex_init(&interfaces->lock, NULL);
	interfaces->stale = true;
	interfaces->changes = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (interfaces->changes &&
	    mnl_socket_bind(interfaces->changes, RTMGRP_LINK, MNL_SOCKET_AUTOPID) == 0)
		return interfaces;
	port_fail(port, "cannot follow the host's interfaces: %m");
	any_close(interfaces);
	return NULL;
}

void any_close(struct any_interfaces *interfaces)
{
	if (interfaces && interfaces->changes)
		mnl_socket_close(interfaces->changes);
	free(interfaces);
}

// Only eBPF can read where a packet came in, which a forwarded packet remembers even through NAT.
//
//	if (skb->pkt_type == PACKET_OUTGOING && (skb->ingress_ifindex || skb->ifindex == loopback))
//		return 0;
//	return skb->protocol == htons(ETH_P_IP) ? ipv4_bytes : other_bytes;
int any_load_filter(uint32_t plain_bytes, uint32_t other_bytes)
{
#define LOAD(member)                                                                               \
	{                                                                                          \
		BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1,                                   \
			.off = offsetof(struct __sk_buff, member)                                  \
	}
#define SKIP_IF(test, value, count)                                                                \
	{                                                                                          \
		BPF_JMP | (test), BPF_REG_2, .off = (count), .imm = (value)                        \
	}
#define SET(to, value)                                                                             \
	{                                                                                          \
		BPF_ALU64 | BPF_MOV, to, .imm = (int32_t)(value)                                   \
	}
#define RESULT(value) SET(BPF_REG_0, value)
	const struct bpf_insn code[] = {
		RESULT(0),
		LOAD(pkt_type),
		SKIP_IF(BPF_JNE, PACKET_OUTGOING, 4),
		LOAD(ingress_ifindex),
		SKIP_IF(BPF_JNE, 0, 18),
		LOAD(ifindex),
		SKIP_IF(BPF_JEQ, LOOPBACK_IFINDEX, 16),
		RESULT(plain_bytes),
		LOAD(protocol),
		SKIP_IF(BPF_JEQ, htons(ETH_P_IP), 13),
		SKIP_IF(BPF_JNE, htons(ETH_P_IPV6), 11),
		// This copies IPv6's next header to the stack, or 0 if it cannot be read.
		SET(BPF_REG_2, offsetof(struct ip6_hdr, ip6_nxt)),
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_3, BPF_REG_10 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_3, .imm = -8 },
		{ BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, .off = -8 },
		SET(BPF_REG_4, 1),
		SET(BPF_REG_5, BPF_HDR_START_NET),
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_skb_load_bytes_relative },
		{ BPF_LDX | BPF_MEM | BPF_B, BPF_REG_2, BPF_REG_10, .off = -8 },
		RESULT(plain_bytes),
		SKIP_IF(BPF_JEQ, IPPROTO_TCP, 2),
		SKIP_IF(BPF_JEQ, IPPROTO_UDP, 1),
		RESULT(other_bytes),
		{ BPF_JMP | BPF_EXIT },
	};
#undef SET
#undef LOAD
#undef SKIP_IF
#undef RESULT
	return bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "gale_any", "BSD", code, GALE_COUNT(code),
			     NULL);
}

// True if another port has just sent the same frame. A frame that is sent twice begins on the same
// port each time, and so is kept twice.
static bool is_flooded(struct any_floods *floods, const gale_frame *frame)
{
	const uint32_t hash =
		rte_hash_crc(frame->data, MIN(frame->captured, HASHED_BYTES), frame->wire);
	struct any_flood *first = &floods->recent[hash % GALE_COUNT(floods->recent)];
	const bool copy = first->hash == hash && first->ifindex != frame->ifindex &&
			  llabs(frame->time - first->time) < FLOOD_INTERVAL;
	*first = (struct any_flood){ hash, copy ? first->ifindex : frame->ifindex, frame->time };
	return copy;
}

unsigned any_remove_copies(struct any_interfaces *interfaces, struct any_floods *floods,
			   gale_frame *frames, unsigned count)
{
	unsigned kept = 0;
	for (const gale_frame *frame = frames; frame < frames + count; frame++) {
		const uint8_t roles = roles_at(interfaces, frame->ifindex);
		if (roles & 1 << frame->direction ||
		    (roles & HAS_MASTER && frame->direction == GALE_OUTBOUND &&
		     is_flooded(floods, frame)))
			continue;
		frames[kept++] = *frame;
	}
	return kept;
}

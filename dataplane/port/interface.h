// SPDX-License-Identifier: BSD-3-Clause
// What the kernel says of a network interface. This asks netlink rather than sysfs, which may be
// that of another network namespace.
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include <linux/if_link.h>

#include <gale/base.h>

// IFF_LOWER_UP, which <net/if.h> lacks.
enum { INTERFACE_CARRIER = 1 << 16 };

struct interface {
	char name[IF_NAMESIZE];
	unsigned index, mtu;
	unsigned flags; // IFF_*
	uint16_t type; // ARPHRD_*
	char kind[16]; // of a virtual interface, such as "bridge"; else empty
	unsigned master; // the index of the bridge, bond or VRF that it belongs to, or 0
	unsigned link; // the index of its parent or veth peer in this namespace, or 0
	uint32_t carrier_changes;
	struct rtnl_link_stats64 stats;
};

// False if there is no such interface.
bool interface_by_name(const char *name, struct interface *interface);
bool interface_by_index(unsigned index, struct interface *interface);

// Gives all interfaces of this namespace, for the caller to free. False sets errno.
bool interface_list(struct interface **interfaces, size_t *count);

struct interface_address {
	char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

// These give one of the interface's addresses, and the prefix of one route through it in any table,
// or else "". Link-local and multicast ones do not count. False sets errno.
bool interface_routable_address(const struct interface *interface,
				struct interface_address *address);
bool interface_route(const struct interface *interface, struct interface_address *destination);

// The receive queues in use; 1 if the driver does not say.
unsigned interface_queues(const struct interface *interface);

// Empty if the driver does not say.
struct interface_driver {
	char name[32];
	char bus[32]; // such as a PCI address
};

struct interface_driver interface_driver(const struct interface *interface);

// Adds up those of the driver's statistics (`ethtool -S`) that have these names, which end with
// NULL. Some drivers ask their firmware, which takes milliseconds. False if it gave none.
bool interface_sum_statistics(const struct interface *interface, const char *const *wanted,
			      uint64_t *sum);

// If offloads are on that make one packet of several on the wire, such as GRO and TSO, this returns
// the command that turns them off, to be freed. Otherwise it returns NULL.
char *interface_merging_offloads(const struct interface *interface);

// Makes the interface promiscuous until the packet socket is closed. False sets errno.
bool interface_set_promiscuous(int packet_socket, unsigned index);

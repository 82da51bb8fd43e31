// SPDX-License-Identifier: BSD-3-Clause
// Finds and follows the host's interfaces.
#include "dataplane/port/host.h"

#include <errno.h>
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/memory.h>

// The kernel adds to rx_dropped the frames that its stack discards after Gale has seen them, so it
// counts only for a driver that reports its device's drops nowhere else.
static uint64_t missed(const struct host_link *link, const struct interface *interface)
{
	const struct rtnl_link_stats64 *stats = &interface->stats;
	return stats->rx_missed_errors + stats->rx_fifo_errors +
	       (link->quirks->kernel_drops_in_rx_dropped ? stats->rx_dropped : 0);
}

// A driver's own statistics are slow to read, so that is done only once a general counter has
// moved.
static uint64_t read_missed(const struct host_link *link, const struct interface *now, bool first)
{
	const struct interface *last = &link->interface;
	if (!link->quirks->kernel_missed[0])
		return missed(link, now);
	uint64_t sum = link->missed;
	if (first || missed(link, now) != missed(link, last) ||
	    now->stats.rx_dropped != last->stats.rx_dropped)
		interface_sum_statistics(now, link->quirks->kernel_missed, &sum);
	return sum;
}

uint64_t host_damaged_frames(const struct interface *interface)
{
	return interface->stats.rx_crc_errors + interface->stats.rx_length_errors;
}

static void follow_mtu(struct host_link *link, const struct interface *now)
{
	enum { LONGEST_LINK_HEADER = 32 }; // Ethernet with tags, or a cooked header
	__atomic_store_n(&link->longest_frame, now->mtu + LONGEST_LINK_HEADER, __ATOMIC_RELAXED);
}

// Offloads are on nearly everywhere, so nothing is said until they have been seen to matter.
static void report_merging(const struct port *port, struct host_link *link)
{
	if (link->reported_merged || !__atomic_load_n(&link->saw_merged, __ATOMIC_RELAXED))
		return;
	link->reported_merged = true;
	GALE_AUTO_FREE char *command = interface_merging_offloads(&link->interface);
	port_note(port, "offloads", "merging packets");
	// A veth receives frames as large as its peer sends them.
	const bool has_peer = strcmp(link->interface.kind, "veth") == 0;
	gale_warn(port->task,
		  "%s: offloads%s merge packets into frames longer than its MTU, so fewer packets "
		  "are counted than were on the wire%s%s",
		  port->name->label, has_peer ? ", its own or its peer's," : "",
		  command ? "; for the wire's counts, run: " : "", command ?: "");
}

static bool no_such_interface(const struct port *port)
{
	enum { MAX_LISTED = 16 };
	gale_speller speller = { .typed = port->name->label };
	GALE_AUTO_BUFFER gale_buffer known = { 0 };
	struct if_nameindex *all = if_nameindex();
	for (size_t i = 0; all && all[i].if_name; i++) {
		gale_speller_offer(&speller, all[i].if_name);
		if (i <= MAX_LISTED)
			gale_buffer_printf(&known, "%s%s", i ? ", " : "",
					   i < MAX_LISTED ? all[i].if_name : "...");
	}
	if (all)
		if_freenameindex(all);
	port_fail(port, "no such interface (there are: %.*s)%s", (int)known.size, known.data,
		  speller.hint);
	return false;
}

bool host_link_open(struct port *port, struct host_link *link)
{
	link->longest_frame = UINT32_MAX;
	if (!interface_by_name(port->name->label, &link->interface))
		return strcmp(port->name->label, HOST_ANY) == 0 || no_such_interface(port);
	if (!(link->interface.flags & IFF_UP))
		return port_fail(port, "the interface is down; run: sudo ip link set dev %s up",
				 link->interface.name);
	link->quirks = quirks_of_kernel_driver(interface_driver(&link->interface).name);
	link->missed = read_missed(link, &link->interface, true);
	link->errors = host_damaged_frames(&link->interface);
	follow_mtu(link, &link->interface);
	return true;
}

void host_link_sample(struct port *port, struct host_link *link)
{
	struct interface now;
	if (link->interface.index == 0)
		return;
	if (!interface_by_index(link->interface.index, &now)) {
		if (errno == ENODEV)
			port->link = PORT_GONE;
		return;
	}
	port->link = now.flags & INTERFACE_CARRIER ? PORT_UP : PORT_DOWN;
	port->link_changed = now.carrier_changes != link->interface.carrier_changes;
	link->interface.carrier_changes = now.carrier_changes;
	port->lost[LOSS_MISSED] += counter_rise(&link->missed, read_missed(link, &now, false));
	port->lost[LOSS_ERRORS] += counter_rise(&link->errors, host_damaged_frames(&now));
	link->interface.stats = now.stats;
	if (now.mtu != link->interface.mtu) { // a frame may have been judged by the old one
		follow_mtu(link, &now);
		link->interface.mtu = now.mtu;
		__atomic_store_n(&link->saw_merged, false, __ATOMIC_RELAXED);
	}
	report_merging(port, link);
}

// Whether `upper` gets traffic through `lower`: as its bond or bridge, or as a VLAN or the like on
// it.
static bool is_directly_above(const struct interface *upper, const struct interface *lower)
{
	// The master of Open vSwitch's members is its datapath, which its bridges do not name.
	if (strcmp(lower->kind, "openvswitch") == 0 && strcmp(upper->kind, "openvswitch") == 0)
		return true;
	const bool links_to_peer =
		strcmp(upper->kind, "veth") == 0 || strcmp(upper->kind, "netkit") == 0;
	return lower->master == upper->index || (upper->link == lower->index && !links_to_peer);
}

// A router's or a server's links may have only link-local addresses, as with unnumbered BGP. The
// host's own address is then on another interface, and only the routes show that the link is in
// use.
static char *use_by_host(const struct interface *interface)
{
	struct interface_address address, route;
	if (!interface_routable_address(interface, &address) ||
	    (!address.text[0] && !interface_route(interface, &route)))
		return gale_sprintf("may have addresses or routes, which cannot be listed (%m)");
	if (address.text[0])
		return gale_sprintf("has the address %s", address.text);
	return route.text[0] ? gale_sprintf("has the route to %s", route.text) : NULL;
}

char *host_dependence(const char *interface)
{
	struct interface taken;
	GALE_AUTO_FREE struct interface *all = NULL;
	size_t count, reached = 0;
	if (!interface_by_name(interface, &taken) && errno == ENODEV)
		return NULL;
	if (!interface_list(&all, &count))
		return gale_sprintf("the host's interfaces cannot be listed (%m)");
	// This is a breadth-first search, which moves the interfaces that it reaches to the front.
	const struct interface *lower = NULL;
	for (size_t visited = 0;; lower = &all[visited++]) {
		for (size_t i = reached; i < count; i++) {
			const struct interface upper = all[i];
			if (lower ? is_directly_above(&upper, lower) : upper.index == taken.index) {
				all[i] = all[reached];
				all[reached++] = upper;
			}
		}
		if (visited == reached)
			return NULL;
		GALE_AUTO_FREE char *use = use_by_host(&all[visited]);
		if (use && visited == 0)
			return gale_sprintf("%s %s", interface, use);
		if (use)
			return gale_sprintf("%s, above %s, %s", all[visited].name, interface, use);
	}
}

bool host_may_take(const struct port *port, const char *interface)
{
	GALE_AUTO_FREE char *dependence = port->name->force ? NULL : host_dependence(interface);
	return !dependence ||
	       port_fail(port,
			 "taking it would cut the host off: %s; name %s alone to watch it, or take "
			 "it all the same with %s%s,force",
			 dependence, interface, port->name->kind == PORT_XDP ? "xdp:" : "",
			 port->name->label);
}

bool host_fail(const struct port *port, const char *action, const char *capabilities)
{
	int error = errno;
	if (error != EPERM && error != EACCES)
		return port_fail(port, "cannot %s: %s", action, strerror(error));
	GALE_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	port_fail(port,
		  "no permission to %s; use sudo (--user gives the privileges up again), or run "
		  "once: sudo setcap %s+ep %s",
		  action, capabilities, program ?: program_invocation_name);
	return false;
}

// SPDX-License-Identifier: BSD-3-Clause
// Finds and follows the host's interfaces.
#include "dataplane/port/host.h"

#include <errno.h>
#include <stdlib.h>

#include <gale/buffer.h>

#include <gale/memory.h>

// rx_dropped is left out: it counts frames that the stack discarded after Gale saw them.
static uint64_t missed(const struct rtnl_link_stats64 *stats)
{
	return stats->rx_missed_errors + stats->rx_fifo_errors;
}

static uint64_t damaged(const struct rtnl_link_stats64 *stats)
{
	return stats->rx_crc_errors + stats->rx_length_errors;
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
	if (!interface_by_name(port->name->label, &link->interface))
		return strcmp(port->name->label, HOST_ANY) == 0 || no_such_interface(port);
	if (!(link->interface.flags & IFF_UP))
		return port_fail(port, "the interface is down; run: sudo ip link set dev %s up",
				 link->interface.name);
	link->missed = missed(&link->interface.stats);
	link->errors = damaged(&link->interface.stats);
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
	port->lost[LOSS_MISSED] += counter_rise(&link->missed, missed(&now.stats));
	port->lost[LOSS_ERRORS] += counter_rise(&link->errors, damaged(&now.stats));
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

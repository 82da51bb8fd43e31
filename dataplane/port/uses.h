// SPDX-License-Identifier: BSD-3-Clause
// Which components of a topology read and write each port. A device can be configured only once, so
// whoever opens it must know of all its users. The spout that reads a port opens it; if none does,
// the first bolt that sends on it does.
//
// The records are made while the topology is declared, and last as long as it does.
#pragma once

#include <stdatomic.h>

#include "dataplane/port/driver.h"

enum { MAX_PORTS = 64 }; // of one component

struct port_use {
	struct port_name name;
	const char *obstacle; // why DPDK cannot use this PCI device, or NULL
	bool borrowed; // DPDK had a port of it before the topology started
	int numa_node;
	unsigned useful_readers; // how many tasks the port can keep busy
	const gale_node *reader; // or NULL; a second spout gets a record of its own
	unsigned senders; // tasks
	struct port
		*_Atomic port; // once it is open; for the senders' monitors, which may start first
	struct port_use *next;
};

// The ports that one component names.
struct port_list {
	const gale_node *node;
	struct port_use *uses[MAX_PORTS];
	unsigned count;
};

struct gale_tx_list {
	struct port_list ports;
	unsigned first_sender[MAX_PORTS]; // the number of its first task among each port's senders
	gale_tx *open; // or NULL
	struct gale_tx_list *next;
};

struct port_uses {
	struct port_use *first;
	struct gale_tx_list *senders;
	struct port_reader **readers; // by lcore: the last one that had a burst there
};

struct port_uses *port_uses_of(const gale_task *task);

// Fills the list from the user's names. Returns false if it refused the topology.
bool port_list_declare(struct port_list *list, gale_node *node, const char *option, gale_list names,
		       bool reads);
void port_list_declare_devices(const struct port_list *list, gale_node *node, unsigned tasks);

// Returns false after gale_abort. Close the port in either case.
bool port_open(struct port *port, const struct port_use *use, gale_task *task, unsigned index,
	       gale_port_depth depth);
void port_close(struct port *port);

// Ends all sending in the run. It must come before any port is closed, since one port's mbufs may
// wait in another's transmit queue.
void port_stop_senders(const gale_task *task);

// If what this bolt sends would come back to it through the host's interfaces, this returns the
// port on which it would first be read again. Otherwise it returns NULL.
const struct port_use *port_find_feedback(const struct port_uses *uses, const gale_tx_list *list);

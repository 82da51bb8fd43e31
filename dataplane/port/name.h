// SPDX-License-Identifier: BSD-3-Clause
// What a PORT argument means: a kernel interface, a PCI address or a DPDK device string.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum port_kind {
	PORT_KERNEL, // copies of an interface's frames, through a packet socket
	PORT_XDP, // an interface's incoming frames, taken from the host by AF_XDP
	PORT_PCI,
	PORT_VIRTUAL,
};

enum { PORT_LABEL_SIZE = 128, PORT_DEVICE_SIZE = 1024, PORT_MAX_MTU = 9702 };

struct port_name {
	enum port_kind kind;
	char label[PORT_LABEL_SIZE]; // the interface, full PCI address or virtual device
	char device[PORT_DEVICE_SIZE]; // the label and the driver's arguments, for DPDK

	// Gale's own arguments, which are left out of `device`.
	bool force; // take the NIC even if the host has an address on it
	bool timestamps; // ask for the device's stamps even if they slow it
	uint16_t mtu; // or 0 for the most that the device allows
};

// Returns NULL, or what is wrong with the text.
const char *port_name_parse(const char *text, struct port_name *name);

// SPDX-License-Identifier: BSD-3-Clause
// Parses PORT arguments.
#include "dataplane/port/name.h"

#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <rte_pci.h>

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *set_label(struct port_name *name, enum port_kind kind, const char *text)
{
	size_t size = strcspn(text, ",");
	if (size == 0)
		return "the name is missing";
	if (size >= sizeof(name->label))
		return "the name is longer than 127 bytes";
	memcpy(name->label, text, size);
	name->label[size] = '\0';
	name->kind = kind;
	return NULL;
}

static const char *set_interface(struct port_name *name, enum port_kind kind, const char *text)
{
	if (strchr(text, ','))
		return "an interface takes no arguments; name each port on its own, and a DPDK "
		       "device as in net_memif0,role=server";
	return set_label(name, kind, text);
}

// DPDK's drivers for these two kinds of socket lose frames without counting them, so their device
// strings select Gale's own.
static const char *set_socket_device(struct port_name *name, enum port_kind kind, const char *text)
{
	static const char key[] = ",iface=";
	const char *interface = strstr(text, key);
	return interface ? set_label(name, kind, interface + strlen(key))
			 : "the argument iface=INTERFACE is missing";
}

static bool looks_virtual(const char *label)
{
	bool driver = starts_with(label, "net_") || starts_with(label, "eth_") ||
		      starts_with(label, "virtio_user");
	return driver && if_nametoindex(label) == 0;
}

const char *port_name_parse(const char *text, struct port_name *name)
{
	static const char xdp_prefix[] = "xdp:";

	*name = (struct port_name){ 0 };
	if (strlen(text) + sizeof("00000000:") > sizeof(name->device))
		return "it is longer than 1,000 bytes";
	if (starts_with(text, xdp_prefix))
		return set_interface(name, PORT_XDP, text + strlen(xdp_prefix));
	const char *problem = set_label(name, PORT_VIRTUAL, text);
	if (problem)
		return problem;

	struct rte_pci_addr address;
	if (rte_pci_addr_parse(name->label, &address) == 0) {
		name->kind = PORT_PCI;
		snprintf(name->label, sizeof(name->label), PCI_PRI_FMT, address.domain, address.bus,
			 address.devid, address.function);
	} else if (!looks_virtual(name->label)) {
		return set_interface(name, PORT_KERNEL, text);
	} else if (starts_with(text, "net_af_xdp")) {
		return set_socket_device(name, PORT_XDP, text);
	} else if (starts_with(text, "net_af_packet") || starts_with(text, "eth_af_packet")) {
		return set_socket_device(name, PORT_KERNEL, text);
	}
	snprintf(name->device, sizeof(name->device), "%s%s", name->label, strchrnul(text, ','));
	return NULL;
}

// SPDX-License-Identifier: BSD-3-Clause
// Parses PORT arguments.
#include "dataplane/port/name.h"

#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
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
	const char *arguments = strchr(text, ',');
	name->force = kind == PORT_XDP && arguments && strcmp(arguments, ",force") == 0;
	if (arguments && !name->force)
		return kind == PORT_XDP ? "its only argument is `force`; name each port on its own"
					: "an interface takes no arguments; name each port on its "
					  "own, and a DPDK device as in net_memif0,role=server";
	return set_label(name, kind, text);
}

// DPDK's drivers for these two kinds of socket lose frames without counting them, so their device
// strings select Gale's own.
static const char *set_socket_device(struct port_name *name, enum port_kind kind, const char *text)
{
	static const char key[] = ",iface=";
	const char *interface = strstr(text, key);
	name->device[0] = '\0';
	return interface ? set_label(name, kind, interface + strlen(key))
			 : "the argument iface=INTERFACE is missing";
}

static bool is_argument(const char *argument, size_t size, const char *word)
{
	return size == strlen(word) && starts_with(argument, word);
}

// Takes Gale's own arguments, and adds the others to `device`. Each begins with its comma.
static const char *set_arguments(struct port_name *name, const char *arguments)
{
	static const char mtu_key[] = ",mtu=";
	enum { LEAST_MTU = 68 };
	char *end = stpcpy(name->device, name->label);
	for (size_t size; *arguments; arguments += size) {
		size = 1 + strcspn(arguments + 1, ",");
		if (is_argument(arguments, size, ",force")) {
			name->force = true;
		} else if (is_argument(arguments, size, ",timestamps")) {
			name->timestamps = true;
		} else if (starts_with(arguments, mtu_key)) {
			char *after;
			const long mtu = strtol(arguments + strlen(mtu_key), &after, 10);
			if (after != arguments + size || mtu < LEAST_MTU || mtu > PORT_MAX_MTU)
				return "mtu is not a number from 68 to 9702";
			name->mtu = mtu;
		} else {
			end = mempcpy(end, arguments, size);
		}
	}
	return NULL;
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
	}
	problem = set_arguments(name, strchrnul(text, ','));
	if (starts_with(text, "net_af_xdp"))
		return set_socket_device(name, PORT_XDP, text);
	if (starts_with(text, "net_af_packet") || starts_with(text, "eth_af_packet"))
		return set_socket_device(name, PORT_KERNEL, text);
	return problem;
}

// SPDX-License-Identifier: BSD-3-Clause
// Asks the kernel about network interfaces.
#include "dataplane/port/interface.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include <gale/memory.h>

static void take_kind(const struct nlattr *link_info, struct interface *interface)
{
	const struct nlattr *attribute;
	mnl_attr_for_each_nested(attribute, link_info)
		if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
			snprintf(interface->kind, sizeof(interface->kind), "%s",
				 mnl_attr_get_str(attribute));
}

static int take_attribute(const struct nlattr *attribute, void *result)
{
	struct interface *interface = result;
	switch (mnl_attr_get_type(attribute)) {
	case IFLA_IFNAME:
		snprintf(interface->name, sizeof(interface->name), "%s",
			 mnl_attr_get_str(attribute));
		break;
	case IFLA_MTU:
		interface->mtu = mnl_attr_get_u32(attribute);
		break;
	case IFLA_LINKINFO:
		take_kind(attribute, interface);
		break;
	case IFLA_MASTER:
		interface->master = mnl_attr_get_u32(attribute);
		break;
	case IFLA_LINK:
		interface->link = mnl_attr_get_u32(attribute);
		break;
	case IFLA_CARRIER_CHANGES:
		interface->carrier_changes = mnl_attr_get_u32(attribute);
		break;
	case IFLA_STATS64: // the struct grows from one kernel to the next
		memcpy(&interface->stats, mnl_attr_get_payload(attribute),
		       MIN(sizeof(interface->stats), mnl_attr_get_payload_len(attribute)));
		break;
	default:
		break;
	}
	return MNL_CB_OK;
}

static int take_link(const struct nlmsghdr *message, void *result)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	*(struct interface *)result = (struct interface){
		.index = link->ifi_index,
		.flags = link->ifi_flags,
		.type = link->ifi_type,
	};
	const int status = mnl_attr_parse(message, sizeof(*link), take_attribute, result);
	const struct nlattr *attribute;
	mnl_attr_for_each(attribute, message, sizeof(*link))
		if (mnl_attr_get_type(attribute) == IFLA_LINK_NETNSID)
			((struct interface *)result)->link = 0;
	return status;
}

// Asks for one interface or, with neither an index nor a name, for all of them.
static bool query(unsigned index, const char *name, mnl_cb_t take, void *result)
{
	const bool all = index == 0 && !name;
	_Alignas(struct nlmsghdr) char buffer[16384] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	request->nlmsg_type = RTM_GETLINK;
	request->nlmsg_flags = NLM_F_REQUEST | (all ? NLM_F_DUMP : 0);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
	link->ifi_index = (int)index;
	if (name)
		mnl_attr_put_strz(request,
				  strlen(name) < IF_NAMESIZE ? IFLA_IFNAME : IFLA_ALT_IFNAME, name);

	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (!netlink)
		return false;
	int status = MNL_CB_ERROR;
	if (mnl_socket_sendto(netlink, request, request->nlmsg_len) > 0) {
		do {
			const ssize_t size = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer));
			status = size > 0 ? mnl_cb_run(buffer, size, 0, 0, take, result)
					  : MNL_CB_ERROR;
		} while (all && status == MNL_CB_OK);
	}
	mnl_socket_close(netlink);
	return status == (all ? MNL_CB_STOP : MNL_CB_OK);
}

bool interface_by_name(const char *name, struct interface *interface)
{
	return query(0, name, take_link, interface);
}

bool interface_by_index(unsigned index, struct interface *interface)
{
	return index && query(index, NULL, take_link, interface);
}

struct interface_array {
	struct interface *items;
	size_t count;
};

static int append_link(const struct nlmsghdr *message, void *result)
{
	struct interface_array *array = result;
	GALE_APPEND(array->items, array->count, (struct interface){ 0 });
	return take_link(message, &array->items[array->count - 1]);
}

bool interface_list(struct interface **interfaces, size_t *count)
{
	struct interface_array array = { 0 };
	const bool whole = query(0, NULL, append_link, &array);
	*interfaces = array.items;
	*count = array.count;
	return whole;
}

// Leaves the command's results as they were if the driver lacks it.
static void ethtool(const struct interface *interface, void *command)
{
	struct ifreq request = { .ifr_data = command };
	memcpy(request.ifr_name, interface->name, sizeof(interface->name));
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0) {
		ioctl(fd, SIOCETHTOOL, &request);
		close(fd);
	}
}

unsigned interface_queues(const struct interface *interface)
{
	struct ethtool_channels channels = { .cmd = ETHTOOL_GCHANNELS };
	ethtool(interface, &channels);
	return MAX(channels.combined_count + channels.rx_count, 1U);
}

struct interface_driver interface_driver(const struct interface *interface)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	ethtool(interface, &info);
	struct interface_driver driver;
	memcpy(driver.name, info.driver, sizeof(driver.name));
	memcpy(driver.bus, info.bus_info, sizeof(driver.bus));
	return driver;
}

bool interface_set_promiscuous(int packet_socket, unsigned index)
{
	struct packet_mreq request = { .mr_ifindex = (int)index, .mr_type = PACKET_MR_PROMISC };
	return setsockopt(packet_socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
			  sizeof(request)) == 0;
}

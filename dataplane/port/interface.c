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
	return mnl_attr_parse(message, sizeof(*link), take_attribute, result);
}

static bool query(unsigned index, const char *name, struct interface *interface)
{
	_Alignas(struct nlmsghdr) char buffer[16384] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	request->nlmsg_type = RTM_GETLINK;
	request->nlmsg_flags = NLM_F_REQUEST;
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
	link->ifi_index = (int)index;
	if (name)
		mnl_attr_put_strz(request,
				  strlen(name) < IF_NAMESIZE ? IFLA_IFNAME : IFLA_ALT_IFNAME, name);

	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (!netlink)
		return false;
	ssize_t size = mnl_socket_sendto(netlink, request, request->nlmsg_len);
	if (size > 0)
		size = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer));
	mnl_socket_close(netlink);
	return size > 0 && mnl_cb_run(buffer, size, 0, 0, take_link, interface) == MNL_CB_OK;
}

bool interface_by_name(const char *name, struct interface *interface)
{
	return query(0, name, interface);
}

bool interface_by_index(unsigned index, struct interface *interface)
{
	return query(index, NULL, interface);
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

// SPDX-License-Identifier: BSD-3-Clause
// Asks the kernel about network interfaces.
#include "dataplane/port/interface.h"

#include <arpa/inet.h>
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

#include <gale/buffer.h>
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

enum { NETLINK_BUFFER = 16384 };

// The request is at the start of a buffer of NETLINK_BUFFER bytes, which then takes the replies.
static bool exchange(struct nlmsghdr *request, mnl_cb_t take, void *result)
{
	const bool dump = request->nlmsg_flags & NLM_F_DUMP;
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (!netlink)
		return false;
	// Without strict checking, the kernel ignores the filters of a dump.
	int status = MNL_CB_ERROR;
	if ((!dump || mnl_socket_setsockopt(netlink, NETLINK_GET_STRICT_CHK, &(int){ 1 },
					    sizeof(int)) == 0) &&
	    mnl_socket_sendto(netlink, request, request->nlmsg_len) > 0) {
		do {
			const ssize_t size = mnl_socket_recvfrom(netlink, request, NETLINK_BUFFER);
			status = size > 0 ? mnl_cb_run(request, size, 0, 0, take, result)
					  : MNL_CB_ERROR;
		} while (dump && status == MNL_CB_OK);
	}
	mnl_socket_close(netlink);
	return status == (dump ? MNL_CB_STOP : MNL_CB_OK);
}

// Asks for one interface or, with neither an index nor a name, for all of them.
static bool query(unsigned index, const char *name, mnl_cb_t take, void *result)
{
	const bool all = index == 0 && !name;
	_Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	request->nlmsg_type = RTM_GETLINK;
	request->nlmsg_flags = NLM_F_REQUEST | (all ? NLM_F_DUMP : 0);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
	link->ifi_index = (int)index;
	if (name)
		mnl_attr_put_strz(request,
				  strlen(name) < IF_NAMESIZE ? IFLA_IFNAME : IFLA_ALT_IFNAME, name);
	return exchange(request, take, result);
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

// Whether it is an IP address that is neither link-local nor multicast.
static bool is_routable(int family, const uint8_t *address)
{
	if (family == AF_INET)
		return !(address[0] == 169 && address[1] == 254) && (address[0] & 0xf0) != 0xe0;
	return family == AF_INET6 && !(address[0] == 0xfe && (address[1] & 0xc0) == 0x80) &&
	       address[0] != 0xff;
}

static int take_address(const struct nlmsghdr *message, void *result)
{
	struct interface_address *found = result;
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	// Where there are both, IFA_LOCAL is the interface's own and IFA_ADDRESS may be its peer's.
	const struct nlattr *attribute, *own = NULL;
	mnl_attr_for_each(attribute, message, sizeof(*header))
		if (mnl_attr_get_type(attribute) == IFA_LOCAL ||
		    (mnl_attr_get_type(attribute) == IFA_ADDRESS && !own))
			own = attribute;
	if (!own || !is_routable(header->ifa_family, mnl_attr_get_payload(own)))
		return MNL_CB_OK;
	inet_ntop(header->ifa_family, mnl_attr_get_payload(own), found->text, sizeof(found->text));
	return MNL_CB_STOP;
}

static int take_route(const struct nlmsghdr *message, void *result)
{
	struct interface_address *found = result;
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const void *destination = &in6addr_any; // a default route has none
	const struct nlattr *attribute;
	mnl_attr_for_each(attribute, message, sizeof(*header))
		if (mnl_attr_get_type(attribute) == RTA_DST)
			destination = mnl_attr_get_payload(attribute);
	if (header->rtm_type != RTN_UNICAST || !is_routable(header->rtm_family, destination))
		return MNL_CB_OK;
	char text[INET6_ADDRSTRLEN];
	snprintf(found->text, sizeof(found->text), "%s/%u",
		 inet_ntop(header->rtm_family, destination, text, sizeof(text)),
		 header->rtm_dst_len);
	return MNL_CB_STOP;
}

// The kernel picks out what belongs to the interface, which includes routes with several next hops.
static bool dump_ip(const struct interface *interface, uint16_t type, mnl_cb_t take,
		    struct interface_address *found)
{
	static const uint8_t families[] = { AF_INET, AF_INET6 };
	*found = (struct interface_address){ 0 };
	for (size_t i = 0; i < GALE_COUNT(families) && !found->text[0]; i++) {
		_Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER] = { 0 };
		struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
		request->nlmsg_type = type;
		request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
		if (type == RTM_GETADDR) {
			struct ifaddrmsg *filter =
				mnl_nlmsg_put_extra_header(request, sizeof(*filter));
			*filter = (struct ifaddrmsg){ families[i], .ifa_index = interface->index };
		} else {
			struct rtmsg *filter = mnl_nlmsg_put_extra_header(request, sizeof(*filter));
			filter->rtm_family = families[i];
			mnl_attr_put_u32(request, RTA_OIF, interface->index);
		}
		if (!exchange(request, take, found))
			return false;
	}
	return true;
}

bool interface_routable_address(const struct interface *interface,
				struct interface_address *address)
{
	return dump_ip(interface, RTM_GETADDR, take_address, address);
}

bool interface_route(const struct interface *interface, struct interface_address *destination)
{
	return dump_ip(interface, RTM_GETROUTE, take_route, destination);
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

// The names of a driver's statistics or features, to be freed. The kernel writes as many as there
// are, whatever room it is given, so there is room to spare in case queues are added meanwhile.
enum { SPARE_NAMES = 16384 };

static struct ethtool_gstrings *ethtool_names(const struct interface *interface, unsigned set)
{
	GALE_AUTO_FREE struct ethtool_sset_info *info =
		gale_alloc(1, sizeof(*info) + sizeof(info->data[0]));
	info->cmd = ETHTOOL_GSSET_INFO;
	info->sset_mask = 1ULL << set;
	ethtool(interface, info);
	struct ethtool_gstrings *names = gale_alloc(
		1, sizeof(*names) + (size_t)(info->data[0] + SPARE_NAMES) * ETH_GSTRING_LEN);
	names->cmd = ETHTOOL_GSTRINGS;
	names->string_set = set;
	ethtool(interface, names);
	return names;
}

static bool is_among(const struct ethtool_gstrings *names, size_t index, const char *const *wanted)
{
	const char *name = (const char *)names->data + index * ETH_GSTRING_LEN;
	while (*wanted && strncmp(name, *wanted, ETH_GSTRING_LEN) != 0)
		wanted++;
	return *wanted;
}

bool interface_sum_statistics(const struct interface *interface, const char *const *wanted,
			      uint64_t *sum)
{
	GALE_AUTO_FREE struct ethtool_gstrings *names = ethtool_names(interface, ETH_SS_STATS);
	GALE_AUTO_FREE struct ethtool_stats *stats =
		gale_alloc(1, sizeof(*stats) + (names->len + SPARE_NAMES) * sizeof(stats->data[0]));
	stats->cmd = ETHTOOL_GSTATS;
	ethtool(interface, stats);
	if (names->len == 0 || stats->n_stats != names->len)
		return false;
	*sum = 0;
	for (size_t i = 0; i < names->len; i++)
		if (is_among(names, i, wanted))
			*sum += stats->data[i];
	return true;
}

char *interface_merging_offloads(const struct interface *interface)
{
	static const char *const merging[] = {
		"rx-gro",
		"rx-gro-hw",
		"rx-lro",
		"tx-generic-segmentation",
		"tx-tcp-segmentation",
		"tx-tcp6-segmentation",
		"tx-udp-segmentation",
		NULL,
	};
	GALE_AUTO_FREE struct ethtool_gstrings *names = ethtool_names(interface, ETH_SS_FEATURES);
	const uint32_t blocks = (names->len + 31) / 32;
	GALE_AUTO_FREE struct ethtool_gfeatures *state =
		gale_alloc(1, sizeof(*state) + blocks * sizeof(state->features[0]));
	state->cmd = ETHTOOL_GFEATURES;
	state->size = blocks;
	ethtool(interface, state);
	GALE_AUTO_BUFFER gale_buffer arguments = { 0 };
	for (size_t i = 0; i < names->len; i++)
		if ((state->features[i / 32].active >> i % 32 & 1) && is_among(names, i, merging))
			gale_buffer_printf(&arguments, " %.*s off", ETH_GSTRING_LEN,
					   names->data + i * ETH_GSTRING_LEN);
	return arguments.size ? gale_sprintf("sudo ethtool -K %s%s", interface->name,
					     gale_buffer_string(&arguments))
			      : NULL;
}

bool interface_set_promiscuous(int packet_socket, unsigned index)
{
	struct packet_mreq request = { .mr_ifindex = (int)index, .mr_type = PACKET_MR_PROMISC };
	return setsockopt(packet_socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
			  sizeof(request)) == 0;
}

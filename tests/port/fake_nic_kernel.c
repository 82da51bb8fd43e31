// SPDX-License-Identifier: BSD-3-Clause
// Makes a veth answer ethtool as the kernel driver that FAKE_NIC_KERNEL_DRIVER names, with two of
// mlx5's statistics, and gives every interface the counter rx_length_errors (fake_nic.h).
#include <net/if.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include "fake_nic.h"

enum { STATISTICS = 3 };

static const char names[STATISTICS][ETH_GSTRING_LEN] = { "rx_packets", "rx_out_of_buffer",
							 "rx_discards_phy" };

static void answer(void *command, const char *driver)
{
	struct ethtool_drvinfo *info = command;
	struct ethtool_gstrings *strings = command;
	struct ethtool_stats *stats = command;
	if (info->cmd == ETHTOOL_GDRVINFO) {
		snprintf(info->driver, sizeof(info->driver), "%s", driver);
	} else if (strings->cmd == ETHTOOL_GSTRINGS && strings->string_set == ETH_SS_STATS) {
		strings->len = STATISTICS;
		memcpy(strings->data, names, sizeof(names));
	} else if (stats->cmd == ETHTOOL_GSTATS) {
		stats->n_stats = STATISTICS;
		for (unsigned i = 0; i < STATISTICS; i++)
			stats->data[i] = fake_counter(names[i]);
	}
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	va_start(arguments, request);
	struct ifreq *argument = va_arg(arguments, struct ifreq *);
	va_end(arguments);
	const int result = REAL(ioctl)(fd, request, argument);
	const char *driver = getenv("FAKE_NIC_KERNEL_DRIVER");
	if (result == 0 && driver && request == SIOCETHTOOL)
		answer(argument->ifr_data, driver);
	return result;
}

ssize_t mnl_socket_recvfrom(const struct mnl_socket *nl, void *buf, size_t siz)
{
	const ssize_t size = REAL(mnl_socket_recvfrom)(nl, buf, siz);
	const struct nlmsghdr *message = buf;
	const uint64_t errors = fake_counter("rx_length_errors");
	const struct nlattr *attribute;
	if (size > 0 && message->nlmsg_type == RTM_NEWLINK)
		mnl_attr_for_each(attribute, message, sizeof(struct ifinfomsg))
			if (mnl_attr_get_type(attribute) == IFLA_STATS64)
				memcpy((char *)mnl_attr_get_payload(attribute) +
					       offsetof(struct rtnl_link_stats64, rx_length_errors),
				       &errors, sizeof(errors));
	return size;
}

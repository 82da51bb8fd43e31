// SPDX-License-Identifier: BSD-3-Clause
// Names IP protocols, TCP's flags and EtherTypes.
#include <linux/if_ether.h>

#include <gale/meaning.h>
#include <gale/value.h>

#include "dataplane/packet/walk.h"

static const char *protocol_name(uint64_t protocol)
{
	static const char *const names[] = {
		[1] = "icmp",   [2] = "igmp",    [4] = "ipip",   [6] = "tcp",    [17] = "udp",
		[33] = "dccp",  [41] = "ipv6",   [46] = "rsvp",  [47] = "gre",   [50] = "esp",
		[51] = "ah",    [58] = "icmpv6", [88] = "eigrp", [89] = "ospf",  [97] = "etherip",
		[103] = "pim",  [112] = "vrrp",  [115] = "l2tp", [132] = "sctp", [136] = "udplite",
		[137] = "mpls",
	};
	return protocol < GALE_COUNT(names) ? names[protocol] : NULL;
}

static const char *ethertype_name(uint64_t type)
{
	switch (type) {
	case ETH_P_IP:
		return "IPv4";
	case ETH_P_IPV6:
		return "IPv6";
	case ETH_P_MPLS_UC:
		return "MPLS";
	case ETH_P_PPP_SES:
		return "PPPoE";
	case ETH_P_MACSEC:
		return "MACsec";
	default:
		return next_name(type);
	}
}

static void format_flags(gale_buffer *out, uint8_t flags)
{
	static const char *const names[] = {
		"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"
	};
	for (unsigned left = flags; left; left &= left - 1)
		gale_buffer_printf(out, "%s%s", left == flags ? "" : "|",
				   names[__builtin_ctz(left)]);
}

bool gale_format_meaning(gale_buffer *out, const gale_field *field, const void *value)
{
	if (!gale_kind_is_integer(field->kind))
		return false;
	const uint64_t number = gale_load_integer(field->kind, value);
	const size_t before = out->size;
	if (field->meaning == GALE_PROTOCOL && protocol_name(number)) {
		gale_buffer_add_string(out, protocol_name(number));
	} else if (field->meaning == GALE_TCP_FLAGS && number <= UINT8_MAX) {
		format_flags(out, number);
	} else if (field->meaning == GALE_ETHERTYPE && number >= ETH_P_802_3_MIN &&
		   number <= UINT16_MAX) {
		if (ethertype_name(number))
			gale_buffer_add_string(out, ethertype_name(number));
		else
			gale_buffer_printf(out, "0x%04x", (unsigned)number);
	}
	return out->size > before;
}

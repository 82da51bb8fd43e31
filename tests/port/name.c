// SPDX-License-Identifier: BSD-3-Clause
// PORT arguments.
#include <stdio.h>
#include <string.h>

#include <criterion/criterion.h>

#include <gale/base.h>

#include "dataplane/port/name.h"

Test(port_name, kinds)
{
	static const struct {
		const char *text;
		enum port_kind kind;
		const char *label, *device;
	} cases[] = {
		{ "eth0", PORT_KERNEL, "eth0", "" },
		{ "enp3s0f1.100", PORT_KERNEL, "enp3s0f1.100", "" },
		{ "xdp:eth0", PORT_XDP, "eth0", "" },
		{ "net_af_xdp0,iface=eth1,queue_count=2", PORT_XDP, "eth1", "" },
		{ "net_af_packet0,qpairs=2,iface=eth1", PORT_KERNEL, "eth1", "" },
		{ "3B:00.1", PORT_PCI, "0000:3b:00.1", "0000:3b:00.1" },
		{ "0001:03:00.0,mprq_en=1", PORT_PCI, "0001:03:00.0", "0001:03:00.0,mprq_en=1" },
		{ "net_memif0,role=server", PORT_VIRTUAL, "net_memif0", "net_memif0,role=server" },
		{ "xdp:eth0,force", PORT_XDP, "eth0", "" },
		{ "3b:00.0,mtu=1500,a=1,force,forced=1,timestamps", PORT_PCI, "0000:3b:00.0",
		  "0000:3b:00.0,a=1,forced=1" },
		{ "net_null0", PORT_VIRTUAL, "net_null0", "net_null0" },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		struct port_name name;
		cr_assert_null(port_name_parse(cases[i].text, &name), "%s", cases[i].text);
		cr_expect_eq(name.kind, cases[i].kind, "%s", cases[i].text);
		cr_expect_str_eq(name.label, cases[i].label);
		cr_expect_str_eq(name.device, cases[i].device);
	}
}

Test(port_name, refusals)
{
	char long_name[200] = { 0 }, long_arguments[2000] = { 0 };
	memset(long_name, 'x', sizeof(long_name) - 1);
	snprintf(long_arguments, sizeof(long_arguments), "net_null0,%1500s", "");
	const char *texts[] = {
		"",
		",a",
		"xdp:",
		"eth0,eth1",
		"net_af_xdp0",
		"net_af_xdp0,iface=",
		long_name,
		long_arguments,
		"eth0,force",
		"xdp:eth0,eth1",
		"3b:00.0,mtu=",
		"3b:00.0,mtu=9703",
		"3b:00.0,mtu=1500x",
	};
	for (size_t i = 0; i < GALE_COUNT(texts); i++)
		cr_expect_not_null(port_name_parse(texts[i], &(struct port_name){ 0 }), "%s",
				   texts[i]);
}

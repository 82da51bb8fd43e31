# SPDX-License-Identifier: BSD-3-Clause
"""A NIC that the host has an address or a route on is not taken from it by default."""

import os

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")

BRIDGE = "ip link add name br0 type bridge; ip link set dev rx master br0;"
MACVLAN = "ip link add link {} name mv0 type macvlan;"
IPV6 = "echo 0 > /proc/sys/net/ipv6/conf/rx/disable_ipv6;"


@pytest.mark.parametrize(
    "setup, words",
    [
        ("ip address add 10.1.0.1/24 dev rx label other", "rx has the address 10.1.0.1"),
        ("ip address add 10.1.0.1 peer 169.254.0.2 dev rx", "rx has the address 10.1.0.1"),
        (IPV6 + "ip address add fd00::1/64 dev rx", "rx has the address fd00::1"),
        (BRIDGE + "ip address add 10.1.0.1/24 dev br0", "br0, above rx, has the address 10.1.0.1"),
        (MACVLAN.format("rx") + "ip address add 10.1.0.1/24 dev mv0", "mv0, above rx, has"),
        (BRIDGE + MACVLAN.format("br0") + "ip address add 10.1.0.1/24 dev mv0", "mv0, above rx"),
        (IPV6 + "ip -4 route add default via inet6 fe80::1 dev rx", "rx has the route to 0.0.0.0/0"),
        (IPV6 + "ip route add fd00::/8 via fe80::1 dev rx table 7", "rx has the route to fd00::/8"),
        ("ip route add 10.2.0.0/16 nexthop dev tx nexthop dev rx", "the route to 10.2.0.0/16"),
        (BRIDGE + "ip link set br0 up; ip route add 10.2.0.1 dev br0", "br0, above rx, has the route"),
    ],
)
def test_xdp_is_refused_where_it_would_cut_the_host_off(gale, net, setup, words):
    net.cable()
    net.shell(setup)
    refusal = gale("flows", "-i", "xdp:rx", inside=net.namespace, status=1).stderr
    assert words in refusal and "xdp:rx,force" in refusal


@pytest.mark.parametrize(
    "setup, port",
    [
        (IPV6 + "ip address add 169.254.1.1/16 dev rx; ip address add fe80::1/64 dev rx", "xdp:rx"),
        ("ip address add 10.1.0.1/24 dev tx", "xdp:rx"),  # a veth's peer is not above it
        ("ip route add default dev tx; ip route add 224.0.0.0/4 dev rx", "xdp:rx"),
        ("ip address add 10.1.0.1/24 dev rx", "xdp:rx,force"),
        ("ip address add 10.1.0.1/24 dev rx", "net_af_xdp0,iface=rx,force"),
    ],
)
def test_xdp_takes_an_interface_that_is_free_or_forced(net, listen, traffic, setup, port):
    net.cable()
    net.shell(setup)
    path, flows = traffic(20)
    live = listen(port)
    net.replay(path)
    assert flows.items() <= live.stop().flows.items()

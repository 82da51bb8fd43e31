# SPDX-License-Identifier: BSD-3-Clause
"""Directions and interfaces in filters, and the port `any` on a host that forwards."""

import collections
import json
import os
import sys

import pytest

import wire
from support import frame, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
SEND = """
import socket, sys
out = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
out.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
for _ in range(int(sys.argv[3])):
    out.sendto(b"same", (sys.argv[1], int(sys.argv[2])))
"""


def index_of(net, name):
    return json.loads(net.run("ip", "-j", "link", "show", "dev", name))[0]["ifindex"]


def counts(live, *key):
    found = collections.Counter()
    for row in live.stop().process.rows:
        found[tuple(row[field] for field in key)] += row["packets"]
    return found


def send(net, address, port, count):
    net.run(sys.executable, "-c", SEND, address, str(port), str(count))


@pytest.fixture
def neighbour(net, netns):
    """neighbour(name, address) gives a host at the far end of a new interface."""

    def make(name, address):
        far = wire.Network(netns())
        net.shell(f"ip link add name {name} up type veth peer name eth0 netns {far.namespace.pid}")
        far.shell(f"ip address add {address}/24 dev eth0; ip link set dev eth0 up;"
                  f"ip route add default via {address.rsplit('.', 1)[0]}.1")
        return far

    return make


@pytest.mark.parametrize("port", ["rx", pytest.param("xdp:rx", marks=needs_root)])
@pytest.mark.parametrize("expression, sports", [
    ("inbound", {1, 2}), ("outbound", {3}), ("inbound and port 2", {2}), ("vlan 5 and not outbound", {2}),
    ("ifindex {rx}", {1, 2, 3}), ("ifindex 1", set()),
])
def test_direction_and_interface(net, listen, tmp_path, port, expression, sports):
    net.cable()
    live = listen(port, options=["--filter", expression.format(rx=index_of(net, "rx"))])
    net.replay(wire.capture(tmp_path / "in", [frame(sport=1), wire.tagged(frame(sport=2), (0x8100, 5))]))
    net.replay(wire.capture(tmp_path / "out", [frame(sport=3)]), "rx")
    live.wait_for(received=3 if port == "rx" else 2)
    assert counts(live, "sport") == {(sport,): 1 for sport in sports if port == "rx" or sport != 3}


@needs_root
def test_a_bridge(net, listen, neighbour):
    live = listen("any", options=["--by", "dport,port", "--filter", "udp"])
    one, _ = neighbour("one", "10.0.0.11"), neighbour("two", "10.0.0.12")
    net.shell("ip link add name br0 up type bridge; ip address add 10.0.0.1/24 brd + dev br0;"
              "ip link set dev one master br0; ip link set dev two master br0")
    wait_until(lambda: net.run("bridge", "link").count("forwarding") == 2)
    send(one, "10.0.0.12", 1, 10)  # across the bridge
    send(one, "10.0.0.1", 2, 20)  # to the host
    send(one, "10.0.0.255", 3, 30)  # to both
    send(net, "10.0.0.12", 4, 40)  # from the host
    send(net, "10.0.0.255", 5, 50)  # from the host, by both ports
    found, first, second = counts(live, "dport", "port"), index_of(net, "one"), index_of(net, "two")
    assert sorted([found.pop((5, first), 0), found.pop((5, second), 0)]) == [0, 50]
    assert found == {(1, first): 10, (2, first): 20, (3, first): 30, (4, second): 40}


@needs_root
@pytest.mark.parametrize("expression, expected", [("udp", {1: 10, 2: 20}), ("udp and outbound", {2: 20})])
def test_a_router_with_a_stacked_interface(net, listen, neighbour, expression, expected):
    one, _ = neighbour("one", "10.0.1.2"), neighbour("two", "10.0.2.2")
    net.shell("echo 1 > /proc/sys/net/ipv4/ip_forward; ip address add 10.0.2.1/24 dev two;"
              "echo 1 > /proc/sys/net/ipv4/conf/one/arp_ignore;"
              "ip link add link one name upper up type macvlan; ip address add 10.0.1.1/24 dev upper")
    live = listen("any", options=["--filter", expression])
    send(one, "10.0.2.2", 1, 10)
    send(net, "10.0.1.2", 2, 20)
    assert counts(live, "dport") == {(port,): count for port, count in expected.items()}


@needs_root
def test_without_cap_bpf_it_warns(gale, net):
    weaker = ["setpriv", "--bounding-set=-all,+net_raw", "--inh-caps=-all"]
    command = " ".join(map(str, [*weaker, *gale.command("flows", "-i", "any", "--duration", "10ms")]))
    restricted = net.run("cat", "/proc/sys/kernel/unprivileged_bpf_disabled").strip() != "0"
    assert ("counted twice" in net.shell(command + " 2>&1")) == restricted

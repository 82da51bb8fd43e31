# SPDX-License-Identifier: BSD-3-Clause
"""Kernel interfaces, by packet socket and by AF_XDP, with real traffic over veth."""

import copy
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wire
from support import frame, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
both_paths = pytest.mark.parametrize("port", ["rx", pytest.param("xdp:rx", marks=needs_root)])
LINUX = tuple(int(part) for part in os.uname().release.split(".")[:2])

# Sends to itself over TCP, and prints the bytes that arrived.
TRANSFER = """
import socket, threading
server = socket.create_server(("127.0.0.1", 5001))
client = socket.create_connection(("127.0.0.1", 5001))
threading.Thread(target=lambda: (client.sendall(bytes(3_000_000)), client.close())).start()
print(len(server.accept()[0].makefile("rb").read()))
"""


@both_paths
@pytest.mark.parametrize("queues", [1, 3])
def test_replay_gives_the_flows_of_the_file(net, listen, traffic, port, queues):
    net.cable(queues=queues)
    path, flows = traffic(3000)
    live = listen(port)
    net.replay(path)
    if port != "rx":
        live.wait_for(received=3000)  # veth hands frames to XDP later, in a softirq
    live.stop()
    assert live.flows == flows
    assert (live.packets["received"], live.packets["dropped"]) == (3000, 0)
    assert live.figures["port.rx.clock"] == ("kernel" if port == "rx" else "software")
    assert "dropped" not in live.process.errors.replace("0 dropped", "")
    if port != "rx":
        assert live.figures["port.rx.queues"] == queues


def whole_frames(path):
    """Those of a little-endian Ethernet capture that a jumbo cable carries; else none."""
    data, at = path.read_bytes(), 24
    while data[:4] == bytes.fromhex("d4c3b2a1") and data[20] == 1 and at + 16 <= len(data):
        captured, length = struct.unpack_from("<II", data, at + 8)
        at += 16 + captured
        if 60 <= captured == length <= 9000:
            yield data[at - captured : at]


@pytest.mark.parametrize("options", [[], ["--inner"]])
def test_public_captures_give_the_flows_of_their_file(
    gale, net, listen, captures, tmp_path, options
):
    frames = [data for path in sorted(captures.glob("*.pcap")) for data in whole_frames(path)]
    path = wire.capture(tmp_path / "all.pcap", frames)
    net.cable(mtu=9000, queues=2)
    live = listen("rx", options=options)
    net.replay(path)
    assert live.stop().packets["received"] == len(frames) > 1000
    assert live.flows == wire.totals(gale.rows("flows", path, *options, "--format=json"))


@both_paths
def test_jumbo_frames(net, listen, traffic, port):
    if port != "rx" and LINUX < (6, 6):
        pytest.skip("AF_XDP takes jumbo frames from Linux 6.6")
    net.cable(mtu=9000)
    path, flows = traffic(200, longest=8900)
    live = listen(port)
    net.replay(path)
    live.wait_for(received=200)
    assert live.stop().flows == flows


@both_paths
def test_sent_equals_received_plus_dropped_after_a_stall(net, listen, tmp_path, port):
    net.cable()
    path = wire.capture(tmp_path / "big.pcap", [frame("::1", "::2", payload=bytes(1400))] * 1000)
    live = listen(port, options=["--filter", "ip6[0] > 0"])  # so that the ring holds whole frames
    net.replay(path)
    live.process.send_signal(signal.SIGSTOP)
    net.replay(path, loops=59)
    live.process.send_signal(signal.SIGCONT)
    live.stop()  # at once: the full ring has yet to be read

    received, dropped = live.packets["received"], live.packets["dropped"]
    assert dropped > 0 and received + dropped == 60_000
    assert live.figures["port.rx.dropped_ring_full"] == dropped
    assert sum(row["packets"] for row in live.process.rows) == received
    assert not any(row.get("late") for row in live.process.rows)
    assert f"rx: {dropped} of 60000 packets dropped in all" in live.process.errors


def test_the_ring_holds_as_many_frames_as_it_says(net, listen, tmp_path):
    net.cable()
    path = wire.capture(tmp_path / "small.pcap", [frame()] * 1000)
    live = listen("rx", options=["--filter", "ip[0] > 0"])
    for times in (1, 2):
        live.process.send_signal(signal.SIGSTOP)
        net.replay(path, loops=45)
        live.process.send_signal(signal.SIGCONT)
        live.says("dropped so far", times)
    live.stop()
    assert live.packets["received"] == 2 * live.figures["port.rx.ring_frames"] > 80_000
    assert live.packets["received"] + live.packets["dropped"] == 90_000


def test_sparse_frames_take_no_more_of_the_ring_than_dense_ones(net, listen, tmp_path):
    net.cable()
    live = listen("rx")
    live.process.send_signal(signal.SIGSTOP)
    net.run("tcpreplay", "-qK", "--pps=100", "--timer=nano", "--loop=300", "-i", "tx",
            wire.capture(tmp_path / "one.pcap", [frame()]))
    live.process.send_signal(signal.SIGCONT)
    live.stop()
    assert (live.packets["received"], live.packets["dropped"]) == (300, 0)
    assert live.figures["port.rx.ring_frames"] > 300_000


def test_a_filter_on_headers_leaves_the_ring_its_small_slots(net, listen, tmp_path):
    net.cable()
    frames = [frame(dport=port, payload=bytes(200)) for port in (53, 80)] * 500
    live = listen("rx", options=["--filter", "dst port 53"])
    live.process.send_signal(signal.SIGSTOP)
    net.replay(wire.capture(tmp_path / "sent.pcap", frames), loops=60)
    live.process.send_signal(signal.SIGCONT)
    live.stop()
    assert (live.packets["counted"], live.packets["filtered"]) == (30_000, 30_000)


def recorder(gale, folder, namespace, **spout):
    """Gale, writing the frames of a port to copy.pcap."""
    topology = {
        "spouts": {"wire": {"type": "packets", **spout}},
        "bolts": {"out": {"type": "pcap", "from": "wire", "file": folder / "copy.pcap"}},
    }
    return wire.Listener(gale, folder, "run", gale.topology(topology), inside=namespace)


@needs_root
@pytest.mark.skipif(LINUX < (6, 6), reason="AF_XDP takes jumbo frames from Linux 6.6")
def test_xdp_gives_jumbo_frames_whole(gale, net, tmp_path):
    net.cable(mtu=9000)
    frames = [frame(payload=os.urandom(size)) for size in (8900, 10, 4000, 8000, 1000)] * 100
    live = recorder(gale, tmp_path, net.namespace, ports=["xdp:rx"])
    net.replay(wire.capture(tmp_path / "sent.pcap", frames))
    live.wait_for(received=500)
    live.stop()
    assert [data for _, _, data in wire.records(tmp_path / "copy.pcap")] == frames


@pytest.mark.parametrize("tasks", [1, 2])
def test_a_burst_of_long_frames_stays_whole_without_cap_net_admin(gale, net, tmp_path, tasks):
    """The frames of a flow differ only beyond their slots. Four bursts go round the rings."""
    net.cable(mtu=65535)
    frames = [
        frame(sport=1000 + i % 8, payload=bytes(size) + os.urandom(8))
        for i, size in enumerate([60_000, 60_000, 10, 1600, 9000] * 160)
    ]
    frames[-1] = wire.tagged(frames[-1], (0x8100, 5))
    path = wire.capture(tmp_path / "sent.pcap", frames)
    limited = copy.copy(net.namespace)
    limited.enter = [*limited.enter, "setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin"]
    live = recorder(gale, tmp_path, limited, ports=["rx"], parallelism=tasks)
    for bursts in (1, 2, 3, 4):
        live.process.send_signal(signal.SIGSTOP)
        net.replay(path)
        live.process.send_signal(signal.SIGCONT)
        live.wait_for(received=800 * bursts)
        net.shell("ip link set dev rx down; ip link set dev rx up; sleep 0.1")
    assert live.stop().figures["port.rx.cut"] == 0
    saved = [hash(data) for _, _, data in wire.records(tmp_path / "copy.pcap")]
    arrange = list if tasks == 1 else sorted
    assert arrange(saved) == arrange(map(hash, frames * 4))


@needs_root
def test_long_frames_keep_their_order_and_are_counted_when_cut(gale, net, tmp_path):
    net.cable(mtu=65535)
    frames = [frame(payload=os.urandom(size)) for size in (60_000, 10, 1600, 1000, 9000)]
    live = recorder(gale, tmp_path, net.namespace, ports=["rx"])
    live.process.send_signal(signal.SIGSTOP)
    net.replay(wire.capture(tmp_path / "sent.pcap", frames), loops=1000)
    live.process.send_signal(signal.SIGCONT)
    live.says("long frames are being cut")
    live.stop()
    saved = wire.records(tmp_path / "copy.pcap")
    assert [length for _, length, _ in saved] == [len(data) for data in frames] * 1000
    assert all(sent.startswith(data) for sent, (_, _, data) in zip(frames * 1000, saved))
    assert [data for _, _, data in saved[:2500]] == frames * 500
    assert sum(len(data) < length for _, length, data in saved) == live.figures["port.rx.cut"]


def test_frames_wait_while_it_is_deactivated_or_moved(gale, net, listen, traffic):
    net.cable()
    path, flows = traffic(300)
    live = listen("rx")
    gale("deactivate", "live")
    net.replay(path)
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        gale("pin", "live", "packets:0", cpu)
    gale("activate", "live")
    live.wait_for(received=300)
    assert live.stop().flows == flows


def test_frames_are_the_same_byte_for_byte(gale, net, tmp_path):
    net.cable(mtu=65535)
    frames = wire.mixed_frames(300) + [frame(payload=os.urandom(65000))]
    frames = [data for data in frames if data[12:14] != b"\x08\x06"]
    copy = tmp_path / "copy.pcap"
    topology = gale.topology(
        {
            "spouts": {"wire": {"type": "packets", "ports": ["rx"]}},
            "bolts": {"out": {"type": "pcap", "from": "wire", "file": copy}},
        }
    )
    live = wire.Listener(gale, tmp_path, "run", topology, inside=net.namespace)
    net.replay(wire.capture(tmp_path / "sent.pcap", frames))
    live.stop()
    saved = copy.read_bytes()
    assert all(struct.pack("<II", len(data), len(data)) + data in saved for data in frames)
    assert live.packets["received"] == len(frames)


@pytest.mark.parametrize("port", ["lo", "any"])
def test_loopback_is_seen_once_and_the_host_keeps_it(net, listen, port):
    live = listen(port)
    assert net.run(sys.executable, "-c", TRANSFER).strip() == "3000000"
    live.stop()
    counters = next(line for line in net.run("cat", "/proc/net/dev").splitlines() if "lo:" in line)
    size, packets = map(int, counters.split()[1:3])
    assert live.packets["counted"] == packets
    assert sum(row["bytes"] for row in live.process.rows) == size
    assert max(row["bytes"] / row["packets"] for row in live.process.rows) > 9728, "no offload"


def test_both_directions_and_several_ports(net, listen, traffic):
    net.cable()
    net.cable("rx2", "tx2")
    path, flows = traffic(200)
    live = listen("rx", "rx2")
    for interface in ("tx", "rx", "tx2"):
        net.replay(path, interface)
    live.stop()
    assert live.flows == {flow: (3 * n, 3 * size) for flow, (n, size) in flows.items()}
    assert (live.figures["port.rx.received"], live.figures["port.rx2.received"]) == (400, 200)


@needs_root
def test_an_interface_without_ethernet(net, listen):
    net.shell("ip tuntap add tun0 mode tun; ip link set dev tun0 up")
    live = listen("tun0")
    write = (
        "import fcntl, os, struct; fd = os.open('/dev/net/tun', os.O_RDWR);"
        "fcntl.ioctl(fd, 0x400454CA, struct.pack('16sH', b'tun0', 1));"  # TUNSETIFF, IFF_TUN
        f"os.write(fd, {bytes(2) + frame()[12:]!r}); os.write(fd, b'\\0\\0\\x08\\x06' + bytes(28))"
    )
    net.run(sys.executable, "-c", write)
    live.stop()
    assert live.flows == {("10.0.0.1", "10.0.0.2", 17, 1000, 80): (1, 28)}
    assert live.packets["non_ip"] == 1


def test_with_no_options_a_table_comes_on_a_silent_link(gale, net, tmp_path):
    net.cable()
    live = wire.Listener(gale, tmp_path, "flows", "-i", "rx", inside=net.namespace)
    net.replay(wire.capture(tmp_path / "one.pcap", [frame(src="10.9.8.7")]))
    wait_until(lambda: "10.9.8.7" in live.process.output, "the window to close")
    live.stop()


def test_link_changes_are_logged_and_survived(net, listen, traffic):
    net.cable()
    path, flows = traffic(100)
    live = listen("rx")
    for times, interface in enumerate(("tx", "rx"), 1):
        net.shell(f"ip link set dev {interface} down")
        live.says("rx: link is down", times)
        net.shell(f"ip link set dev {interface} up")
        live.says("rx: link is up", times)
    net.replay(path)
    net.shell("ip link delete dev rx")
    assert "rx was removed" in live.process.finish(1).errors
    assert live.flows == flows


@needs_root
def test_xdp_gives_the_interface_back_even_when_killed(gale, net, listen):
    net.cable()
    live = listen("net_af_xdp0,iface=rx")
    details = net.shell("ip -d link show dev rx")
    assert "xdp" in details and "promiscuity 1" in details
    second = gale("flows", "-i", "xdp:rx", inside=net.namespace, status=1)
    assert "another XDP program or socket has it" in second.stderr
    live.process.stop(None, signal.SIGKILL)
    details = net.shell("ip -d link show dev rx")
    assert "xdp" not in details and "promiscuity 0" in details


@needs_root
@both_paths
def test_user_drops_privileges_in_every_thread(listen, net, traffic, port):
    net.cable()
    path, flows = traffic(100)
    live = listen(port, options=["--user", "nobody"])
    threads = Path(f"/proc/{live.process.pid}/task")
    for status in threads.glob("*/status"):
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        assert set((fields["Uid"] + fields["Gid"] + fields["Groups"]).split()) == {"65534"}
        assert int(fields["CapPrm"], 16) == 0
    net.replay(path)
    live.wait_for(received=100)
    assert live.stop().flows == flows


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["-i", "rxx"], 1, 'did you mean "rx"'),
        (["-i", "spare"], 1, "sudo ip link set dev spare up"),
        (["-i", "xdp:lo"], 1, "needs an Ethernet interface"),
        (["-i", "rx", "-i", "xdp:rx"], 2, "named twice"),
        (["-i", "rx,tx"], 2, "name each port on its own"),
        (["-i", "rx", "--loop", "2"], 2, "for captures"),
        (["-i", "rx", "--user", "no-such-user"], 1, "no-such-user"),
    ],
)
def test_mistakes_get_their_fix(gale, net, arguments, status, words):
    net.cable()
    net.shell("ip link add name spare type veth")
    assert words in gale("flows", *arguments, inside=net.namespace, status=status).stderr


@pytest.mark.parametrize("port", ["rx", "xdp:rx"])
def test_without_privileges_the_message_gives_the_fix(gale, net, port):
    net.cable()
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    command = [*net.namespace.enter, *powerless, *gale.command("flows", "-i", port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "sudo setcap cap_net_raw" in result.stderr


@pytest.mark.slow
@both_paths
def test_long_run_with_stalls(net, listen, spawn, traffic, port):
    net.cable(queues=2)
    path, _ = traffic(3000)
    live = listen(port)
    sender = spawn(*net.namespace.enter, "tcpreplay", "-qtK", "--loop=500", "-i", "tx", path)
    while sender.poll() is None:
        for how in (signal.SIGSTOP, signal.SIGCONT):
            live.process.send_signal(how)
            time.sleep(0.5)
    live.stop()
    assert live.packets["received"] + live.packets["dropped"] == 1_500_000

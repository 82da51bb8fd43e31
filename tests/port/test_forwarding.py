# SPDX-License-Identifier: BSD-3-Clause
"""Sending on ports that DPDK drives."""

import json
import struct

import pytest

import wire
from support import frame

FRAMES = [frame(dport=53 + n % 2, payload=bytes([n % 256]) * (20 + n)) for n in range(1000)]


def frames_in(path):
    data, at, frames = path.read_bytes(), 24, []
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 8)
        frames.append(data[at + 16 : at + 16 + size])
        at += 16 + size
    return frames


def figures_of(stats, component):
    return stats["components"][component]["counters"]


@pytest.fixture
def forward(gale, net, tmp_path):
    """forward(source, *sinks) passes what is for port 53 to each sink, until it is stopped."""

    def start(source, *sinks):
        bolts = {"dns": {"type": "filter", "from": "in", "where": "dport == 53"}}
        for n, port in enumerate(sinks):
            bolts[f"out{n}"] = {"type": "transmit", "from": "dns", "ports": [port]}
        topology = {"spouts": {"in": {"type": "packets", "ports": [source]}}, "bolts": bolts}
        file = gale.topology(topology)
        return wire.Listener(gale, tmp_path, "run", file, inside=net.namespace)

    return start


def test_one_mbuf_is_sent_on_two_ports_without_a_copy(forward, tmp_path):
    frames = FRAMES[:100] * 1000
    source = wire.capture(tmp_path / "in.pcap", frames)
    outputs = [tmp_path / "1.pcap", tmp_path / "2.pcap"]
    sinks = [f"net_pcap{n + 1},tx_pcap={path}" for n, path in enumerate(outputs)]
    live = forward(f"net_pcap0,rx_pcap={source}", *sinks)
    live.wait_for(received=len(frames))
    live.stop()
    assert [frames_in(path) for path in outputs] == [frames[::2]] * 2
    assert live.figures["port.net_pcap0.mbufs_unreturned"] == 0
    # After a stall, the rest of the spout's turn is queued, and so copied. The run has hundreds of turns.
    for n in range(2):
        assert figures_of(live.stats, f"out{n}")[f"port.net_pcap{n + 1}.sent_zero_copy"] > len(frames) / 4


def test_one_port_is_read_and_written_and_chains_are_copied(forward, tmp_path):
    frames = [frame(dport=53, payload=bytes([n]) * (8000 if n else 99)) for n in range(10)]
    frames = frames + 5000 * FRAMES[:20:2] + frames
    source, output = wire.capture(tmp_path / "in.pcap", frames), tmp_path / "out.pcap"
    live = forward(f"net_pcap0,rx_pcap={source},tx_pcap={output}", "net_pcap0")
    live.wait_for(received=len(frames))
    live.stop()
    assert frames_in(output) == frames
    assert live.figures["port.net_pcap0.mbufs_unreturned"] == 0
    assert len(frames) / 2 < figures_of(live.stats, "out0")["port.net_pcap0.sent_zero_copy"] <= len(frames) - 18


def test_a_nic_that_only_sends_pads_short_frames(gale, net, fake_nic, tmp_path):
    frames = [frame(), frame(payload=b"x" * 9000)]
    source, output = wire.capture(tmp_path / "in.pcap", frames), tmp_path / "out.pcap"
    arguments = "replay", source, "-o", f"net_pcap0,tx_pcap={output}", "--top-speed"
    gale(*arguments, inside=net.namespace, env=fake_nic.environment(driver="net_i40e"))
    assert frames_in(output) == [frames[0].ljust(60, b"\0"), frames[1]]
    assert not fake_nic.log("promiscuous")


def test_every_frame_reaches_a_memif_peer(gale, net, listen, tmp_path):
    """The sender's gate closes every 10 ms, and its last frames are in the ring when it leaves."""
    live = listen("net_memif0,role=server,socket=gale-test")
    source, stats = wire.capture(tmp_path / "in.pcap", FRAMES), tmp_path / "sender.json"
    arguments = "-o", "net_memif0,socket=gale-test", "--top-speed", "--loop", 1000
    gale("replay", source, *arguments, "--stats", stats, inside=net.namespace)
    sender = figures_of(json.loads(stats.read_text()), "transmit")
    assert (sender["port.net_memif0.sent"], sender["port.net_memif0.unsent"]) == (10**6, 0)
    assert live.stop().packets["received"] == 10**6


@pytest.mark.parametrize("buffers, fit", [("", 500), (",bsize=16384", 1000)])
def test_memif_gets_only_frames_that_fit_its_buffers(gale, net, listen, tmp_path, buffers, fit):
    live = listen("net_memif0,role=server,socket=gale-test" + buffers)
    frames = [frame(sport=size, payload=b"x" * size) for size in (10, 2002, 2010, 9000)]
    source, stats = wire.capture(tmp_path / "in.pcap", frames * 250), tmp_path / "sender.json"
    arguments = "-o", "net_memif0,socket=gale-test,rsize=6" + buffers, "--top-speed"
    gale("replay", source, *arguments, "--stats", stats, inside=net.namespace, status=int(fit < 1000))
    sender = figures_of(json.loads(stats.read_text()), "transmit")
    assert sender["port.net_memif0.unsent_too_long"] == 1000 - fit
    assert live.stop().packets["received"] == fit
    sent = wire.capture(tmp_path / "fit.pcap", frames[: fit // 250] * 250)
    assert live.flows == wire.totals(gale.rows("flows", sent, "--format", "json"))


def test_frames_for_a_port_with_no_peer_are_counted(forward, tmp_path):
    source = wire.capture(tmp_path / "in.pcap", FRAMES)
    live = forward(f"net_pcap0,rx_pcap={source}", "net_memif0,role=server,socket=gale-test").stop()
    assert figures_of(live.stats, "out0")["port.net_memif0.unsent_link_down"] == 500
    assert live.figures["port.net_pcap0.mbufs_unreturned"] == 0


def test_mbufs_that_find_the_ring_full_go_back_to_their_burst(gale, net, listen, tmp_path):
    live = listen("net_memif0,role=server,socket=gale-test")
    source, stats = wire.capture(tmp_path / "in.pcap", 20 * FRAMES), tmp_path / "sender.json"
    small_ring = "net_memif0,socket=gale-test,rsize=6"  # half a burst
    topology = {
        "spouts": {"in": {"type": "packets", "ports": [f"net_pcap0,rx_pcap={source}"]}},
        "bolts": {
            "out": {"type": "transmit", "from": "in", "ports": [small_ring], "when_full": "wait"}
        },
    }
    sender = gale.start("run", gale.topology(topology), "--stats", stats, inside=net.namespace)
    live.wait_for(received=20000)
    sender.stop()
    assert live.stop().flows == wire.totals(gale.rows("flows", source, "--format", "json"))
    assert figures_of(json.loads(stats.read_text()), "in")["port.net_pcap0.mbufs_unreturned"] == 0

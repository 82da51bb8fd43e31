# SPDX-License-Identifier: BSD-3-Clause
"""Latency on a port runs from the packet's stamp to the finished write, and loss is the verdict."""

import json
import signal
import statistics
import time

import pytest

import wire
from support import frame


def test_the_wait_in_the_ring_is_counted_and_shown_apart(gale, net, tmp_path):
    """The packets arrive over 0.4 s while Gale is stopped, so each has a delay of its own."""
    net.cable()
    topology = gale.topology({
        "spouts": {"wire": {"type": "packets", "ports": ["rx"]}},
        "bolts": {
            "stamps": {"type": "project", "from": "wire", "keep": ["sport"], "compute": {"ns": "int(time)"}},
            "out": {"type": "print", "from": "stamps", "format": "json"},
        },
    })
    live = wire.Listener(gale, tmp_path, "run", topology, inside=net.namespace)
    live.process.send_signal(signal.SIGSTOP)
    net.run("tcpreplay", "-q", "--pps=10000", "-i", "tx", wire.capture(tmp_path / "a.pcap", [frame()] * 4000))
    time.sleep(0.2)
    resumed = time.time_ns()
    live.process.send_signal(signal.SIGCONT)
    live.wait_for(received=4000)
    written = time.time_ns()
    found = live.stop().stats
    stamps = [row["ns"] for row in live.process.rows]
    (port,) = found["ports"]
    assert port["arrival_stamps"] == 1
    for histogram in found["arrival_to_sink_ns"], port["ring_wait_ns"]:
        assert histogram["count"] == 4000
        assert 0.9 < histogram["p50"] / (resumed - statistics.median(stamps))
        assert histogram["p50"] / (written - statistics.median(stamps)) < 1.1
    assert resumed - min(stamps) <= port["ring_wait_ns"]["max"] <= written - min(stamps)


def test_a_port_without_stamps_says_so(gale, listen, traffic):
    live = listen(f"net_pcap0,rx_pcap={traffic(100)[0]}")
    live.wait_for(received=100)
    assert "no stamps" in gale("top", "--once").stdout
    (port,) = live.stop().stats["ports"]
    assert (port["arrival_stamps"], port["ring_wait_ns"]["count"]) == (0, 0)


@pytest.mark.slow
def test_drops_come_first_in_the_verdict(gale, net, listen, tmp_path):
    net.cable()
    live = listen("rx")
    gale("deactivate", "live")
    capture = wire.capture(tmp_path / "a.pcap", [frame(payload=bytes(1400))] * 1000)
    while not (found := json.loads(gale("stats", "live").stdout))["packets"]["dropped"]:
        net.replay(capture, loops=100)
    assert found["bottleneck"]["kind"] == "loss"
    assert "rx dropped" in found["bottleneck"]["summary"] and "paused" in found["bottleneck"]["summary"]
    live.process.stop(None)

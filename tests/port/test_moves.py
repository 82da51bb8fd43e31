# SPDX-License-Identifier: BSD-3-Clause
"""Tasks that move while a port receives lose no packet."""

import itertools
import os

import pytest

import wire
from support import BUILD, frame

CPUS = sorted(os.sched_getaffinity(0))[:2]


@pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")
def test_no_move_loses_a_packet(gale, net, spawn, tmp_path):
    """`gale tune` moves the tasks first, and then `gale pin` moves each of them again and again."""
    net.cable()
    slow = {"type": "load", "delay": "200us", "sleep": True, "pin": CPUS[0]}
    topology = gale.topology({
        "cores": ",".join(map(str, CPUS)),
        "plugins": [BUILD / "perf" / "loads.so"],
        "spouts": {"wire": {"type": "packets", "ports": ["rx"], "parallelism": 1, "pin": CPUS[0]}},
        "bolts": {
            "number": {"type": "project", "from": "wire", "compute": {"value": "int(sport)"}, "parallelism": 1},
            "first": slow | {"from": "number"},
            "second": slow | {"from": "first"},
            "out": {"type": "print", "from": "second", "format": "json"},
        },
    })
    count = 12_000
    capture = wire.capture(tmp_path / "a.pcap", [frame(sport=n) for n in range(count)])
    live = wire.Listener(gale, tmp_path, "run", topology, inside=net.namespace)
    sender = spawn(*net.namespace.enter, "tcpreplay", "-q", "--timer=nano", "--pps=3000", "-i", "tx", capture)
    assert "moving" in gale("tune", "live", "--trial", "100ms").stderr
    for cpu in itertools.cycle(CPUS):
        for task in "wire", "number", "first", "second", "out":
            gale("pin", "live", task, cpu)
        if sender.poll() is not None:
            break
    live.wait_for(received=count)
    assert live.stop().packets["dropped"] == 0
    assert [row["value"] for row in live.process.rows] == list(range(count))

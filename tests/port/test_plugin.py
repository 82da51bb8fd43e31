# SPDX-License-Identifier: BSD-3-Clause
"""A plugin reads captures and ports through the public API: apps/examples/syns.c."""

import gzip
import struct

import pytest

import wire
from support import frame

SYN, ACK = 0x02, 0x10
COUNT = 3000  # the capture has several chunks


def segment(number, flags):
    data = frame("10.0.0.1", "10.0.0.2", 1000, number, 6, flags=flags)
    return data[:48] + struct.pack("!H", 2 * number) + data[50:]


@pytest.fixture
def capture(tmp_path):
    frames = []
    for number in range(COUNT):
        syn = segment(number, SYN)
        frames += [wire.tagged(syn, (0x8100, 5)) if number % 2 else syn]
        frames += [segment(number, SYN | ACK), frame(), syn[:40]]
    return wire.capture(tmp_path / "mixed.pcap", frames)


EXPECTED = [
    {"src": "10.0.0.1", "dst": "10.0.0.2", "dport": n, "window": 2 * n} for n in range(COUNT)
]


@pytest.fixture
def topology(gale, build):
    def write(**source):
        return gale.topology(
            {
                "plugins": [str(build / "apps/examples/syns.so")],
                "spouts": {"syns": {"type": "syns", **source}},
                "bolts": {"out": {"type": "print", "from": "syns"}},
            }
        )

    return write


@pytest.mark.parametrize("compressed", [False, True])
def test_a_plugin_reads_a_capture(gale, topology, capture, compressed):
    if compressed:
        capture.write_bytes(gzip.compress(capture.read_bytes()))
    assert gale.rows("run", topology(input=[str(capture)])) == EXPECTED


def test_a_plugin_opens_a_port(gale, topology, capture, net, tmp_path):
    net.cable()
    live = wire.Listener(gale, tmp_path, "run", topology(ports=["rx"]), inside=net.namespace)
    net.replay(capture)
    live.stop()
    assert sorted(live.process.rows, key=lambda row: row["dport"]) == EXPECTED
    assert (live.figures["port.rx.received"], live.figures["port.rx.dropped"]) == (4 * COUNT, 0)


def test_a_plugin_without_ports_is_refused(gale, topology):
    assert "at least one" in gale("check", topology(), status=2).stderr

# SPDX-License-Identifier: BSD-3-Clause
"""On live ports: copies are removed across ports, and frames that are left out are named while the run goes on."""

import wire
from support import frame


def test_copies_on_two_ports_count_once(listen, net, tmp_path):
    net.cable()
    net.cable("rx2", "tx2")
    live = listen("rx", "rx2", options=["--dedupe", "--dedupe-window", "1m"])
    # The packets differ only beyond the headers.
    capture = wire.capture(tmp_path / "sent.pcap", [frame(payload=bytes(1000) + bytes([n])) for n in range(100)])
    net.replay(capture)
    net.replay(capture, "tx2")
    live.wait_for(received=200)
    assert (live.stop().packets["counted"], live.packets["duplicates"]) == (100, 100)


def test_frames_left_out_are_named_before_the_end(listen, net, tmp_path):
    net.cable()
    live = listen("rx")
    net.replay(wire.capture(tmp_path / "sent.pcap", [frame()[:12] + b"\x12\x34" + bytes(50)]), loops=1000)
    live.says("EtherType 0x1234 (1000)")
    live.stop()

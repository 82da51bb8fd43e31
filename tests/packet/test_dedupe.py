# SPDX-License-Identifier: BSD-3-Clause
"""--dedupe: a mirror port's copies are left out, and nothing else is."""

import gzip
import random
import struct
import subprocess

import pytest

from crafted import SECOND, START, TCP, ethernet, flows, ipv4, ipv6, on_lcores, pcap, tcp, totals, udp
from layers import VXLAN, outer, to_port

MILLISECOND = SECOND // 1000
ARP = ethernet(bytes(28), 0x0806)


def routed(frame):
    """The frame after a hop: other MACs, a tag, a lower TTL, and another checksum and DSCP."""
    ip = bytearray(frame[14:])
    if ip[0] >> 4 == 4:
        ip[1], ip[8], ip[10:12] = 0xB8, ip[8] - 1, b"\1\1"
    else:
        ip[0], ip[7] = 0x6B, ip[7] - 1
    return bytes(range(12)) + ethernet(bytes(ip), tags=[(0x8100, 7)])[12:]


def segment(version=4, payload=b"data" * 50, **options):
    return ethernet((ipv4 if version == 4 else ipv6)(tcp(payload=payload), TCP, **options))


def snapped(frame):
    return frame[:96], len(frame)


V4, V6 = segment(), segment(6)
TUNNELLED = to_port(4789, VXLAN + V6)
PAIRS = {
    "identical": (V4, V4, 1, True),
    "routed": (V4, routed(V4), 1, True),
    "routed IPv6": (V6, routed(V6), 1, True),
    "an option was added": (V4, segment(options=b"\1" * 4), 1, True),
    "padded": (segment(payload=b""), segment(payload=b"") + bytes(6), 1, True),
    "snapped, with a tag": (snapped(V4), snapped(routed(V4)), 1, True),
    "snapped, the longer one last": (snapped(routed(V4)), snapped(V4), 1, True),
    "snapped, another last byte": (snapped(V6), snapped(V6[:95] + b"!" + V6[96:]), 1, False),
    "snapped, another last common byte": (snapped(V4), snapped(routed(V4[:91] + b"!" + V4[92:])), 1, False),
    "snapped before the checksum": ((V6[:64], len(V6)), (V6[:64], len(V6)), 1, False),
    "snapped, in a tunnel with no id": (snapped(TUNNELLED), snapped(TUNNELLED), 1, False),
    "snapped behind a tunnel's inner headers": (*[(TUNNELLED[:128], len(TUNNELLED))] * 2, 1, True),
    "not IP": (ARP, ARP, 1, True),
    "at the window's end": (V4, V4, 10 * MILLISECOND, True),
    "stamped earlier": (V4, V4, -MILLISECOND, True),
    "after the window": (V6, V6, 10 * MILLISECOND + 1, False),
    "retransmitted": (V4, segment(ident=1), 1, False),
    "another last byte": (V6, V6[:-1] + b"!", 1, False),
    "another address": (V4, segment(dst="10.0.0.3"), 1, False),
    "the way back": (V4, segment(src="10.0.0.2", dst="10.0.0.1"), 1, False),
    "another fragment": (segment(place=100), segment(place=200), 1, False),
    "in a tunnel": (V4, to_port(4789, VXLAN + V4), 1, False),
}


@pytest.mark.parametrize("first, second, gap, is_copy", PAIRS.values(), ids=PAIRS)
def test_what_is_a_copy(gale, tmp_path, first, second, gap, is_copy):
    packets = [(START + time, *(frame if isinstance(frame, tuple) else [frame]))
               for time, frame in ((0, first), (gap, second))]
    books = flows(gale, tmp_path, pcap(packets), "--dedupe").books
    assert (books["received"], books["duplicates"], books["filtered"]) == (2, is_copy, is_copy)


def test_options(gale, tmp_path):
    capture = pcap([(START, V4), (START + 1, to_port(4789, VXLAN + V4)), (START + SECOND, V4)])
    assert flows(gale, tmp_path, capture, "--dedupe", "--inner").books["counted"] == 2
    assert flows(gale, tmp_path, capture, "--dedupe", "--inner", "--dedupe-window", "1s").books["counted"] == 1
    assert flows(gale, tmp_path, pcap([(START, V4)] * 2), "--dedupe", "--loop", "5").books["counted"] == 5
    assert "only with dedupe" in gale("flows", tmp_path / "capture", "--dedupe-window", "1s", status=2).stderr


@pytest.mark.parametrize("size", [96, 128, 200])
def test_copies_that_are_cut_at_different_points(gale, tmp_path, size):
    bare = [segment(ident=n + 1) for n in range(5)]
    frames = bare + [to_port(4789, VXLAN + frame) for frame in bare]
    capture = pcap((START + n, frame[:size + 8], len(frame)) for n, frame in enumerate(frames))
    assert flows(gale, tmp_path, capture, "--dedupe", "--inner").books["counted"] == 5


@pytest.mark.parametrize("lcores", [1, 3])
def test_a_removed_first_fragment_still_leads_its_later_ones(gale, tmp_path, lcores):
    frames = []
    for n in range(1, 1001):
        inner = bytes.fromhex("3000") + segment(ident=n)
        for ident, at in (2 * n, 200), (2 * n + 1, 184):
            frames += [outer(inner[:at], 97, ident=ident, place=0x2000), outer(inner[at:], 97, ident=ident, place=at // 8)]
    capture = pcap((START + n, frame) for n, frame in enumerate(frames))
    result = flows(gale, tmp_path, capture, "--dedupe", "--inner", *on_lcores(lcores))
    assert totals(result.rows, ("proto",)) == {(TCP,): (1000, 240_000)}
    assert (result.books["duplicates"], result.books["tunnel_fragments"]) == (1000, 2000)


def mirrored():
    """Packets with up to two copies each, some of them beyond the window; and fragments among them."""
    rng, packets = random.Random(1), []
    for n in range(40_000):
        frame = ethernet(ipv4(udp(n % 50, payload=struct.pack("!I", n)), ident=n, place=0x2000 * (n % 99 == 0)))
        delays = [0] + [rng.randrange(15_000) for _ in range(rng.randrange(3))]
        packets += [(START + (n * 20 + delay) * 1000, frame) for delay in delays]
    return pcap(sorted(packets), digits=6)


def test_it_agrees_with_editcap_on_any_number_of_lcores(gale, tmp_path):
    content = mirrored()
    (tmp_path / "all").write_bytes(content)
    subprocess.run(["editcap", "-w", "0.01", tmp_path / "all", tmp_path / "once"], check=True, capture_output=True)
    expected = sorted(gale("flows", tmp_path / "once", "--every", "100ms").stdout.splitlines())
    for data, lcores in (content, 1), (content, 3), (gzip.compress(content, 1), 2):
        result = flows(gale, tmp_path, data, "--dedupe", "--every", "100ms", *on_lcores(lcores))
        assert sorted(result.stdout.splitlines()) == expected
        assert 40_000 < result.books["counted"] < result.books["received"] - 20_000


def test_memory_is_bounded(gale, tmp_path):
    capture = pcap((START + n * 1000, ethernet(ipv4(udp()))[:34] + struct.pack("!HHI", 1, 2, n)) for n in range(1000))
    options = ("--dedupe", "--loop", "2000", "--by", "none", "--memory", "24M", *on_lcores(1))
    (tmp_path / "in").write_bytes(capture)
    assert "dedupe_window" in gale("flows", tmp_path / "in", *options, "--dedupe-window", "1h", status=1).stderr
    assert totals(gale.rows("flows", tmp_path / "in", *options), ()) == {(): (2_000_000, 56_000_000)}


def test_the_summary_counts_them(gale, tmp_path):
    (tmp_path / "in").write_bytes(pcap([(START, V4)] * 3))
    assert "left out: 2 duplicates\n" in gale("flows", tmp_path / "in", "--dedupe", "--format", "table").stderr

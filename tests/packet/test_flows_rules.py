# SPDX-License-Identifier: BSD-3-Clause
"""What counts as which flow: public captures, and frames made for each rule."""

import concurrent.futures
import struct

import pytest

import support
from crafted import (A, A6, B, B6, GRE, ICMP, KEY, SECOND, START, TCP, UDP, Pcapng, ethernet, extension,
                     flows, fragment_header, ipv4, ipv6, on_lcores, pcap, stamp, tcp, totals, udp)

V4, V6 = ipv4(udp()), ipv6(udp())
FLOW4, FLOW6 = (A, B, UDP, 1000, 2000, 28), (A6, B6, UDP, 1000, 2000, 48)
LABEL, LAST_LABEL = struct.pack("!I", 16 << 12), struct.pack("!I", 17 << 12 | 0x100)


def frames(*data, link=1):
    """A capture of frames, or of (frame, wire length); frame n comes n nanoseconds after START."""
    items = (item if isinstance(item, tuple) else (item,) for item in data)
    return pcap([(START + n, *item) for n, item in enumerate(items)], link)


def streams(gale, folder, capture, **options):
    """The rows of each of the spout's streams."""
    (folder / "in").write_bytes(capture)
    names = ("default", "non_ip", "malformed")
    gale("run", gale.topology({
        "spouts": {"wire": {"type": "packets", "input": folder / "in", **options}},
        "bolts": {f"print_{name}": {"type": "print", "file": folder / name,
                                    "from": [{"component": "wire", "stream": name}]} for name in names},
    }))
    return {name: support.json_lines((folder / name).read_text()) for name in names}


def outcomes(found, *more):
    """Of each frame in turn: its key and bytes, or the stream that it went to."""
    rows = sorted((row["time"], name, row) for name in found for row in found[name])
    return [tuple(row[field] for field in (*KEY, "bytes", *more)) if name == "default" else name
            for _, name, row in rows]


@pytest.mark.parametrize("lcores", [1, 2])
def test_public_captures(gale, captures, lcores):
    def check(expected):
        name, *kind = expected.stem.split(".")
        (capture,) = captures.glob(f"{name}.pcap*")
        rows = gale.rows("flows", capture, *on_lcores(lcores), *(f"--{word}" for word in kind))
        assert totals(rows) == totals(support.json_lines(expected.read_text())), expected

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(check, captures.glob("*.jsonl")))


FRAMES = {
    "padding is not counted": (ethernet(V4) + bytes(18), FLOW4),
    "three tags": (ethernet(V6, tags=[(0x88A8, 1), (0x9100, 2), (0x8100, 3)]), FLOW6),
    "VN-Tag": (ethernet(bytes(4) + b"\x08\x00" + V4, 0x8926), FLOW4),
    "MPLS": (ethernet(LABEL + LAST_LABEL + V6, 0x8847), FLOW6),
    "pseudowire": (ethernet(LAST_LABEL + bytes(4) + ethernet(V4), 0x8847), FLOW4),
    "PPPoE": (ethernet(b"\x11\0\0\1\0\x32\0\x57" + V6, 0x8864, [(0x8100, 7)]), FLOW6),
    "PPP control": (ethernet(b"\x11\0\0\1\0\6\xc0\x21" + bytes(30), 0x8864), "non_ip"),
    "SNAP": (ethernet(b"\xaa\xaa\3\0\0\0\x08\0" + V4, 36), FLOW4),
    "spanning tree": (ethernet(b"\x42\x42\3" + bytes(35), 38), "non_ip"),
    "ARP": (ethernet(bytes(28), 0x0806), "non_ip"),
    "no bytes": (b"", "malformed"),
    "half a tag": (ethernet(b"\0", 0x8100), "malformed"),
    "cut IP header": ((ethernet(V4)[:33], 60), "malformed"),
    "cut options": ((ethernet(ipv4(udp(), options=bytes(8)))[:38], 60), "malformed"),
    "wrong version": (ethernet(V6, 0x0800), "malformed"),
    "short header length": (ethernet(b"\x44" + V4[1:]), "malformed"),
    "length below the header's": (ethernet(ipv4(udp(), length=19)) + bytes(20), "malformed"),
    "options": (ethernet(ipv4(udp(), options=b"\1" * 8)), (A, B, UDP, 1000, 2000, 36)),
    "ports not captured": ((ethernet(V4)[:37], 60), (A, B, UDP, 0, 0, 28)),
    "padding is no ports": (ethernet(ipv4(b"", TCP)) + b"\1" * 26, (A, B, TCP, 0, 0, 20)),
    "snapped": ((ethernet(ipv4(udp(), length=1400)), 1414), (A, B, UDP, 1000, 2000, 1400)),
    "offload": ((ethernet(ipv4(tcp(), TCP, length=0), tags=[(0x8100, 1)]), 90018),
                (A, B, TCP, 1000, 2000, 90000)),
    "IPv6 offload": ((ethernet(ipv6(tcp(), TCP, length=0)), 70014), (A6, B6, TCP, 1000, 2000, 70000)),
    "empty IPv6": (ethernet(ipv6(b"", 59)) + bytes(6), (A6, B6, 59, 0, 0, 40)),
    "extensions": (ethernet(ipv6(extension(43) + extension(60, 24) + extension(UDP) + udp(), 0)),
                   (A6, B6, UDP, 1000, 2000, 88)),
    "stops at AH": (ethernet(ipv6(extension(51) + bytes([UDP, 1]) + bytes(10) + udp(), 0)),
                    (A6, B6, 51, 0, 0, 68)),
    "mapped addresses stay IPv6": (ethernet(ipv6(udp(), UDP, "::ffff:a00:1", "::1")),
                                   ("::ffff:a00:1", "::1", UDP, 1000, 2000, 48)),
    "SCTP": (ethernet(ipv4(udp() + bytes(4), 132)), (A, B, 132, 1000, 2000, 32)),
    "UDP-Lite has no ports": (ethernet(ipv4(udp(), 136)), (A, B, 136, 0, 0, 28)),
}


def test_frames(gale, tmp_path):
    found = streams(gale, tmp_path, frames(*(frame for frame, _ in FRAMES.values())))
    assert dict(zip(FRAMES, outcomes(found))) == {name: case[1] for name, case in FRAMES.items()}


def test_links(gale, tmp_path):
    cases = [
        (0, b"\x1e\0\0\0" + V6, FLOW6),
        (0, b"\0\0\0\2" + V4, FLOW4),
        (108, b"\0\0\0\x18" + V6, FLOW6),
        (101, V6, FLOW6),
        (12, V4, FLOW4),
        (113, bytes(14) + b"\x81\0\0\5\x08\0" + V4, FLOW4),
        (276, b"\x86\xdd" + bytes(18) + V6, FLOW6),
    ]
    blocks = Pcapng()
    capture = blocks.section() + b"".join(
        blocks.interface(link) + blocks.packet(n, frame, n) for n, (link, frame, _) in enumerate(cases))
    found = streams(gale, tmp_path, capture)
    assert outcomes(found, "port") == [(*flow, n) for n, (*_, flow) in enumerate(cases)]


def test_a_frame_check_sequence_is_not_counted(gale, tmp_path):
    capture = frames(ethernet(V4) + bytes(4), link=0x24000001)
    assert outcomes(streams(gale, tmp_path, capture)) == [FLOW4]


def outer(payload, proto):
    return ipv4(payload, proto, "192.0.2.1", "192.0.2.2")


def vxlan(inner):
    return outer(udp(50000, 4789, struct.pack("!II", 8 << 24, 77 << 8) + ethernet(inner)), UDP)


TUNNELS = {
    "6in4": (outer(V6, 41), FLOW6, 0),
    "GRE": (outer(struct.pack("!HHIII", 0xB000, 0x0800, 0, 77, 1) + V4, GRE), FLOW4, 77),
    "ERSPAN II": (outer(struct.pack("!HHIII", 0x1000, 0x88BE, 1, 1 << 28 | 77, 0) + ethernet(V4), GRE),
                  FLOW4, 77),
    "WCCP": (outer(struct.pack("!HH4x", 0, 0x883E) + V4, GRE), FLOW4, 0),
    "VXLAN": (vxlan(V6), FLOW6, 77),
    "GENEVE": (outer(udp(1, 6081, struct.pack("!HHI8x", 0x200, 0x6558, 77 << 8) + ethernet(V4)), UDP),
               FLOW4, 77),
    "GTP-U": (outer(udp(2152, 2152, struct.pack("!BBHI3xB", 0x34, 255, 36, 77, 0x85) + b"\1\0\0\0" + V4),
                    UDP), FLOW4, 77),
    "nested": (vxlan(outer(outer(V4, 4), 4)), FLOW4, 77),
    "cut inner header": ((vxlan(V4)[:-10], 92), ("192.0.2.1", "192.0.2.2", UDP, 50000, 4789, 78), 0),
    "quoted by ICMP": (outer(b"\3\3" + bytes(6) + V4, ICMP), ("192.0.2.1", "192.0.2.2", ICMP, 0, 0, 56), 0),
}


def test_tunnels(gale, tmp_path):
    found = streams(gale, tmp_path, frames(*(case[0] for case in TUNNELS.values()), link=101), inner=True)
    expected = {name: (*flow, tunnel) for name, (_, flow, tunnel) in TUNNELS.items()}
    assert dict(zip(TUNNELS, outcomes(found, "tunnel"))) == expected


def test_later_fragments(gale, tmp_path):
    def first(ident, sport):
        return ethernet(ipv4(udp(sport), ident=ident, place=0x2000))

    def later(ident, **options):
        return ethernet(ipv4(udp(9, 9), ident=ident, place=1, **options))

    capture = pcap((START + seconds * SECOND, frame) for seconds, frame in [
        (0, later(1)),  # before its first
        (0, first(1, 1)),
        (0, first(2, 2)),
        (1, later(1, dst="10.0.0.3")),
        (1, later(1, proto=TCP)),
        (60, later(1)),
        (61, later(2)),  # too late
        (70, first(1, 3)),
        (71, later(1)),
        (80, ethernet(ipv6(fragment_header(UDP, 1 << 20, 0, 1) + udp(4), 44))),
        (81, ethernet(ipv6(fragment_header(UDP, 1 << 20, 8, 0) + udp(9, 9), 44))),
    ])
    rows = flows(gale, tmp_path, capture, "--by", "sport").rows
    assert {row["sport"]: row["packets"] for row in rows} == {0: 4, 1: 2, 2: 1, 3: 2, 4: 2}


@pytest.mark.parametrize("expression, options, sports", [
    ("port 53", (), {1, 2, 3}),
    ("not arp and ip6", (), {3}),
    ("arp", (), set()),
    ("vlan 5", (), {2}),
    ("ether[12:2] = 0x8100", (), {2}),
    ("ether src 2:0:0:0:0:1 and ip", (), {1, 4, 5, 50000}),
    ("ip multicast", (), {5}),
    ("tcp[tcpflags] = 2", (), {4}),
    ("port 53", ("--inner",), {1, 2, 3, 6}),
])
def test_filter(gale, tmp_path, expression, options, sports):
    capture = frames(
        ethernet(ipv4(udp(1, 53))) + bytes(18),
        ethernet(ipv4(udp(2, 53)), tags=[(0x8100, 5)]),
        ethernet(LAST_LABEL + ipv6(udp(3, 53)), 0x8847),
        ethernet(ipv4(tcp(4, flags=2), TCP)),
        ethernet(LAST_LABEL + ipv4(udp(5), dst="239.1.1.1"), 0x8847)
        if "multicast" in expression else ethernet(ipv4(udp(5))),
        ethernet(vxlan(ipv4(udp(6, 53)))),
        ethernet(bytes(28), 0x0806),
    )
    result = flows(gale, tmp_path, capture, "--filter", expression, *options)
    assert {row["sport"] for row in result.rows} == sports
    assert (result.books["filtered"], result.books["non_ip"]) == (6 - len(sports), 1)


def test_filter_that_the_link_cannot_have(gale, tmp_path):
    result = flows(gale, tmp_path, frames(V4, link=101), "--filter", "vlan", status=1)
    assert "cannot match frames of link type RAW" in result.stderr


def test_from_and_to(gale, tmp_path):
    capture = pcap((START + n, ethernet(ipv4(udp(n)))) for n in range(5))
    result = flows(gale, tmp_path, capture, "--from", stamp(START + 1), "--to", stamp(START + 3))
    assert ({row["sport"] for row in result.rows}, result.books["filtered"]) == ({1, 2}, 3)


def test_an_icmp_type_is_read_without_its_code(gale, tmp_path):
    ping = ethernet(ipv4(b"\x08\1" + bytes(6), 1))
    (row,) = flows(gale, tmp_path, pcap([(START, ping[:35], len(ping))]), "--by", "icmp_type,icmp_code").rows
    assert (row["icmp_type"], row["icmp_code"]) == (8, 0)


def test_every_field_and_stream(gale, tmp_path):
    syn = ethernet(ipv4(tcp(payload=b"hi", flags=0x12, options=bytes(4)), TCP, tos=46 << 2),
                   tags=[(0x88A8, 0xE005), (0x8100, 6)]) + b"pad"
    ping, arp = ethernet(ipv6(b"\x80\1" + bytes(6) + b"!", 58, tos=10 << 2)), ethernet(bytes(28), 0x806)
    (first, second), (other,), (broken,) = streams(gale, tmp_path, frames(syn, ping, arp, b"\1")).values()
    link = {"time": stamp(START), "behind": 0, "port": 0, "queue": 0, "link": 1,
            "src_mac": "02:00:00:00:00:01", "dst_mac": "02:00:00:00:00:02"}
    assert first == link | {
        "src": A, "dst": B, "sport": 1000, "dport": 2000, "proto": TCP, "tcp_flags": 0x12, "ttl": 64,
        "dscp": 46, "bytes": 46, "wire_bytes": 71, "line_bytes": 95, "tunnel": 0, "vlan": 5,
        "ethertype": 0x800, "icmp_type": 0, "icmp_code": 0, "ip_version": 4, "fragment": False,
        "payload": b"hi".hex(), "frame": syn.hex()}
    assert second.items() >= {"icmp_type": 128, "icmp_code": 1, "ttl": 63, "dscp": 10, "vlan": 0,
                              "ip_version": 6, "tcp_flags": 0, "payload": "21"}.items()
    assert other == link | {"time": stamp(START + 2), "wire_bytes": 42, "line_bytes": 84, "vlan": 0, "ethertype": 0x806,
                            "frame": arp.hex()}
    assert broken["frame"] == "01"

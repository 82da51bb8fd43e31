# SPDX-License-Identifier: BSD-3-Clause
"""Link layers, tags and tunnels: each leads to the packet that it carries."""

import random
import subprocess

import pytest

import support
from crafted import A, A6, B, B6, KEY, UDP, ethernet, flows, ipv4, ipv6, on_lcores, totals, udp
from layers import (ALL, LABEL, LINKS, TAGS, TUNNELS, V4, V6, VXLAN, X, capture, erf, from_port, outer,
                    pseudowire, to_port, wlan)

FLOW4, FLOW6 = (A, B, UDP, 1000, 2000, 100), (A6, B6, UDP, 1000, 2000, 100)


def flow_in(frame):
    return FLOW4 if V4 in frame else FLOW6


def decode(gale, folder, frames, **options):
    """The row of each frame, or None if it has no IP packet."""
    (folder / "in").write_bytes(capture(frames))
    result = gale("run", gale.topology({
        "spouts": {"wire": {"type": "packets", "input": folder / "in", **options}},
        "bolts": {"out": {"type": "print", "from": "wire"}},
    }))
    rows = {int(row["time"][-10:-1]): row for row in support.json_lines(result.stdout)}
    return [rows.get(n) for n in range(len(frames))]


def flow_of(row):
    return row and tuple(row[name] for name in (*KEY, "bytes"))


@pytest.mark.parametrize("inner", [False, True])
def test_links_and_tags(gale, tmp_path, inner):
    cases = {name: ALL[name] for name in (*LINKS, *TAGS)} | {"ERF": (197, erf(ethernet(V4), extension=bytes(8)))}
    found = dict(zip(cases, map(flow_of, decode(gale, tmp_path, list(cases.values()), inner=inner))))
    assert found == {name: flow_in(frame) for name, (_, frame) in cases.items()}


def test_tunnels(gale, tmp_path):
    frames = [ALL[name] for name in TUNNELS]
    rows = decode(gale, tmp_path, frames, inner=True)
    assert {name: (flow_of(row), row["tunnel"]) for name, row in zip(TUNNELS, rows)} == {
        name: (flow_in(frame), tunnel) for name, (frame, tunnel) in TUNNELS.items()}
    assert {row["src"] for row in decode(gale, tmp_path, frames)} == {"203.0.113.1", "fc00::1"}
    # With no further fields wanted, the fast path sees the frames first.
    assert sum(totals(flows(gale, tmp_path, capture(frames), "--inner").rows).get(flow[:5])[0]
               for flow in (FLOW4, FLOW6)) == len(frames)


def test_tshark_finds_the_same_packets(tmp_path):
    # tshark 4.0 lacks the switches' tags, takes NFLOG's byte order from the file, and does not guess as well.
    beyond_tshark = ("DSA", "Broadcom", "big-endian", "pseudowire", "L2TPv3", "no next header")
    names = [name for name in ALL if not any(word in name for word in beyond_tshark)]
    (tmp_path / "in").write_bytes(capture([ALL[name] for name in names]))
    ports = subprocess.run(
        ["tshark", "-nr", tmp_path / "in", "-Tfields", "-eudp.dstport", "-Eoccurrence=l", "-dudp.port==8472,vxlan"],
        check=True, capture_output=True, text=True).stdout.splitlines()
    assert [name for name, port in zip(names, ports, strict=True) if port != "2000"] == []


def test_a_snap_length_invents_no_flows(gale, tmp_path):
    frames = [(link, frame[:size], len(frame)) for link, frame in ALL.values() for size in range(len(frame) - 50)]
    rows = flows(gale, tmp_path, capture(frames), "--inner", "--by", "src,dst").rows
    assert set(totals(rows, ("src", "dst"))) == {(A, B), (A6, B6), ("203.0.113.1", "203.0.113.2"),
                                                 ("fc00::1", "fc00::2")}


def test_a_guess_must_agree_with_the_length(gale, tmp_path):
    arp = ethernet(bytes(46), 0x0806)
    summed = bytearray(ipv4(udp(), length=1400))
    summed[10:12] = (-int.from_bytes(summed[:20]) % 0xFFFF).to_bytes(2)
    cases = [
        ((pseudowire("6c005e005301", arp),), None),
        ((pseudowire("6c005e000000", arp),), None),
        ((pseudowire("4c0000300001", arp),), None),
        ((ethernet(LABEL + ipv6(udp(), length=999), 0x8847),), (*FLOW6[:5], 1039)),  # sliced
        ((ethernet(LABEL + ipv6(udp(), src="8000::1", length=999), 0x8847),), None),
        ((pseudowire("6c0000000014", X("000000000000 020020000001 0806 000108000604") + bytes(4) + b" " * 36),), None),
        ((pseudowire("6c0000000052", ethernet(X("1100 0001 0066 0021") + V4, 0x8864)),), FLOW4),
        ((ethernet(LABEL + ipv4(udp(), length=1400), 0x8847),), None),
        ((ethernet(LABEL + ipv4(udp(), length=1400), 0x8847), 1418), (*FLOW4[:5], 1400)),
        ((ethernet(LABEL + summed, 0x8847),), (*FLOW4[:5], 1400)),
        ((ethernet(LABEL + ipv4(udp()) + bytes(14), 0x8847),), (*FLOW4[:5], 28)),
        ((ethernet(LABEL + ipv4(udp(), length=0), 0x8847), 9018), (*FLOW4[:5], 9000)),
        ((pseudowire("6c005e005301", ethernet(ipv4(udp())) + bytes(18)),), (*FLOW4[:5], 28)),
    ]
    rows = decode(gale, tmp_path, [(1, *frame) for frame, _ in cases])
    assert list(map(flow_of, rows)) == [flow for _, flow in cases]


def test_what_only_looks_like_a_header_is_not_opened(gale, tmp_path):
    hidden = [(1, ethernet(X("0c00 00000001 0800") + V4, 0x88E5)), (105, wlan("0841")), (105, wlan("8000")),
              (105, wlan("0801", sequence="0100")), (192, X("00000800 fd000000") + V4)]
    assert decode(gale, tmp_path, hidden) == [None] * len(hidden)
    closed = [to_port(1701, X("c802 0001 004d ff030021") + V4), to_port(37008, X("02000001 01") + ethernet(V4)),
              to_port(5247, X("00100208 00000000") + ethernet(V4)), from_port(3544, V6[:-1]),
              outer(X("00000000") + ethernet(V4), 115), to_port(9999, VXLAN + ethernet(V4))]
    rows = decode(gale, tmp_path, [(1, frame) for frame in closed], inner=True)
    assert {row["src"] for row in rows} == {"203.0.113.1"}


@pytest.mark.parametrize("port", [3544, 5072, 2268, 4341, 6635, 4754, 37008, 1701, 5247, 4790, 8472])
def test_other_traffic_on_a_tunnels_port(gale, tmp_path, port):
    rng, frame = random.Random(port), to_port(port, bytes(100))[:42]
    frames = [(1, frame + rng.randbytes(100)) for _ in range(100_000)]
    result = flows(gale, tmp_path, capture(frames), "--inner")
    assert totals(result.rows, ("dport",)) == {(port,): (100_000, 12_800_000)} and not result.stderr


def test_teredo_needs_its_address_or_header(gale, tmp_path):
    packets = V4, V6, ipv6(udp(), dst="2001:0:1::2"), bytes(8) + V6, bytes(8) + V4
    rows = decode(gale, tmp_path, [(1, to_port(3544, packet)) for packet in packets], inner=True)
    assert [row["dport"] for row in rows] == [3544, 3544, 2000, 2000, 3544]


def test_a_capwap_fragment_without_an_opened_first_one_is_counted(gale, tmp_path):
    parts = ["00100280 00010000" + ethernet(X("0c00") + bytes(60), 0x88E5).hex(), "001002c0 00010040",
             "00100280 00020000" + ethernet(V4)[:64].hex(), "001002c0 00030040", "001002c0 00020040"]
    result = flows(gale, tmp_path, capture([(1, to_port(5247, X(part))) for part in parts]), "--inner")
    assert {row["dport"]: row["packets"] for row in result.rows} == {5247: 3, 2000: 1}


@pytest.mark.parametrize("header", ["00000900 02000000 50", "00001900 03000080 00000000" + "00" * 12 + "50"])
def test_a_bad_fcs_is_malformed(gale, tmp_path, header):
    result = flows(gale, tmp_path, capture([(127, X(header) + wlan("0801") + bytes(4))]))
    assert result.books["malformed"] == 1 and "bad FCS" in result.stderr


def test_messages_name_what_was_not_read(gale, tmp_path):
    assert "later 802.11 fragments" in flows(gale, tmp_path, capture([(105, wlan("0801", sequence="0100"))])).stderr
    assert "ERF records of type 3" in flows(gale, tmp_path, erf(bytes(52), 3), status=1).stderr


def test_tags_keep_the_frames_own_fields(gale, tmp_path):
    rows = decode(gale, tmp_path, [ALL[name] for name in ("FabricPath", "SGT", "802.1BR", "pseudowire with a tag")])
    assert [(row["vlan"], row["ethertype"]) for row in rows] == [(5, 0x800)] * 3 + [(0, 0x8847)]


def test_line_bytes_leave_out_a_capture_header(gale, tmp_path):
    rows = decode(gale, tmp_path, [(1, ethernet(V4)), *(ALL[name] for name in ("pktap", "NFLOG", "Prism"))])
    assert [row["line_bytes"] for row in rows] == [138] * 4


def split(frame, ident, at=104):
    """The two fragments of the IPv4 packet in this frame."""
    proto, payload = frame[23], frame[34:]
    return [outer(payload[:at], proto, ident=ident, place=0x2000), outer(payload[at:], proto, ident=ident, place=at // 8)]


@pytest.mark.parametrize("lcores", [1, 3])
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
def test_a_fragmented_tunnel_packet_is_counted_once(gale, tmp_path, order, lcores):
    names = ("ERSPAN, timestamp tag", "VXLAN on Linux's port", "pseudowire over UDP")
    frames = [(1, part) for n in range(3000) for part in split(ALL[names[n % 3]][1], n)[::order]]
    result = flows(gale, tmp_path, capture(frames), "--inner", *on_lcores(lcores))
    assert totals(result.rows) == {FLOW4[:5]: (3000, 300_000)} and result.books["tunnel_fragments"] == 3000


def test_other_fragments_are_all_counted(gale, tmp_path):
    tunnel = ALL["EtherIP"][1]
    nested = [part for n, inner in enumerate(split(tunnel, 1, 64)) for part in split(outer(inner[14:], 4), 10 + n, 64)]
    capwap = [to_port(5247, X("00100280 00010000") + ethernet(V4)[:64]), to_port(5247, X("001002c0 00010040") + V4[50:])]
    assert totals(flows(gale, tmp_path, capture([(1, frame) for frame in capwap]), "--inner").rows) == {FLOW4[:5]: (1, 100)}
    # A tunnel splits a packet, and a second tunnel splits both its fragments.
    rows = flows(gale, tmp_path, capture([(1, frame) for frame in nested]), "--inner").rows
    assert totals(rows, ("proto",)) == {(UDP,): (1, 100)}
    orphan, closed = split(tunnel, 2)[1:], split(outer(bytes(200), 50), 3)
    rows = flows(gale, tmp_path, capture([(1, frame) for frame in orphan + closed]), "--inner").rows
    assert totals(rows, ("proto",)) == {(97,): (1, 32), (50,): (2, 240)}


def test_filters_and_the_pcap_sink_on_every_link(gale, tmp_path):
    content = capture(LINKS.values())
    assert flows(gale, tmp_path, content, "--filter", "udp dst port 2000").books["counted"] == len(LINKS)
    assert flows(gale, tmp_path, content, "--filter", "ip6").books["counted"] == sum(V6 in f for _, f in LINKS.values())
    gale("run", gale.topology({
        "spouts": {"wire": {"type": "packets", "input": tmp_path / "capture"}},
        "bolts": {"out": {"type": "pcap", "from": "wire", "file": tmp_path / "copy.pcapng"}},
    }))
    original, copy = (sorted(gale("flows", tmp_path / name, "--by", "link,frame").stdout.splitlines())
                      for name in ("capture", "copy.pcapng"))
    assert original == copy


@pytest.mark.parametrize("name, matching, other", [
    ("802.11", "wlan addr2 2:0:0:0:0:1", "wlan addr2 2:0:0:0:0:9"),
    ("802.11", "type data", "type mgt"),
    ("radiotap, padded, with FCS", "dir tods", "dir fromds"),
    ("Cisco HDLC, MPLS", "mpls 100", "mpls 101"),
])
def test_filters_that_name_the_link(gale, tmp_path, name, matching, other):
    counts = [flows(gale, tmp_path, capture([ALL[name]]), "--filter", text).books["counted"] for text in (matching, other)]
    assert counts == [1, 0]

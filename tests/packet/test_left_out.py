# SPDX-License-Identifier: BSD-3-Clause
"""What cannot be read is named on stderr: frames, tunnels, and the files of a folder."""

import gzip

import pytest

import support
from crafted import GRE, START, UDP, ethernet, flows, on_lcores, pcap, udp
from layers import V4, VXLAN, X, from_port, outer, to_port

PLAIN, ARP, MACSEC = ethernet(V4), ethernet(bytes(28), 0x0806), ethernet(X("0c00") + bytes(60), 0x88E5)


def frames(*data):
    return pcap((START + n, frame) for n, frame in enumerate(data))


@pytest.mark.parametrize("others, named", [
    ([ARP] * 900, None),
    ([MACSEC] * 90, None),
    ([ARP] * 1000, "ARP (1000)"),
    ([ARP] * 200 + [MACSEC] * 100, "encrypted MACsec (100), ARP (200)"),
    ([ethernet(V4, 0x1234)] * 60 + [PLAIN[:20]] * 40, "EtherType 0x1234 (60), cut headers (40)"),
    ([ethernet(V4, 0x1000 + n) for n in range(100)], "others (96)"),
])
def test_a_notable_share_is_named(gale, tmp_path, others, named):
    capture = frames(*others[::2], *[PLAIN] * (10_000 - len(others)), *others[1::2])
    lines = flows(gale, tmp_path, capture, *on_lcores(2)).stderr.splitlines()
    assert len(lines) == bool(named)
    assert all(f"{len(others)} of 10000 frames were left out" in line and line.endswith(named) for line in lines)


@pytest.mark.parametrize("frame, named", [
    (outer(bytes(40), 50), "in ESP (1)"),
    (from_port(4500, X("00000001") + bytes(40)), "in ESP over UDP (1)"),
    (to_port(51820, X("04000000") + bytes(40)), "in WireGuard (1)"),
    (to_port(5247, X("01000000") + bytes(40)), "encrypted or compressed data in CAPWAP (1)"),
    (outer(X("00001234") + V4, GRE), "EtherType 0x1234 in GRE (1)"),
    (to_port(4789, VXLAN + PLAIN[:20]), "cut headers in VXLAN (1)"),
    (to_port(4789, VXLAN + ARP), None),
    (to_port(4500, bytes(40)), None),
    (from_port(4789, b"an answer to a client that chose this port"), None),
])
def test_a_tunnel_that_stays_closed_is_named(gale, tmp_path, frame, named):
    capture = frames(*[PLAIN] * 999, frame)
    result = flows(gale, tmp_path, capture, "--inner")
    assert result.books["counted"] == 1000
    assert named in result.stderr if named else not result.stderr
    assert not flows(gale, tmp_path, capture).stderr


def test_a_topology_is_warned_unless_it_takes_the_frames(gale, tmp_path):
    (tmp_path / "in").write_bytes(frames(PLAIN, ARP))
    for stream, warned in ("default", True), ("non_ip", False):
        result = gale("run", gale.topology({
            "spouts": {"wire": {"type": "packets", "input": tmp_path / "in"}},
            "bolts": {"out": {"type": "print", "from": [{"component": "wire", "stream": stream}]}},
        }))
        assert ("ARP (1)" in result.stderr) == warned


def test_a_named_vxlan_port(gale, tmp_path):
    capture = frames(to_port(9999, VXLAN + PLAIN), to_port(6081, VXLAN + PLAIN), outer(udp(1, 4789, VXLAN + PLAIN), UDP))
    ports = ("--inner", "--vxlan-port", "9999", "--vxlan-port", "6081")
    for by, key in ("dport", 2000), ("tunnel", 77):
        assert [(row[by], row["packets"]) for row in flows(gale, tmp_path, capture, *ports, "--by", by).rows] == [(key, 3)]
    assert "65535" in gale("flows", tmp_path / "capture", "--inner", "--vxlan-port", "70000", status=2).stderr
    assert "only with inner" in gale("flows", tmp_path / "capture", "--vxlan-port", "1", status=2).stderr


UNREADABLE = {
    "old.snoop": b"snoop\0\0\0" + bytes(99),
    "bluetooth": pcap([(START, PLAIN)], link=187),
    "half a header": pcap([])[:9],
    "overwritten.pcap3": bytes(99),
    "text.pcap.gz": gzip.compress(b"no capture"),
    "damaged.gz": gzip.compress(frames(PLAIN))[:10] + b"\xff" * 99,
}


@pytest.mark.parametrize("names", [*([name] for name in UNREADABLE), list(UNREADABLE)[:3]], ids="+".join)
def test_an_unreadable_capture_in_a_folder(gale, tmp_path, names):
    folder = tmp_path / "captures"
    folder.mkdir()
    for name in names:
        (folder / name).write_bytes(UNREADABLE[name])
    assert not gale("flows", folder, status=1).stdout
    for name in "a.pcap", "z.pcap":
        (folder / name).write_bytes(frames(PLAIN))
    result = gale("flows", folder, status=1)
    assert [row["packets"] for row in support.json_lines(result.stdout)] == [2]
    assert all(f"{name}: " in result.stderr for name in names)


def test_other_files_in_a_folder_are_no_fault(gale, tmp_path):
    for name, content in ("a.pcap", frames(PLAIN)), ("just opened.pcap", b""), ("a.pcap.sha256", b"0" * 64):
        (tmp_path / name).write_bytes(content)
    assert "passed over 2 files" in gale("flows", tmp_path).stderr

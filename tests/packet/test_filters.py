# SPDX-License-Identifier: BSD-3-Clause
"""Filters on lengths, on the ports of fragments, and on the direction that a capture records."""

import struct

import pytest

from crafted import (START, TCP, UDP, ethernet, extension, flows, fragment_header, ipv4, ipv6, on_lcores,
                     pcap, tcp, udp)

# Each packet has an IP length of its own, by which the tests tell what matched.
DNS4, DNS4_LATER, DNS6, DNS6_LATER, DNS6_OPTIONS, WEB, WEB_LATER, ORPHAN = range(100, 108)
DNS = {DNS4, DNS4_LATER, DNS6, DNS6_LATER, DNS6_OPTIONS}
LOOKS_LIKE_SYN = tcp(7, 7, flags=2)
FRAGMENTS = [
    ipv4(udp(53, 53), ident=9, place=1, length=ORPHAN),  # before its first fragment
    ipv4(udp(53, 4000), ident=9, place=0x2000, length=DNS4),
    ipv4(tcp(5000, 80, flags=2), TCP, ident=9, place=0x2000, length=WEB),
    ipv6(fragment_header(UDP, 9, 0, 1) + udp(53, 4001), 44, length=DNS6 - 40),
    ipv4(udp(7, 7), ident=9, place=1, length=DNS4_LATER),
    ipv4(LOOKS_LIKE_SYN, TCP, ident=9, place=1, length=WEB_LATER),
    ipv6(fragment_header(UDP, 9, 8, 0) + udp(7, 7), 44, length=DNS6_LATER - 40),
    ipv6(extension(UDP) + udp(53, 4002), 0, length=DNS6_OPTIONS - 40),
]


def matched(gale, folder, frames, expression, *options, link=1):
    capture = pcap([(START + n, *frame) for n, frame in enumerate(frames)], link)
    rows = flows(gale, folder, capture, "--by", "time", "--filter", expression, *options).rows
    return {row["bytes"] for row in rows}


@pytest.mark.parametrize("expression, expected", [
    ("port 53", DNS),
    ("udp src port domain", DNS),
    ("udp and port 53", DNS),
    ("udp", DNS | {ORPHAN}),
    ("not udp", {WEB, WEB_LATER}),
    ("ip6 proto 0", {DNS6_OPTIONS}),
    ("ip6[6] = 17", set()),
    ("dst port 53 or tcp port 53 or port 7 or port 0", set()),
    ("not port 53", {WEB, WEB_LATER, ORPHAN}),
    ("dst portrange 4000-4001", DNS - {DNS6_OPTIONS}),
    ("port 22 or 80", {WEB, WEB_LATER}),
    ("port 53 and ip[6:2] & 0x1fff != 0", {DNS4_LATER}),
    ("port 80 and tcp[tcpflags] = 2", {WEB}),
    ("port 80 and not tcp[tcpflags] = 2", {WEB_LATER}),
    ("port 99 or udp[0:2] = 7", set()),
    (" or ".join(f"port {n}" for n in range(10, 60)), DNS),
])
def test_ports_match_fragments(gale, tmp_path, expression, expected):
    plain = [(ethernet(packet),) for packet in FRAGMENTS]
    tagged = [(ethernet(packet, tags=[(0x8100, 5)]),) for packet in FRAGMENTS]
    assert matched(gale, tmp_path, tagged, expression, *on_lcores(2)) == expected
    assert matched(gale, tmp_path, plain, f"not broadcast and ({expression})") == expected
    assert matched(gale, tmp_path, tagged, f"vlan 5 and ({expression})") == expected


@pytest.mark.parametrize("expression", ["len > 1400", "greater 1401", "not less 1400"])
@pytest.mark.parametrize("rest", ["", " and not broadcast"])
def test_len_is_that_of_the_frame(gale, tmp_path, expression, rest):
    frames = [(ethernet(ipv4(udp(), length=size)), size + 14) for size in (1386, 1387, 1400)]
    frames.append((ethernet(ipv4(udp(), length=1383), tags=[(0x8100, 5)]), 1401))
    assert matched(gale, tmp_path, frames, expression + rest) == {1383, 1387, 1400}


def test_a_cooked_capture_has_directions_and_interfaces(gale, tmp_path):
    frames = [(struct.pack("!HxxIHBB8x", 0x800, index, 1, kind, 6) + ipv4(udp(), length=size),)
              for size, index, kind in [(100, 2, 0), (101, 2, 4), (102, 3, 3)]]
    for expression, expected in ("inbound", {100, 102}), ("outbound", {101}), ("ifindex 2", {100, 101}):
        assert matched(gale, tmp_path, frames, expression, link=276) == expected


@pytest.mark.parametrize("expression", ["inbound", "not outbound", "ifindex 2"])
def test_a_direction_that_was_not_captured_is_an_error(gale, tmp_path, expression):
    result = flows(gale, tmp_path, pcap([(START, ethernet(ipv4(udp())))]), "--filter", expression, status=1)
    assert "need a Linux cooked header" in result.stderr

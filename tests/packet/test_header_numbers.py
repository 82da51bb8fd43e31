# SPDX-License-Identifier: BSD-3-Clause
"""The fields of `packets` that hold TCP's numbers and the IP id."""

import struct

from crafted import START, TCP, ethernet, flows, fragment_header, ipv4, ipv6, pcap, udp

FIELDS = ("tcp_seq", "tcp_ack", "tcp_window", "ip_id")


def test_numbers_are_read_only_where_the_packet_has_them(gale, tmp_path):
    segment = struct.pack("!HHIIBBHI", 1, 2, 4_000_000_000, 7, 0x50, 0x10, 512, 0)
    cases = {
        (4_000_000_000, 7, 512, 9): ipv4(segment, TCP, ident=9, options=bytes(4)),
        (4_000_000_000, 7, 512, 0): ipv6(segment, TCP),
        (4_000_000_000, 7, 512, 70_000): ipv6(fragment_header(TCP, 70_000, 0, 1) + segment, 44),
        (0, 0, 0, 10): ipv4(udp(payload=segment), ident=10),
        (0, 0, 0, 11): ipv4(segment, TCP, ident=11, place=3),
        (0, 0, 0, 12): ipv4(segment[:15], TCP, ident=12, length=40),
    }
    capture = pcap((START, ethernet(packet)) for packet in cases.values())
    rows = flows(gale, tmp_path, capture, "--by", ",".join(FIELDS)).rows
    assert {tuple(row[name] for name in FIELDS) for row in rows} == set(cases)

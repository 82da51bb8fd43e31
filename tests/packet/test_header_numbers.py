# SPDX-License-Identifier: BSD-3-Clause
"""The fields of `packets` that hold TCP's numbers and the IP id."""

import struct

from crafted import START, TCP, ethernet, flows, fragment_header, ipv4, ipv6, pcap, tcp, udp

FIELDS = ("tcp_seq", "tcp_ack", "tcp_window", "ip_id")


def test_numbers_are_read_only_where_the_packet_has_them(gale, tmp_path):
    segment = struct.pack("!HHIIBBHI", 1, 2, 4_000_000_000, 7, 0x50, 0x10, 512, 0)
    cases = {
        (4_000_000_000, 7, 512, 9): ipv4(segment, TCP, ident=9, options=bytes(4)),
        (4_000_000_000, 7, 512, 0): ipv6(segment, TCP),
        (4_000_000_000, 7, 512, 70_000): ipv6(fragment_header(TCP, 70_000, 0, 1) + segment, 44),
        (0, 0, 0, 10): ipv4(udp(payload=segment), ident=10),
        (0, 0, 0, 11): ipv4(segment, TCP, ident=11, place=3),
        (4_000_000_000, 7, 0, 12): ipv4(segment[:15], TCP, ident=12, length=40),
        (0, 0, 0, 13): ipv4(segment[:13], TCP, ident=13, length=40),
    }
    capture = pcap((START, ethernet(packet)) for packet in cases.values())
    rows = flows(gale, tmp_path, capture, "--by", ",".join(FIELDS)).rows
    assert {tuple(row[name] for name in FIELDS) for row in rows} == set(cases)


def test_the_size_of_a_payload_does_not_depend_on_what_was_captured(gale, tmp_path):
    whole = ethernet(ipv4(tcp(payload=bytes(300), options=bytes(12)), TCP))
    capture = pcap((START, whole[:size], len(whole)) for size in (48, 54, 60, 66, 100, len(whole)))
    rows = flows(gale, tmp_path, capture, "--by", "payload_bytes").rows
    assert [(row["payload_bytes"], row["packets"]) for row in rows] == [(300, 6)]

# SPDX-License-Identifier: BSD-3-Clause
"""A frame for each link layer, tag and tunnel. Each carries the packet V4 or V6.

The fuzzers' seeds are written from it: PYTHONPATH=tests python3 tests/packet/layers.py tests/fuzz
"""

import pathlib
import struct
import sys

from crafted import GRE, UDP, Pcapng, ethernet, ipv4, ipv6, udp

V4, V6 = ipv4(udp(payload=bytes(72))), ipv6(udp(payload=bytes(52)))
X = bytes.fromhex
IP, SNAP = X("0800") + V4, X("aaaa03000000 0800") + V4
LABEL = X("00064140")


def wlan(control, rest=b"", sequence="0000", body=SNAP):
    return X(control + "0000" + "020000000002 020000000001 020000000003" + sequence) + rest + body


def nflog(order, family=2, protocol="0800"):
    def attribute(kind, value):
        return struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

    return bytes([family, 0, 0, 0]) + attribute(1, X(protocol + "0100")) + attribute(10, b"drop\0") + attribute(9, V4)


def erf(frame, kind=2, time=1_700_000_000 << 32, extension=b"", port=0, wire=None):
    body = extension + bytes(2 * (kind == 2)) + frame
    body += bytes(-len(body) % 8)
    header = struct.pack("!BBHHH", kind | 0x80 * bool(extension), 4 | port, 16 + len(body), 0, wire or len(frame))
    return struct.pack("<Q", time) + header + body


def pseudowire(mac, frame=ethernet(V4), control_word=b""):
    return ethernet(LABEL + control_word + X(mac) + frame[6:], 0x8847)


# By name: the link type, and the frame.
LINKS = {
    "loopback with an EtherType": (0, X("00000800") + V4),
    "loopback with Cisco's header": (0, X("0f00") + IP),
    "PPP": (9, X("ff030021") + V4),
    "PPP, compressed header": (9, X("57") + V6),
    "PPP, bridged": (9, X("ff030031 0001") + ethernet(V4)),
    "PPP in HDLC": (50, X("ff030057") + V6),
    "Cisco HDLC as PPP": (50, X("0f00") + IP),
    "PPPoE": (51, X("1100 0001 0066 0021") + V4),
    "PPP with a direction": (204, X("01 ff030021") + V4),
    "Cisco HDLC": (104, X("0f00") + IP),
    "Cisco HDLC, MPLS": (104, X("8f008847") + LABEL + V6),
    "Frame Relay": (107, X("1841 03cc") + V4),
    "Frame Relay, Cisco": (107, X("1841") + IP),
    "Frame Relay, SNAP": (107, X("1841 03 0080 000000") + IP),
    "FDDI": (10, X("50") + bytes(12) + SNAP),
    "ARCNET": (129, X("01020000 d4 000001") + V4),
    "InfiniBand": (242, bytes(40) + X("08000000") + V4),
    "DSA": (284, bytes(12) + X("c00a0000") + IP),
    "EDSA": (285, bytes(12) + X("dada0000 c0000000") + IP),
    "Broadcom": (281, bytes(12) + X("2c000080") + IP),
    "Broadcom, prepended": (282, X("00002005") + bytes(12) + IP),
    "NFLOG": (239, nflog("<")),
    "NFLOG, big-endian": (239, nflog(">")),
    "NFLOG, bridge": (239, nflog("<", family=7)),
    "pflog": (117, bytes([61, 2]) + bytes(62) + V4),
    "pflog, OpenBSD": (117, bytes([100, 24]) + bytes(98) + V6),
    "enc": (109, X("02000000") + bytes(8) + V4),
    "ipnet": (226, bytes([1, 26, 0, 0, 0, 0, 0, 100]) + bytes(16) + V6),
    "802.11": (105, wlan("0801")),
    "802.11, four addresses, QoS and HT": (105, wlan("8883", bytes(12))),
    "802.11, mesh": (105, wlan("8803", bytes(6) + X("0001") + X("011f00000000") + bytes(6))),
    "802.11, A-MSDU": (105, wlan("8802", X("8000") + bytes(12) + struct.pack("!H", len(SNAP)))),
    "radiotap, padded, with FCS": (127, X("00000900 02000000 30") + wlan("8801", bytes(4)) + bytes(4)),
    "radiotap in a cooked header": (113, X("0000 0323") + bytes(10) + X("0019 00000800 00000000") + wlan("0801")),
    "Prism": (119, X("44000000 90000000") + bytes(136) + wlan("0802")),
    "AVS": (163, X("80211001 00000040") + bytes(56) + wlan("0802")),
    "PPI": (192, X("00000800 69000000") + wlan("0801")),
    "pktap": (258, struct.pack("<III", 108, 1, 1) + bytes(96) + ethernet(V4)),
    "pktap on macOS, raw": (149, struct.pack("<III", 108, 1, 12) + bytes(96) + V6),
    "Juniper": (178, b"MGC" + X("80 0003 03010e") + ethernet(V4)),
    "Juniper, no link header": (178, b"MGC" + X("02 06000000") + V6),
    "Juniper PPP": (179, b"MGC" + X("00 ff030021") + V4),
    "Juniper HDLC": (181, b"MGC" + X("00 0f00") + IP),
}

TAGS = {
    "FabricPath": ethernet(X("0060") + ethernet(V4, tags=[(0x8100, 5)]), 0x8903),
    "SGT": ethernet(X("0101 0001000a") + IP, 0x8909, [(0x8100, 5)]),
    "Nexus timestamp": ethernet(bytes(6) + IP, 0x8988),
    "Arista, 64 bits": ethernet(X("0001 0010") + bytes(8) + IP, 0xD28B),
    "Arista, 48 bits": ethernet(X("0001 0020") + bytes(6) + IP, 0xD28B),
    "MACsec": ethernet(X("0000 00000001") + IP + bytes(16), 0x88E5),
    "MACsec with a channel": ethernet(X("2000 00000001") + bytes(8) + IP + bytes(16), 0x88E5),
    "802.1BR": ethernet(bytes(6) + X("8100 0005") + IP, 0x893F),
    "802.1CB": ethernet(bytes(4) + IP, 0xF1C1),
    "802.1ah": ethernet(bytes(4) + ethernet(V6), 0x88E7),
    "HSR": ethernet(X("006a 0001") + IP, 0x892F),
    "TRILL": ethernet(X("0020 0001 0002") + ethernet(V4), 0x22F3),
    "jumbo LLC": ethernet(SNAP, 0x8870),
    "NSH": ethernet(X("0fc2 0202 000001ff") + V6, 0x894F),
    "NSH with context, Ethernet": ethernet(X("0fc6 0103 000001ff") + bytes(16) + ethernet(V4), 0x894F),
    "MPLS with a trailer": ethernet(LABEL + V4 + bytes(16), 0x8847),
    "pseudowire with a control word": pseudowire("6c0000000001", control_word=bytes(4)),
    "pseudowire with a tag": pseudowire("00005e005301", ethernet(V6, tags=[(0x8100, 5)])),
    "pseudowire whose MAC is a fitting IPv4 header": pseudowire("480000720001"),
    "pseudowire whose MAC is a fitting IPv6 header": pseudowire("6c000000004a"),
    **{f"pseudowire to {digit:x}c:...": pseudowire(f"{digit:x}c005e005301") for digit in range(16)},
}


def outer(payload, proto, **options):
    return ethernet(ipv4(payload, proto, "203.0.113.1", "203.0.113.2", **options))


def to_port(port, payload):
    return outer(udp(port ^ 0x4000, port, payload), UDP)


def from_port(port, payload):
    return outer(udp(port, port ^ 0x4000, payload), UDP)


def srv6(following, payload):
    return ethernet(ipv6(bytes([following, 2, 4]) + bytes(21) + payload, 43, "fc00::1", "fc00::2"))


VXLAN = X("08000000 00004d00")

# By name: the frame, and the value of the field `tunnel`.
TUNNELS = {
    "VXLAN on Linux's port": (to_port(8472, VXLAN + ethernet(V4)), 77),
    "VXLAN from another tunnel's port": (outer(udp(2152, 4789, VXLAN + ethernet(V4)), UDP), 77),
    "VXLAN-GPE": (to_port(4790, X("0c000002 00004d00") + V6), 77),
    "VXLAN-GPE, NSH": (to_port(4790, X("0c000004 00004d00 0fc20201 000001ff") + V4), 77),
    "GTP-U to another tunnel's port": (outer(udp(2152, 37008, X("30ff0064 0000004d") + V4), UDP), 77),
    "TZSP": (to_port(37008, X("01000001 00 29020072 01") + ethernet(V4)), 0),
    "TZSP, 802.11": (to_port(37008, X("01000012 01") + wlan("0801")), 0),
    "L2TP": (to_port(1701, X("0002 0001 004d ff030021") + V4), 77),
    "L2TP with all options": (from_port(1701, X("4a02 0076 0001 004d 00000000 0002 0000 0057") + V6), 77),
    "L2TPv3 over UDP": (to_port(1701, X("0003 0000 0000004d") + ethernet(V4)), 77),
    "L2TPv3 with a cookie and a sublayer": (outer(X("0000004d 4500006400000000 40000001") + ethernet(V4), 115), 77),
    "CAPWAP": (to_port(5247, X("00100200 00000000") + ethernet(V4)), 0),
    "CAPWAP, Cisco's 802.11": (from_port(5247, X("00200320") + bytes(12) + wlan("0108", sequence="7630")), 0),
    "MPLS over UDP": (to_port(6635, LABEL + V4), 0),
    "pseudowire over UDP": (to_port(6635, pseudowire("6c005e005301")[14:]), 0),
    "MPLS over IP": (outer(LABEL + V6, 137), 0),
    "GRE over UDP": (to_port(4754, X("20000800 0000004d") + V4), 77),
    "GRE, Aruba": (outer(X("00008200") + wlan("0801"), GRE), 0),
    "GRE, Cisco's metadata": (outer(X("00008909 0800 0101 0001000a") + V4, GRE), 0),
    "GRE, MikroTik": (outer(X("20016400 0000004d") + ethernet(V4), GRE), 77),
    "ERSPAN, timestamp tag": (outer(X("100088be 00000000 1000004d 00000000") + TAGS["Nexus timestamp"], GRE), 77),
    "EtherIP": (outer(X("3000") + ethernet(V4), 97), 0),
    "SRv6, Ethernet": (srv6(143, ethernet(V4)), 0),
    "SRv6, Ethernet as no next header": (srv6(59, ethernet(V4)), 0),
    "LISP": (to_port(4341, bytes(8) + V4), 0),
    "Teredo": (from_port(3544, X("00010000") + bytes(9) + bytes(8) + V6), 0),
    "AYIYA": (to_port(5072, X("41521129 00000000") + bytes(36) + V6), 0),
    "AMT": (from_port(2268, X("0600") + V4), 0),
    "PIM Register": (outer(X("21000000 00000000") + V4, 103), 0),
    "AH": (outer(X("04040000") + bytes(20) + V4, 51), 0),
}

# By name: the link type, and the frame.
ALL = LINKS | {name: (1, frame) for name, frame in TAGS.items()} | {name: (1, case[0]) for name, case in TUNNELS.items()}


def capture(frames):
    """A pcapng file of (link type, frame) or (link type, frame, wire length); frame n has the time n."""
    blocks, links = Pcapng(), sorted({case[0] for case in frames})
    return blocks.section() + b"".join(map(blocks.interface, links)) + b"".join(
        blocks.packet(n, frame, links.index(link), *wire) for n, (link, frame, *wire) in enumerate(frames))


if __name__ == "__main__":
    fuzz, records = pathlib.Path(sys.argv[1]), erf(bytes(24), 27) + erf(ethernet(V4), extension=bytes(8))
    (fuzz / "capture" / "erf").write_bytes(records)
    (fuzz / "capture" / "layers").write_bytes(capture(ALL.values()))
    (fuzz / "packet" / "layers").write_bytes(b"".join(
        struct.pack("!HHB", link, len(frame), 0) + frame for link, frame in [*ALL.values(), (197, erf(ethernet(V4)))]))

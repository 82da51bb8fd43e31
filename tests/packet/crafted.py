# SPDX-License-Identifier: BSD-3-Clause
"""Headers and capture files, made to order; and a model of the counting rules about time."""

import collections
import contextlib
import datetime
import ipaddress
import json
import os
import pty
import struct

import support

SECOND = 10**9
START = 1_700_000_040 * SECOND  # a whole minute
KEY = ("src", "dst", "proto", "sport", "dport")
A, B, A6, B6 = "10.0.0.1", "10.0.0.2", "2001:db8::1", "2001:db8::2"
ICMP, TCP, UDP, GRE = 1, 6, 17, 47


def ethernet(payload, ethertype=None, tags=()):
    ethertype = ethertype or (0x86DD if payload[0] >> 4 == 6 else 0x0800)
    header = bytes.fromhex("020000000002 020000000001")
    header += b"".join(struct.pack("!HH", *tag) for tag in tags)
    return header + struct.pack("!H", ethertype) + payload


def packed(*addresses):
    return b"".join(ipaddress.ip_address(address).packed for address in addresses)


def ipv4(payload, proto=UDP, src=A, dst=B, *, ident=0, place=0, options=b"", length=None, tos=0):
    size = 20 + len(options)
    length = size + len(payload) if length is None else length
    header = struct.pack("!BBHHHBBH", 0x40 | size // 4, tos, length, ident, place, 64, proto, 0)
    return header + packed(src, dst) + options + payload


def ipv6(payload, proto=UDP, src=A6, dst=B6, *, length=None, tos=0):
    length = len(payload) if length is None else length
    return struct.pack("!IHBB", 6 << 28 | tos << 20, length, proto, 63) + packed(src, dst) + payload


def extension(following, size=8):
    return bytes([following, size // 8 - 1, 1, size - 4]).ljust(size, b"\0")


def fragment_header(following, ident, offset, more):
    return struct.pack("!BxHI", following, offset | more, ident)


def udp(sport=1000, dport=2000, payload=b""):
    return struct.pack("!HHHH", sport, dport, 8 + len(payload), 0) + payload


def tcp(sport=1000, dport=2000, payload=b"", flags=0x10, options=b""):
    size = (20 + len(options)) << 2
    return struct.pack("!HHIIBBHHH", sport, dport, 1, 1, size, flags, 999, 0, 0) + options + payload


def pcap(packets, link=1, order="<", digits=9):
    """Of (nanoseconds, frame) or (nanoseconds, frame, wire length)."""
    magic = 0xA1B23C4D if digits == 9 else 0xA1B2C3D4
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 262144, link)]
    for ns, data, *wire in packets:
        time = ns // SECOND, ns % SECOND // 10 ** (9 - digits)
        parts += [struct.pack(order + "IIII", *time, len(data), *wire or [len(data)]), data]
    return b"".join(parts)


class Pcapng:
    """Makes the blocks of a section in one byte order."""

    def __init__(self, order="<"):
        self.order = order

    def block(self, kind, layout, *values, rest=b""):
        body = struct.pack(self.order + layout, *values) + rest + bytes(-len(rest) % 4)
        length = struct.pack(self.order + "I", 12 + len(body))
        return struct.pack(self.order + "I", kind) + length + body + length

    def section(self):
        return self.block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)

    def interface(self, link=1, resolution=9, offset=0):
        return self.block(1, "HxxI HHBxxx HHq", link, 0, 9, 1, resolution, 14, 8, offset)

    def packet(self, ticks, data, interface=0, wire=None):
        return self.block(6, "5I", interface, *divmod(ticks, 1 << 32), len(data), wire or len(data), rest=data)


def stamp(ns):
    moment = datetime.datetime.fromtimestamp(ns // SECOND, datetime.timezone.utc)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{ns % SECOND:09}Z"


def totals(rows, key=KEY):
    """Packets and bytes by key, of rows in which no key repeats."""
    found = {tuple(row.get(name) for name in key): (row["packets"], row["bytes"]) for row in rows}
    assert len(found) == len(rows)
    return found


def windowed_model(packets, window, lateness=SECOND):
    """Packets by (window, key, late), of (time, key) in input order."""
    counts, reached, previous = collections.Counter(), 0, 0
    for time, key in packets:
        reached, previous = max(reached, min(time, previous)), time
        start = time - time % window
        counts[stamp(start), key, start + window <= reached - lateness] += 1
    return counts


def on_lcores(count):
    """The options for so many lcores, however few CPUs there are."""
    cpus = sorted(os.sched_getaffinity(0))
    return "--cores", ",".join(str(cpus[i % len(cpus)]) for i in range(count))


def flows(gale, folder, content, *options, status=0):
    """Run `gale flows` on these bytes; the result has rows and books."""
    capture, stats = folder / "capture", folder / "stats.json"
    capture.write_bytes(content)
    result = gale("flows", capture, "--stats", stats, *options, status=status)
    result.rows = support.json_lines(result.stdout)
    result.books = books = json.loads(stats.read_text())["packets"]
    terms = ("malformed", "non_ip", "filtered", "counted")
    assert books["received"] == sum(books[term] for term in terms)
    return result


def on_terminal(gale, *arguments):
    master, terminal = pty.openpty()
    process = gale.start(*arguments, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(master, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    process.finish()
    return shown.decode()

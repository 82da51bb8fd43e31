# SPDX-License-Identifier: BSD-3-Clause
"""Connections written as scripts, and seeded traffic that has every fault of a real capture."""

import collections
import random
import re
import struct

from crafted import A, B, ICMP, SECOND, START, TCP, UDP, ethernet, ipv4, ipv6, pcap, udp
from dialogues import client_hello, dns, records

MILLISECOND = SECOND // 1000
FLAGS = {"F": 1, "S": 2, "R": 4, "A": 16}
COUNTS = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")


class Script:
    """One TCP connection. play(">S <SA >A >A:100") sends the segments that its words describe.

    A word is > for the client or < for the server, and the flags. After them, :N is the size of
    the payload, @N the sequence number counted from the side's first byte, wN the window, and !
    leaves the segment out of the capture. A word +N waits N milliseconds, in place of one."""

    def __init__(self, sport=40000, dport=7777, hosts=(A, B), initial=(2**32 - 150, 1000), now=START):
        self.hosts, self.ports, self.initial, self.now = hosts, (sport, dport), initial, now
        self.next, self.frames = [0, 0], []

    def packet(self, side, body, proto, **options):
        header = ipv6 if ":" in self.hosts[0] else ipv4
        self.frames.append((self.now, ethernet(header(body, proto, self.hosts[side], self.hosts[1 - side], **options))))

    def segment(self, side, flags, payload=b"", at=None, window=1000, lost=False):
        at = -1 if "S" in flags else self.next[side] if at is None else at
        self.next[side] = max(self.next[side], at + len(payload) + ("S" in flags) + ("F" in flags))
        numbers = self.initial[side] + 1 + at, (self.initial[1 - side] + 1 + self.next[1 - side]) * ("A" in flags)
        header = struct.pack("!HHIIBBHI", self.ports[side], self.ports[1 - side], *(n % 2**32 for n in numbers),
                             0x50, sum(map(FLAGS.get, flags)), window, 0)
        if not lost:
            self.packet(side, header + payload, TCP)
        self.now += MILLISECOND
        return self

    def play(self, words):
        for word in words.split():
            if word[0] == "+":
                self.now += (int(word) - 1) * MILLISECOND
                continue
            parts = dict(re.findall(r"([:@w])(-?\d+)", word))
            self.segment("><".index(word[0]), re.match("[FSRA]*", word[1:])[0], bytes(int(parts.get(":", 0))),
                         int(parts["@"]) if "@" in parts else None, int(parts.get("w", 1000)), "!" in word)
        return self

    def datagram(self, side, payload=b"", proto=UDP, piece=65000, ident=0):
        whole = udp(self.ports[side], self.ports[1 - side], payload) if proto == UDP else payload
        for at in range(0, len(whole), piece):
            fragment = {"ident": ident, "place": at // 8 | (at + piece < len(whole)) << 13}
            self.packet(side, whole[at:at + piece], proto, **fragment if len(whole) > piece else {})
        self.now += MILLISECOND
        return self

    def icmp(self, side, kind, code=0, size=8, **options):
        return self.datagram(side, bytes([kind, code]).ljust(size, b"\1"), ICMP, **options)


def merged(scripts):
    return sorted((frame for script in scripts for frame in script.frames), key=lambda frame: frame[0])


def random_script(rng, number):
    """Few ports and hosts, so that keys are used again, also before their last use has ended."""
    hosts = rng.choice([(f"10.0.0.{rng.randrange(1, 9)}", "10.0.1.1")] * 4 + [("2001:db8::1", "2001:db8::2")])
    script = Script(rng.randrange(40000, 40040), rng.choice([22, 53, 443, 7777]), hosts,
                    (rng.choice([2**32 - 900, rng.getrandbits(32)]), rng.getrandbits(32)),
                    START + rng.randrange(900 * 1000) * MILLISECOND)
    kind, piece = rng.random(), 65000 if ":" in hosts[0] else rng.choice([400, 65000])
    if kind < 0.2:
        script.datagram(0, dns(1, b"q%d" % number)).datagram(1, bytes(900), piece=piece, ident=number)
    elif kind < 0.3:
        script.icmp(0, 8, size=900, piece=piece, ident=number).icmp(1, rng.choice([0, 3]))
    else:
        hello = records(client_hello(b"n%d" % number, padding=300))
        script.play(">S <SA >A").segment(0, "A", hello[:200]).segment(0, "A", hello[200:])
        for _ in range(rng.randrange(30)):
            script.play(rng.choice(["<A:500", "<A:500", ">A", ">A:40", "<A:500!", ">Aw0", "<A:100@0", "+4000", "+70000"]))
        script.play(rng.choice([">FA <FA >A", "<FA >FA <A", ">RA", "<R", ">FA", ""]))
    return script


def random_traffic(seed, count):
    """Frames with loss, copies, disorder, cut ends, stray stamps and a step back in time."""
    rng, frames = random.Random(seed), []
    for time, data in merged(random_script(rng, number) for number in range(count)):
        fault = rng.random()
        shift = rng.choice([-3 * SECOND, -MILLISECOND, 10**6 * SECOND, -10**6 * SECOND]) if fault < 0.005 else 0
        copies = 0 if 0.01 < fault < 0.03 else 2 if 0.03 < fault < 0.05 else 1
        frames += [(time + shift, data[:rng.choice([44, 48, 68]) if fault > 0.99 else None], len(data))] * copies
    half = len(frames) // 2
    return pcap(frames[:half] + [(time - 500 * SECOND, *rest) for time, *rest in frames[half:]])


def sent(rows):
    """Packets and bytes by sender, receiver and protocol, from rows of connections or of flows."""
    found = collections.Counter()
    for row in rows:
        for prefix, ends in (("src_", ("src", "dst")), ("dst_", ("dst", "src"))) if "state" in row else (("", ("src", "dst")),):
            for unit in ("packets", "bytes"):
                found[row[ends[0]], row[ends[1]], row["proto"], unit] += row[prefix + unit]
    return +found

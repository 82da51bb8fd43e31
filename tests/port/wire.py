# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of live input share: a quiet network of their own, traffic, and a listener."""

import collections
import json
import random
import struct

from support import frame, wait_until, write_pcap

KEY = ("src", "dst", "proto", "sport", "dport")


def totals(rows):
    """{flow: (packets, bytes)} over all windows."""
    packets, size = collections.Counter(), collections.Counter()
    for row in rows:
        flow = tuple(row[field] for field in KEY)
        packets[flow] += row["packets"]
        size[flow] += row["bytes"]
    return {flow: (packets[flow], size[flow]) for flow in packets}


def spout_figures(stats):
    """The counters and notes of the component that reads the ports."""
    spout = next(c for c in stats["components"].values() if "packets.dropped" in c["counters"])
    return spout["counters"] | spout["notes"]


def tagged(data, *tags):
    return data[:12] + b"".join(struct.pack("!HH", *tag) for tag in tags) + data[12:]


def fragments(data, identity):
    """An IPv4 frame in pieces of 1,000 bytes."""
    link, header, payload = data[:14], data[14:34], data[34:]
    for at in range(0, len(payload), 1000):
        piece = payload[at : at + 1000]
        offset = at // 8 | (0x2000 if at + 1000 < len(payload) else 0)
        fields = struct.pack("!HHH", 20 + len(piece), identity, offset)
        yield link + header[:2] + fields + header[8:] + piece


def mixed_frames(count, longest=1400):
    """IPv4 and IPv6, VLAN and QinQ, fragments and ARP. Bytes other than zero fill the payloads."""
    rng, frames = random.Random(count), []
    while len(frames) < count:
        host = rng.randrange(1, 30)
        ends = rng.choice([(f"10.0.0.{host}", "10.0.1.1"), (f"2001:db8::{host}", "2001:db8::1:1")])
        payload = rng.randbytes(rng.choice([20, 500, longest]))
        data = frame(*ends, 1000 + host % 3, 443, rng.choice([6, 17]), payload)
        frames += rng.choice(
            [
                [data],
                [tagged(data, (0x8100, 100))],
                [tagged(data, (0x8100, 0))],
                [tagged(data, (0x88A8, 7), (0x8100, 100))],
                list(fragments(frame(f"10.0.2.{host}", payload=bytes(2500)), len(frames))),
                [data[:12] + b"\x08\x06" + bytes(46)],
            ]
        )
    return frames[:count]


def capture(path, frames):
    return write_pcap(path, [(10**18 + 1000 * i, data) for i, data in enumerate(frames)])


def records(path):
    """(nanoseconds, length on the wire, bytes) for each frame of a pcap file that Gale wrote."""
    data, at, found = path.read_bytes(), 24, []
    unit = 1 if data[:4] == bytes.fromhex("4d3cb2a1") else 1000
    while at < len(data):
        seconds, part, captured, length = struct.unpack_from("<IIII", data, at)
        at += 16 + captured
        found.append((seconds * 10**9 + part * unit, length, data[at - captured : at]))
    return found


class Network:
    """A namespace in which the kernel says nothing of its own."""

    def __init__(self, namespace):
        self.namespace, self.run = namespace, namespace.run
        self.shell("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6")

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def cable(self, near="rx", far="tx", mtu=1500, queues=1):
        options = f"mtu {mtu} numrxqueues {queues} numtxqueues {queues}"
        self.shell(
            f"ip link add name {near} {options} type veth peer name {far} {options};"
            f"ip link set dev {near} up; ip link set dev {far} up"
        )

    def replay(self, path, interface="tx", loops=1):
        self.run("tcpreplay", "-qtK", f"--loop={loops}", "-i", interface, path)


class Listener:
    """Gale, started and listening, with its statistics going to a file."""

    def __init__(self, gale, folder, *arguments, **options):
        self._gale, self._stats = gale, folder / "stats.json"
        self.process = gale.start(*arguments, "--name", "live", "--stats", self._stats, **options)
        self.says("listening on")

    def says(self, words, times=1):
        def said():
            ended = self.process.poll() is not None
            enough = self.process.errors.count(words) >= times
            assert enough or not ended, self.process.errors
            return enough

        wait_until(said, f'"{words}"')

    def wait_for(self, **books):
        def reached():
            result = self._gale("stats", "live", status=None)
            now = json.loads(result.stdout)["packets"] if result.returncode == 0 else {}
            return all(now.get(book) == count for book, count in books.items())

        wait_until(reached, books)

    def stop(self, status=0):
        self.process.stop(status)
        self.stats = json.loads(self._stats.read_text())
        self.packets = self.stats["packets"]
        self.figures = spout_figures(self.stats)
        return self

    @property
    def flows(self):
        return totals(self.process.rows)

# SPDX-License-Identifier: BSD-3-Clause
"""Writes NetFlow, IPFIX and sFlow as routers do, and runs the collector on them."""

import dataclasses
import datetime
import ipaddress
import json
import socket
import struct

from support import frame, free_port, json_lines, queued_bytes, wait_until, write_pcap

T0 = 1_700_000_400  # seconds; a multiple of ten minutes
VARIABLE = 65535
BYTES, PACKETS, PROTO, SPORT, SRC, DPORT, DST, FIRST_MS, LAST_MS = 1, 2, 4, 7, 8, 11, 12, 152, 153
BASIC = {SRC: 4, DST: 4, SPORT: 2, DPORT: 2, PROTO: 1, PACKETS: 8, BYTES: 8, FIRST_MS: 8, LAST_MS: 8}


def reverse(element):
    return (29305, element)


def record(first=T0, last=None, packets=1, size=100, sport=1000, dst="10.0.0.2", more=None):
    """The values of a record, by element. Times are in seconds."""
    times = {FIRST_MS: round(first * 1000), LAST_MS: round((first if last is None else last) * 1000)}
    key = {SRC: "10.0.0.1", DST: dst, SPORT: sport, DPORT: 80, PROTO: 6}
    return key | {PACKETS: packets, BYTES: size} | times | (more or {})


def encode(value, size):
    if isinstance(value, str):
        return ipaddress.ip_address(value).packed
    if size == VARIABLE:
        return (bytes([len(value)]) if len(value) < 255 else struct.pack("!BH", 255, len(value))) + value
    return value if isinstance(value, bytes) else value.to_bytes(size, "big")


def specifiers(fields):
    return b"".join(
        struct.pack("!HHI", element[1] | 0x8000, size, element[0]) if isinstance(element, tuple) else struct.pack("!HH", element, size)
        for element, size in fields.items()
    )


def flow_set(number, body):
    return struct.pack("!HH", number, 4 + len(body)) + body


@dataclasses.dataclass
class Exporter:
    """One stream of NetFlow v9 or IPFIX. Sets are made first, and then put in a message."""

    version: int = 10
    address: str = "192.0.2.1"
    port: int = 5000
    domain: int = 1
    sequence: int = 0
    uptime: int = 1_000_000
    templates: dict = dataclasses.field(default_factory=dict)
    records: int = 0

    def template(self, fields=BASIC, number=256):
        self.templates[number] = fields
        return flow_set(2 if self.version == 10 else 0, struct.pack("!HH", number, len(fields)) + specifiers(fields))

    def options_template(self, scope, fields, number=300):
        self.templates[number] = scope | fields
        sizes = (len(scope) + len(fields), len(scope)) if self.version == 10 else (4 * len(scope), 4 * len(fields))
        return flow_set(3 if self.version == 10 else 1, struct.pack("!HHH", number, *sizes) + specifiers(scope) + specifiers(fields))

    def data(self, *records, number=256):
        self.records += len(records)
        fields = self.templates.get(number, BASIC).items()
        return flow_set(number, b"".join(encode(values.get(element, 0), size) for values in records for element, size in fields))

    def message(self, *sets, at=T0, clock=None):
        """A Datagram that arrives at this time, when the exporter's own is `clock`."""
        body, now = b"".join(sets), int(at if clock is None else clock)
        if self.version == 10:
            header = struct.pack("!HHIII", 10, 16 + len(body), now, self.sequence, self.domain)
        else:
            header = struct.pack("!HHIIII", 9, len(sets), self.uptime, now, self.sequence, self.domain)
        self.sequence = (self.sequence + (self.records if self.version == 10 else 1)) % 2**32
        self.records = 0
        return Datagram(header + body, at, self.address, self.port)

    def flows(self, *records, **when):
        return self.message(self.template(), self.data(*records), **when)


@dataclasses.dataclass
class Datagram:
    payload: bytes
    at: float = T0
    address: str = "192.0.2.1"
    port: int = 5000

    def frame(self):
        return frame(self.address, "2001:db8::9" if ":" in self.address else "192.0.2.9", self.port, 2055, payload=self.payload)


def v5(records, at=T0, sequence=0, uptime=1_000_000, sampling=0):
    """Records are (packets, bytes, first uptime, last uptime, proto, dport)."""
    body = b"".join(
        encode("10.0.0.1", 4) + encode("10.0.0.2", 4) + encode("10.0.0.254", 4)
        + struct.pack("!HHIIIIHHxBBBHH4x", 3, 4, packets, size, first, last, 1000 * (proto != 1), dport, 0x12, proto, 0xB8, 64500, 64501)
        for packets, size, first, last, proto, dport in records
    )  # fmt: skip
    return Datagram(struct.pack("!HHIIIIHH", 5, len(records), uptime, int(at), 0, sequence, 0, sampling) + body, at)


def xdr(kind, body):
    return struct.pack("!II", kind, len(body)) + body + bytes(-len(body) % 4)


def sample(packet, rate=1000, more=(), drops=0, expanded=False):
    """A flow sample of sFlow, with the first 128 bytes of a frame."""
    header = packet[:128]
    raw = xdr(1, struct.pack("!IIII", 1, len(packet) + 4, 4, len(header)) + header + bytes(-len(header) % 4))
    words = (1, 0, 3, rate, 0, drops, 0, 3, 0, 4) if expanded else (1, 3, rate, 0, drops, 3, 4)
    return xdr(3 if expanded else 1, struct.pack(f"!{len(words) + 1}I", *words, 1 + len(more)) + raw + b"".join(more))


def sflow(*samples, at=T0, sequence=0, agent="198.51.100.1"):
    address = encode(agent, 0)
    header = struct.pack("!II", 5, 1 if len(address) == 4 else 2) + address
    return Datagram(header + struct.pack("!IIII", 0, sequence, 1000, len(samples)) + b"".join(samples), at)


def write_exports(path, datagrams):
    return write_pcap(path, [(round(datagram.at * 1000) * 10**6, datagram.frame()) for datagram in datagrams])


def seconds(text):
    """Of a printed time, since T0."""
    return round(datetime.datetime.fromisoformat(text[:26] + "+00:00").timestamp() - T0, 6)


@dataclasses.dataclass
class Result:
    rows: list
    counters: dict
    errors: str

    def column(self, *names):
        return [row[names[0]] if len(names) == 1 else tuple(row.get(name, False) for name in names) for row in self.rows]

    def by_window(self, name="packets"):
        windows = {seconds(row["window"]): row.get(name, False) for row in self.rows}
        assert len(windows) == len(self.rows)
        return windows

    def trouble(self):
        """The counters that are not zero, other than those of what arrived in good order."""
        usual = ("datagrams", "records", "packets", "bytes", "buffer")
        return {name: n for name, n in self.counters.items() if n and name not in usual and not name.startswith(("exporter.", "progress."))}


def result_of(output, errors, stats):
    components = json.loads(stats.read_text())["components"].values()
    (spout,) = (component for component in components if component["type"] == "collector")
    return Result(json_lines(output), spout["counters"], errors)


def totals(by=(), **options):
    return {"type": "aggregate", "by": list(by), "compute": {"packets": "sum(packets)", "bytes": "sum(bytes)"}, **options}


def topology(gale, spout, *bolts):
    chain, source = {}, "routers"
    for index, bolt in enumerate([*bolts, {"type": "print", "format": "json"}]):
        chain[f"bolt{index}"], source = bolt | {"from": source}, f"bolt{index}"
    return gale.topology({"spouts": {"routers": {"type": "collector", **spout}}, "bolts": chain})


class Listening:
    """A run that collects on loopback. `arguments` are those of the command, given its address."""

    def __init__(self, gale, folder, arguments, port=None):
        self.port = port or free_port(socket.SOCK_DGRAM)
        self.address = f"127.0.0.1:{self.port}"
        self.stats = folder / "live-stats.json"
        self.process = gale.start(*arguments(self.address), "--stats", self.stats)
        wait_until(lambda: queued_bytes(self.port) is not None or self.process.poll() is not None)

    def send(self, sender, *datagrams):
        for datagram in datagrams:
            sender.sendto(datagram.payload, ("127.0.0.1", self.port))

    def stop(self):
        self.process.stop()
        return result_of(self.process.output, self.process.errors, self.stats)

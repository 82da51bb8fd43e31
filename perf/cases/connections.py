# SPDX-License-Identifier: BSD-3-Clause
"""`gale connections` on the mixed capture: 200,000 connections in 2.5 M whole frames."""

import struct
from pathlib import Path

from harness import SHARED, Bench, case

OPEN_CONNECTIONS = 1_000_000


def mixed(bench: Bench, connections: int = 200_000) -> Path:
    generator = SHARED / "tools" / "make-connections"
    return bench.cached(f"mixed-{connections}.pcap", lambda path: bench.run(generator, path, f"--connections={connections}"))


@case
def to_json(bench: Bench) -> None:
    """the file to JSON with names, beside ndpiReader"""
    capture = mixed(bench)
    one, two, theirs = bench.interleave(
        lambda: bench.gale("connections", capture, "--format", "json", cores=1).seconds,
        lambda: bench.gale("connections", capture, "--format", "json", cores=2).seconds,
        lambda: bench.run("ndpiReader", "-i", capture, "-q", cores=1).seconds,
    )
    bench.report("mixed file to JSON, whole process, one core", one, "s", versus=("ndpiReader", theirs), at_least=7)
    bench.report("the same on two cores", two, "s", versus=("one core", one), at_least=1.6)


@case
def from_memory(bench: Bench) -> None:
    """a quarter of it, ten times from memory on one core"""
    capture = mixed(bench, 50_000)

    def rate(*options: str) -> float:
        stats = bench.gale("connections", capture, "--loop", 10, *options, cores=1, stats=True).stats
        return float(stats["packets"]["counted"] / stats["seconds"])

    rows, names, states = bench.interleave(rate, lambda: rate("--by", "name"), lambda: rate("--by", "state"))
    bench.report("mixed, --loop, every row to JSON, one core", rows, "packets/s", at_least=15e6)
    bench.report("the same, --by name", names, "packets/s", at_least=15e6)
    bench.report("the same, --by state", states, "packets/s", at_least=15e6)


def write_handshakes(path: Path, count: int) -> None:
    def record(number: int, reply: bool, flags: int, seq: int) -> bytes:
        ends = [(0x0B000000 + number, 40000), (0x0A000001, 443)]
        (src, sport), (dst, dport) = reversed(ends) if reply else ends
        ip = struct.pack("!HBBHIBBHII", 0x0800, 0x45, 0, 40, 0, 64, 6, 0, src, dst)
        tcp = struct.pack("!HHIIBBHI", sport, dport, seq, 1, 0x50, flags, 1000, 0)
        return struct.pack("<4I", 1_700_000_000, number, 54, 54) + bytes(12) + ip + tcp

    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        file.writelines(record(n, False, 2, 0) + record(n, True, 18, 0) + record(n, False, 16, 1) for n in range(count))


@case
def memory(bench: Bench) -> None:
    """a million established connections"""

    def peak(count: int) -> int:
        capture = bench.cached(f"handshakes-{count}.pcap", lambda path: write_handshakes(path, count))
        return bench.gale("connections", capture, "--format", "json", cores=1).peak_bytes

    bench.report("memory for an open connection", (peak(OPEN_CONNECTIONS) - peak(1)) / OPEN_CONNECTIONS, "B", at_most=256)

# SPDX-License-Identifier: BSD-3-Clause
"""Each feature on inputs that nothing was tuned to: small, usual and ten times that, on one core
and on two, and as a command, a topology file and a C program. All times are of the whole process."""

import functools
import shlex
import random
import shutil
import struct
from pathlib import Path
from typing import Callable, Optional

import auctions
from as_c import build_program
from cases import collect, lookup, topologies
from harness import ROOT, SHARED, Bench, Figure, Unavailable, case, human

Inputs = Callable[[Bench, float], Path]
SMALL, USUAL, LARGE = 0.001, 1, 10

# A ratio may be this much under 1 before it counts as more than noise.
SAME = 0.85
LONGEST_SMALL_RUN = 0.2


def packets(bench: Bench, scale: float) -> Path:
    count = round(3_000_000 * scale)
    options = f"--packets {count} --seed 7 --flows 30000 --skew 0.8 --churn 0.01 --ipv6 0.3 --vlan 0.5 --rate 150000"
    return bench.capture(f"features-{count}", *options.split())


def conversations(bench: Bench, scale: float) -> Path:
    count = round(40_000 * scale)
    options = (f"--connections={count}", "--seed=7", "--per-second=700")
    generator = SHARED / "tools" / "make-connections"
    return bench.cached(f"features-mixed-{count}.pcap", lambda path: bench.run(generator, path, *options))


def events(bench: Bench, scale: float) -> Path:
    count = round(500_000 * scale)
    return bench.cached(f"features-{count}.jsonl", lambda path: auctions.write(path, auctions.events(count, 3000, 7)))


def write_exports(path: Path, count: int) -> None:
    """A capture of so many IPFIX records of 20,000 flows, 3,000 a second, each up to ten seconds long."""
    pick, start = random.Random(7).randrange, 1_700_000_000_000

    def datagram(number: int, ms: int, sets: bytes) -> bytes:
        message = collect.HEADER.pack(10, 16 + len(sets), ms // 1000, number, 1) + sets
        ip = struct.pack("!HBBHIBBHII", 0x0800, 0x45, 0, 28 + len(message), 0, 64, 17, 0, 0xC0000201, 0xC0000202)
        frame = bytes(12) + ip + struct.pack("!4H", 9, 4739, 8 + len(message), 0) + message
        return struct.pack("<4I", ms // 1000, ms % 1000 * 1000, len(frame), len(frame)) + frame

    def record(ms: int) -> bytes:
        flow, packets = pick(20_000), 1 + pick(50)
        ends = (0x0A000000 + flow, 0xC6336400 + flow % 251, 1024 + flow, 443)
        return collect.RECORD.pack(*ends, 6, 24, packets, 700 * packets, ms - pick(10_000), ms)

    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + datagram(0, start, collect.TEMPLATE))
        for number in range(0, count, collect.PER_MESSAGE):
            records = b"".join(record(start + number // 3) for _ in range(collect.PER_MESSAGE))
            file.write(datagram(number, start + number // 3, struct.pack("!HH", 256, 4 + len(records)) + records))


def exported(bench: Bench, scale: float) -> Path:
    count = round(300_000 * scale)
    return bench.cached(f"features-exports-{count}.pcap", lambda path: write_exports(path, count))


def ratio(bench: Bench, label: str, ours: Optional[Figure], other: Optional[Figure], times: float = 1) -> str:
    """How many times faster `ours` is, where it had so many times the work."""
    if not ours or not other:
        return f"{label} -"
    faster = times * other.value / ours.value
    bench.missed += faster < SAME
    return f"{label} {faster:.2f}x{' MISSED' * (faster < SAME)}"


def measure(bench: Bench, inputs: Inputs, feature: str) -> None:
    """A feature is a command line, with {} for its input. `gale run` is its own topology file."""
    work, peaks = bench.scratch / "work", {}
    names = {"work": work, "nexmark": ROOT / "perf" / "nexmark", "cache": bench.cache}

    def command(scale: float) -> list[object]:
        return [bench.build / "gale", *(word.format(*[inputs(bench, scale)] * 2, **names) for word in shlex.split(feature))]

    def seconds(words: list[object], cores: int, scale: float = USUAL) -> float:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        run = bench.run(*words, cores=cores)
        peaks[scale] = run.peak_bytes
        return run.seconds

    runs = ((SMALL, 2), (USUAL, 1), (USUAL, 2), (LARGE, 2))
    sides: list[Callable[[], float]] = [functools.partial(seconds, command(scale), cores, scale) for scale, cores in runs]
    if not feature.startswith("run"):
        topology = bench.scratch / "feature.yaml"
        topology.write_text(bench.run(*command(USUAL), "--print-topology", keep_output=True).output.read_text())
        program = functools.cache(lambda: build_program(bench, topology))
        sides += [lambda: seconds([bench.build / "gale", "run", topology], 2), lambda: seconds([program()], 2)]
    small, one, two, large, *others = bench.interleave(*sides)
    if not (small and two):
        raise Unavailable("it needs two CPUs")
    slow_start = small.value > LONGEST_SMALL_RUN
    bench.missed += slow_start
    columns = [
        f"small {human(small.value, 's')}{' MISSED' * slow_start}",
        f"usual {human(two.value, 's')}",
        ratio(bench, "two cores", two, one),
        ratio(bench, "tenfold", large, two, LARGE),
        f"{human(peaks[USUAL], 'B')} to {human(peaks[LARGE], 'B')}",
        *(ratio(bench, label, figure, two) for label, figure in zip(("YAML", "C"), others)),
    ]
    print(f"{feature}\n    " + "".join(f"{column:<20} " for column in columns).rstrip(), flush=True)


def sweep(bench: Bench, inputs: Inputs, features: str) -> None:
    for feature in features.strip().splitlines():
        bench.run("cat", *(inputs(bench, scale) for scale in (SMALL, USUAL, LARGE)))  # into the page cache
        measure(bench, inputs, feature.strip())


@case
def flows(bench: Bench) -> None:
    """the one-liners of `gale flows`"""
    bench.cached("asn.mmdb", lookup.write_database)
    bench.cached("customers.csv", topologies.write_customers)
    features = """
        flows {}
        flows {} --every 1s
        flows {} --every 1s --format csv
        flows {} --every 1s --format table --share --bits
        flows {} --every 1s --top 10
        flows {} --by host --where 'host in 10.0.0.0/9'
        flows {} --by src/24 --compute peers='distinct(dst)' --sort peers
        flows {} --by dport --every 10s --compute peers='exact_distinct(src)'
        flows {} --by src --every 10s --compute p99='quantile(bytes, 0.99)' --compute spread='stddev(bytes)'
        flows {} --by proto --compute median='exact_quantile(bytes, 0.5)' --compute largest='max_by(src, bytes)'
        flows {} --by 'size=bytes / 100,ttl' --where 'tcp_flags & ACK'
        flows {} --lookup src={cache}/asn.mmdb --by src_asn
        flows {} --lookup dst={cache}/customers.csv --by dst_customer,proto --every 1s
        flows {} --dedupe
        flows {} --inner --filter 'tcp and not port 22'
        flows {} --where 'bytes > 1000' --write {work}/large.pcap
        flows {} --every 1s --state {work}/state --checkpoint 100ms
    """
    sweep(bench, packets, features)


@case
def shipped(bench: Bench) -> None:
    """the shipped packet topologies"""
    bench.cached("customers.csv", topologies.write_customers)
    features = """
        run talkers {}
        run customers {} --set customers={cache}/customers.csv
        run billing {} --set customers={cache}/customers.csv
        run ddos {}
        run scans {}
        run microbursts {}
        run latency {} --set to_input={} --set by=proto --set max_delay=10ms
    """
    sweep(bench, packets, features)


@case
def connections(bench: Bench) -> None:
    """`gale connections`, `gale summary` and the topologies that are built on connections"""
    features = """
        connections {}
        connections {} --format csv
        connections {} --log dns
        connections {} --log tls
        connections {} --log http
        connections {} --by name --every 10s --top 10
        connections {} --state {work}/state --checkpoint 100ms
        summary {}
        run health {}
        run names {}
    """
    sweep(bench, conversations, features)


@case
def exports(bench: Bench) -> None:
    """routers' flow exports, from a capture"""
    features = """
        flows {} --exports
        flows {} --exports --by exporter,dst --every 10s --top 10
        summary {} --exports
        run ddos {} --exports
    """
    sweep(bench, exported, features)


@case
def queries(bench: Bench) -> None:
    """joins, sessions and picks on JSON lines, by Nexmark's queries"""
    features = "\n".join(f"run {{nexmark}}/q{number}.yaml --set input={{}}" for number in (1, 3, 5, 7, 8, 11, 18, 19))
    sweep(bench, events, features)

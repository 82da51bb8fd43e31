# SPDX-License-Identifier: BSD-3-Clause
"""Each feature on inputs that nothing was tuned to: small, usual and ten times that, on one core
and on two, and as a command, a topology file and a C program. All times are of the whole process."""

import functools
import os
import shlex
import shutil
from pathlib import Path
from typing import Callable, Optional

import auctions
from as_c import build_program
from cases import lookup, topologies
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
    sides = [functools.partial(seconds, command(scale), cores, scale) for scale, cores in runs]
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
    print(f"{feature}\n    " + "".join(f"{column:<21}" for column in columns).rstrip(), flush=True)


def sweep(bench: Bench, inputs: Inputs, features: str) -> None:
    bench.run("cat", *(inputs(bench, scale) for scale in (SMALL, USUAL, LARGE)))  # into the page cache
    for feature in features.strip().splitlines():
        if os.environ.get("GALE_PERF_ONLY", "") in feature:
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
def queries(bench: Bench) -> None:
    """joins, sessions and picks on JSON lines, by Nexmark's queries"""
    features = "\n".join(f"run {{nexmark}}/q{number}.yaml --set input={{}}" for number in (1, 3, 5, 7, 8, 11, 18, 19))
    sweep(bench, events, features)

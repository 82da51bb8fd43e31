# SPDX-License-Identifier: BSD-3-Clause
"""Nexmark's queries from JSON lines, and the topology `latency`."""

from functools import partial
from pathlib import Path

import auctions
from harness import ROOT, Bench, case

EVENTS = 1_000_000
PACKETS = 3_000_000
QUERIES = (1, 2, 3, 5, 7, 8, 11, 18, 19)


@case
def queries(bench: Bench) -> None:
    """each query with its results printed as JSON, beside its own `parse` alone, on one core"""
    events = bench.cached("nexmark.jsonl", lambda path: auctions.write(path, auctions.events(EVENTS)))
    bench.run("cat", events)  # into the page cache

    def rate(topology: Path) -> float:
        return EVENTS / bench.gale("run", topology, "--set", f"input={events}", cores=1).seconds

    for number in QUERIES:
        query, alone = ROOT / "perf" / "nexmark" / f"q{number}.yaml", bench.scratch / "parse.yaml"
        alone.write_text(query.read_text().split("\n\n")[0])  # a blank line follows parse
        ours, parse = bench.interleave(partial(rate, query), partial(rate, alone))
        bench.report(f"Nexmark q{number}", ours, "events/s", versus=("parse", parse), at_least=0.7)


@case
def latency(bench: Bench) -> None:
    """the topology `latency` with one capture at both taps"""
    capture = bench.capture("taps", "--packets", str(PACKETS))
    topology = ROOT / "apps" / "topologies" / "latency.yaml"
    settings = [f"--set={each}" for each in (f"input={capture}", f"to_input={capture}", "by=proto", "max_delay=10ms")]

    def rate(cores: int) -> float:
        return PACKETS / bench.gale("run", topology, *settings, cores=cores).seconds

    one, two = bench.interleave(partial(rate, 1), partial(rate, 2))
    bench.report("latency, one core", one, "pairs/s")
    bench.report("latency, two cores", two, "pairs/s")

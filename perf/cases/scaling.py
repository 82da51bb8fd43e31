# SPDX-License-Identifier: BSD-3-Clause
"""Two cores against one, for packets in windows and for lines in order."""

import json
import random
from functools import partial
from pathlib import Path

from cases.text import FIELDS, JSON_LINE
from harness import Bench, case

LINES = 1_000_000


def compare(bench: Bench, work: str, arguments: tuple[object, ...], at_least: float, lines: int = 0) -> None:
    """The rate is of packets unless `lines` says how many there are, from the first tuple to the last."""

    def rate(cores: int) -> float:
        stats = bench.gale(*arguments, cores=cores, stats=True).stats
        return float((lines or stats["packets"]["counted"]) / stats["seconds"])

    unit = "lines/s" if lines else "packets/s"
    for cpus, (one, two) in bench.interleave_by_distance(partial(rate, 1), partial(rate, 2)):
        bench.report(f"{work}, {cpus}", two, unit, versus=("one core", one), at_least=at_least)


@case
def windows(bench: Bench) -> None:
    """`gale flows --every 1s` on Zipf, from memory"""
    compare(bench, "zipf, --every 1s", ("flows", bench.capture(), "--loop", 3, "--every", "1s"), 1.7)


@case
def keys(bench: Bench) -> None:
    """`gale flows` on a million flows, from memory"""
    compare(bench, "uniform", ("flows", bench.capture("uniform"), "--loop", 5), 1.7)


@case
def sparse(bench: Bench) -> None:
    """ten packets a second, where a second core has little to do and must not get in the way"""
    capture = bench.capture("sparse", "--packets", "500000", "--rate", "10")
    compare(bench, "microbursts, sparse", ("run", "microbursts", capture, "--set=loop=4"), 1.0)
    compare(bench, "talkers, sparse", ("run", "talkers", capture, "--set=loop=2"), 1.0)


def write_minute(path: Path) -> None:
    """A minute of requests in order, from 4,096 clients."""
    pick = random.Random(1).randrange
    with path.open("w") as file:
        for line in range(LINES):
            client = f"10.0.{pick(16)}.{pick(256)}"
            file.write(JSON_LINE.format(second=60 * line // LINES, client=client, item=pick(10**6), size=pick(10**5)))


@case
def lines(bench: Bench) -> None:
    """JSON lines through `parse` and a window, and through `filter` to `print` in order"""
    log = bench.cached("minute.jsonl", write_minute)
    bench.run("cat", log)  # into the page cache
    totals: dict[str, object] = {"type": "aggregate", "by": ["client"], "window": "10s", "compute": {"bytes": "sum(bytes)"}}
    works: dict[str, tuple[dict[str, object], dict[str, object]]] = {
        "JSON lines, a window": ({"time": "time"}, {"from": "parse", **totals}),
        "JSON lines, a filter": ({}, {"from": "parse", "type": "filter", "where": "bytes > 50000"}),
    }
    for work, (options, step) in works.items():
        parse: dict[str, object] = {"type": "parse", "from": "lines", "fields": FIELDS, **options}
        bolts: dict[str, object] = {"parse": parse, "step": step, "out": {"type": "print", "from": "step"}}
        topology = bench.scratch / "lines.yaml"
        topology.write_text(json.dumps({"spouts": {"lines": {"type": "lines", "input": str(log)}}, "bolts": bolts}))
        compare(bench, work, ("run", topology), 1.7, LINES)

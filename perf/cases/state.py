# SPDX-License-Identifier: BSD-3-Clause
"""Keyed state: how long closing a window holds an lcore, and each kind of aggregate."""

import functools
import json
from pathlib import Path

from harness import Bench, case
from inputs import PACKETS

LOOPS = 3
FLOW = {"by": ["src", "dst", "proto", "sport", "dport"]}
TOTALS = {"packets": "count", "bytes": "sum(bytes)", "first": "min(time)", "last": "max(time)"}


def topology(bench: Bench, capture: Path, loops: int, aggregate: dict[str, object]) -> Path:
    """An aggregate of a capture, and its ten rows with the most packets."""
    path = bench.scratch / "state.yaml"
    whole = {"window": "1h"} if "window" in aggregate else {}
    bolts: dict[str, dict[str, object]] = {
        "totals": {"type": "aggregate", "from": "wire", "compute": TOTALS, **aggregate},
        "largest": {"type": "top", "from": "totals", "by": "packets", **whole},
        "out": {"type": "print", "from": "largest", "format": "json"},
    }
    wire = {"type": "packets", "input": str(capture), "loop": loops}
    path.write_text(json.dumps({"spouts": {"wire": wire}, "bolts": bolts}))
    return path


@case
def closing(bench: Bench) -> None:
    """the longest that filling, closing and freeing windows of a million keys holds the lcore"""
    path = topology(bench, bench.capture("uniform"), LOOPS, {**FLOW, "window": "10s"})

    def longest() -> float:
        # Batches are in the histogram. Other callbacks are in the stalls from 0.5 ms on, and there
        # those in which the system took the CPU away can be told apart.
        stats = bench.gale("run", path, cores=1, stats=True).stats
        (task,) = (task for task in stats["tasks"] if task["name"] == "totals:0")
        stalls = [each for each in stats["stalls"] if each.get("task") == "totals:0"]
        own = [each["duration_ns"] for each in stalls if each["cause"] != "core taken"]
        return float(max(own + [500_000]) if stalls else task["service_ns"]["max"]) / 1e9

    (figure,) = bench.interleave(longest)
    bench.report("longest callback, million-key windows", figure, "s", at_most=0.001)


@case
def kinds(bench: Bench) -> None:
    """each kind of window and sketch, on the Zipf capture and one core"""
    capture = bench.capture()

    def sketch(by: str, function: str) -> dict[str, object]:
        return {"by": by, "window": "1s", "compute": {"packets": "count", "result": function}}

    works: dict[str, dict[str, object]] = {
        "flows": {**FLOW},
        "flows, windows of 1 s": {**FLOW, "window": "1s"},
        "flows, windows of 5 s every 1 s": {**FLOW, "window": "5s", "slide": "1s"},
        "flows, 30 s idle and 300 s age": {**FLOW, "idle": "30s", "max_age": "300s"},
        "totals, windows of 10 µs": {"window": "10us"},
        "distinct sources by port": sketch("dport", "distinct(src)"),
        "size quantile by source": sketch("src", "quantile(bytes, 0.99)"),
    }

    def rate(aggregate: dict[str, object]) -> float:
        run = bench.gale("run", topology(bench, capture, LOOPS, aggregate), cores=1, stats=True)
        return float(LOOPS * PACKETS / run.stats["seconds"])

    sides = [functools.partial(rate, aggregate) for aggregate in works.values()]
    yardstick, *figures = bench.interleave(lambda: bench.yardstick("flows", capture, 100_000), *sides)
    for work, figure in zip(works, figures):
        bench.report(work, figure, "packets/s", versus=("yardstick", yardstick))

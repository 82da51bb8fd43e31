# SPDX-License-Identifier: BSD-3-Clause
"""Keyed state: how long windows, checkpoints and rebalances hold an lcore, and each kind of aggregate."""

import contextlib
import functools
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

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
    wire: dict[str, Any] = {"type": "packets", "input": str(capture)}
    if loops:
        wire["loop"] = loops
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


class SavedRun:
    """Five million flows in a checkpoint, and runs that go on from it while the same flows come again."""

    def __init__(self, bench: Bench) -> None:
        self.bench, state = bench, bench.scratch / "saved"
        self.capture = bench.capture("5m-flows", "--flows", "6300000", "--skew", "0")
        path = topology(bench, Path("-"), 0, {**FLOW, "window": "1d", "clock": True})
        self.command = [str(word) for word in (bench.build / "gale", "run", path, "--name", "saved", "--state", state)]
        shutil.rmtree(state, ignore_errors=True)
        with subprocess.Popen(["cat", self.capture], stdout=subprocess.PIPE) as feeder:
            subprocess.run(self.command, stdin=feeder.stdout, stdout=subprocess.DEVNULL, check=True)

    def stats(self) -> dict[str, Any]:
        result = subprocess.run([self.command[0], "stats", "saved"], capture_output=True)
        return dict(json.loads(result.stdout or "{}"))

    @contextlib.contextmanager
    def running(self, *options: str) -> Iterator[subprocess.Popen[bytes]]:
        with subprocess.Popen([*self.command, *options], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as run:
            try:
                while not self.stats() and run.poll() is None:
                    time.sleep(0.005)
                yield run
            finally:
                run.kill()

    def restore(self) -> float:
        start = time.perf_counter()
        with self.running():
            return time.perf_counter() - start

    def longest_hold(self, rebalances: bool) -> float:
        with self.running("--checkpoint", "1h" if rebalances else "1s") as run:
            with subprocess.Popen(["cat", self.capture], stdout=run.stdin):
                for tasks in (1, 2, 3) if rebalances else ():
                    self.bench.gale("rebalance", "saved", f"totals={tasks}")
                while not rebalances and self.stats()["checkpoints"]["taken"] < 2:
                    time.sleep(0.5)
            stalls = [each for each in self.stats()["stalls"] if each["cause"] != "core taken"]
        # Only holds of 0.5 ms or more are logged.
        return float(max([500_000] + [each["duration_ns"] for each in stalls])) / 1e9


@case
def saved(bench: Bench) -> None:
    """five million keys: restoring them, and the longest that a checkpoint or a rebalance holds an lcore"""
    run = SavedRun(bench)
    holds = [functools.partial(run.longest_hold, rebalances) for rebalances in (False, True)]
    restore, checkpoint, rebalance = bench.interleave(run.restore, *holds)
    bench.report("restoring 5 M keys, from the start", restore, "s", at_most=1)
    bench.report("longest hold in a checkpoint", checkpoint, "s", at_most=0.001)
    bench.report("longest hold in a rebalance", rebalance, "s", at_most=0.001)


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

# SPDX-License-Identifier: BSD-3-Clause
"""What measuring costs, how true it is, and how good the tuner's placements are."""

import itertools
import json
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Bench, Unavailable, case, human

WORDCOUNT = ROOT / "apps" / "topologies" / "wordcount.yaml"
RELAY = ROOT / "perf" / "relay.yaml"
TRIAL = "200ms"

Placement = dict[str, list[int]]


def two_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise Unavailable("it needs 2 CPUs")
    return cpus


def loads(bench: Bench, spout: dict[str, Any], **bolts: dict[str, Any]) -> Path:
    """A topology of perf/loads.c: `numbers`, then each bolt behind the last unless it says."""
    sources = ["numbers", *bolts]
    path = bench.scratch / "loads.yaml"
    path.write_text(json.dumps({
        "name": "loads",
        "plugins": [str(bench.build / "perf" / "loads.so")],
        "spouts": {"numbers": {"type": "counter"} | spout},
        "bolts": {name: {"type": "load", "from": source} | bolts[name] for source, name in zip(sources, bolts)},
    }))
    return path


def overhead(bench: Bench, work: str, *arguments: object) -> None:
    """On one core, by the quickest of many short runs: noise here exceeds what is looked for."""
    bench.run("ninja", "-C", bench.build, "perf/gale-unmeasured")
    unmeasured = shutil.copy(bench.build / "perf" / "gale-unmeasured", bench.scratch)
    shutil.copy(bench.build / "gale-relay.so", bench.scratch)  # plugins are found beside it
    seconds = [
        [bench.run(gale, *arguments, cores=1).seconds for gale in (bench.build / "gale", unmeasured)]
        for _ in range(4 * bench.rounds)
    ]
    bench.run(unmeasured, *arguments, "--stats", bench.scratch / "stats.json", cores=1)
    assert not json.loads((bench.scratch / "stats.json").read_text())["lcores"][0]["busy"], "it measured"
    ours, bare = (min(pair[side] for pair in seconds) for side in (0, 1))
    bench.report(f"{work}, measured", ours, "s", versus=("unmeasured", bare), at_least=0.97)


@case
def cost_flows(bench: Bench) -> None:
    """Flows with and without measuring"""
    overhead(bench, "flows", "flows", bench.capture(), "--top", 10)


@case
def cost_words(bench: Bench) -> None:
    """Word count with and without measuring"""
    overhead(bench, "word count", "run", WORDCOUNT, "--set", f"input={bench.text()}")


@case
def cost_relay(bench: Bench) -> None:
    """The worst case: bolts that do next to nothing"""
    overhead(bench, "relay", "run", RELAY, "--set", "tuples=100000000")


@case
def idle(bench: Bench) -> None:
    """A topology with nothing to do"""
    topology = loads(bench, {"rate": 1, "batch": 100}, work={"parallelism": 4})
    with subprocess.Popen([bench.build / "gale", "run", topology, "--duration", "4s"]) as process:

        def cpu_seconds() -> float:
            threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

        time.sleep(0.5)
        before = cpu_seconds()
        time.sleep(3)
        bench.report("idle topology", 100 * (cpu_seconds() - before) / 3, "% of a core", at_most=1)


@case
def accuracy(bench: Bench) -> None:
    """Known delays, as reported"""
    for delay in (10e-6, 200e-6, 2e-3):
        topology = loads(bench, {"tuples": 200, "batch": 1}, slow={"delay": f"{delay * 1e9:.0f}ns"})
        reported = bench.gale("run", topology, stats=True).stats["tasks"][1]["service_ns"]["p50"] / 1e9
        error = 100 * abs(reported / delay - 1)
        bench.report(f"error of a delay of {human(delay, 's')}", error, "%", at_most=10)


def rate(bench: Bench, arguments: list[object], placement: Placement) -> float:
    path = bench.scratch / "placement.json"
    path.write_text(json.dumps({"version": 1, "placement": placement}))
    # With an argument for EAL, the run waits for it to start, which would else skew a short one.
    options = ("--placement", path, "--duration", TRIAL, "--eal=--no-telemetry")
    stats = bench.gale("run", *arguments, *options, cores=2, stats=True).stats
    return float(stats["tuples"] / stats["seconds"])


def tune(bench: Bench, work: str, arguments: list[object]) -> Placement:
    output = bench.scratch / "tuned.json"
    run = bench.gale("tune", *arguments, "--output", output, cores=2)
    bench.report(f"{work}: tuning", run.seconds, "s", at_most=30)
    placement: Placement = json.loads(output.read_text())["placement"]
    return placement


def against_all(bench: Bench, work: str, arguments: list[object], **counts: list[int]) -> None:
    """`counts` has each component's choices of parallelism. The two CPUs are alike, and so are a
    component's tasks, so mirror images are left out."""
    cpus = two_cpus()
    tuned = tune(bench, work, arguments)
    seatings = partial(itertools.combinations_with_replacement, cpus)
    choices = [[list(seats) for n in allowed for seats in seatings(n)] for allowed in counts.values()]
    every = [dict(zip(counts, seats)) for seats in itertools.product(*choices) if seats[0][0] == cpus[0]]
    leaders = sorted(every, key=partial(rate, bench, arguments), reverse=True)[:3]
    ours, *others = bench.interleave(*(partial(rate, bench, arguments, p) for p in [tuned, *leaders]))
    # Each side's best round: a hypervisor that moves a CPU can halve a placement's rate for a while.
    versus = (f"best of {len(every)}", max(figure.high for figure in others if figure))
    bench.report(f"{work}: tuned", ours and ours.high, "tuples/s", versus=versus, at_least=0.95)


@case
def tune_chain(bench: Bench) -> None:
    """The tuner on a chain of unequal bolts"""
    bolts = {name: {"steps": steps} for name, steps in zip("abcd", (10, 45, 20, 15))}
    against_all(bench, "chain", [loads(bench, {}, **bolts)], numbers=[1], a=[1], b=[1], c=[1], d=[1])


@case
def tune_fork(bench: Bench) -> None:
    """The tuner on tracked tuples that go two ways, where one bolt may be replicated"""
    heavy, light = {"steps": 60, "replicated": True}, {"steps": 10, "from": "numbers"}
    topology = loads(bench, {"reliable": True}, heavy=heavy, light=light)
    against_all(bench, "fork", [topology], numbers=[1], heavy=[1, 2], light=[1], **{"__acker": [1]})


@case
def tune_relay(bench: Bench) -> None:
    """The tuner where edges cost more than bolts"""
    arguments: list[object] = [RELAY, "--set", "tuples=2000000000"]
    against_all(bench, "relay", arguments, numbers=[1, 2], forward=[1, 2], sink=[1, 2])


@case
def tune_recovery(bench: Bench) -> None:
    """The tuner on two heavy bolts that were pinned to one core"""
    cpu = two_cpus()[0]
    heavy = {"steps": 50, "pin": cpu}
    arguments: list[object] = [loads(bench, {"pin": cpu}, first=heavy, second=heavy)]
    tuned = tune(bench, "two heavy bolts", arguments)
    after, before = bench.interleave(*(partial(rate, bench, arguments, p) for p in (tuned, {})))
    bench.report("two heavy bolts: tuned", after, "tuples/s", versus=("pinned", before), at_least=1.6)

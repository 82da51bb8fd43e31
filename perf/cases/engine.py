# SPDX-License-Identifier: BSD-3-Clause
"""The engine and the acker, with components that do next to nothing."""

import json
import os
from typing import Any

from harness import ROOT, Bench, Unavailable, case
from inputs import WORDS

RELAY = ROOT / "perf" / "relay.yaml"


def relay(bench: Bench, tuples: int, *options: object, cores: int = 2) -> dict[str, Any]:
    """The statistics of a run whose totals are right."""
    run = bench.gale(
        "run", RELAY, "--set", f"tuples={tuples}", *options, cores=cores, keep_output=True, stats=True
    )
    expected = {"tuples": tuples, "sum": tuples * (tuples - 1) // 2 % 2**64}
    if json.loads(run.output.read_text()) != expected:
        raise SystemExit(f"relay printed {run.output.read_text()}, not {expected}")
    return run.stats


def rate(bench: Bench, tuples: int, *options: object, cores: int = 2) -> float:
    return tuples / float(relay(bench, tuples, *options, cores=cores)["seconds"])


def acker_apart(bench: Bench) -> tuple[object, ...]:
    """Options for a tree a tuple, with the second CPU given to the acker alone."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Unavailable("it needs 2 CPUs")
    file = bench.scratch / "placement.json"
    placement = {"numbers": cpus[:1], "sink": cpus[:1] * 2, "__acker": cpus[1:2]}
    file.write_text(json.dumps({"version": 1, "placement": placement}))
    return ("--set", "reliable=true", "--placement", file)


@case
def relay_rates(bench: Bench) -> None:
    """relay.yaml, untracked and with a tree for each tuple"""
    text, tuples, trees = bench.text(), 200_000_000, 40_000_000
    two, one, apart, planned, tracked_on_one, words = bench.interleave(
        lambda: rate(bench, tuples),
        lambda: rate(bench, tuples, cores=1),
        lambda: rate(bench, trees, *acker_apart(bench)),
        lambda: rate(bench, trees, "--set", "reliable=true"),
        lambda: rate(bench, trees, "--set", "reliable=true", cores=1),
        lambda: bench.yardstick("words", text),
    )
    versus = ("words yardstick", words)
    bench.report("relay, two cores", two, "tuples/s", versus=versus, at_least=1.3)
    bench.report("relay, one core", one, "tuples/s", versus=versus)
    bench.report("relay, trees, acker on its own lcore", apart, "trees/s", versus=versus, at_least=0.21)
    bench.report("relay, trees, as planned", planned, "trees/s", versus=versus, at_least=0.21)
    bench.report("relay, trees, one core", tracked_on_one, "trees/s", versus=versus)


@case
def latency(bench: Bench) -> None:
    """complete latency at 10,000 trees/s, from the intended send time"""
    seen: list[dict[str, int]] = []

    def median() -> float:
        stats = relay(bench, 20_000, *acker_apart(bench), "--set", "rate=10000", "--busy-poll")
        seen.append(stats["components"]["numbers"]["counters"])
        return seen[-1]["due_to_ack_p50_ns"] / 1e9

    (p50,) = bench.interleave(median)
    (p99,) = bench.interleave(lambda: seen.pop()["due_to_ack_p99_ns"] / 1e9) if p50 else (None,)
    bench.report("complete latency, p50", p50, "s", at_most=2e-6)
    bench.report("complete latency, p99", p99, "s", at_most=10e-6)


@case
def examples(bench: Bench) -> None:
    """the reliable word count in C, as a whole process"""
    text, program = bench.text(), bench.build / "apps" / "examples" / "reliable-wordcount"
    reliable, yardstick = bench.interleave(
        lambda: WORDS / bench.run(program, text, cores=2).seconds,
        lambda: bench.yardstick("words", text),
    )
    bench.report("reliable word count in C", reliable, "words/s", versus=("yardstick", yardstick))


@case
def moves(bench: Bench) -> None:
    """the pause of a task that is moved 1,000 times between two busy lcores"""
    run = bench.run(bench.build / "perf" / "moves", cores=2, keep_output=True)
    pauses = sorted(int(line) / 1e9 for line in run.output.read_text().split())
    bench.report("pause of a move, p50", pauses[len(pauses) // 2], "s")
    bench.report("pause of a move, p99", pauses[len(pauses) * 99 // 100], "s", at_most=1e-3)
    bench.report("pause of a move, longest", pauses[-1], "s")

# SPDX-License-Identifier: BSD-3-Clause
"""The engine and the acker, with components that do next to nothing."""

import json
import os
from functools import partial
from typing import Any

from harness import ROOT, Bench, Unavailable, case
from inputs import WORDS

RELAY = ROOT / "perf" / "relay.yaml"
RELIABLE = ("--set", "reliable=true")
# With its cores named, a run does not try whether one is faster.
BOTH_CORES = ("--cores", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])))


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


def placed(bench: Bench, **placement: list[int]) -> tuple[object, ...]:
    """Options that put the tasks of components on the first (0) and second (1) CPU."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Unavailable("it needs 2 CPUs")
    file = bench.scratch / "placement.json"
    tasks = {name: [cpus[index] for index in indexes] for name, indexes in placement.items()}
    file.write_text(json.dumps({"version": 1, "placement": tasks}))
    return ("--placement", file)


@case
def relay_rates(bench: Bench) -> None:
    """relay.yaml, to two, three and five sinks"""
    text, tuples = bench.text(), 100_000_000
    for cpus, (two, three, five, one_core, words) in bench.interleave_by_distance(
        *(partial(rate, bench, tuples, *BOTH_CORES, "--set", f"sinks={sinks}") for sinks in (2, 3, 5)),
        lambda: rate(bench, tuples, cores=1),
        lambda: bench.yardstick("words", text),
    ):
        versus, two_sinks = ("words yardstick", words), ("two sinks", two)
        bench.report(f"relay, {cpus}", two, "tuples/s", versus=versus, at_least=1.3)
        bench.report(f"relay to three sinks, {cpus}", three, "tuples/s", versus=two_sinks, at_least=0.95)
        bench.report(f"relay to five sinks, {cpus}", five, "tuples/s", versus=two_sinks, at_least=0.95)
        bench.report("relay, one core", one_core, "tuples/s", versus=versus)


@case
def trees(bench: Bench) -> None:
    """relay.yaml with a tree for each tuple. On one core, no tree needs the acker"""
    text, count = bench.text(), 30_000_000
    for cpus, (two, one, words) in bench.interleave_by_distance(
        lambda: rate(bench, count, *RELIABLE, *BOTH_CORES),
        lambda: rate(bench, count, *RELIABLE, cores=1),
        lambda: bench.yardstick("words", text),
    ):
        versus = ("words yardstick", words)
        bench.report(f"a tree a tuple, {cpus}", two, "trees/s", versus=versus, at_least=0.4)
        bench.report("a tree a tuple, one core", one, "trees/s", versus=versus)


@case
def core_choice(bench: Bench) -> None:
    """a relay of trees that is long enough for Gale to choose between one core and two"""
    count = 250_000_000
    for cpus, (chosen, two, one) in bench.interleave_by_distance(
        lambda: rate(bench, count, *RELIABLE),
        lambda: rate(bench, count // 5, *RELIABLE, *BOTH_CORES),
        lambda: rate(bench, count // 5, *RELIABLE, cores=1),
    ):
        best = max((figure.value for figure in (two, one) if figure), default=None)
        versus = ("the better of one and two", best)
        bench.report(f"as Gale chooses, {cpus}", chosen, "trees/s", versus=versus, at_least=0.9)


@case
def latency(bench: Bench) -> None:
    """complete latency at 10,000 trees/s, from the intended send time"""
    seen: list[dict[str, int]] = []

    def median(sink_cpu: int) -> float:
        placement = placed(bench, numbers=[0], sink=[sink_cpu] * 2, __acker=[1])
        # At a round rate, either no tuple is due just as the kernel's timer ticks, or one is at every tick.
        stats = relay(bench, 10_000, *RELIABLE, *placement, "--set", "rate=10007", "--busy-poll")
        seen.append(stats["components"]["numbers"]["counters"])
        return seen[-1]["due_to_ack_p50_ns"] / 1e9

    def p99() -> float:
        if not seen:
            raise Unavailable("it needs 2 CPUs")
        return seen.pop()["due_to_ack_p99_ns"] / 1e9

    # With its sinks on the spout's core, a tree is complete without the acker, and never crosses.
    for cpus, figures in bench.interleave_by_distance(partial(median, 0), p99, partial(median, 1), p99):
        for where, (middle, tail) in (("on one core", figures[:2]), (f"across {cpus}", figures[2:])):
            bench.report(f"complete latency {where}, p50", middle, "s", at_most=2e-6)
            bench.report(f"complete latency {where}, p99", tail, "s", at_most=10e-6)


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

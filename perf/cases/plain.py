# SPDX-License-Identifier: BSD-3-Clause
"""Components that were written with no thought of speed: those of perf/plain.c or, where there is a
folder ../shared/plain, the ones in it."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, SHARED, Bench, case
from inputs import WORDS

THEIRS = SHARED / "plain"


def compile_theirs(bench: Bench, name: str) -> Path:
    """Builds a plugin as the template's Makefile would, and returns the topology beside it."""
    plugin, topology = bench.scratch / f"{name}.so", bench.scratch / f"{name}.yaml"
    bench.run("cc", "-O2", "-shared", "-fPIC", "-I", ROOT / "include", THEIRS / f"{name}.c", "-o", plugin)
    topology.write_text((THEIRS / f"{name}.yaml").read_text())
    return topology


def write_ours(bench: Bench, parameters: list[str], spouts: dict[str, Any], bolts: dict[str, Any]) -> Path:
    topology = bench.scratch / "plain.yaml"
    plugins = [str(bench.build / "perf" / "plain.so")]
    heading = {"name": "plain", "parameters": dict.fromkeys(parameters), "plugins": plugins}
    topology.write_text(json.dumps({**heading, "spouts": spouts, "bolts": bolts}))
    return topology


def relay_arguments(bench: Bench) -> tuple[object, ...]:
    if THEIRS.exists():
        return (compile_theirs(bench, "relay"), "--set", "burst=1")
    spouts = {"numbers": {"type": "plain_numbers", "tuples": "${tuples}", "tracked": "${tracked}"}}
    by_key = {"component": "forward", "grouping": "fields", "fields": ["key"]}
    bolts = {
        "forward": {"type": "relay_forward", "from": "numbers"},
        "sink": {"type": "relay_sum", "parallelism": 2, "from": [by_key]},
        "out": {"type": "print", "from": "sink", "format": "json"},
    }
    return (write_ours(bench, ["tuples", "tracked"], spouts, bolts),)


def words_topology(bench: Bench) -> Path:
    if THEIRS.exists():
        return compile_theirs(bench, "words")
    spouts = {"lines": {"type": "lines", "input": "${input}", "loop": "${loop}"}}
    by_word = {"component": "split", "grouping": "fields", "fields": ["word"]}
    bolts = {
        "split": {"type": "plain_split", "from": "lines"},
        "count": {"type": "count", "from": [by_word]},
        "out": {"type": "print", "from": "count", "format": "json"},
    }
    return write_ours(bench, ["input", "loop"], spouts, bolts)


def checked_rate(bench: Bench, column: str, total: int, cores: int, *arguments: object) -> float:
    """The rate of a run in whose output the column adds up to the total."""
    run = bench.gale("run", *arguments, cores=cores, keep_output=True, stats=True)
    printed = sum(json.loads(line)[column] for line in run.output.read_text().splitlines())
    if printed != total:
        raise SystemExit(f"{column} adds up to {printed}, not {total}")
    return total / float(run.stats["seconds"])


@case
def spout(bench: Bench) -> None:
    """a relay whose spout emits one tuple a call"""
    text, arguments = bench.text(), relay_arguments(bench)

    def rate(tuples: int, tracked: str, cores: int) -> float:
        settings = ("--set", f"tuples={tuples}", "--set", f"tracked={tracked}")
        return checked_rate(bench, "tuples", tuples, cores, *arguments, *settings)

    for cpus, (two, one, tracked, tracked_on_one, words) in bench.interleave_by_distance(
        partial(rate, 20_000_000, "false", 2),
        partial(rate, 20_000_000, "false", 1),
        partial(rate, 10_000_000, "true", 2),
        partial(rate, 10_000_000, "true", 1),
        lambda: bench.yardstick("words", text),
    ):
        # The targets are 60 and 25 M a second where the yardstick makes 265 M.
        versus = ("words yardstick", words)
        bench.report(f"one tuple a call, {cpus}", two, "tuples/s", versus=versus, at_least=0.225)
        bench.report("one tuple a call, one core", one, "tuples/s", versus=versus)
        bench.report(f"one tree a call, {cpus}", tracked, "trees/s", versus=versus, at_least=0.095)
        bench.report("one tree a call, one core", tracked_on_one, "trees/s", versus=versus)


@case
def words(bench: Bench) -> None:
    """a word count with a byte loop, a fields grouping and a table"""
    text, loops = bench.text(), 2
    arguments = (words_topology(bench), "--set", f"input={text}", "--set", f"loop={loops}")
    for cpus, (two, one, yardstick) in bench.interleave_by_distance(
        partial(checked_rate, bench, "count", loops * WORDS, 2, *arguments),
        partial(checked_rate, bench, "count", loops * WORDS, 1, *arguments),
        lambda: bench.yardstick("words", text),
    ):
        versus = ("yardstick", yardstick)
        bench.report(f"plain word count, {cpus}", two, "words/s", versus=versus, at_least=0.3)
        bench.report("plain word count, one core", one, "words/s", versus=versus)

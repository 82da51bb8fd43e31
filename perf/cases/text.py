# SPDX-License-Identifier: BSD-3-Clause
"""Word count, and the text components and formats on their own."""

from harness import ROOT, Bench, case
from inputs import WORDS


@case
def words(bench: Bench) -> None:
    """wordcount.yaml on the standard text"""
    text, loops = bench.text(), 10

    def count(cores: int) -> float:
        topology = ROOT / "apps" / "topologies" / "wordcount.yaml"
        settings = ("--set", f"input={text}", "--set", f"loop={loops}")
        return loops * WORDS / bench.gale("run", topology, *settings, cores=cores).seconds

    two, one, yardstick = bench.interleave(
        lambda: count(2), lambda: count(1), lambda: bench.yardstick("words", text)
    )
    versus = ("yardstick", yardstick)
    bench.report("word count, two cores, whole process", two, "words/s", versus=versus, at_least=1)
    bench.report("word count, one core, whole process", one, "words/s", versus=versus)

# SPDX-License-Identifier: BSD-3-Clause
"""Word count, and the text components and formats on their own."""

import json
import random
from functools import partial
from pathlib import Path

from harness import ROOT, Bench, case
from inputs import WORDS


@case
def words(bench: Bench) -> None:
    """wordcount.yaml and the C example on the standard text, timing the whole process"""
    text = bench.text()
    bench.run("cat", text)  # into the page cache

    def count(cores: int, loops: int = 10) -> float:
        topology = ROOT / "apps" / "topologies" / "wordcount.yaml"
        settings = ("--set", f"input={text}", "--set", f"loop={loops}")
        return loops * WORDS / bench.gale("run", topology, *settings, cores=cores).seconds

    def example() -> float:
        program = bench.build / "apps" / "examples" / "wordcount"
        return 10 * WORDS / bench.run(program, *[text] * 10, cores=2).seconds

    for cpus, (two, in_c, one, once, yardstick) in bench.interleave_by_distance(
        lambda: count(2),
        example,
        lambda: count(1),
        lambda: count(2, loops=1),
        lambda: bench.yardstick("words", text),
    ):
        versus = ("yardstick", yardstick)
        bench.report(f"word count, {cpus}, ten passes", two, "words/s", versus=versus, at_least=1.8)
        bench.report(f"wordcount.c, {cpus}, ten passes", in_c, "words/s", versus=versus, at_least=1)
        bench.report("word count, one core, ten passes", one, "words/s", versus=versus)
        bench.report(f"word count, {cpus}, one pass", once, "words/s", versus=versus)


RECORDS = 500_000
FIELDS = {"time": "time", "client": "ip", "path": "text", "status": "u16", "bytes": "u64"}
PATTERN = r'^(?<client>\S+) - - \[(?<time>[^]]+)\] "GET (?<path>\S+)[^"]*" (?<status>\d+) (?<bytes>\d+)'
JSON_LINE = (
    '{{"time": "2024-05-01T12:00:{second:02}Z", "client": "{client}", "method": "GET", '
    '"path": "/items/{item}", "status": 200, "bytes": {size}, "agent": {{"name": "curl/8.5.0"}}}}\n'
)
LOG_LINE = '{client} - - [01/May/2024:12:00:{second:02} +0000] "GET /items/{item} HTTP/1.1" 200 {size}\n'


def write_requests(path: Path, template: str) -> None:
    pick = random.Random(1).randrange
    with path.open("w") as file:
        for _ in range(RECORDS):
            client = f"10.{pick(256)}.{pick(256)}.{pick(256)}"
            file.write(template.format(second=pick(60), client=client, item=pick(10**6), size=pick(10**5)))


def rate(bench: Bench, log: Path, parse: dict[str, str], sink: dict[str, object]) -> float:
    loops, topology = 4, bench.scratch / "requests.yaml"
    spouts = {"lines": {"type": "lines", "input": str(log), "loop": loops}}
    bolts: dict[str, dict[str, object]] = {
        "parse": {"type": "parse", "from": "lines", "fields": FIELDS, **parse},
        "sink": {"from": "parse", **sink},
    }
    topology.write_text(json.dumps({"name": "requests", "spouts": spouts, "bolts": bolts}))
    return loops * RECORDS / bench.gale("run", topology, cores=1).seconds


@case
def requests(bench: Bench) -> None:
    """parse, and print in each format, on a web server's log"""
    objects = bench.cached("requests.jsonl", lambda path: write_requests(path, JSON_LINE))
    log = bench.cached("requests.log", lambda path: write_requests(path, LOG_LINE))
    total: dict[str, object] = {"type": "aggregate", "compute": {"bytes": "sum(bytes)"}}
    sides = {
        "parse JSON lines": partial(rate, bench, objects, {}, total),
        "parse by pattern": partial(rate, bench, log, {"pattern": PATTERN}, total),
    }
    for format in ("json", "csv", "table"):
        sink: dict[str, object] = {"type": "print", "format": format}
        sides[f"parse JSON lines, print {format}"] = partial(rate, bench, objects, {}, sink)
    for work, figure in zip(sides, bench.interleave(*sides.values())):
        bench.report(f"{work}, one core", figure, "lines/s")

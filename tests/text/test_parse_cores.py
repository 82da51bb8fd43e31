# SPDX-License-Identifier: BSD-3-Clause
"""parse keeps the order and the errors of its lines while idle lcores scan them ahead."""

import datetime
import json
import os
import random

import pytest
from chains import chain, lines, parse, printer
from support import wait_until

LINES = 60_000
CPUS = sorted(os.sched_getaffinity(0))[:4]
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="an idle lcore needs a CPU of its own")
CORES = ("--cores", ",".join(map(str, CPUS)))


def test_json_lines_of_every_kind_keep_their_order(gale, tmp_path):
    chance, content, good, bad = random.Random(1), [], [], []
    for number in range(LINES):
        size = chance.choices([0, 20, 3000, 17_000], [10, 1000, 5, 1])[0]
        row = {"n": number, "note": chance.choice(["a", '"', "é"]) * size, "at": "2024-05-01T12:00:00.000000000Z"}
        fault = chance.choices([None, "blank", "cut", "n", "at"], [200, 1, 1, 1, 1])[0]
        if fault in ("n", "at"):
            row[fault] = "wrong"
        line = {"blank": " ", "cut": json.dumps(row)[:-1]}.get(fault, json.dumps(row))
        content.append(line + "\n")
        if fault is None:
            good.append(row)
        elif fault != "blank":
            bad.append((line, "not a JSON object" if fault == "cut" else f"{fault} should be"))
    path, rejected = tmp_path / "lines.jsonl", tmp_path / "rejected.jsonl"
    path.write_text("".join(content))
    bolts = {
        "parse": {"from": "lines", **parse({"n": "u32", "note": "text", "at": "time"})},
        "out": {"from": "parse", **printer()},
        "bad": {"from": {"component": "parse", "stream": "unparsed"}, **printer(file=rejected)},
    }
    assert gale.rows("run", gale.topology({"spouts": {"lines": lines(path)}, "bolts": bolts}), *CORES) == good
    errors = [json.loads(line) for line in rejected.read_text().splitlines()]
    assert [each["text"] for each in errors] == [line for line, _ in bad]
    assert all(each["error"].startswith(cause) for each, (_, cause) in zip(errors, bad))


def test_the_year_turns_at_the_right_line(gale, tmp_path):
    start = datetime.datetime(2023, 12, 31, 16)
    times = [start + datetime.timedelta(seconds=number) for number in range(LINES)]
    path = tmp_path / "syslog"
    path.write_text("".join(f"{time:%b %e %H:%M:%S} {number}\n" for number, time in enumerate(times)))
    reader = parse({"at": "time", "n": "u32"}, pattern=r"(?<at>.{15}) (?<n>\d+)", time="at", time_year=2023)
    rows = gale.rows("run", chain(gale, lines(path), reader, printer()), *CORES)
    assert rows == [{"at": f"{time:%FT%T}.000000000Z", "n": number} for number, time in enumerate(times)]


def test_the_last_lines_of_a_file_go_by_its_own_clock(gale, tmp_path):
    """Each file ends in the year after its first line's, which the next file must not inherit."""
    chance, start, paths, expected = random.Random(2), datetime.datetime(2023, 12, 31, 23, 59), [], []
    for number in range(40):
        times = [start + datetime.timedelta(seconds=second) for second in range(chance.choice([3, 70, 1024, 2500]))]
        paths.append(tmp_path / f"{number}.log")
        paths[-1].write_text("".join(f"{time:%b %e %H:%M:%S} {number}\n" for time in times))
        expected += [{"at": f"{time:%FT%T}.000000000Z", "n": number} for time in times]
    reader = parse({"at": "time", "n": "u32"}, pattern=r"(?<at>.{15}) (?<n>\d+)", time_year=2023)
    assert gale.rows("run", chain(gale, lines(paths), reader, printer()), *CORES) == expected


def test_a_stop_parses_every_line_that_was_read(gale, tmp_path):
    path, statistics = tmp_path / "numbers.jsonl", tmp_path / "statistics.json"
    path.write_text("".join(f'{{"n": {number}}}\n' for number in range(LINES)))
    marks = {"type": "filter", "where": "n == 0"}
    bolts = {
        "parse": {"from": "lines", **parse({"n": "u32"})},
        "marks": {"from": "parse", **marks},
        "out": {"from": "marks", **printer()},
    }
    run = gale.start("run", gale.topology({"spouts": {"lines": lines(path, loop=10**6)}, "bolts": bolts}), *CORES, "--stats", statistics)
    wait_until(lambda: run.output)
    run.stop()
    components = json.loads(statistics.read_text())["components"]
    assert components["marks"]["executed"] == components["lines"]["emitted"] > 0

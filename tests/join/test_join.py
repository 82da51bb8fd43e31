# SPDX-License-Identifier: BSD-3-Clause
"""join, dedupe and delta: small cases with known answers, and random ones against a model."""

import json
import subprocess
import textwrap

import pytest

from join_cases import LAYOUTS, SHAPES, START, Case, bag, log, stamp
from support import blocks, frame, wait_until, write_pcap


@pytest.mark.parametrize("shape", SHAPES)
def test_against_the_model(gale, tmp_path, shape):
    case = Case(shape, tmp_path, seed=SHAPES.index(shape), count=1500)
    assert len(case.expected) > 50
    for layout in LAYOUTS:
        assert bag(gale.rows("run", gale.topology(case.topology(**layout)))) == bag(case.expected), layout


@pytest.fixture
def run(gale, tmp_path):
    """run(bolts, NAME=(fields, rows), ...) reads each log, and prints the last bolt's rows."""

    def run_logs(bolts, status=0, arguments=(), **logs):
        spouts, parsers = {}, {}
        for name, (fields, rows) in logs.items():
            spouts[f"{name}_lines"], parsers[name] = log(tmp_path, name, fields, rows)
        out = {"type": "print", "from": list(bolts)[-1], "format": "json"}
        path = gale.topology({"spouts": spouts, "bolts": parsers | bolts | {"out": out}})
        result = gale("run", path, *arguments, status=status)
        return result.stderr if status else [json.loads(line) for line in result.stdout.splitlines()]

    return run_logs


def rows_at(*times, **fields):
    return [{"time": time, **fields} for time in times]


TIMED = {"time": "time"}
KEYED = TIMED | {"id": "u32"}
JOIN = {"type": "join", "from": ["a", "b"], "by": "id"}


def test_names_and_missing_values(run):
    left = (KEYED | {"note": "text", "matched": "u8"}, [rows_at(0, id=n, note="l", matched=7)[0] for n in (1, 2)])
    fields = KEYED | {"note": "text", "right_note": "text", "size": "u64", "ratio": "double", "host": "ip"}
    right = (fields, [{"time": 5, "id": 1, "note": "r", "right_note": "rr", "size": 3, "ratio": 0.5, "host": "::1"}])
    join = JOIN | {"kind": "left", "after": "1s", "defaults": {"right_note": "none", "host": "0.0.0.0"}}
    common = {"time": stamp(0), "note": "l", "matched": 7}
    assert run({"j": join}, a=left, b=right) == [
        common | {"id": 1, "right_time": stamp(5), "right_right_note": "r", "right_note": "rr", "size": 3}
        | {"ratio": 0.5, "host": "::1", "right_matched": True},
        common | {"id": 2, "right_time": "1970-01-01T00:00:00.000000000Z", "right_right_note": "", "right_note": "none"}
        | {"size": 0, "ratio": None, "host": "0.0.0.0", "right_matched": False},
    ]
    (row,) = run({"j": JOIN | {"after": "1s", "prefix": "b_"}}, a=left, b=right)
    assert list(row) == "time id note matched b_time b_note b_right_note b_size b_ratio b_host".split()


def test_an_interval_includes_both_ends(run):
    rows = run(
        {"j": JOIN | {"before": "10ms", "after": "20ms"}},
        a=(KEYED, rows_at(100, id=1)),
        b=(KEYED, rows_at(89, 90, 120, 121, id=1)),
    )
    assert [row["right_time"] for row in rows] == [stamp(90), stamp(120)]


def test_aggregates_are_joined_on_their_own_windows(run):
    count = {"type": "aggregate", "by": "id", "window": "1s"}
    bolts = {"x": count | {"from": "a"}, "y": count | {"from": "b"}, "j": JOIN | {"from": ["x", "y"], "kind": "left"}}
    assert run(bolts, a=(KEYED, rows_at(0, 1, 1000, id=1)), b=(KEYED, rows_at(999, 2000, id=1))) == [
        {"window": stamp(0), "id": 1, "count": 2, "right_count": 1, "matched": True},
        {"window": stamp(1000), "id": 1, "count": 1, "right_count": 0, "matched": False},
    ]


def test_days_in_a_time_zone_keep_their_start(run):
    count = {"type": "aggregate", "by": "id", "window": "1d", "time_zone": "Europe/Berlin"}
    bolts = {"x": count | {"from": "a"}, "y": count | {"from": "b"}, "j": JOIN | {"from": ["x", "y"]}}
    assert run(bolts, a=(KEYED, rows_at(0, id=1)), b=(KEYED, rows_at(1, 2, id=1))) == [
        {"window": "2023-11-13T23:00:00.000000000Z", "id": 1, "count": 1, "right_count": 2}
    ]


def test_late_rows(run):
    """Two left rows come 2 s behind the watermark. One still finds its match."""
    left = rows_at(0, 4000, 4000, id=0) + rows_at(1000, id=1) + rows_at(1000, id=2) + rows_at(9000, id=0)
    right = (KEYED, rows_at(1100, id=2) + rows_at(3500, id=1))
    rows = run({"j": JOIN | {"kind": "left", "after": "3s"}}, a=(KEYED, left), b=right)
    found = [(row["id"], row["matched"], row.get("late")) for row in rows if row["id"]]
    assert found == [(1, True, None), (2, False, True)]
    rows = run({"j": JOIN | {"kind": "left", "window": "2s"}}, a=(KEYED, left), b=right)
    assert bag((row["id"], row["window"], row["matched"], row["late"]) for row in rows if row["id"]) == bag(
        [(1, stamp(0), False, True), (2, stamp(0), False, True)]
    )


def test_a_step_back_ends_all_intervals(run):
    """Rows of the two passes over the same time do not meet, and a cut interval is partial."""
    times = [*range(0, 200_000, 500), *range(0, 10_000, 500)]
    both = [{"time": time, "id": n} for n, time in enumerate(times)]
    for row, number in ((both[10], -1), (both[410], -1), (both[399], -2)):
        row["id"] = number
    fields = TIMED | {"id": "i32"}
    sides = {
        "a": {"type": "filter", "from": "log", "where": "id != 411"},
        "b": {"type": "filter", "from": "log", "where": "id != -2"},
    }
    rows = run(sides | {"j": JOIN | {"kind": "left", "after": "5s"}}, log=(fields, both))
    assert sum(row["id"] == -1 for row in rows) == 2
    assert [(row["id"], row.get("partial")) for row in rows if not row["matched"]] == [(-2, True)]
    rows = run({"d": {"type": "dedupe", "from": "log", "by": "id", "within": "1h"}}, log=(fields, both))
    assert len(rows) == len(both)
    rows = run({"d": {"type": "dedupe", "from": "log", "by": "id"}}, log=(fields, both))
    assert len(rows) == len(both) - 1


def test_a_wild_stamp_suppresses_and_holds_up_nothing(run):
    rows = (KEYED, rows_at(0, 100, 200, 10**9, 300, 400, id=1))
    passed = run({"d": {"type": "dedupe", "from": "a", "by": "id", "within": "1s"}}, a=rows)
    assert [row["time"] for row in passed] == [stamp(0), stamp(10**9), stamp(300)]
    gaps = run({"d": {"type": "delta", "from": "a", "by": "id", "within": "1s"}}, a=rows)
    assert [(row["gap"], row["is_first"]) for row in gaps] == [(0, True), *[(10**8, False)] * 4, (0, True)]


def test_one_key_with_many_pairs(run):
    count = {"type": "aggregate", "from": "j"}
    rows = (KEYED, rows_at(*range(999, -1, -1), id=1))
    for bounds in ({"window": "1s"}, {"within": "1s"}):
        assert run({"j": JOIN | bounds, "n": count}, a=rows, b=rows) == [{"count": 10**6}]


def test_an_alert_gets_the_pairs_in_the_order_of_their_left_rows(run):
    left = (KEYED | {"up": "bool"}, [{"time": 0, "id": 1, "up": True}, {"time": 10, "id": 2, "up": False}])
    right = (KEYED, rows_at(20, id=2) + rows_at(30, id=1))
    rows = run({"j": JOIN | {"after": "1s"}, "up": {"type": "alert", "from": "j", "when": "up"}}, a=left, b=right)
    assert [(row["state"], row["at"]) for row in rows] == [("raised", stamp(0)), ("cleared", stamp(10))]


def test_rows_without_event_time(gale):
    def through(bolt, source="lines"):
        bolts = {"it": {"from": "lines", **bolt}, "out": {"type": "print", "from": source, "format": "json"}}
        path = gale.topology({"spouts": {"lines": {"type": "lines", "input": "-"}}, "bolts": bolts})
        return gale.rows("run", path, input="b\na\nb\n\nc\n\n")

    dedupe = {"type": "dedupe", "by": "text"}
    assert [row["text"] for row in through(dedupe, "it")] == ["b", "a", "", "c"]
    assert [row["text"] for row in through(dedupe, [{"component": "it", "stream": "duplicates"}])] == ["b", ""]
    assert [row["previous_text"] for row in through({"type": "delta"}, "it")] == ["b", "b", "a", "b", "", "c"]


def test_dedupe_by_the_clock_passes_a_row_at_once_and_again_later(gale):
    bolts = {
        "once": {"type": "dedupe", "from": "lines", "by": "text", "within": "200ms"},
        "out": {"type": "print", "from": "once", "format": "json"},
    }
    path = gale.topology({"spouts": {"lines": {"type": "lines", "input": "-"}}, "bolts": bolts})
    process = gale.start("run", path, stdin=subprocess.PIPE)
    process.feed("a\na\nb\n")
    assert [row["text"] for row in wait_until(lambda: len(process.rows) >= 2 and process.rows)] == ["a", "b"]
    wait_until(lambda: process.feed("a\n") or len(process.rows) > 2)
    assert process.finish().rows[2] == {"text": "a"}


def test_time_bounds_the_state_and_else_the_budget_does(run):
    rows = (KEYED, [{"time": n, "id": n} for n in range(150_000)])
    sides = {side: {"type": "filter", "from": "log", "where": "true"} for side in "ab"}
    count = {"n": {"type": "aggregate", "from": "it"}}
    small = {"arguments": ["--memory", "8M"], "log": rows}
    for bolt in (JOIN, {"type": "dedupe", "from": "a", "by": "id"}, {"type": "delta", "from": "a", "by": "id"}):
        assert run(sides | {"it": bolt | {"within": "100ms"}} | count, **small) == [{"count": 150_000}]
        assert "outgrown the memory budget" in run(sides | {"it": bolt | {"within": "1h"}} | count, status=1, **small)


def test_a_file_that_is_ahead_waits(run):
    logs = {name: (KEYED, rows_at(*range(at, at + 150_000), id=1)) for name, at in (("a", 0), ("b", 149_000))}
    bolts = {"j": JOIN | {"within": "0s"}, "n": {"type": "aggregate", "from": "j"}}
    assert run(bolts, arguments=["--memory", "8M"], **logs) == [{"count": 1000}]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"from": "a", "within": "1s"}, "expected two inputs"),
        ({}, 'expected "window", or an interval'),
        ({"window": "1s", "after": "1s"}, "but not both"),
        ({"within": "1s", "right_by": "di"}, 'b has no field "di"'),
        ({"within": "1s", "right_by": ["id", "name"]}, "equally long"),
        ({"within": "1s", "right_by": "name"}, 'the key "id" of a is u32, but "name" of b is text'),
        ({"within": "1s", "from": ["a", "b_lines"]}, "its right input has no event time"),
        ({"within": "1s", "defaults": {"name": "x"}}, "only a join with kind: left"),
        ({"within": "1s", "kind": "left", "defaults": {"nane": "x"}}, 'did you mean "name"'),
        ({"within": "1s", "kind": "left", "defaults": {"right_time": "x"}}, 'not "x"'),
        ({"within": "1s", "from": ["a", {"component": "b", "fields": ["name"]}]}, "would spread one key"),
        ({"type": "dedupe", "from": "a_lines", "by": "text", "within": "1s"}, "no event time"),
        ({"type": "delta", "from": "a_lines", "by": "text", "order": "time"}, "no event time"),
    ],
)
def test_refusals(run, options, message):
    assert message in run({"j": JOIN | options}, status=2, a=(KEYED, []), b=(KEYED | {"name": "text"}, []))


def test_the_example_in_the_manual(gale, root, tmp_path):
    (tmp_path / "q").write_text("".join(f'{{"time": {START + n}, "id": {n}, "path": "/{n}"}}\n' for n in (1, 2)))
    (tmp_path / "r").write_text(f'{{"time": {START + 31}, "request": 1, "status": 200}}\n')
    path = gale.topology(blocks(root / "docs/reference/joins.md", "yaml")[0])
    assert gale.rows("run", path, "--set", f"requests={tmp_path}/q", "--set", f"replies={tmp_path}/r") == [
        {"time": stamp(1), "path": "/1", "status": 200, "took": 30_000_000, "matched": True},
        {"time": stamp(2), "path": "/2", "status": 504, "took": 0, "matched": False},
    ]


def test_the_jitter_in_the_manual(gale, root, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [((START + ms) * 10**6, frame()) for ms in (0, 20, 63, 40, 80)])
    bolts = textwrap.indent(blocks(root / "docs/reference/joins.md", "yaml")[-1] + "out: {type: print, from: jitter}", "  ")
    rows = gale.rows("run", gale.topology(f"spouts: {{wire: {{type: packets, input: {capture}}}}}\nbolts:\n{bolts}"))
    assert {row["time"]: row["jitter"] / 10**6 for row in rows} == {stamp(40): 0, stamp(63): 3, stamp(80): 6}

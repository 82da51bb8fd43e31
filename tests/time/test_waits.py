# SPDX-License-Identifier: BSD-3-Clause
"""Stops, rebalances and silence while rows wait in a merge, a window or a hold."""

import json
import os
import time

import pytest

from time_cases import EPOCH, MS, format_time

FIELDS = {"time": "time", "id": "u64", "key": "u64", "value": "u64"}
PARSE = {"type": "parse", "fields": FIELDS, "time": "time", "lateness": "0s"}


@pytest.fixture
def start(gale, build, tmp_path):
    """Runs bolts after the components a and b, which parse pipes. Returns the run and a function
    that writes a row to a pipe for each of some milliseconds, which are also its id."""
    pipes = {}

    def send(name, times):
        rows = ({"time": format_time(EPOCH + ms * MS), "id": ms, "key": 1, "value": 1} for ms in times)
        pipes[name].writelines(json.dumps(row) + "\n" for row in rows)
        pipes[name].flush()

    def start_run(names, bolts, *options, **settings):
        spouts = {f"{name}_lines": {"type": "lines", "input": tmp_path / name} for name in names}
        for name in names:
            os.mkfifo(tmp_path / name)
            pipes[name] = open(os.open(tmp_path / name, os.O_RDWR), "w")
            bolts = bolts | {name: PARSE | {"from": f"{name}_lines"}}
        plugins = [build / "tests/time/stand-ins.so"]
        topology = gale.topology({"plugins": plugins, "spouts": spouts, "bolts": bolts} | settings)
        return gale.start("run", topology, *options), send

    yield start_run
    for pipe in pipes.values():
        pipe.close()


@pytest.fixture
def wait_for_rows(gale, wait_until):
    def parsed(name):
        stats = gale("stats", "test", status=None).stdout
        return stats and json.loads(stats)["components"][name]["emitted"]

    return lambda name, count: wait_until(lambda: parsed(name) == count, f"{count} rows from {name}")


def test_a_stop_during_a_merge_prints_all_rows_in_order(start, wait_for_rows):
    run, send = start("ab", {"out": {"type": "print", "from": ["a", "b"]}})
    send("a", range(0, 4000, 2))
    send("b", range(1, 2000, 2))
    wait_for_rows("a", 2000)
    wait_for_rows("b", 1000)
    assert [row["id"] for row in run.stop().rows] == sorted([*range(0, 4000, 2), *range(1, 2000, 2)])


@pytest.mark.slow
def test_a_merge_outlasts_a_silent_input_and_a_refused_rebalance(gale, start, wait_for_rows):
    records = {"type": "aggregate", "from": ["a", "b"], "by": ["key"], "rows": 2}
    records["compute"] = {"ids": "sum(id)"}
    run, send = start("ab", {"pairs": records, "out": {"type": "print", "from": "pairs"}}, "--memory", "2M")
    send("a", range(0, 200, 2))
    wait_for_rows("a", 100)
    assert "rows were always waiting" in gale("rebalance", "test", "pairs=2", status=1).stderr
    time.sleep(1)  # longer, in all, than a stuck merge waits
    send("b", range(1, 200, 2))
    wait_for_rows("b", 100)
    assert [row["ids"] for row in run.stop().rows] == [4 * n + 1 for n in range(100)]


def test_a_stop_marks_the_records_that_it_cuts(start, wait_for_rows):
    records = {"type": "aggregate", "from": "a", "by": ["key"], "idle": "1s"}
    run, send = start("a", {"records": records, "out": {"type": "print", "from": "records"}})
    send("a", [0, 100, 5000, 5100])
    wait_for_rows("a", 4)
    assert [(row["reason"], row.get("partial")) for row in run.stop().rows] == [("idle", None), ("end", True)]


def test_the_sliding_windows_that_a_stop_cuts_clear_no_alert(start, wait_for_rows):
    bolts = {
        "counts": {"type": "aggregate", "from": "a", "window": "5s", "slide": "1s"},
        "busy": {"type": "alert", "from": "counts", "when": "count > 45"},
        "out": {"type": "print", "from": "busy"},
    }
    run, send = start("a", bolts)
    send("a", range(0, 10500, 100))
    wait_for_rows("a", 105)
    assert [row["state"] for row in run.stop().rows] == ["raised"]


def test_a_row_that_a_bolt_never_releases_does_not_stop_the_windows(start, wait_until):
    bolts = {
        "relay": {"type": "relay", "from": "a", "forget": 1},
        "counts": {"type": "aggregate", "from": "relay", "window": "1s"},
        "out": {"type": "print", "from": "counts"},
    }
    run, send = start("a", bolts, timeout="200ms")
    send("a", [0, 1, 2])
    later = iter(range(1000, 10**7, 100))
    wait_until(lambda: send("a", [next(later)]) or run.rows, "a window")
    assert run.stop().rows[0]["count"] == 2

def test_the_time_that_an_excursion_jumped_over_is_not_repeated(start, wait_for_rows):
    run, send = start("a", {"counts": {"type": "aggregate", "from": "a", "window": "1s"}, "out": {"type": "print", "from": "counts"}})
    times = [*range(0, 10000, 100), 3600000, 3601000, *range(10000, 30000, 100)]
    send("a", times)
    wait_for_rows("a", len(times))
    rows = {row["window"]: row for row in run.stop().rows}
    later = [rows[format_time(EPOCH + second * 1000 * MS)] for second in range(12, 29)]
    assert [(row["count"], row.get("partial")) for row in later] == [(10, None)] * 17


def test_a_stamp_in_whole_seconds_covers_its_second(start, wait_for_rows):
    counts = {"type": "aggregate", "from": "a", "window": "10s", "compute": {"rate": "rate"}}
    run, send = start("a", {"counts": counts, "out": {"type": "print", "from": "counts"}})
    send("a", [0, 5000, 10000, 10000, 10000])
    wait_for_rows("a", 5)
    last = run.stop().rows[-1]
    assert (last["rate"], last["partial"]) == (pytest.approx(3), True)


def test_a_total_of_anchored_and_unanchored_rows_comes_once(gale, build, tmp_path):
    (tmp_path / "in").write_text("".join(f'{{"id": {n}, "key": 0, "value": 1}}\n' for n in range(10)))
    total = {"type": "aggregate", "compute": {"value": "sum(value)"}}
    bolts = {
        "rows": {"type": "parse", "from": "in", "fields": {"id": "u64", "key": "u64", "value": "u64"}},
        "loose": {"type": "relay", "from": "rows", "answer": "unanchored"},
        "anchored": total | {"from": "rows"},
        "unanchored": total | {"from": "loose"},
        "both": total | {"from": ["anchored", "unanchored"]},
        "out": {"type": "print", "from": "both"},
    }
    spouts = {"in": {"type": "queue", "input": tmp_path / "in"}}
    topology = gale.topology({"plugins": [build / "tests/time/stand-ins.so"], "spouts": spouts, "bolts": bolts})
    assert gale.start("run", topology).finish().rows == [{"value": 20}]

# SPDX-License-Identifier: BSD-3-Clause
"""Windows on event time behind the sources, and behind a child."""

import json
import sys

import pytest

from outside import await_statistic, printer
from support import wait_until

START = 1_700_000_040  # a whole minute

CHILD = """
import json, os, random, sys, threading
lock = threading.Lock()
def read():
    return json.loads("".join(iter(lambda: sys.stdin.readline() or os._exit(0), "end\\n")))
def send(message):
    with lock:
        print(json.dumps(message), "end", sep="\\n", flush=True)
def answer(row):
    anchors = {} if sys.argv[1] == "unanchored" else {"anchors": [row["id"]]}
    send({"command": "emit", "tuple": ["x"], "need_task_ids": False} | anchors)
    send({"command": "ack", "id": row["id"]})
read(); send({"pid": os.getpid()})
failed = []
while True:
    row = read()
    if row["stream"] == "__heartbeat":
        send({"command": "sync"})
    elif sys.argv[1] == "late":
        threading.Timer(random.uniform(0, 0.3), answer, [row]).start()
    elif sys.argv[1] == "third_try" and failed.count(row["tuple"]) < 2:
        failed.append(row["tuple"])
        send({"command": "fail", "id": row["id"]})
    else:
        answer(row)
"""


def lines(first, end, step=1):
    return [json.dumps({"t": START + i * step}) for i in range(first, end)]


def append(path, first, end, step=1):
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in lines(first, end, step))


def per_minute(gale, spout, child=None, **settings):
    field = "message" if spout["type"] == "redis" else "text"
    bolts = {"timed": {"type": "parse", "from": "source", "field": field, "fields": {"t": "time"}, "time": "t"}}
    if child:
        bolts["child"] = child | {"from": "timed"}
    bolts["count"] = {"type": "aggregate", "from": list(bolts)[-1], "window": "1m"}
    return gale.topology({"spouts": {"source": spout}, "bolts": bolts | {"out": printer("count")}} | settings)


def counts(rows):
    return [(row["count"], row.get("partial", False)) for row in rows]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "a.log"


@pytest.fixture
def child(tmp_path):
    script = tmp_path / "child.py"
    script.write_text(CHILD)
    return lambda role: {"type": "shell_bolt", "command": sys.executable, "script": script, "args": [role], "output": ["word"]}


def test_a_restart_of_tail_marks_the_window_that_it_cuts_and_no_other(gale, log):
    path = per_minute(gale, {"type": "tail", "files": [log]})
    found = []
    for first, end in [(10, 90), (90, 200)]:
        append(log, first, end)
        process = gale.start("run", path)
        await_statistic(gale, "emitted", end - first)
        found += counts(process.stop().rows)
    assert found == [(50, False), (30, True), (30, True), (60, False), (20, True)]


def test_a_restart_between_lines_that_are_out_of_order_marks_both_their_windows(gale, log):
    path = per_minute(gale, {"type": "tail", "files": [log]})
    found = []
    for stretches in [[(10, 61)], [(59, 60), (61, 130)]]:
        for first, end in stretches:
            append(log, first, end)
        process = gale.start("run", path)
        await_statistic(gale, "emitted", sum(end - first for first, end in stretches))
        found += counts(process.stop().rows)
    assert found == [(50, False), (1, True), (1, True), (59, True), (10, True)]


def test_the_ends_of_a_file_cut_no_window(gale, log):
    append(log, 10, 90)
    path = per_minute(gale, {"type": "tail", "files": [log], "follow": False})
    assert counts(gale.rows("run", path)) == [(50, False), (30, False)]
    append(log, 90, 130)
    assert counts(gale.rows("run", path)) == [(30, True), (10, False)]


def test_a_start_at_the_end_cuts_the_first_window(gale, log):
    append(log, 0, 30)
    process = gale.start("run", per_minute(gale, {"type": "tail", "files": [log], "start": "end"}))
    await_statistic(gale, "open_files", 1)
    append(log, 30, 130)
    wait_until(lambda: len(process.rows) == 2)
    assert counts(process.rows) == [(30, True), (60, False)]


def test_windows_by_the_clock_are_refused_on_files_that_end(gale, log):
    bolts = {"count": {"type": "aggregate", "from": "source", "window": "1m"}}
    path = gale.topology({"spouts": {"source": {"type": "tail", "files": [log], "follow": False}}, "bolts": bolts})
    assert "clock" in gale("check", path, status=2).stderr


@pytest.mark.parametrize("source, role", [("lines", "late"), ("lines", "unanchored"), ("tail", "late")])
def test_event_time_follows_rows_through_a_child(gale, log, child, source, role):
    append(log, 0, 600, 0.5)
    spout = {"type": "lines", "input": log} if source == "lines" else {"type": "tail", "files": [log], "follow": False}
    rows = gale.rows("run", per_minute(gale, spout, child(role)))
    assert counts(rows) == [(120, False)] * 5


def test_last_attempts_that_a_window_holds_do_not_wait_for_each_other(gale, log, child):
    append(log, 0, 5)
    spout = {"type": "tail", "files": [log], "follow": False, "retries": 2}
    bolts = {"child": child("third_try") | {"from": "source"}, "count": {"type": "aggregate", "from": "child"}}
    bolts["out"] = printer("count")
    assert counts(gale.rows("run", gale.topology({"spouts": {"source": spout}, "bolts": bolts}))) == [(5, False)]


def test_max_pending_does_not_count_the_messages_that_a_window_holds(gale, redis):
    redis("RPUSH", "jobs", *lines(0, 4000, 0.05))
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs"]}
    process = gale.start("run", per_minute(gale, spout, max_pending=2))
    wait_until(lambda: len(process.rows) == 3)
    assert [row["count"] for row in process.stop().rows[:3]] == [1200] * 3


@pytest.mark.slow
def test_a_window_that_holds_the_whole_budget_is_reported(gale, redis):
    redis("RPUSH", "jobs", *[json.dumps({"t": START, "padding": "x" * 10_000})] * 2000)
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs"]}
    process = gale.start("run", per_minute(gale, spout, memory="16M"))
    wait_until(lambda: "raise --memory" in process.errors)
    process.stop()

# SPDX-License-Identifier: BSD-3-Clause
"""A field's meaning comes from its declared role, so a user's column may have any name."""

import pytest

from test_transform import chain, lines

NAMES = ["overflow", "late", "behind", "window", "raised", "mark", "_time", "_behind", "_late"]
START, NEXT = "1970-01-01T00:00:00.000000000Z", "1970-01-01T00:01:40.000000000Z"


def test_a_column_called_overflow_is_data(gale):
    rows = [{"tank": tank, "overflow": tank != "c"} for tank in "abc"]
    fields = {"tank": "text", "overflow": "bool"}
    assert gale.rows("run", chain(gale, fields), input=lines(rows)) == rows
    counted = gale.rows("run", chain(gale, fields, {"type": "aggregate", "by": ["tank"]}), input=lines(rows))
    assert sorted((row["tank"], row["count"]) for row in counted) == [("a", 1), ("b", 1), ("c", 1)]


@pytest.mark.parametrize("cores", ["0", "0,0,0"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind, values", [("bool", [False, True]), ("u64", [7, 10**12])])
def test_a_key_of_any_name_gives_the_same_windows(gale, cores, name, kind, values):
    rows = [{"t": second, name: value} for second in (1, 2, 101) for value in values]
    count = {"type": "aggregate", "by": [name], "window": "100s"}
    path = chain(gale, {"t": "time", name: kind}, count, {"type": "top", "by": ["count"]}, time="t")
    window = "_window" if name == "window" else "window"
    assert gale.rows("run", path, "--cores", cores, input=lines(rows)) == [
        {window: start, name: value, "count": n} for start, n in [(START, 2), (NEXT, 1)] for value in values
    ]


def test_top_ranks_across_a_column_called_window(gale):
    rows = [{"window": second, "late": second == 3, "n": second} for second in (1, 2, 3)]
    path = chain(gale, {"window": "time", "late": "bool", "n": "u8"}, {"type": "top", "by": ["n"], "n": 1})
    assert [row["n"] for row in gale.rows("run", path, input=lines(rows))] == [3]


@pytest.mark.parametrize("keep", [{}, {"keep": ["count"]}, {"keep": ["late", "count"]}])
def test_a_mark_gives_way_to_a_column_and_survives(gale, keep):
    rows = [{"t": second} for second in [*range(5000), 10]]
    steps = {"type": "aggregate", "window": "100s"}, {"type": "project", "compute": {"late": "count > 1"}, **keep}
    got = gale.rows("run", chain(gale, {"t": "time"}, *steps, time="t"), "--cores", "0", input=lines(rows))
    assert [(row["count"], row["late"]) for row in got if row.get("_late")] == [(1, False)]
    assert [(row["count"], row["late"]) for row in got if "_late" not in row] == [(100, True)] * 50


def test_an_alert_keeps_a_key_called_raised(gale):
    path = chain(gale, {"raised": "text"}, {"type": "alert", "by": ["raised"], "when": "true"})
    got = gale.rows("run", path, input=lines([{"raised": "alice"}, {"raised": "bob"}]))
    assert [(row["raised"], row["_raised"]) for row in got] == [("alice", True), ("bob", True)]


def test_an_alert_refuses_a_key_that_its_own_field_would_hide(gale):
    path = chain(gale, {"state": "text"}, {"type": "alert", "by": ["state"], "when": "true"})
    assert 'own field "state" would hide this key' in gale("check", path, status=2).stderr


def test_time_follows_a_row_that_project_has_stripped(gale):
    steps = {"type": "project", "keep": ["n"]}, {"type": "aggregate", "window": "100s", "compute": {"n": "sum(n)"}}
    rows = [{"t": t, "n": t} for t in (1, 2, 101)]
    path = chain(gale, {"t": "time", "n": "u8"}, *steps, time="t")
    assert gale.rows("run", path, input=lines(rows)) == [{"window": START, "n": 3}, {"window": NEXT, "n": 101}]


@pytest.mark.parametrize("cores", ["0", "0,0,0"])
def test_a_total_of_nothing_is_zero(gale, cores):
    total = {"type": "aggregate", "compute": {"rows": "count", "all": "sum(n)", "mean": "mean(n)"}}
    path = chain(gale, {"n": "u8"}, total)
    assert gale.rows("run", path, "--cores", cores, input="") == [{"rows": 0, "all": 0, "mean": None}]


def test_windows_by_the_clock_on_a_file_must_be_asked_for(gale, tmp_path):
    (tmp_path / "log").write_text(lines([{"n": 1}] * 3))
    for options, status in [({}, 2), ({"clock": True}, 0)]:
        path = chain(gale, {"n": "u8"}, {"type": "aggregate", "window": "1h", **options})
        with open(tmp_path / "log") as log:
            result = gale("run", path, stdin=log, status=status)
        assert "set clock: true" in result.stderr if status else '"count":3' in result.stdout


def test_a_multilang_bolt_gets_the_fields_that_it_always_did_and_passes_their_roles_on(gale, tmp_path):
    (tmp_path / "echo.py").write_text("""
import json, os, sys
def read():
    return json.loads("".join(iter(lambda: sys.stdin.readline() or os._exit(0), "end\\n")))
def send(**message):
    print(json.dumps(message), "end", sep="\\n", flush=True)
read(); send(pid=os.getpid())
while row := read():
    if row["stream"] == "__heartbeat":
        send(command="sync")
        continue
    send(command="emit", anchors=[row["id"]], tuple=row["tuple"], need_task_ids=False)
    send(command="ack", id=row["id"])
""")
    output = ["window:time", "count:u64", "late:bool"]
    echo = {"type": "shell_bolt", "command": "python3", "script": "echo.py", "output": output}
    steps = {"type": "aggregate", "window": "100s"}, echo, {"type": "top", "by": ["count"], "n": 1}
    got = gale.rows("run", chain(gale, {"t": "time"}, *steps, time="t"), input=lines({"t": t} for t in (1, 2, 101)))
    assert got == [{"window": START, "count": 2}, {"window": NEXT, "count": 1}]

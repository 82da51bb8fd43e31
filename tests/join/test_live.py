# SPDX-License-Identifier: BSD-3-Clause
"""join, dedupe and delta on input that goes on: stops, replays, full memory, rebalances and kills."""

import itertools
import json
import random
import signal
import sys
import time

import pytest

from join_cases import START, Case, bag
from support import PATIENCE, frame, json_lines, wait_until, write_pcap

# Passes on the field n, but fails each row the first time that it sees it.
FAILS_ONCE = """
import json, os, sys
def read():
    return json.loads("".join(iter(lambda: sys.stdin.readline() or os._exit(0), "end\\n")))
def send(**message):
    print(json.dumps(message), "end", sep="\\n", flush=True)
read(); send(pid=os.getpid())
seen = []
while row := read():
    if row["stream"] == "__heartbeat":
        send(command="sync")
    elif row["tuple"] in seen:
        send(command="emit", tuple=[str(row["tuple"][0])], anchors=[row["id"]], need_task_ids=False)
        send(command="ack", id=row["id"])
    else:
        seen.append(row["tuple"])
        send(command="fail", id=row["id"])
"""

SIDES = {side: {"type": "filter", "from": "events", "where": f'side == "{side}"'} for side in "ab"}
JOIN = {"type": "join", "from": ["a", "b"], "by": "n"}


@pytest.fixture(autouse=True)
def state_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "positions"))


def await_rows(gale, count):
    """Wait until the bolt `it` has taken so many rows, and return its statistics."""

    def statistics():
        result = gale("stats", "test", status=None)
        now = json.loads(result.stdout)["components"]["it"] if result.returncode == 0 else {"executed": 0}
        return now["executed"] == count and now

    return wait_until(statistics, f"{count} rows")


@pytest.fixture
def follow(gale, tmp_path):
    """follow(bolts, rows) tails a log of (milliseconds, side, n), and prints the last bolt's rows."""

    def start(bolts, rows, **settings):
        path = tmp_path / "events.jsonl"
        path.write_text("".join(f'{{"time": {START + ms}, "side": "{side}", "n": {n}}}\n' for ms, side, n in rows))
        fields = {"time": "time", "side": "text", "n": "u32"}
        events = {"type": "parse", "from": "log", "fields": fields, "time": "time"}
        out = {"type": "print", "from": list(bolts)[-1], "format": "json"}
        spouts = {"log": {"type": "tail", "files": str(path)}}
        topology = {"spouts": spouts, "bolts": {"events": events} | bolts | {"out": out}}
        return gale.start("run", gale.topology(topology | settings))

    return start


def test_a_pair_comes_early_and_a_stop_makes_a_missing_match_partial(follow):
    rows = [(0, "a", 1), (1, "a", 2), (2, "b", 1), (5000, "c", 0), (5000, "c", 0)]
    process = follow(SIDES | {"it": JOIN | {"kind": "left", "after": "1h"}}, rows)
    assert [(row["n"], row["matched"]) for row in wait_until(lambda: process.rows)] == [(1, True)]
    found = [(row["n"], row["matched"], row.get("partial")) for row in process.stop().rows]
    assert found == [(1, True, None), (2, False, True)]


@pytest.mark.parametrize("order", ["arrival", "time"])
def test_dedupe_lets_the_replay_of_a_failed_row_pass(follow, tmp_path, order):
    script = tmp_path / "child.py"
    script.write_text(FAILS_ONCE)
    bolts = {
        "it": {"type": "dedupe", "from": "events", "by": "n", "order": order},
        "only": {"type": "project", "from": "it", "keep": "n"},
        "child": {"type": "shell_bolt", "from": "only", "command": sys.executable, "script": script, "output": ["n"]},
    }
    process = follow(bolts, [(ms, "a", ms % 3) for ms in range(9)] + [(5000, "a", 0)] * 2)
    # A late row takes its turn only when time moves on again.
    with (tmp_path / "events.jsonl").open("a") as file:
        lines = (json.dumps({"time": START + second * 1000, "side": "a", "n": 0}) for second in itertools.count(6))
        wait_until(lambda: print(next(lines), file=file, flush=True) or len(process.rows) == 3)
    assert sorted(row["n"] for row in process.stop().rows) == ["0", "1", "2"]


@pytest.mark.parametrize("type", ["join", "dedupe", "delta"])
def test_live_rows_that_do_not_fit_are_marked(gale, follow, type):
    bolt = JOIN | {"kind": "left", "after": "1h"} if type == "join" else {"type": type, "from": "a", "by": "n"}
    count = 120_000
    total = {"type": "aggregate", "from": "it", "by": "side"}
    process = follow(SIDES | {"it": bolt, "total": total}, [(n, "a", n) for n in range(count)], memory="12M", ackers=0)
    overflowed = await_rows(gale, count)["counters"]["overflow"]
    totals = {row.get("overflow", False): row["count"] for row in process.stop().rows}
    assert totals == {True: overflowed, False: count - overflowed} and overflowed < count
    assert "memory budget" in process.errors


def test_a_missing_match_is_lossy_if_right_rows_did_not_fit(gale, follow):
    rows = [(0, "a", 10**6), *((1000 + n // 100, "b", n) for n in range(60_000))]
    process = follow(SIDES | {"it": JOIN | {"kind": "left", "within": "1h"}}, rows, memory="12M", ackers=0)
    assert await_rows(gale, len(rows))["counters"]["overflow"]
    assert [(row["matched"], row["lossy"]) for row in process.stop().rows] == [(False, True)]


STATEFUL = ["join left interval", "join left interval once deferred", "join inner window"]
STATEFUL += ["dedupe time within", "dedupe arrival forever", "delta time forever", "delta arrival within"]


@pytest.mark.parametrize("shape", STATEFUL)
def test_rebalances_change_no_row(gale, tmp_path, shape):
    """The logs are tailed, so the rows that move are tracked."""
    case = Case(shape, tmp_path, seed=1, count=1200)
    logs = {}
    for spout in case.spouts.values():
        path = tmp_path / spout.pop("input")
        logs[path] = path.read_text().splitlines(keepends=True)
        path.write_text("")
        spout |= {"type": "tail", "files": str(path)}
    out = None
    if "arrival" in shape:  # print would need the order that more tasks change
        case.after["sorted"], out = {"type": "top", "from": "it", "by": "n", "n": 0}, {"from": "sorted"}
    process = gale.start("run", gale.topology(case.topology(cores="0,0", tasks=2, out=out)))
    for part, tasks in enumerate((3, 1, None)):
        for path, lines in logs.items():
            with path.open("a") as file:
                file.writelines(lines[400 * part : 400 * (part + 1)])
        await_rows(gale, 400 * (part + 1) * len(logs))
        if tasks:
            gale("rebalance", "test", f"it={tasks}")
    rows = [{name: row[name] for name in row if name != "partial"} for row in process.stop().rows]
    assert bag(rows) == bag(case.expected)


@pytest.mark.parametrize(
    "shape, count",
    [(shape, 3000) for shape in STATEFUL[1::2]]
    + [pytest.param(shape, 20_000, marks=pytest.mark.slow) for shape in STATEFUL],
)
def test_kills_change_no_row(gale, tmp_path, shape, count):
    case, pick = Case(shape, tmp_path, seed=2, count=count), random.Random(shape)
    output, state = tmp_path / "out.jsonl", tmp_path / "state"

    def arguments(tasks):
        topology = gale.topology(case.topology(tasks=tasks, out={"file": str(output)}, batch=1, cores="0,0"))
        return "run", topology, "--state", state, "--checkpoint", "1ms"

    def checkpoints():
        return {path.name for path in state.glob("checkpoint-*[0-9]")}

    for _ in range(4):
        before = checkpoints()
        process = gale.start(*arguments(pick.randrange(1, 4)))
        deadline = time.monotonic() + PATIENCE
        while len(checkpoints() - before) < 2 and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.001)  # wait_until polls too seldom for so short a run
        process.stop(None, pick.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
    gale(*arguments(2))
    assert bag(json_lines(output.read_text())) == bag(case.expected)


def paced_join(gale, tmp_path, times, rate):
    """A left join of two captures with packets at these milliseconds, of which those at one time match."""
    spouts = {}
    for side, stamps in zip("ab", times):
        packets = [(1_700_000_000 * 10**9 + ms * 10**6, frame(sport=ms % 7)) for ms in stamps]
        spouts[side] = {"type": "packets", "input": write_pcap(tmp_path / side, packets)}
        spouts[side] |= {"rate": rate} if rate else {}
    out = {"type": "print", "from": "it", "file": tmp_path / "out", "fields": ["time", "matched"]}
    bolts = {"it": JOIN | {"by": "sport", "kind": "left", "within": "1ms"}, "out": out}
    return gale.topology({"spouts": spouts, "bolts": bolts})


def test_a_join_is_rebalanced_while_one_file_waits_for_the_other(gale, tmp_path):
    process = gale.start("run", paced_join(gale, tmp_path, [range(0, 12000, 3), range(0, 120000, 30)], rate=4000))
    wait_until(lambda: gale("stats", "test", status=None).stdout, "the run")
    gale("rebalance", "test", "it=3")
    process.finish()
    assert sorted(row["matched"] for row in json_lines((tmp_path / "out").read_text())) == [False] * 3600 + [True] * 400


def test_a_stop_keeps_the_gap_before_the_other_inputs_start(gale, tmp_path):
    """Both step back, and the left one is stopped before the time at which the right one resumes."""
    start = [*range(500_000, 520_000, 100)]
    times = [start + [*range(0, 400_000, 100)], start + [*range(450_000, 460_000, 100)]]
    process = gale.start("run", paced_join(gale, tmp_path, times, rate=1000), "--state", tmp_path / "state")
    wait_until(lambda: process.errors.count("stepped back") == 2, "both steps")
    process.stop()
    gale("run", paced_join(gale, tmp_path, times, rate=None), "--state", tmp_path / "state")
    rows = json_lines((tmp_path / "out").read_text())
    assert [row.get("partial") for row in rows if not row["matched"] and "late" not in row] == [True] * 3990


def test_a_silent_log_does_not_hold_up_a_join_if_it_may_be_idle(gale, tmp_path):
    spouts, bolts = {}, {}
    for side in "ab":
        (tmp_path / side).write_text("")
        spouts[f"{side}_log"] = {"type": "tail", "files": str(tmp_path / side)}
        bolts[side] = {"type": "parse", "from": f"{side}_log", "fields": {"time": "time", "n": "u32"}, "time": "time"}
        bolts[side] |= {"idle": "100ms", "lateness": "100ms"}
    bolts |= {"it": JOIN | {"kind": "left", "within": "100ms"}, "out": {"type": "print", "from": "it"}}
    now = time.time() + 0.5
    (tmp_path / "a").write_text(json.dumps({"time": now, "n": 1}) + "\n")
    process = gale.start("run", gale.topology({"spouts": spouts, "bolts": bolts}))
    wait_until(lambda: process.rows, "the row without a match")
    with open(tmp_path / "a", "a") as log:
        log.write(json.dumps({"time": now, "n": 2}) + "\n")
    wait_until(lambda: len(process.rows) == 2, "the late row")
    assert [(row["n"], row["matched"]) for row in process.stop().rows] == [(1, False), (2, False)]
    assert process.rows[1]["late"]

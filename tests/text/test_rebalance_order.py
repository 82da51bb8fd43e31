# SPDX-License-Identifier: BSD-3-Clause
"""A rebalance keeps lines in their order, or is refused."""

import subprocess

import pytest
from chains import chain, lines, parse, printer
from support import wait_until

NUMBERS = parse({"n": "u32"})
ALL = {"type": "filter", "where": "n >= 0"}
IN_ORDER = {"time": "t"}, {"time_zone": "UTC"}, {"time_year": 2015}


def numbered(first, end):
    return "".join(f'{{"n": {number}}}\n' for number in range(first, end))


def test_the_idle_task_of_a_spout_does_not_make_the_other_shuffle(gale):
    """Only the first task of `lines` reads, and the second has ended when the rebalance comes."""
    topology = chain(gale, lines(), NUMBERS, ALL, printer(ordered=True))
    run = gale.start("run", topology, "--cores", "0,0", stdin=subprocess.PIPE)
    run.feed(numbered(0, 10))
    wait_until(lambda: len(run.rows) == 10)
    for change in ("filter=1", "parse=1", "parse=2", "filter=2"):
        gale("rebalance", "test", change)
    run.feed(numbered(10, 50_000))
    assert [row["n"] for row in run.finish().rows] == list(range(50_000))


def test_a_bolt_keeps_as_many_tasks_as_the_next_one_has(gale, tmp_path):
    logs = [tmp_path / "a.log", tmp_path / "b.log"]
    for log in logs:
        log.write_text(numbered(0, 10))
    tail = {"type": "tail", "files": logs, "parallelism": 2, "positions": tmp_path / "positions"}
    run = gale.start("run", chain(gale, tail, NUMBERS, ALL, printer(ordered=True)), "--cores", "0,0")
    wait_until(lambda: len(run.rows) == 20)
    assert "give that one fewer tasks first" in gale("rebalance", "test", "parse=1", status=1).stderr
    gale("rebalance", "test", "filter=1")
    gale("rebalance", "test", "parse=1")
    run.stop()


@pytest.mark.parametrize("option", IN_ORDER, ids=lambda option: next(iter(option)))
def test_a_parse_that_follows_time_is_one_task(gale, option):
    reader = parse({"t": "time"}, **option)
    refused = gale("check", chain(gale, lines(), reader | {"parallelism": 2}, printer()), status=2)
    assert "one task must see all lines in order" in refused.stderr
    run = gale.start("run", chain(gale, lines(), reader, printer()), "--cores", "0,0", stdin=subprocess.PIPE)
    run.feed('{"t": "2015-01-01T00:00:00Z"}\n')
    wait_until(lambda: run.rows)
    assert "one task must see all lines in order" in gale("rebalance", "test", "parse=2", status=1).stderr
    run.finish()


def test_a_bolt_cannot_keep_more_tasks_than_its_source_has_left(gale):
    fewer = {"type": "project", "compute": {"m": "n + 1"}}
    topology = chain(gale, lines(), NUMBERS, fewer, ALL, printer(ordered=True))
    run = gale.start("run", topology, "--cores", "0,0,0,0", stdin=subprocess.PIPE)
    run.feed(numbered(0, 10))
    wait_until(lambda: len(run.rows) == 10)
    gale("rebalance", "test", "project=1")
    assert "would change the order" in gale("rebalance", "test", "filter=2", status=1).stderr
    run.feed(numbered(10, 50_000))
    assert [row["n"] for row in run.finish().rows] == list(range(50_000))


def stamped(first, end):
    return "".join(f'{{"t": {1_700_000_000 + n}, "k": {n % 7}, "n": {n}}}\n' for n in range(first, end))


def start_after_delta(gale, cores, bolt, fields):
    topology = chain(
        gale,
        lines(),
        parse({"t": "time", "k": "u32", "n": "u32"}, time="t"),
        {"type": "delta", "by": ["k"], "fields": ["n"], "parallelism": len(cores.split(","))},
        ALL,
        bolt | {"by": ["k"], "parallelism": 1},
        printer(fields=fields),
    )
    run = gale.start("run", topology, "--cores", cores, stdin=subprocess.PIPE)
    run.feed(stamped(0, 700))
    wait_until(lambda: run.rows)
    return run


MORE_SENDERS = pytest.mark.parametrize("cores, change", [("0", "delta=2"), ("0,0", "filter=1")])


@MORE_SENDERS
def test_an_alert_never_gets_the_rows_of_several_tasks_unmerged(gale, cores, change):
    run = start_after_delta(gale, cores, {"type": "alert", "when": "n >= 0"}, ["k", "state"])
    assert "needs them in order of time" in gale("rebalance", "test", change, status=1).stderr
    run.feed(stamped(700, 7000))
    assert sorted((row["k"], row["state"]) for row in run.finish().rows) == [(k, "raised") for k in range(7)]


@MORE_SENDERS
def test_records_need_only_each_key_to_take_one_way(gale, cores, change):
    records = {"type": "aggregate", "rows": 10, "compute": {"least": "min(n)", "most": "max(n)"}}
    run = start_after_delta(gale, cores, records, ["least", "most"])
    gale("rebalance", "test", change)
    assert "would change the order" in gale("rebalance", "test", "filter=3", status=1).stderr
    run.feed(stamped(700, 7000))
    cuts = sorted((row["least"], row["most"]) for row in run.finish().rows)
    assert cuts == [(start + k, start + k + 63) for start in range(0, 7000, 70) for k in range(7)]

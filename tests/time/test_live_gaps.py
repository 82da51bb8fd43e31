# SPDX-License-Identifier: BSD-3-Clause
"""Marks and rates of live windows around a start, a pause and a restart on one machine."""

import time

import pytest

PARSE = {"type": "parse", "from": "a", "fields": {"time": "time"}, "time": "time", "lateness": "0s", "idle": "300ms"}
TOTALS = {"type": "aggregate", "compute": {"count": "count", "rate": "rate"}}


@pytest.fixture
def start(gale, build):
    def start_run(spouts, bolts, *options):
        bolts = bolts | {"out": {"type": "print", "from": "totals"}}
        plugins = [build / "tests/cluster/probe.so"]
        return gale.start("run", gale.topology({"plugins": plugins, "spouts": spouts, "bolts": bolts}), *options)

    return start_run


@pytest.mark.parametrize("firsts, rate", [((0, 900), 1100), ((500, 900), 1200), ((500, 500), 2000)])
def test_a_rate_is_over_the_time_in_which_any_source_was_read(start, wait_until, firsts, rate):
    """Each source has a row for every millisecond from its first on."""
    spouts = {name: {"type": "events", "live": True, "first": n, "count": 2000} for name, n in zip("ab", firsts)}
    run = start(spouts, {"totals": TOTALS | {"from": ["a", "b"], "window": "1s"}})
    wait_until(lambda: len(run.rows) == 2)
    assert [(row["rate"], row.get("partial")) for row in run.stop().rows] == [(rate, True), (2000, None)]


def test_downtime_is_marked_although_the_input_is_silent_after_it(start, wait_until, tmp_path):
    bolts = {"lines": PARSE, "totals": TOTALS | {"from": "lines", "window": "200ms", "fill": "1m"}}
    run = start({"a": {"type": "tick_lines"}}, bolts, "--state", tmp_path / "state")
    wait_until(lambda: len(run.rows) >= 2)
    time.sleep((0.1 - time.time()) % 0.2)
    run.stop()
    time.sleep(0.6)
    run = start({"a": {"type": "tick_lines", "quiet": True}}, bolts, "--state", tmp_path / "state")
    wait_until(lambda: len(run.rows) >= 3)
    rows = run.stop().rows
    assert all(row.get("partial") or row["count"] == 20 for row in rows if row["count"])
    assert next(row for row in rows if not row["count"]).get("partial")


def test_a_pause_is_no_silence(gale, start, wait_until):
    run = start({"a": {"type": "tick_lines"}}, {"lines": PARSE, "totals": TOTALS | {"from": "lines", "window": "200ms"}})
    wait_until(lambda: run.rows)
    gale("deactivate", "test")
    time.sleep(1)
    before = len(run.rows)
    gale("activate", "test")
    wait_until(lambda: len(run.rows) > before + 5)
    assert {row["count"] for row in run.stop().rows if not row.get("partial")} == {20}


def test_fill_gives_no_zeros_while_one_source_is_not_read(start, wait_until):
    """Each source has a row of key 0 every 37 ms. The second begins at 500 ms."""
    spouts = {name: {"type": "events", "live": True, "first": n, "count": 1000} for name, n in zip("ab", (0, 500))}
    bolts = {
        "few": {"type": "filter", "from": ["a", "b"], "where": "key == 0"},
        "totals": TOTALS | {"from": "few", "by": ["key"], "window": "10ms", "fill": "1m"},
    }
    run = start(spouts, bolts)
    wait_until(lambda: len(run.rows) > 60)
    rows = run.stop().rows
    assert [(row["count"], row.get("partial")) for row in rows[:14]] == [(1, True)] * 14
    assert not any(row.get("partial") for row in rows[14:])

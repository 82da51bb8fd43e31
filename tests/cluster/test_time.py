# SPDX-License-Identifier: BSD-3-Clause
"""Gaps and steps in event time cross workers, and a worker's end marks the windows it affects."""

import os
import signal
import time

import pytest

import rig
from support import frame, json_lines, wait_until, write_pcap

HOUR = 3600
START = 1_700_000_000 // HOUR * HOUR
PARSE = {"type": "parse", "fields": {"time": "time"}, "time": "time"}


def test_a_step_back_gives_the_same_rows_on_one_worker_and_three(cluster, gale, tmp_path):
    seconds = [*range(START + 500, START + 525), *range(START + 5, START + 35)]
    packets = [(s * 10**9 + i, frame(f"10.0.0.{i}")) for s in seconds for i in range(5)]
    totals = {"type": "aggregate", "from": "wire", "by": ["src"], "window": "10s", "parallelism": 3}
    topology = gale.topology(
        {
            "spouts": {"wire": {"type": "packets", "input": write_pcap(tmp_path / "in", packets)}},
            "bolts": {"totals": totals, "out": {"type": "print", "from": "totals"}},
        }
    )
    rows = cluster.up("abc", timeout="20s").results(topology, "--workers=3")
    assert sorted(rows, key=str) == sorted(gale.rows("run", topology), key=str)
    one = sorted((row for row in rows if row["src"] == "10.0.0.1"), key=lambda row: row["window"])
    late, *others = sorted(one, key=lambda row: not row.get("late"))
    assert late["count"] == 1  # the step counts only once it has lasted for a second
    assert [row["count"] for row in others] == [4, 10, 10, 5, 10, 10, 5]
    assert [i for i, row in enumerate(others) if row.get("partial")] == [0, 6]


def submit_to_c(cluster, spouts, bolts, **settings):
    bolts = {name: {"labels": ["c"], **bolt} for name, bolt in bolts.items()}
    topology = {"plugins": [rig.PROBE], "workers": len(cluster.supervisors), "spouts": spouts, "bolts": bolts}
    cluster("submit", cluster.gale.topology(topology | settings))


def count_ticks(cluster, timed_by="spout", timeout="20s", **options):
    """Ticks come from a, pass through b, and are counted on c: 50 to a whole window."""
    middle = {"type": "throttle", "rate": 10**9}
    if timed_by == "parse":
        middle = {**PARSE, "lateness": "0s"}
    bolts = {
        "middle": {**middle, "from": "ticks", "labels": ["b"]},
        "totals": {"type": "aggregate", "from": "middle", "window": "500ms"},
        "out": {"type": "print", "from": "totals"},
    }
    kind = "ticks" if timed_by == "spout" else "tick_lines"
    spouts = {"ticks": {"type": kind, "labels": ["a"], **options}}
    submit_to_c(cluster.up("abc", timeout=timeout), spouts, bolts, name="ticks")


def windows(cluster):
    (output,) = cluster.folder.glob("c/supervisor/workers/*/*/output")
    return json_lines(output.read_text())


def is_marked(row):
    return row.get("partial") or row.get("lossy")


def await_whole_window(cluster):
    """Returns the number of rows so far, once a new and unmarked one has ended them."""
    before = len(windows(cluster))
    return wait_until(
        lambda: (rows := windows(cluster))[before:] and not is_marked(rows[-1]) and len(rows)
    )


@pytest.mark.parametrize("machine", "abc")
@pytest.mark.parametrize("fault", ["crash", "stop"])
def test_no_window_looks_whole_across_the_end_of_a_worker(cluster, fault, machine):
    count_ticks(cluster)
    first = await_whole_window(cluster)
    (pid,) = cluster.children(machine)
    if fault == "crash":
        with rig.paused(pid):
            time.sleep(0.2)  # ticks are sent to it meanwhile
            os.kill(pid, signal.SIGKILL)
    else:
        time.sleep(0.2)  # to the middle of a window
        cluster.supervisors[machine].stop()
        cluster.start_supervisor(machine, timeout="20s")
    wait_until(lambda: cluster.worker_logs().count(f"starts on {machine}") == 2)
    await_whole_window(cluster)
    rows = windows(cluster)[first:]
    assert {row["count"] for row in rows if not is_marked(row)} == {50}
    if fault == "crash":
        assert any(row.get("lossy") for row in rows)
    else:
        assert not any(row.get("lossy") for row in rows)
    if (fault, machine) == ("stop", "b"):  # it has no windows, and its input waited for it
        assert not any(map(is_marked, rows))


def sleep_to_middle_of_window():
    time.sleep((0.2 - time.time()) % 0.5)


@pytest.mark.parametrize("timed_by", ["spout", "parse", "clock"])
def test_both_windows_that_a_long_absence_of_the_spout_cuts_are_partial(cluster, timed_by):
    """The window of the stop ends before the worker is back, and its spout begins later still."""
    count_ticks(cluster, timed_by)
    first = await_whole_window(cluster)
    sleep_to_middle_of_window()
    cluster.supervisors["a"].stop()
    cluster("deactivate", "ticks")
    time.sleep(0.5)
    cluster.start_supervisor("a", timeout="20s")
    wait_until(lambda: cluster.worker_logs().count("starts on a") == 2)
    time.sleep(1)
    sleep_to_middle_of_window()
    cluster("activate", "ticks")
    wait_until(lambda: sum(bool(row.get("partial")) for row in windows(cluster)[first:]) == 2)
    await_whole_window(cluster)
    rows = windows(cluster)[first:]
    assert [row.get("partial", False) for row in rows].count(True) == 2
    if timed_by != "clock":  # by which a tick that is held up counts in the next window
        assert {row["count"] for row in rows if not is_marked(row)} == {50}


@pytest.mark.parametrize("timed_by", ["parse", "clock"])
def test_the_window_in_which_a_spout_begins_after_the_other_workers_is_partial(cluster, timed_by):
    count_ticks(cluster, timed_by, late=True)
    first = wait_until(lambda: [row for row in windows(cluster) if row["count"]])[0]
    assert first.get("partial"), first


def test_windows_that_go_on_without_one_of_two_sites_are_partial(cluster):
    spouts = {site: {"type": "tick_lines", "labels": [site]} for site in "ab"}
    bolts = {
        "lines": {**PARSE, "from": ["a", "b"]},
        "totals": {"type": "aggregate", "from": "lines", "window": "500ms"},
        "out": {"type": "print", "from": "totals"},
    }
    submit_to_c(cluster.up("abc", timeout="20s"), spouts, bolts)
    first = await_whole_window(cluster)
    cluster.supervisors["a"].stop()
    wait_until(lambda: [row["count"] for row in windows(cluster)[first:]].count(50) >= 2)
    cluster.start_supervisor("a", timeout="20s")
    await_whole_window(cluster)
    assert {row["count"] for row in windows(cluster)[first:] if not is_marked(row)} == {100}


def test_the_time_until_a_lost_machine_is_missed_is_marked(cluster):
    count_ticks(cluster, "parse", timeout="3s", tracked=True)
    first = await_whole_window(cluster)
    sleep_to_middle_of_window()
    with rig.paused(*cluster.children("a")):
        time.sleep(0.6)  # so that it is not missed within this window
        cluster.kill_machine("a")
    wait_until(lambda: "worker 0 has gone" in cluster.worker_logs())
    cluster.start_supervisor("a")
    await_whole_window(cluster)
    assert {row["count"] for row in windows(cluster)[first:] if not is_marked(row)} <= {50}


RATE = {"type": "aggregate", "compute": {"count": "count", "rate": "rate"}}


def test_the_rate_of_the_window_in_which_a_site_stops_is_over_the_time_until_then(cluster):
    bolts = {"totals": {**RATE, "from": "a", "window": "500ms"}, "out": {"type": "print", "from": "totals"}}
    submit_to_c(cluster.up("ac", timeout="20s"), {"a": {"type": "ticks", "labels": ["a"]}}, bolts)
    await_whole_window(cluster)
    sleep_to_middle_of_window()
    cluster.supervisors["a"].stop()
    cluster.start_supervisor("a", timeout="20s")
    await_whole_window(cluster)
    cut = [row["rate"] for row in windows(cluster) if row.get("partial") and row["count"] >= 10]
    assert cut and all(70 < rate < 130 for rate in cut), windows(cluster)


def test_a_backlog_that_is_parsed_on_another_worker_does_not_raise_the_rate(cluster, tmp_path):
    def write_lines(since):
        """One for every 10 ms up to now."""
        times = range(since, time.time_ns() // 10**6, 10)
        with log.open("a") as file:
            file.writelines(f'{{"time": {ms}}}\n' for ms in times)
        return since + 10 * len(times)

    def feed_until_whole_window(since):
        before, deadline = len(windows(cluster)), time.monotonic() + 60
        while all(map(is_marked, windows(cluster)[before:])):
            assert time.monotonic() < deadline
            since = write_lines(since)
            time.sleep(0.01)
        return since

    (log := tmp_path / "log").touch()
    spout = {"type": "tail", "files": [log], "positions": tmp_path / "positions", "labels": ["a"]}
    bolts = {
        "lines": {**PARSE, "from": "a", "lateness": "0s"},
        "totals": {**RATE, "from": "lines", "window": "500ms"},
        "out": {"type": "print", "from": "totals"},
    }
    submit_to_c(cluster.up("ac", timeout="20s"), {"a": spout}, bolts, ackers=0)
    since = feed_until_whole_window(time.time_ns() // 10**9 * 1000)
    first = len(windows(cluster))
    cluster.supervisors["a"].stop()
    time.sleep(0.5 + (0.3 - time.time()) % 0.5)
    cluster.start_supervisor("a", timeout="20s")
    feed_until_whole_window(since)
    assert max(row["rate"] for row in windows(cluster)[first:] if not row.get("late")) <= 120


def test_a_site_that_leaves_in_order_has_no_tree_of_another_replayed(cluster, network):
    redis = {"type": "redis", "redis": network.redis.address, "lists": ["in"], "labels": ["c"]}
    spouts = {"c": redis, "a": {"type": "ticks", "labels": ["a"], "parallelism": 8}}  # so c gets the acker
    bolts = {
        "totals": {"type": "aggregate", "from": "c", "window": "1000d"},
        "out": {"type": "print", "from": "totals"},
        "tally": {"type": "aggregate", "from": "a"},
    }
    network.redis("FLUSHALL")
    network.redis("RPUSH", "in", *range(100))
    submit_to_c(cluster.up("ac", timeout="20s"), spouts, bolts)
    assert cluster.worker_of("__acker:0") == cluster.worker_of("c:0")
    wait_until(lambda: cluster.stats()["components"]["c"]["emitted"] == 100)
    cluster.supervisors["a"].stop()
    cluster.start_supervisor("a", timeout="20s")
    wait_until(lambda: "again" in cluster.worker_logs())
    time.sleep(0.3)  # for a replay to come
    cluster("kill", "test")
    assert sum(row["count"] for row in windows(cluster)) == 100


def test_the_trees_of_a_worker_that_leaves_are_replayed_before_they_time_out(cluster, network):
    redis = {"type": "redis", "redis": network.redis.address, "lists": ["in"], "labels": ["c"]}
    bolts = {
        "middle": {"type": "throttle", "rate": 10**9, "from": "c", "labels": ["a"], "parallelism": 8},
        "totals": {"type": "aggregate", "from": "middle", "window": "1000d"},
        "out": {"type": "print", "from": "totals"},
    }
    network.redis("FLUSHALL")
    network.redis("RPUSH", "in", *range(100))
    submit_to_c(cluster.up("ac", timeout="20s"), {"c": redis}, bolts)
    wait_until(lambda: cluster.stats()["components"]["middle"]["emitted"] == 100)
    cluster.supervisors["a"].stop()
    cluster.start_supervisor("a", timeout="20s")
    wait_until(lambda: cluster.stats()["components"]["c"]["emitted"] > 100, timeout=20)

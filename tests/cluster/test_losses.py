# SPDX-License-Identifier: BSD-3-Clause
"""Workers and machines go away. Nothing is lost, or else the verbs say so and fail."""

import json
import os
import signal

import pytest

import rig
from jobs import COUNT, start_there_and_back, submit_pipeline, submit_untracked
from support import ROOT, frame, json_lines, wait_until, write_pcap


def live_numbers(cluster, count, bolts):
    spouts = {"numbers": {"type": "numbers", "count": count, "live": True, "labels": ["a"]}}
    topology = {"plugins": [rig.PROBE], "workers": 2, "spouts": spouts, "bolts": bolts}
    return cluster.gale.topology(topology)


def test_submit_fails_when_finite_input_is_killed(cluster):
    submit, gate = start_there_and_back(cluster.up("ab", timeout="20s"), "--wait")
    kill = cluster.start("kill", "test")
    wait_until(lambda: cluster.worker_logs().count("killed: draining") == 2)
    gate.touch()
    kill.finish()
    assert 0 < sum(row["rows"] for row in submit.finish(1).rows) < COUNT
    assert "results are partial" in submit.errors


def test_submit_fails_when_it_is_killed_before_the_start(cluster):
    cluster.up("ab", timeout="20s")
    topology = live_numbers(cluster, 1, {"tally": {"type": "tally", "from": "numbers"}})
    with rig.paused(*(supervisor.pid for supervisor in cluster.supervisors.values())):
        submit = cluster.start("submit", topology)
        wait_until(lambda: cluster.list()["topologies"])
        cluster("kill", "test")
    assert "killed before all its workers had started" in submit.finish(1).errors


def test_submit_passes_on_the_warnings_of_a_run(cluster, gale, tmp_path):
    seconds = [1000, 1001, 1002, 1003, 10, 11, 12, 13]
    capture = write_pcap(tmp_path / "in.pcap", [(second * 10**9, frame()) for second in seconds])
    arguments = [ROOT / "apps" / "topologies" / "talkers.yaml", f"--set=input={capture}"]
    (warning,) = [line for line in gale("run", *arguments).stderr.splitlines() if "stepped back" in line]
    errors = cluster.up("a")("submit", "--wait", *arguments).stderr
    assert f"worker 0 on a: {warning}" in errors and "starts on" not in errors


def test_a_crash_is_remembered_and_fails_a_waiting_submit(cluster):
    bolts = {
        "tally": {"type": "tally", "from": "numbers", "labels": ["b"]},
        "out": {"type": "print", "from": "tally", "labels": ["b"]},
    }
    topology = live_numbers(cluster.up("ab", timeout="20s"), 1000, bolts)
    submit = cluster.start("submit", "--wait", topology)
    wait_until(lambda: "has started" in submit.errors)
    assert cluster.stats()["lost_workers"] == 0
    os.kill(cluster.worker_of("tally:0")["pid"], signal.SIGKILL)
    wait_until(lambda: cluster.worker_of("tally:0")["restarts"] == 1)
    cluster.await_state("active")
    cluster("rebalance", "test", "--workers=2")
    cluster("kill", "test")  # these two drains lost nothing
    assert cluster.stats()["lost_workers"] == 1
    assert "1 worker ended without draining" in submit.finish(1).errors


@pytest.mark.parametrize(
    "order", [["kill", "test"], ["rebalance", "test", "--workers=2"]], ids=lambda o: o[0]
)
def test_a_verb_fails_when_a_worker_dies_in_its_drain(cluster, order):
    submit_untracked(cluster.up("ab", timeout="20s"), 1000, {"type": "tally"}, "b")
    victim = cluster.worker_of("bolt:0")["pid"]
    with rig.paused(victim):
        command = cluster.start(*order)
        cluster.await_listed("stopping", "rebalancing")
        os.kill(victim, signal.SIGKILL)
    assert "1 worker ended without draining" in command.finish(1).errors
    stats = cluster.stats()
    assert stats["lost_workers"] == 1
    if order[0] == "kill":
        assert stats["note"] == "the figures are from only 1 of 2 workers"


def test_a_rebalance_fails_when_the_topology_is_killed_meanwhile(cluster):
    submit_untracked(cluster.up("ab", timeout="20s"), 1000, {"type": "tally"}, "b")
    with rig.paused(cluster.worker_of("bolt:0")["pid"]):
        rebalance = cluster.start("rebalance", "test", "bolt=2")
        cluster.await_listed("rebalancing")
        kill = cluster.start("kill", "test")
        assert "ended before it had been rebalanced" in rebalance.finish(1).errors
    kill.finish()
    assert [row["rows"] for row in json_lines(cluster("logs", "test").stdout)] == [1000]


def test_a_stopping_supervisor_loses_no_tuple_on_its_way(cluster):
    bolts = {
        "pace": {"type": "throttle", "rate": 10**7, "from": "numbers", "labels": ["a"]},
        "tally": {"type": "tally", "from": "pace", "labels": ["b"]},
        "out": {"type": "print", "from": "tally", "labels": ["b"]},
    }
    cluster("submit", live_numbers(cluster.up("ab", timeout="20s"), 10**12, bolts))
    for _ in range(3):
        wait_until(lambda: cluster.stats()["components"]["tally"]["executed"])
        cluster.supervisors["b"].stop()
        cluster.start_supervisor("b", timeout="20s")
        cluster.await_state("active")
    cluster("kill", "test")
    stats, tallies = cluster.stats(), json_lines(cluster("logs", "test").stdout)
    sent = stats["components"]["numbers"]["emitted"]
    assert sum(row["rows"] for row in tallies) == sent
    assert sum(row["sum"] for row in tallies) == sent * (sent - 1) // 2
    assert (stats["lost_workers"], stats["lost_tuples"]) == (0, 0)


def test_logs_gives_the_last_bytes_and_fails_without_a_file(cluster):
    submit_untracked(cluster.up("ab", timeout="20s"), 1000, {"type": "tally"}, "b")
    number = cluster.worker_of("out:0")["worker"]
    cluster("kill", "test")
    (output,) = cluster.folder.glob(f"b/supervisor/workers/*/{number}/output")
    output.write_text(output.read_text().rstrip("\n"))
    assert json.loads(cluster("logs", "test").stdout)["rows"] == 1000
    output.unlink()
    assert "its output has been removed" in cluster("logs", "test", status=1).stderr


@pytest.mark.parametrize(
    "task", ["out:0", *(pytest.param(t, marks=pytest.mark.slow) for t in ("queue:0", "middle:0"))]
)
def test_no_drain_waits_for_a_lost_machine(cluster, stream, task):
    """Neither trees nor the drain ever time out here, so one that waited would never end."""
    cluster.up("abc", timeout="2s")
    submit_pipeline(cluster, drain="1h")
    stream.assert_flows()
    cluster.kill_machine(cluster.worker_of(task)["machine"])
    states = set()

    def shrunk():
        (listed,) = cluster.list()["topologies"]
        states.add((listed["state"], listed["workers"]))
        return ("active", 2) in states

    wait_until(shrunk)
    assert ("degraded", 3) in states and ("starting", 3) not in states
    stream.assert_flows()
    assert cluster.stats()["lost_workers"] == 1
    cluster("kill", "test")

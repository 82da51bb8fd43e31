# SPDX-License-Identifier: BSD-3-Clause
"""Processes of a cluster stand still for a while, and the results stay exact."""

import time

import pytest

import rig
from jobs import assert_whole, start_there_and_back, submit_pipeline
from support import wait_until


def machines(cluster):
    return {machine["name"] for machine in cluster.list()["machines"]}


@pytest.mark.parametrize("task", ["there:0", pytest.param("numbers:0", marks=pytest.mark.slow)])
def test_a_link_resumes_after_a_worker_has_paused(cluster, task):
    submit, gate = start_there_and_back(cluster.up("ab", timeout="20s"), "--wait")
    with rig.paused(cluster.worker_of(task)["pid"]):
        wait_until(lambda: "fallen silent" in cluster.worker_logs())
    gate.touch()
    assert_whole(submit.finish().rows)
    assert cluster.worker_logs().count("starts on") == 2


def test_a_paused_supervisor_costs_neither_the_run_nor_its_results(cluster):
    submit, gate = start_there_and_back(cluster.up("abc", timeout="2s"), "--wait")
    with rig.paused(cluster.supervisors["a"].pid):
        wait_until(lambda: "a" not in machines(cluster))
        gate.touch()
        wait_until(lambda: "waiting for it" in submit.errors)
    assert_whole(submit.finish().rows)


@pytest.mark.slow
def test_workers_run_on_while_their_supervisor_is_paused(cluster, stream):
    submit_pipeline(cluster.up("abcd"))
    before = cluster.worker_of("middle:0")
    with rig.paused(cluster.supervisors[before["machine"]].pid):
        wait_until(lambda: before["machine"] not in machines(cluster))
        time.sleep(3)  # longer than nimbus waits for a machine
        stream.assert_flows()
    wait_until(lambda: len(machines(cluster)) == 4)
    assert cluster.worker_of("middle:0")["pid"] == before["pid"]
    cluster("kill", "test")
    assert len(stream.arrived()) == len(set(stream.arrived()))


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1, 5, 18])
@pytest.mark.parametrize("who", ["worker", "machine", "nimbus", "zookeeper", "submit"])
def test_finite_results_are_exact_after_a_pause(cluster, who, seconds):
    """The pauses are shorter than the session, longer, and longer than a verb waits."""
    submit, gate = start_there_and_back(cluster.up("ab"), "--wait")
    worker = cluster.worker_of("there:0")["pid"]
    pids = {
        "worker": [worker],
        "machine": [worker, cluster.supervisors["b"].pid],
        "nimbus": [nimbus.pid for nimbus in cluster.nimbuses.values()],
        "zookeeper": [cluster.network.zookeeper.pid],
        "submit": [submit.pid],
    }
    with rig.paused(*pids[who]):
        gate.touch()
        time.sleep(seconds)
    assert_whole(submit.finish().rows)

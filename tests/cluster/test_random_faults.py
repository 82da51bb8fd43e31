# SPDX-License-Identifier: BSD-3-Clause
"""Seeded series of pauses, crashes, restarts and rebalances, each begun while the last goes on."""

import contextlib
import os
import random
import signal
import time

import pytest

import rig
from jobs import assert_whole, start_there_and_back, submit_pipeline
from support import wait_until

pytestmark = pytest.mark.slow


def disturb(cluster, chance, rebalance, steps, crashes):
    """Finite input is given up at a worker's fourth crash, so `crashes` bounds them."""
    commands = []
    for _ in range(steps):
        name = chance.choice(sorted(cluster.supervisors))
        nimbus = chance.choice(list(cluster.nimbuses.values()))
        fault = chance.choice(["crash", "machine", "restart", "rebalance", "rebalance", "pause"])
        print(fault, name)
        with contextlib.suppress(ProcessLookupError):
            if fault == "rebalance":
                commands.append(cluster.start("rebalance", "test", rebalance()))
            elif fault == "restart":
                cluster.supervisors[name].stop()
                cluster.start_supervisor(name)
                wait_until(lambda: "listening" in cluster.supervisors[name].errors)
            elif fault == "pause":
                daemons = [cluster.supervisors[name], nimbus, cluster.network.zookeeper]
                pid = chance.choice([each.pid for each in daemons] + cluster.children(name))
                crashes -= 1
                with rig.paused(pid):
                    time.sleep(chance.choice([0.5, 2, 4]) if crashes >= 0 else 0.5)
            elif (crashes := crashes - 1) < 0:
                continue
            elif fault == "machine":
                cluster.kill_machine(name)
                time.sleep(chance.choice([0, 7]))
                cluster.start_supervisor(name)
                wait_until(lambda: "listening" in cluster.supervisors[name].errors)
            else:
                for pid in cluster.children(name):
                    os.kill(pid, signal.SIGKILL)
        time.sleep(chance.choice([0, 0.02, 0.1, 0.5]))
    for command in commands:
        command.finish(None)


@pytest.mark.parametrize("seed", range(3))
def test_every_tracked_message_arrives(cluster, stream, seed):
    chance = random.Random(seed)
    submit_pipeline(cluster.up("abc", nimbuses=2), drain="1h")
    disturb(cluster, chance, lambda: f"middle={chance.randint(1, 3)}", 10, crashes=10)
    stream.assert_flows()


@pytest.mark.parametrize("seed", range(3))
def test_finite_results_stay_exact(cluster, seed):
    chance = random.Random(seed)
    submit, gate = start_there_and_back(cluster.up("ab", nimbuses=2), "--wait")
    disturb(cluster, chance, lambda: f"there={chance.randint(1, 3)}", 6, crashes=2)
    gate.touch()
    disturb(cluster, chance, lambda: "there=2", 1, crashes=1)
    assert_whole(submit.finish().rows)

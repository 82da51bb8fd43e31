# SPDX-License-Identifier: BSD-3-Clause
"""The topologies that the tests of several files submit, and random faults."""

import contextlib
import os
import signal
import time

import rig
from support import json_lines, wait_until


def submit_pipeline(cluster, *options, workers=3, rate=10**7, **settings):
    """Redis to Redis. Trees never time out, so only what the cluster itself fails is replayed."""
    redis = cluster.network.redis.address
    topology = {
        "plugins": [rig.PROBE],
        "timeout": 0,
        "spouts": {"queue": {"type": "redis", "redis": redis, "lists": ["in"]}},
        "bolts": {
            "middle": {"type": "throttle", "rate": rate, "from": "queue", "parallelism": 1},
            "out": {
                "type": "redis_push",
                "redis": redis,
                "lists": ["out"],
                "field": "message",
                "from": "middle",
                "parallelism": 1,
            },
        },
    }
    cluster("submit", cluster.gale.topology(topology | settings), "--workers", workers, *options)


COUNT = 100_000


def start_there_and_back(cluster, *options):
    """From a to b and back to a, through rings of one small batch, into a bolt that stands still
    until the file `gate` exists. Returns the process of gale submit, and that file."""
    gate = cluster.folder / "gate"
    bolts = {
        "there": {"type": "throttle", "rate": 10**12, "from": "numbers"},
        "back": {"type": "throttle", "rate": 10**6, "gate": gate, "from": "there"},
        "tally": {"type": "tally", "from": "back"},
        "out": {"type": "print", "from": "tally"},
    }
    spouts = {"numbers": {"type": "numbers", "count": COUNT}}
    topology = {"plugins": [rig.PROBE], "ring": 1, "batch": 64, "timeout": 0}
    path = cluster.gale.topology(topology | {"spouts": spouts, "bolts": bolts})
    places = ["--place=numbers=a", "--place=there=b", "--place=back=a", "--place=out=a"]
    submit = cluster.start("submit", path, "--workers=2", *places, *options)
    wait_until(lambda: "has started" in submit.errors, "the topology")
    wait_until(lambda: cluster.stats()["components"]["there"]["executed"] > 10_000)
    assert cluster.stats()["components"]["numbers"]["emitted"] < COUNT
    return submit, gate


def there_and_back(cluster):
    submit, gate = start_there_and_back(cluster.up("ab", timeout="20s"))
    submit.finish()
    return gate


def assert_counted_once(cluster):
    cluster.await_state("finished")
    assert_whole(json_lines(cluster("logs", "test").stdout))


def assert_whole(tallies):
    assert sum(row["rows"] for row in tallies) == COUNT
    assert sum(row["sum"] for row in tallies) == sum(range(COUNT))


def submit_untracked(cluster, count, bolt, machine):
    spouts = {"numbers": {"type": "numbers", "count": count, "live": True, "labels": ["a"]}}
    bolts = {
        "bolt": bolt | {"from": "numbers", "labels": [machine]},
        "out": {"type": "print", "from": "bolt", "labels": ["b"]},
    }
    topology = {"plugins": [rig.PROBE], "workers": 2, "spouts": spouts, "bolts": bolts}
    cluster("submit", cluster.gale.topology(topology))
    wait_until(lambda: cluster.stats()["components"]["bolt"]["executed"] >= 1000)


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

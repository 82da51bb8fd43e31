# SPDX-License-Identifier: BSD-3-Clause
"""The partitions of a topic are dealt to the tasks of several workers."""

import json
import os
import signal
import subprocess

import pytest

import rig
from support import BUILD, json_lines, wait_until


@pytest.mark.slow
def test_windows_are_exact_across_a_killed_worker_and_with_an_idle_one(cluster, network, gale, spawn, tmp_path):
    """The mock listens on loopback, so all workers run beside it. The topic has fewer partitions."""
    mock = spawn(*network.hub.enter, BUILD / "tests" / "sources" / "kafka_mock", 1, stdin=subprocess.PIPE)
    mock.feed("topic events 2\n")
    wait_until(lambda: mock.output.endswith("\n0\n"), "the topic")
    kafka = {"brokers": [mock.output.split()[0]]}
    parse = {"type": "parse", "from": "in", "fields": {"at": "time", "n": "u64"}, "time": "at"}
    out = {"type": "kafka_produce", "from": "rows", "topic": "events", "key": ["n"]} | kafka
    load = gale.topology({"spouts": {"in": {"type": "lines", "input": "-"}}, "bolts": {"rows": parse, "out": out}})
    events = "".join(json.dumps({"at": 1_700_000_040 + n // 20, "n": n}) + "\n" for n in range(12_100))
    gale("run", load, input=events, inside=network.hub)

    network.hub.address, network.hosts["h"] = rig.HUB, network.hub
    cluster.up("h", workers=3)
    file = tmp_path / "windows.json"
    source = {"type": "kafka", "topics": ["events"], "parallelism": 3, "idle": "2s"} | kafka
    bolts = {
        "minutes": {"type": "aggregate", "from": "in", "window": "1m"},
        "out": {"type": "print", "from": "minutes", "file": file},
    }
    topology = gale.topology({"checkpoint": "50ms", "spouts": {"in": source}, "bolts": bolts})
    cluster("submit", topology, "--state", tmp_path / "state", "--workers", 3)
    wait_until(lambda: cluster.stats().get("components", {}).get("in", {}).get("emitted"), "rows")
    os.kill(cluster.worker_of("in:0")["pid"], signal.SIGKILL)
    wait_until(lambda: file.exists() and file.read_text().count("\n") >= 11, "the windows")
    rows = json_lines(file.read_text())
    assert [(row["count"], len(row)) for row in rows] == [(1200, 2)] * 10 + [(100, 2)]

# SPDX-License-Identifier: BSD-3-Clause
"""The control socket and its verbs."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from loads import FIRST, LAST, chain, final_stats, stats, task, trickle, two_cpus
from support import wait_until


def names(gale):
    return [entry["name"] for entry in json.loads(gale("list", "--json").stdout)["topologies"]]


def test_a_topology_is_listed_steered_and_killed(gale, runtime_folder):
    assert gale("list").stdout == ""
    process = gale.start("run", trickle(gale))
    stats(gale)
    assert gale("list").stdout.splitlines()[1].split()[:2] == ["test", "active"]

    gale("deactivate", "test")
    paused = stats(gale, until=lambda found: found["state"] == "inactive")
    gale("activate", "test")
    stats(gale, until=lambda found: found["tuples"] > paused["tuples"] + 100)

    def reloads(count):
        return lambda found: found["components"]["work"]["counters"]["reloads"] == count

    gale("reload", "test")
    stats(gale, until=reloads(1))
    process.send_signal(signal.SIGHUP)
    stats(gale, until=reloads(2))

    gale("kill", "test")
    assert process.finish().errors == ""
    assert "gale" not in os.listdir(runtime_folder)


@two_cpus
def test_a_move_and_a_rebalance_are_shown_and_can_be_saved(gale, tmp_path):
    topology = trickle(gale, replicated=True, pin=FIRST)
    process = gale.start("run", topology, "--stats", tmp_path / "stats.json")
    stats(gale, until=lambda found: found["tuples"] > 0)
    gale("pin", "test", "work:0", LAST)
    assert task(stats(gale), "work:0")["cpu"] == LAST
    for count in (4, 2, 3):
        gale("rebalance", "test", f"work={count}")
    (saved := tmp_path / "placement.json").write_text(gale("placement", "test").stdout)
    process.stop()

    found = json.loads((tmp_path / "stats.json").read_text())
    work, edge = found["components"]["work"], found["edges"][0]
    assert work["parallelism"] == 3 and work["executed"] == edge["tuples"] == found["tuples"]
    assert sum(task(found, f"work:{i}")["executed"] for i in range(3)) < work["executed"]
    again = final_stats(gale, topology, "--placement", saved, "--duration", "10ms")
    assert [core["tasks"] for core in again["lcores"]] == [core["tasks"] for core in found["lcores"]]


def test_mistakes_are_explained(gale):
    gale.start("run", trickle(gale))
    stats(gale)
    for arguments, status, message in [
        (("stats", "tset"), 1, 'no topology named "tset" is running; did you mean "test"?'),
        (("kill", "../test"), 1, "no topology named"),
        (("pin", "test", "work:0", "two"), 2, "not the number of a CPU"),
        (("pin", "test", "work:7", FIRST), 1, 'no task "work:7"'),
        (("pin", "test", "work:0", 1000), 1, "no lcore on CPU 1000"),
        (("rebalance", "test", "work"), 2, "not COMPONENT=N"),
        (("rebalance", "test", "work=0"), 2, "not COMPONENT=N"),
        (("rebalance", "test", "wrok=2"), 1, 'did you mean "work"'),
        (("list", "--key", "key"), 2, "both --zookeeper and --key"),
    ]:
        assert message in gale(*arguments, status=status).stderr


def test_runs_of_one_file_take_free_names_but_an_explicit_name_is_refused(gale, tmp_path):
    topology = trickle(gale)
    for _ in range(3):
        gale.start("run", topology)
    wait_until(lambda: sorted(names(gale)) == ["test", "test-2", "test-3"])
    (kept := tmp_path / "stats.json").write_text("the first run's")
    result = gale("run", topology, "--name", "test-2", "--stats", kept, status=1)
    assert 'a topology named "test-2" is already running' in result.stderr
    assert kept.read_text() == "the first run's"
    assert stats(gale, "test-2")["name"] == "test-2"


def test_a_stale_socket_is_explained_and_stops_nothing(gale):
    def crash():
        process = gale.start("run", trickle(gale), "--name", "test")
        stats(gale)
        process.stop(-signal.SIGKILL, how=signal.SIGKILL)

    crash()
    assert "stale socket" in gale("stats", "test", status=1).stderr
    crash()
    assert 'stale socket of "test"' in gale("list").stderr
    crash()
    gale("run", trickle(gale), "--name", "test", "--duration", "1ms")


def test_only_the_owner_can_reach_the_socket(gale, runtime_folder):
    gale.start("run", trickle(gale), preexec_fn=lambda: os.umask(0))
    stats(gale)
    folder = Path(runtime_folder) / "gale"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((folder / "test.sock").stat().st_mode) == 0o600


@pytest.mark.parametrize("fault", ["missing", "shared"])
def test_a_run_goes_on_without_its_socket(gale, tmp_path, monkeypatch, fault):
    folder = tmp_path / "no" / "folder"
    if fault == "shared":
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    monkeypatch.setenv("GALE_RUN_DIR", str(folder))
    result = gale("run", chain(gale, {"tuples": 5}, work={}), "--name", "x", "--stats", "-")
    assert json.loads(result.stdout)["tuples"] == 5
    assert f"running without a control socket: cannot use {folder}" in result.stderr


def test_a_folder_too_long_for_a_socket_address_works(gale, tmp_path, monkeypatch):
    monkeypatch.setenv("GALE_RUN_DIR", str(tmp_path / ("long" * 40)))
    gale.start("run", trickle(gale))
    assert stats(gale)["name"] == "test"


def test_bad_and_silent_clients_hold_nothing_up(gale, runtime_folder):
    def connect():
        client = socket.socket(socket.AF_UNIX)
        client.connect(f"{runtime_folder}/gale/test.sock")
        return client

    process = gale.start("run", trickle(gale))
    stats(gale)
    with connect():
        for request in (b"{\n", b"[]\n", b'{"verb": "pin"}\n', b"\xff\n", b" " * 70_000):
            with connect() as client:
                client.sendall(request)
                assert json.loads(client.makefile().readline())["usage"]
        stats(gale)
        process.stop()


def test_reload_fails_for_an_edited_topology_and_still_reloads_the_tasks(gale):
    path = trickle(gale)
    text = path.read_text()
    process = gale.start("run", path)
    stats(gale)
    path.write_text(text.replace("10000", "20000"))
    assert f"{path} has changed" in gale("reload", "test", status=1).stderr
    assert stats(gale)["components"]["work"]["counters"]["reloads"] == 1
    process.send_signal(signal.SIGHUP)
    wait_until(lambda: f"{path} has changed" in process.errors)
    path.write_text(text)
    gale("reload", "test")
    process.stop()


def test_reload_waits_for_a_task_and_reports_its_failure(gale, root, tmp_path):
    script = tmp_path / "split.py"
    text = (root / "apps" / "examples" / "split_words.py").read_text()
    script.write_text(text)
    child = {"type": "shell_bolt", "from": "in", "command": sys.executable, "script": script, "output": ["word"]}
    path = gale.topology({"spouts": {"in": {"type": "lines", "input": "-"}}, "bolts": {"child": child}})
    process = gale.start("run", path, stdin=subprocess.PIPE)
    stats(gale)
    gale("reload", "test")
    script.write_text(text + "\n")
    assert f"child: {script} has changed" in gale("reload", "test", status=1).stderr
    script.write_text(text)
    gale("reload", "test")
    process.finish()

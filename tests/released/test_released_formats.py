# SPDX-License-Identifier: BSD-3-Clause
"""What the release stored is opened whole. README.md says how each fixture was made."""

import contextlib
import hashlib
import hmac
import json
import os
import shutil
import subprocess

import pytest

import release
from release import FIXTURES, HERE, LOG_LINES, fixture, outside, rig
from support import UNSHARE, ZOOKEEPER_JAR, wait_until


def need_cpus(*cpus):
    if not set(cpus) <= os.sched_getaffinity(0):
        pytest.skip(f"the fixture names the CPUs {cpus}")


def test_a_placement_file_gives_each_task_its_cpu(gale, tmp_path):
    need_cpus(0, 1)
    (tmp_path / "app.log").write_text("a b a\n")
    path = gale.topology(release.count_topology(follow=False))
    rows = gale.rows("run", path, "--placement", FIXTURES / "placement.json", "--stats", "stats.json")
    assert sorted((row["word"], row["n"]) for row in rows) == [("a", 2), ("b", 1)]
    tasks = json.loads((tmp_path / "stats.json").read_text())["tasks"]
    placement = fixture("placement.json")["placement"]
    assert {task["name"]: task["cpu"] for task in tasks} == {
        f"{name}:{index}": cpu for name, cpus in placement.items() for index, cpu in enumerate(cpus)
    }


@pytest.mark.parametrize("rotated", [False, True], ids=["in-place", "rotated-meanwhile"])
def test_tail_goes_on_from_its_position(gale, tmp_path, rotated):
    log = tmp_path / "app.log"
    log.write_text("".join(f"{line}\n" for line in [*LOG_LINES, "unread"]))
    shutil.copytree(FIXTURES / "state", tmp_path / "state")
    (positions,) = tmp_path.glob("state/gale/test/log/*.json")
    text = positions.read_text()
    inode = json.loads(text)["files"][0]["inode"]
    positions.write_text(text.replace(f'"inode": {inode}', f'"inode": {log.stat().st_ino}'))
    if rotated:
        log.rename("app.log.1")
    with log.open("a") as file:
        file.write("newest\n")
    rows = gale.rows("run", gale.topology(release.tail_topology()))
    assert [row["text"] for row in rows] == ["unread", "newest"]


def test_messages_that_a_killed_reader_held_come_once_and_in_order(gale, redis):
    for key in fixture("redis.json"):
        redis({"list": "RPUSH", "set": "SADD"}[key["type"]], key["key"], *key["items"])
    process = outside.start(gale, {"type": "redis", "redis": redis.address, "lists": ["jobs", "urgent"]})
    redis.await_keys()
    rows = process.stop().rows
    for name, count in ("jobs", 7), ("urgent", 3):
        assert [row["message"] for row in rows if row["list"] == name] == [f"keep-{name}-{i}" for i in range(count)]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    need_cpus(0)
    if not ZOOKEEPER_JAR.exists():
        pytest.skip("ZooKeeper is not installed")
    if subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip(f"user {os.geteuid()} may not make network namespaces")
    with contextlib.closing(rig.Network(tmp_path_factory.mktemp("net"))) as network:
        yield network


@pytest.fixture
def cluster(network, gale, tmp_path):
    """It has the release's key, and neither records nor daemons yet."""
    with contextlib.closing(rig.Cluster(network, gale, tmp_path)) as cluster:
        cluster.key.write_bytes((FIXTURES / "cluster.key").read_bytes())
        yield cluster


def nodes_without(topology):
    return [node for node in fixture("zookeeper.json") if f"/topologies/{topology}" not in node["path"]]


def take_up(cluster, nodes, package):
    """Start daemons on what the release left in ZooKeeper and in a nimbus's folder."""
    release.zookeeper(cluster, nodes)
    shelf = cluster.folder / "nimbus-6627/nimbus/packages"
    shelf.mkdir(parents=True)
    (shelf / hashlib.sha256(package).hexdigest()).write_bytes(package)
    release.start_cluster(cluster)


def answers(cluster, name, *messages):
    redis = cluster.network.redis
    redis("RPUSH", f"{name}-in", *messages)
    wait_until(lambda: redis("LLEN", f"{name}-out") >= len(messages), "the answers")
    return sorted(redis("LRANGE", f"{name}-out", 0, -1))


def test_the_key_opens_the_records_and_no_other_key_does(cluster, gale):
    release.zookeeper(cluster, fixture("zookeeper.json"))
    assert sorted(topology["name"] for topology in cluster.list()["topologies"]) == ["plugin", "table"]
    cluster.key.unlink()
    gale("keygen", cluster.key)
    assert "key" in cluster("list", status=1).stderr


def test_a_cluster_takes_up_a_submitted_topology(cluster):
    take_up(cluster, nodes_without("plugin"), (FIXTURES / "table.tar").read_bytes())
    assert answers(cluster, "table", "web", "mail", "web", "mail") == ["Ada", "Ada", "Grace", "Grace"]
    assert [cluster.worker_of(task, "table")["machine"] for task in ("queue:0", "out:0")] == ["a", "b"]
    stats = cluster.stats("table")
    assert all({"worker", "host"} <= set(item) for item in stats["lcores"] + stats["tasks"])
    cluster("kill", "table")
    assert cluster.list()["topologies"] == []


def test_a_cluster_runs_the_plugin_in_a_package(cluster, compiled):
    package = release.with_plugin((FIXTURES / "plugin.tar").read_bytes(), compiled(HERE / "plugin.c").read_bytes())
    nodes = nodes_without("table")
    (node,) = (node for node in nodes if node["path"] == "/gale/topologies/plugin")
    # The record names its package by checksum, so it is signed again as the release would sign it.
    record = node["data"].split(" ", 2)[2]
    record = record.replace(json.loads(record)["package"], hashlib.sha256(package).hexdigest())
    signed = f"gale1 {node['path']} {node['version']} {record}".encode()
    node["data"] = f"gale1 {hmac.digest(release.derived_key(cluster.key, 'gale records'), signed, 'sha256').hex()} {record}"
    take_up(cluster, nodes, package)
    assert answers(cluster, "plugin", "one", "two") == ["ONE", "TWO"]

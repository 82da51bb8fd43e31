# SPDX-License-Identifier: BSD-3-Clause
"""Writes fixtures/ by running the release. Usage: GALE_BUILD=RELEASE/build python3 record.py"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import release
from release import FIXTURES, HERE, outside, rig
from support import BUILD, Gale, wait_until

# A package holds the absolute paths of its files, so they get one that tells of no machine.
WORK = Path("/tmp/gale-0.1.0")


def save(name, value):
    (FIXTURES / name).write_text(json.dumps(value, indent=1) + "\n")


def record_positions_and_placement(gale):
    Path("app.log").write_text("".join(f"{line}\n" for line in release.LOG_LINES))
    gale("run", gale.topology(release.tail_topology()))
    shutil.copytree("state", FIXTURES / "state", ignore=shutil.ignore_patterns("*.lock"))
    topology = release.count_topology(follow=True)
    topology["spouts"]["log"]["pin"] = [1]
    topology["bolts"]["split"] |= {"parallelism": 3, "pin": [1, 0, 1]}
    topology["bolts"]["count"] |= {"parallelism": 2, "pin": [1, 0]}
    process = gale.start("run", gale.topology(topology))
    (FIXTURES / "placement.json").write_text(wait_until(lambda: gale("placement", "test", status=None).stdout))
    process.stop()


def record_redis(gale, redis):
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs", "urgent"], "parallelism": 2}
    process = outside.start(gale, spout, through="obedient")  # which never acks a "keep"
    for name, first in ("jobs", 0), ("jobs", 3), ("urgent", 0):
        redis("RPUSH", name, *(f"keep-{name}-{first + i}" for i in range(3)))
        wait_until(lambda: not redis("EXISTS", name))
    process.stop(-signal.SIGKILL, signal.SIGKILL)
    redis("RPUSH", "jobs", "keep-jobs-6")
    keys = [(key, redis("TYPE", key)) for key in sorted(redis("KEYS", "*"))]
    assert all(redis("TTL", key) == -1 for key, _ in keys)
    read = {"list": redis.items, "set": lambda key: sorted(redis("SMEMBERS", key))}
    save("redis.json", [{"key": key, "type": kind, "items": read[kind](key)} for key, kind in keys])


def record_cluster(gale, network):
    def submit(name, bolts, field, *options, **settings):
        redis = {"redis": network.redis.address}
        spouts = {"queue": redis | {"type": "redis", "lists": [f"{name}-in"]}}
        bolts["out"] = redis | {"type": "redis_push", "from": [*bolts][-1], "lists": [f"{name}-out"], "field": field}
        Path(f"{name}.yaml").write_text(json.dumps({"name": name, "spouts": spouts, "bolts": bolts} | settings))
        cluster("submit", f"{name}.yaml", *options)

    with contextlib.closing(rig.Cluster(network, gale, WORK)) as cluster:
        release.start_cluster(cluster)
        Path("owners.csv").write_text("host,owner\nweb,Ada\nmail,Grace\n")
        bolts = {"find": {"type": "lookup", "from": "queue", "key": "message", "file": "${table}", "parallelism": 2}}
        options = ["--set=table=owners.csv", "--workers=2", "--place=queue=a", "--place=out=b"]
        submit("table", bolts, "owner", *options, parameters={"table": None})
        bolts = {
            "named": {"type": "project", "from": "queue", "compute": {"record": "message"}},
            "loud": {"type": "shout", "from": "named"},
        }
        submit("plugin", bolts, "text", plugins=["plugin.so"])
        cluster("deactivate", "table")  # so that one record has a later version
        cluster("activate", "table")
        nodes = release.zookeeper(cluster)
    save("zookeeper.json", nodes)
    shutil.copyfile(cluster.key, FIXTURES / "cluster.key")
    for path in WORK.glob("nimbus-*/nimbus/packages/*"):
        if b"plugin.so" in (package := path.read_bytes()):
            (FIXTURES / "plugin.tar").write_bytes(release.with_plugin(package, b""))
        else:
            (FIXTURES / "table.tar").write_bytes(package)


def record_names(gale):
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", (BUILD.parent / "docs/metrics.md").read_text()))))
    names = release.statistics_names(gale, WORK / "plugin.so")
    names = {name for name in names if name[0] != "." or set(re.findall(r"\w+", name)) <= shown}
    for listing, lines in ("statistics.txt", names), ("command.txt", release.command_names(gale)):
        (FIXTURES / listing).write_text("".join(f"{line}\n" for line in sorted(lines)))


def main():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    WORK.mkdir()
    os.chdir(WORK)
    os.environ |= {"XDG_STATE_HOME": f"{WORK}/state", "XDG_RUNTIME_DIR": str(WORK)}
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, WORK)
        network = stack.enter_context(contextlib.closing(rig.Network(WORK)))
        gale = Gale(network.spawn, WORK)
        subprocess.check_call(["cc", "-shared", "-fPIC", f"-I{BUILD.parent}/include", "-oplugin.so", HERE / "plugin.c"])
        record_positions_and_placement(gale)
        record_redis(gale, outside.Redis(network.spawn, WORK))
        record_cluster(gale, network)
        record_names(gale)


if __name__ == "__main__":
    main()

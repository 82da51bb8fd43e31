# SPDX-License-Identifier: BSD-3-Clause
"""What the tests share with record.py, which wrote their fixtures."""

import hmac
import io
import json
import re
import sys
import tarfile
import urllib.request
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / name) for name in ("", "cluster", "sources")]

import outside
import rig
from support import PATIENCE, free_port, wait_until

__all__ = ["outside", "rig"]  # importable from here, since this file puts them on the path

COMMIT = "31a1fd09632d887481511985ec23cf82dcb0055c"
FIXTURES = HERE / "fixtures"

# A file of positions holds absolute paths, and is named by a hash of one. This path is the same on
# every machine, and still leads to each test's own folder.
LOG = "/proc/self/cwd/app.log"
LOG_LINES = [f"line {number}" for number in range(200)]  # more than the 1,024 bytes that are hashed


def fixture(name):
    return json.loads((FIXTURES / name).read_text())


def tail_topology():
    spout = {"type": "tail", "files": [LOG], "follow": False}
    return {"spouts": {"log": spout}, "bolts": {"out": outside.printer("log")}}


def count_topology(follow):
    bolts = {
        "split": {"type": "split", "from": "log"},
        "count": {"type": "aggregate", "from": "split", "by": "word", "compute": {"n": "count"}},
        "out": outside.printer("count"),
    }
    spouts = {"log": {"type": "tail", "files": [LOG], "follow": follow}}
    return {"cores": "0,1", "spouts": spouts, "bolts": bolts}


def derived_key(key_file, use):
    return hmac.digest(bytes.fromhex(key_file.read_text().split(":")[1]), use.encode(), "sha256")


def zookeeper(cluster, nodes=None):
    """Create these nodes in the cluster's ZooKeeper, if any are given; return the lasting ones."""
    login = "gale:" + derived_key(cluster.key, "gale zookeeper").hex()
    path = cluster.folder / "nodes.json"
    path.write_text(json.dumps(nodes or []))
    script = [sys.executable, HERE / "nodes.py", cluster.zookeeper, login, path]
    return json.loads(cluster.network.hub.run(*script))


def with_plugin(package, plugin):
    """The package with other bytes in its plugin, since no machine code is committed."""
    result = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(package)) as old:
        with tarfile.open(fileobj=result, mode="w", format=tarfile.GNU_FORMAT) as new:
            for entry in old.getmembers():
                content = plugin if entry.name.endswith(".so") else old.extractfile(entry).read()
                entry.size = len(content)
                new.addfile(entry, io.BytesIO(content))
    return result.getvalue()


def start_cluster(cluster):
    """Each machine offers CPU 0, whatever this one has, since the records name their CPUs."""
    cluster.start_nimbus()
    for name in "abc":
        host = cluster.network.hosts[name]
        options = ["--listen", f"{host.address}:6628", "--dir", cluster.folder / name, "--cores=0"]
        cluster.supervisors[name] = cluster.start("supervisor", *options, "--name", name, inside=host)
    cluster.up("", nimbuses=0)


def get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as reply:
        return reply.read().decode()


def command_names(gale):
    """Each verb, and each verb with each of its options."""
    verbs = re.findall(r"^  (\w+)  ", gale("--help").stdout, re.M)
    names = set(verbs)
    for verb in verbs:
        for options in re.findall(r"^ {2,6}(-[-\w]+(?:, -[-\w]+)*)", gale(verb, "--help").stdout, re.M):
            names |= {f"{verb} {option}" for option in options.split(", ")}
    return names


def members(value, path=""):
    """The path of each member, with * for a component's name."""
    if isinstance(value, list):
        return {member for item in value for member in members(item, path + "[]")}
    if isinstance(value, dict) and not path.endswith(("counters", "notes")):
        named = [("*" if path == ".components" else key, item) for key, item in value.items()]
        return {member for key, item in named for member in members(item, f"{path}.{key}")}
    return {path}


def statistics_names(gale, plugin):
    """The names in the JSON and in /metrics, of a run that has a port, trees and a stall."""
    spouts = {
        "wire": {"type": "packets", "ports": ["net_null0,no-rx=1"]},
        "source": {"type": "entries", "sources": ["a"]},
    }
    bolts = {
        "slow": {"type": "shout", "from": "source", "stall": "5ms"},
        "out": outside.printer("slow"),
        "packets": outside.printer("wire"),
    }
    port, topology = free_port(), {"plugins": [plugin], "spouts": spouts, "bolts": bolts}
    process = gale.start("run", gale.topology(topology), "--http", port)

    def complete():
        assert process.poll() is None, process.errors
        found = json.loads(get(port, "/stats.json?history=1"))
        timed = any(second["latency"] for lcore in found["lcores"] for second in lcore["history"])
        return found["stalls"] and timed and found

    found, metrics = wait_until(complete, "a stall and some history"), get(port, "/metrics")
    process.stop()
    names = members(found) | set(re.findall(r"^# TYPE (.*)", metrics, re.M))
    for name, labels in re.findall(r"^(\w+)\{(.*)\} ", metrics, re.M):
        names |= {f"{name}{{{label}}}" for label in re.findall(r'(\w+)="', labels)}
    return names

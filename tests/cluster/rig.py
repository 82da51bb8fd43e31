# SPDX-License-Identifier: BSD-3-Clause
"""A cluster for tests: machines are network namespaces on a bridge, beside ZooKeeper and Redis."""

import contextlib
import copy
import itertools
import json
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

from support import BUILD, JAVA, Namespace, Process, json_lines, redis_call, wait_until

HUB = "10.77.0.1"
PROBE = BUILD / "tests" / "cluster" / "probe.so"


class Network:
    """What all tests share, since a JVM is slow to start."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.hub = Namespace(self.spawn)
        bridge = (
            f"ip link add hub type bridge && ip addr add {HUB}/24 dev hub && ip link set hub up"
        )
        self.hub.run("sh", "-c", bridge)
        (folder / "zoo.cfg").write_text(
            f"dataDir={folder}/zookeeper\nclientPort=2181\ntickTime=250\nmaxSessionTimeout=60000\n"
            "admin.enableServer=false\nforceSync=no\npreAllocSize=1024\nmaxClientCnxns=0\n"
        )
        self.start_zookeeper()
        self.redis = Redis(self, folder / "redis.sock")
        self.hosts = {name: self.add_host(name, 2 + i) for i, name in enumerate("abcd")}
        # A server that is still starting can leave a client waiting for most of its timeout.
        ask = "exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && timeout 1 grep -q Mode <&3"
        command = [*self.hub.enter, "bash", "-c", ask]
        wait_until(lambda: subprocess.run(command, capture_output=True).returncode == 0, "ZooKeeper")

    def spawn(self, *command, **options):
        self.processes.append(Process(command, self.folder / f"{len(self.processes)}", **options))
        return self.processes[-1]

    def start_zookeeper(self):
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self.zookeeper = self.spawn(*self.hub.enter, *JAVA, main, self.folder / "zoo.cfg")

    def add_host(self, name, number):
        host = Namespace(self.spawn, within=self.hub)
        host.address = f"10.77.0.{number}"
        self.hub.run(
            "sh", "-c", f"ip link add to-{name} master hub up type veth peer eth0 netns {host.pid}"
        )
        host.run("sh", "-c", f"ip addr add {host.address}/24 dev eth0 && ip link set eth0 up")
        return host

    @contextlib.contextmanager
    def partition(self, *names, from_all=True):
        """Silently drops their traffic: all of it, or only what they send each other."""
        cut, mend = ("nomaster", "master hub")
        if not from_all:
            cut, mend = (f"type bridge_slave isolated {state}" for state in ("on", "off"))
        self.hub.run("sh", "-c", " && ".join(f"ip link set to-{name} {cut}" for name in names))
        try:
            yield
        finally:
            self.hub.run("sh", "-c", " && ".join(f"ip link set to-{name} {mend}" for name in names))

    def close(self):
        for process in reversed(self.processes):
            process.discard()


class Redis:
    def __init__(self, network, path):
        self.path, self.address = str(path), f"{HUB}:6379"
        settings = [
            "--unixsocket",
            path,
            "--protected-mode",
            "no",
            "--save",
            "",
            "--dir",
            path.parent,
        ]
        network.spawn(*network.hub.enter, "redis-server", *settings)
        wait_until(lambda: self("PING"), "Redis")

    def __call__(self, *words):
        with socket.socket(socket.AF_UNIX) as server, server.makefile("rwb") as link:
            server.connect(self.path)
            return redis_call(link, *words)


class Cluster:
    """One Gale cluster, under a path of its own in ZooKeeper. Nimbuses run on the hub."""

    numbers = itertools.count()

    def __init__(self, network, gale, folder):
        self.network, self.gale, self.folder = network, gale, folder
        self.key, self.supervisors, self.nimbuses = folder / "cluster.key", {}, {}
        self.zookeeper = f"{HUB}:2181/test-{next(self.numbers)}"
        self.flags = ["--zookeeper", self.zookeeper, "--key", self.key]
        gale("keygen", self.key)

    def __call__(self, *arguments, **options):
        return self.gale(*arguments, *self.flags, inside=self.network.hub, **options)

    def start(self, *arguments, inside=None):
        return self.gale.start(*arguments, *self.flags, inside=inside or self.network.hub)

    def start_nimbus(self, port=6627):
        listen = ["--listen", f"{HUB}:{port}", "--dir", self.folder / f"nimbus-{port}"]
        self.nimbuses[f"{HUB}:{port}"] = self.start("nimbus", *listen, "--session-timeout=3s")

    def start_supervisor(self, name, *options, workers=1, timeout="3s", hidden=None):
        """The folder `hidden` is an empty one of its own on this machine."""
        host, cpus = self.network.hosts[name], sorted(os.sched_getaffinity(0))
        cores = ",".join(str(cpus[(ord(name) + i) % len(cpus)]) for i in range(workers))
        if hidden:
            (own := self.folder / f"own-{name}").mkdir(exist_ok=True)
            mount = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
            host = copy.copy(host)
            host.enter = [*host.enter, "unshare", "--mount", "sh", "-c", mount, "-", own, hidden]
        listen = ["--listen", f"{host.address}:6628", "--dir", self.folder / name, "--name", name]
        self.supervisors[name] = self.start(
            "supervisor",
            *listen,
            "--cores",
            cores,
            "--session-timeout",
            timeout,
            *options,
            inside=host,
        )

    def up(self, machines, nimbuses=1, **options):
        for port in range(6627, 6627 - nimbuses, -1):
            self.start_nimbus(port)
        for name in machines:
            self.start_supervisor(name, "--label", f"site-{name}", **options)

        def ready():
            listed = json.loads(self("list", "--json", status=None).stdout or "{}")
            counts = [len(listed.get(kind, [])) for kind in ("machines", "nimbus")]
            return counts == [len(self.supervisors), len(self.nimbuses)]

        wait_until(ready, "the daemons")
        return self

    def list(self):
        return json.loads(self("list", "--json").stdout)

    def stats(self, name="test"):
        return json.loads(self("stats", name).stdout)

    def results(self, *arguments):
        return json_lines(self("submit", "--wait", *arguments).stdout)

    def worker_of(self, task, name="test"):
        return next(worker for worker in self.stats(name)["workers"] if task in worker["tasks"])

    def await_state(self, state, name="test"):
        wait_until(lambda: self.stats(name)["state"] == state, f"{name} to be {state}")

    def await_listed(self, *states):
        """Unlike await_state, this asks no worker, so a paused one does not hold it up."""
        wait_until(lambda: self.list()["topologies"][0]["state"] in states, " or ".join(states))

    def worker_logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*/supervisor/workers/*/*/log"))

    def kill_leader(self):
        leader = next(nimbus["address"] for nimbus in self.list()["nimbus"] if nimbus["leader"])
        self.nimbuses.pop(leader).stop(None, signal.SIGKILL)

    def children(self, name):
        pid = self.supervisors[name].pid
        return [
            int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]

    def kill_machine(self, name):
        """kill -9 of a supervisor and its workers, neither of which sees the other go."""
        self.supervisors[name].send_signal(signal.SIGSTOP)
        for pid in self.children(name):
            os.kill(pid, signal.SIGKILL)
        self.supervisors.pop(name).stop(None, signal.SIGKILL)

    def close(self):
        for name in [name for name, daemon in self.supervisors.items() if daemon.poll() is None]:
            self.kill_machine(name)
        for log in sorted(self.folder.glob("*/supervisor/workers/*/*/log")):
            print(f"{log}\n{log.read_text()[-3000:]}")  # shown if the test failed


@contextlib.contextmanager
def paused(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip() not in ("", "Z")


class Stream:
    """Numbered messages go into the Redis list `in` all the time, and must all come out in `out`."""

    def __init__(self, redis):
        self.redis, self.sent, self.lock, self.ending = (
            redis,
            0,
            threading.Lock(),
            threading.Event(),
        )
        redis("FLUSHALL")
        self.thread = threading.Thread(target=self._feed)
        self.thread.start()

    def _feed(self):
        while not self.ending.wait(0.02):
            self.push(10)

    def push(self, count, padding=""):
        with self.lock:
            self.redis("RPUSH", "in", *(f"{self.sent + i}:{padding}" for i in range(count)))
            self.sent += count

    def arrived(self):
        return [int(message.split(":")[0]) for message in self.redis("LRANGE", "out", 0, -1)]

    def assert_flows(self):
        """All that was sent so far arrives, and so does something new."""
        self.push(1)
        wanted = set(range(self.sent))
        wait_until(
            lambda: self.redis("LLEN", "out") >= len(wanted) and wanted <= set(self.arrived()),
            "every message",
        )

    def end(self):
        self.ending.set()
        self.thread.join()

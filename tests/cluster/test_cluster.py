# SPDX-License-Identifier: BSD-3-Clause
"""Clusters of real processes: the verbs, placement, security and recovery."""

import hmac
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time

import pytest

import rig
from jobs import assert_counted_once, submit_pipeline, submit_untracked, there_and_back
from support import BUILD, ROOT, frame, json_lines, wait_until, write_pcap

TOPOLOGIES = ROOT / "apps" / "topologies"
RECEIVERS = """
import http.server, socket
collector = socket.socket(type=socket.SOCK_DGRAM)
collector.bind(("", 4739))
class Accept(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()
http.server.socketserver.TCPServer(("", 8000), Accept).serve_forever()
"""


def test_keys_are_private_and_required(gale, tmp_path):
    key = tmp_path / "key"
    gale("keygen", key)
    made = key.read_text()
    assert key.stat().st_mode & 0o777 == 0o600
    assert "File exists" in gale("keygen", key, status=1).stderr and key.read_text() == made

    daemon = ["nimbus", "--zookeeper", "127.0.0.1:1", "--listen", "127.0.0.1:0", "--dir", tmp_path]
    assert "--key" in gale(*daemon, status=2).stderr
    key.chmod(0o640)
    assert "open to other users" in gale(*daemon, "--key", key, status=1).stderr
    key.chmod(0o600)
    key.write_text(made[:-5])
    assert "not a cluster key" in gale(*daemon, "--key", key, status=1).stderr


def test_a_wrong_key_gets_nothing(cluster, gale, tmp_path):
    cluster.up("a")
    hub, wrong, saved = cluster.network.hub, tmp_path / "wrong.key", tmp_path / "windows.key"
    gale("keygen", wrong)
    listen = ["--listen", "127.0.0.1:0", "--dir", tmp_path / "stranger"]
    words = [TOPOLOGIES / "wordcount.yaml", "--set", f"input={__file__}"]
    for verb in (
        ["list"],
        ["kill", "test"],
        ["submit", *words],
        ["nimbus", *listen],
        ["supervisor", *listen],
    ):
        refused = gale(
            *verb, "--zookeeper", cluster.zookeeper, "--key", wrong, inside=hub, status=1
        )
        assert "has another key" in refused.stderr and refused.stdout == ""

    tls = ["openssl", "s_client", "-connect", f"{rig.HUB}:6627", "-psk_identity", "gale-cluster-1"]
    attempt = subprocess.run([*hub.enter, *tls, "-psk", "00" * 32], input=b"", capture_output=True)
    assert attempt.returncode != 0
    wait_until(lambda: "refused a connection" in cluster.nimbuses[f"{rig.HUB}:6627"].errors)

    saved.touch(0o600)
    saved.write_bytes(b"\xef\xbb\xbf" + cluster.key.read_bytes().replace(b"\n", b"\r\n"))
    listed = gale("list", "--json", "--zookeeper", cluster.zookeeper, "--key", saved, inside=hub)
    assert [machine["name"] for machine in json.loads(listed.stdout)["machines"]] == ["a"]


def write_inputs(folder):
    chance = random.Random(8)
    words = [f"w{int(chance.paretovariate(0.5))}" for _ in range(400_000)]
    lines = (" ".join(words[i : i + 9]) for i in range(0, len(words), 9))
    (folder / "text.txt").write_text("\n".join(lines))
    packets = []
    for i in range(30_000):
        source, target = f"10.0.0.{chance.randrange(9)}", f"10.1.{chance.randrange(3)}.{i % 200}"
        packet = frame(source, target, dport=i % 500, proto=6, flags=2, payload=bytes(i % 90))
        if i % 3 == 0:
            packet = frame(
                dst="239.0.0.1", payload=b"\0\0" + (i // 3 + i // 3000).to_bytes(2, "big")
            )
        packets.append((1_700_000_000 * 10**9 + i * 150_000, packet))
    write_pcap(folder / "in.pcap", packets)
    (folder / "customers.csv").write_text("prefix,customer\n10.1.0.0/24,one\n10.0.0.0/30,two\n")


def test_shipped_topologies_agree_on_one_worker_and_three(cluster, gale, tmp_path):
    write_inputs(tmp_path)
    cluster.up("abc", timeout="20s")
    hub = cluster.network.hub
    cluster.network.spawn(*hub.enter, "/usr/bin/python3", "-c", RECEIVERS)
    wait_until(lambda: ":8000" in hub.run("ss", "--listening", "--tcp", "--numeric"))
    capture = [f"input={tmp_path}/in.pcap"]
    settings = {
        "wordcount": [f"input={tmp_path}/text.txt"],
        "billing": [*capture, f"customers={tmp_path}/customers.csv"],
        "customers": [*capture, f"customers={tmp_path}/customers.csv"],
        "ddos": [
            *capture,
            "pps=1k",
            "for=1s",
            f"webhook=http://{rig.HUB}:8000",
            f"samples={tmp_path}/s",
        ],
        "blackhole": [*capture, "prefixes=0.0.0.0/0", "pps=1k", "for=1s"],
        "latency": [*capture, f"to_input={tmp_path}/in.pcap"],
        "export": [*capture, f"collector={rig.HUB}:4739"],
    }
    finite = [path for path in sorted(TOPOLOGIES.glob("*.yaml")) if "${input}" in path.read_text()]
    runs = [(path, settings.get(path.stem, capture)) for path in finite]
    for reliable in ("false", "true"):
        runs.append((ROOT / "perf" / "relay.yaml", ["tuples=300000", f"reliable={reliable}"]))

    for path, values in runs:
        arguments = [path, *(f"--set={value}" for value in values)]
        alone = gale("run", *arguments, "--stats", tmp_path / "stats", inside=hub).stdout
        stats = json.loads((tmp_path / "stats").read_text())
        assert alone or stats["components"]["out"]["executed"], path
        for workers in (1, 3):
            printed = cluster("submit", "--wait", "--workers", workers, *arguments).stdout
            assert sorted(printed.splitlines()) == sorted(alone.splitlines()), (path, workers)
            if not alone:  # it sends its rows to a collector
                sent = cluster.stats(path.stem)["components"]["out"]["executed"]
                assert sent == stats["components"]["out"]["executed"]
            assert "were lost" not in cluster("logs", path.stem).stderr
    assert len(cluster.stats("relay")["workers"]) == 3 and cluster.list()["topologies"] == []


def test_every_grouping_crosses_workers(cluster):
    cluster.up("abc", timeout="20s")
    count, keys = 20_000, {"fields": ["rest"], "partial_key": ["rest"]}
    groupings = ["shuffle", "none", "local_or_shuffle", "all", "global", "direct", "last", *keys]
    bolts = {}
    for name in groupings:
        source = {"component": "aimed" if name == "direct" else "numbers", "grouping": name}
        source |= {"fields": keys[name]} if name in keys else {}
        bolts[name] = {"type": "tally", "parallelism": 3, "from": [source]}
        bolts[f"{name}_named"] = {
            "type": "project",
            "from": name,
            "compute": {"grouping": f"'{name}'"},
            "keep": ["grouping", "task", "rests", "rows", "sum", "letters"],
        }
    bolts["out"] = {"type": "print", "from": [f"{name}_named" for name in groupings]}
    spouts = {
        "numbers": {"type": "numbers", "count": count},
        "aimed": {"type": "numbers", "count": count, "direct": "direct"},
    }
    topology = cluster.gale.topology({"plugins": [rig.PROBE], "spouts": spouts, "bolts": bolts})
    tallies = cluster.results(topology, "--workers=3")

    def total(name, field):
        mine = [row for row in tallies if row["grouping"] == name]
        return [sum(row[field] for row in mine if row["task"] == task) for task in range(3)]

    for name in groupings:
        copies = 3 if name == "all" else 1
        assert sum(total(name, "sum")) == copies * sum(range(count)), name
        assert sum(total(name, "letters")) == copies * sum(n % 100 for n in range(count)), name
    assert total("all", "rows") == [count] * 3 and min(total("shuffle", "rows")) > count / 4
    assert total("global", "rows") == total("last", "rows")[::-1] == [count, 0, 0]
    assert total("direct", "sum") == [sum(range(task, count, 3)) for task in range(3)]
    assert sum(total("fields", "rests")) == 2**7 - 1
    assert cluster.stats()["components"]["numbers"]["acked"] == count


def test_there_and_back_under_back_pressure(cluster):
    there_and_back(cluster).touch()
    assert_counted_once(cluster)


def test_a_broken_connection_loses_and_repeats_nothing(cluster):
    gate = there_and_back(cluster)
    with cluster.network.partition("a", "b", from_all=False):
        gate.touch()
        wait_until(lambda: "fallen silent" in cluster("logs", "test").stderr)
        assert cluster.stats()["state"] == "active"
    assert_counted_once(cluster)
    assert "starts again" not in cluster("logs", "test").stderr


def test_finite_input_starts_again_after_a_crash(cluster):
    gate = there_and_back(cluster)
    os.kill(cluster.worker_of("there:0")["pid"], signal.SIGKILL)
    gate.touch()
    assert_counted_once(cluster)
    assert cluster.worker_of("there:0")["last_error"] == "ended by SIGKILL"


def test_a_stalled_edge_holds_up_no_other(cluster, tmp_path):
    cluster.up("ab", timeout="20s")
    source = {"type": "numbers", "count": 500_000, "live": True, "labels": ["a"]}
    bolts = {
        "stalled": {"type": "throttle", "rate": 10**9, "gate": tmp_path / "gate", "from": "one"},
        "free": {"type": "tally", "from": "two"},
    }
    topology = {"plugins": [rig.PROBE], "spouts": {"one": source, "two": source}, "bolts": bolts}
    cluster(
        "submit",
        cluster.gale.topology(topology),
        "--workers=2",
        "--place=stalled=b",
        "--place=free=b",
    )
    wait_until(lambda: cluster.stats()["components"]["free"]["executed"] == 500_000)
    assert cluster.stats()["components"]["one"]["emitted"] < 200_000


def test_workers_of_one_machine_keep_to_their_own_cores(cluster, tmp_path):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    cluster.up("a", workers=2, timeout="20s")
    spouts = {"numbers": {"type": "numbers", "count": 1, "live": True}}
    bolts = {"tally": {"type": "tally", "from": "numbers", "pin": [0]}}
    topology = cluster.gale.topology({"plugins": [rig.PROBE], "spouts": spouts, "bolts": bolts})
    assert "pin is for one machine" in cluster("submit", topology, "--workers=2").stderr
    one, two = cluster.stats()["workers"]
    assert one["cpus"] != two["cpus"]
    assert os.sched_getaffinity(one["pid"]) == cpus - set(two["cpus"])
    assert "already running" in cluster("submit", topology, status=1).stderr
    assert "free cores for 0" in cluster("submit", topology, "--name=other", status=1).stderr


def test_refusals_and_failures_give_their_cause(cluster, tmp_path):
    cluster.up("ab")
    words = [TOPOLOGIES / "wordcount.yaml", "--set", f"input={__file__}"]
    assert "free cores for 2" in cluster("submit", *words, "--workers=3", status=1).stderr
    assert "labelled mars" in cluster("submit", *words, "--place=split=mars", status=1).stderr
    assert 'mean "split"' in cluster("submit", *words, "--place=splt=a", status=2).stderr
    assert "standard input" in cluster("submit", words[0], "--set=input=-", status=2).stderr
    assert "no topology named" in cluster("stats", "wordcount", status=1).stderr

    broken = tmp_path / "broken.pcap"
    broken.write_text("this is no capture, but it is long enough to be taken for one")
    failed = cluster(
        "submit", TOPOLOGIES / "talkers.yaml", "--wait", f"--set=input={broken}", status=1
    )
    assert "broken.pcap" in failed.stderr and "broken.pcap" in cluster("logs", "talkers").stderr
    wait_until(lambda: [each["state"] for each in cluster.list()["topologies"]] == ["failed"])
    cluster("kill", "talkers")
    assert cluster.list()["topologies"] == []


def test_a_worker_that_cannot_start_is_retried_ever_more_slowly(cluster):
    cluster.up("a")
    unbindable = f"--set=listen={cluster.network.hosts['a'].address}:6628"
    refused = cluster(
        "submit", TOPOLOGIES / "drpc-exclaim.yaml", unbindable, "--name=test", status=1
    )
    assert "already in use" in refused.stderr
    began = time.monotonic()
    restarts = cluster.stats()["workers"][0]["restarts"]
    wait_until(lambda: cluster.stats()["workers"][0]["restarts"] >= restarts + 4)
    assert time.monotonic() - began > 0.8  # at least three quarters of 0.2 + 0.4 + 0.8 s
    assert cluster.list()["topologies"][0]["state"] == "degraded"
    cluster("kill", "test")


@pytest.mark.parametrize("style", ["named", "apart"])
def test_one_tap_a_site_with_totals_in_one_place(cluster, tmp_path, style):
    hosts, feed = cluster.network.hosts, f"feed-{style}"
    taps = {name: f"tap-{name}" if style == "named" else "tap" for name in "bc"}
    for name, tap in taps.items():
        pair = (
            f"ip link add {tap} type veth peer {feed}; ip link set {tap} up; ip link set {feed} up"
        )
        hosts[name].run("sh", "-c", pair)
    cluster.up("abc", timeout="20s")
    spouts = {
        name: {"type": "packets", "ports": [tap], "filter": "udp port 80"}
        for name, tap in taps.items()
    }
    if style == "apart":
        spouts = {"wire": spouts["b"] | {"parallelism": 2, "one_per_machine": True}}
    bolts = {
        "totals": {
            "type": "aggregate",
            "from": list(spouts),
            "by": ["dst"],
            "window": "1s",
            "compute": {"packets": "count"},
            "labels": ["site-a"],
        },
        "out": {"type": "print", "from": "totals"},
    }
    cluster("submit", cluster.gale.topology({"spouts": spouts, "bolts": bolts}), "--workers=3")
    tasks = {worker["machine"]: worker["tasks"] for worker in cluster.stats()["workers"]}
    for name in "bc":
        spout = name if style == "named" else "wire"
        assert {spout, "totals.partial"} <= {task.split(":")[0] for task in tasks[name]}

    capture = write_pcap(tmp_path / "in.pcap", [(i, frame()) for i in range(500)])
    for name in "bc":
        hosts[name].run("tcpreplay", "--quiet", "--pps=5000", f"--intf1={feed}", capture)
    wait_until(
        lambda: sum(row["packets"] for row in json_lines(cluster("logs", "test").stdout)) == 1000
    )
    assert cluster.stats()["packets"]["counted"] == 1000
    cluster("kill", "test")


def test_the_verbs_and_the_page(cluster, stream):
    submit_pipeline(cluster.up("abc", timeout="20s"))
    stream.assert_flows()
    (listed,) = cluster.list()["topologies"]
    assert (listed["name"], listed["state"], listed["workers"]) == ("test", "active", 3)
    assert [machine["free"] for machine in cluster.list()["machines"]] == [0, 0, 0]
    assert "site-b" in cluster("list").stdout
    assert "middle" in cluster("top", "test").stdout

    cluster.start("top", "test", "--http", "127.0.0.1:8080")
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:8080/metrics').read())"
    command = [*cluster.network.hub.enter, "/usr/bin/python3", "-c", fetch]
    wait_until(lambda: b"middle" in subprocess.run(command, capture_output=True).stdout, "the page")

    cluster("deactivate", "test")
    assert cluster.stats()["state"] == "inactive"
    wait_until(lambda: stream.redis("LLEN", "in") > 50)
    cluster("activate", "test")
    cluster("reload", "test")
    assert 'mean "middle"' in cluster("rebalance", "test", "midle=2", status=2).stderr
    cluster("rebalance", "test", "middle=3")
    assert len({cluster.worker_of(f"middle:{index}")["machine"] for index in range(3)}) == 3
    cluster("rebalance", "test", "--workers=2")
    assert len(cluster.stats()["workers"]) == 2
    stream.assert_flows()

    cluster("kill", "test")
    assert cluster.list()["topologies"] == [] and cluster.stats()["state"] == "killed"
    assert len(stream.arrived()) == len(set(stream.arrived()))  # drains replay nothing
    assert "were lost" not in cluster("logs", "test").stderr
    wait_until(lambda: not any(cluster.children(name) for name in "abc"))


def test_killed_workers_come_back_without_nimbus(cluster, stream):
    submit_pipeline(cluster.up("abc", timeout="20s"))
    cluster.kill_leader()
    for task in ("middle:0", "out:0", "queue:0"):
        stream.assert_flows()
        before = {worker["pid"] for worker in cluster.stats()["workers"]}
        os.kill(cluster.worker_of(task)["pid"], signal.SIGKILL)
        stream.assert_flows()
        cluster.await_state("active")
        assert len(before & {worker["pid"] for worker in cluster.stats()["workers"]}) == 2


def test_a_congested_receiver_restarts(cluster, stream):
    submit_pipeline(cluster.up("abc", timeout="20s"), rate=8000, ring=2, batch=16)
    stream.push(8000, padding="x" * 500)
    wait_until(lambda: stream.redis("LLEN", "out") > 500)
    os.kill(cluster.worker_of("middle:0")["pid"], signal.SIGKILL)
    stream.assert_flows()


def test_a_machine_and_the_leader_that_took_the_package_are_lost(cluster, stream, tmp_path):
    shutil.copy(rig.PROBE, tmp_path)
    submit_pipeline(cluster.up("abcd", nimbuses=2), plugins=["probe.so"])
    (tmp_path / "probe.so").unlink()
    stream.assert_flows()
    lost = cluster.worker_of("middle:0")["machine"]
    cluster.kill_leader()
    cluster.kill_machine(lost)
    stream.assert_flows()
    assert cluster.worker_of("middle:0")["machine"] == "d"


def test_a_partitioned_worker_stops_before_it_is_replaced(cluster, stream):
    submit_pipeline(cluster.up("abcd"))
    stream.assert_flows()
    cut_off = cluster.worker_of("queue:0")
    with cluster.network.partition(cut_off["machine"]):
        successors = "d/supervisor/workers/*/*/log"
        wait_until(
            lambda: any("starts on d" in log.read_text() for log in cluster.folder.glob(successors))
        )
        assert not rig.is_running(cut_off["pid"])
        stream.assert_flows()
    wait_until(lambda: len(cluster.list()["machines"]) == 4)
    stream.assert_flows()
    assert cluster.children(cut_off["machine"]) == []


def test_zookeeper_restarts(cluster, stream):
    submit_pipeline(cluster.up("abc"))
    stream.assert_flows()
    cluster.network.zookeeper.stop(None, signal.SIGKILL)
    cluster.network.start_zookeeper()
    wait_until(lambda: cluster("list", status=None).returncode == 0)
    stream.assert_flows()
    cluster("kill", "test")


@pytest.mark.parametrize(
    "order", [["kill", "test"], ["rebalance", "test", "middle=2"]], ids=lambda o: o[0]
)
def test_the_leader_dies_in_the_middle(cluster, stream, order):
    submit_pipeline(cluster.up("abc", nimbuses=2, timeout="20s"))
    stream.assert_flows()
    slow = cluster.worker_of("out:0")["pid"]
    os.kill(slow, signal.SIGSTOP)  # holds up the drain
    command = cluster.start(*order)
    wait_until(lambda: cluster.list()["topologies"][0]["state"] in ("stopping", "rebalancing"))
    cluster.kill_leader()
    os.kill(slow, signal.SIGCONT)
    command.finish()
    if order[0] == "kill":
        assert cluster.list()["topologies"] == []
        submit_pipeline(cluster)
    else:
        assert cluster.worker_of("middle:1")
    stream.assert_flows()


def test_untracked_loss_is_reported_and_memory_is_bounded(cluster):
    submit_untracked(
        cluster.up("ab", timeout="20s"), 10**12, {"type": "throttle", "rate": 2000}, "b"
    )
    assert cluster.stats()["components"]["numbers"]["emitted"] < 200_000
    os.kill(cluster.worker_of("bolt:0")["pid"], signal.SIGKILL)
    wait_until(lambda: "untracked tuples were lost" in cluster("logs", "test").stderr)
    assert 0 < cluster.worker_of("numbers:0")["links"][0]["lost_tuples"] < 200_000


def test_peek_samples_every_worker(cluster):
    ports = [(10**18 + i, frame(sport=i)) for i in range(100)]
    wire = {"type": "packets", "input": [write_pcap(cluster.folder / "a.pcap", ports)], "loop": 10**6, "rate": 2000}
    spread = {"component": "wire", "grouping": "fields", "fields": ["sport"]}
    bolts = {
        "twice": {"type": "project", "from": [spread], "parallelism": 4, "compute": {"double": "sport * 2"}},
        "sums": {"type": "aggregate", "from": "twice", "by": ["sport"], "compute": {"n": "sum(double)"}},
        "out": {"type": "print", "from": "sums"},
    }
    topology = cluster.gale.topology({"spouts": {"wire": wire}, "bolts": bolts})
    cluster.up("ab", timeout="20s")("submit", topology, "--workers=2")
    assert len({task["worker"] for task in cluster.stats()["tasks"] if task["component"] == "twice"}) == 2
    rows = json_lines(cluster("peek", "test", "twice", "-n", 1000).stdout)
    assert len(rows) == 1000 and {(row["sport"], row["double"]) for row in rows} == {(i, 2 * i) for i in range(100)}
    assert 'did you mean "twice"' in cluster("peek", "test", "twize", status=2).stderr


def test_a_stopping_supervisor_drains_its_workers_alone(cluster):
    submit_untracked(cluster.up("ab", timeout="20s"), 1000, {"type": "tally"}, "a")
    other = cluster.worker_of("out:0")["pid"]
    cluster.supervisors["a"].stop()
    wait_until(lambda: cluster.stats()["state"] == "degraded")
    assert "labelled a" in cluster.stats()["note"]
    cluster.start_supervisor("a", timeout="20s")
    cluster.await_state("active")
    wait_until(lambda: cluster.stats()["components"]["bolt"]["executed"] == 1000)
    assert cluster.worker_of("out:0")["pid"] == other
    cluster("kill", "test")
    assert [row["rows"] for row in json_lines(cluster("logs", "test").stdout)] == [1000, 1000]


@pytest.mark.slow
def test_zookeeper_is_away_for_longer_than_the_lease(cluster, stream):
    submit_pipeline(cluster.up("abc"))
    stream.assert_flows()
    pids = [worker["pid"] for worker in cluster.stats()["workers"]]
    cluster.network.zookeeper.stop(None, signal.SIGKILL)
    wait_until(lambda: not any(map(rig.is_running, pids)), "the workers to stop")
    cluster.network.start_zookeeper()
    stream.assert_flows()


@pytest.mark.slow
def test_a_topology_shrinks_without_room_and_grows_back(cluster, stream):
    submit_pipeline(cluster.up("abc"))
    stream.assert_flows()
    cluster.kill_machine("b")
    stream.assert_flows()
    assert len(cluster.stats()["workers"]) == 2
    cluster.start_supervisor("b")
    wait_until(lambda: len(cluster.stats()["workers"]) == 3)
    stream.assert_flows()


@pytest.mark.slow
def test_a_hung_worker_is_replaced(cluster, stream):
    submit_pipeline(cluster.up("abc"))
    stream.assert_flows()
    os.kill(cluster.worker_of("middle:0")["pid"], signal.SIGSTOP)
    stream.assert_flows()


@pytest.mark.slow
def test_zookeepers_own_client_can_neither_read_nor_forge(cluster, stream):
    submit_pipeline(cluster.up("abc", timeout="20s"))

    def shell(*commands):
        client = [*rig.JAVA, "org.apache.zookeeper.ZooKeeperMain", "-server", cluster.zookeeper]
        script = "\n".join([*commands, "quit\n"])
        return subprocess.run(
            [*cluster.network.hub.enter, *client],
            input=script,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout

    anonymous = shell("get /gale/topologies/test", "ls /gale/machines", "create /gale/topologies/x")
    assert anonymous.count("Insufficient permission") == 3

    # Even with ZooKeeper's password, a record is good only where and when it was written.
    secret = bytes.fromhex(cluster.key.read_text().split(":")[1])
    login = "addauth digest gale:" + hmac.new(secret, b"gale zookeeper", "sha256").hexdigest()
    record = re.search("gale1 .*", shell(login, "get /gale/topologies/test"))[0]
    shell(
        login, f"create /gale/topologies/copy '{record}'", f"set /gale/topologies/test '{record}'"
    )
    listed = cluster("list", "--json")
    assert json.loads(listed.stdout)["topologies"] == [] and listed.stderr.count("not signed") >= 2


@pytest.mark.slow
def test_the_local_cluster_script(gale, spawn, netns, tmp_path):
    inside = netns()
    environment = os.environ | {"GALE_BUILD": str(BUILD)}
    script = spawn(
        *inside.enter, ROOT / "scripts" / "local-cluster", tmp_path / "c", env=environment
    )
    flags = wait_until(lambda: script.output).split()
    (tmp_path / "in.txt").write_text("to be or not to be\n")
    words = [
        TOPOLOGIES / "wordcount.yaml",
        f"--set=input={tmp_path}/in.txt",
        "--workers=3",
        "--wait",
    ]
    assert {"word": "be", "count": 2} in gale.rows("submit", *words, *flags, inside=inside)
    script.stop()

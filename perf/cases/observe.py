# SPDX-License-Identifier: BSD-3-Clause
"""What measuring costs, how true it is, and how good the tuner's placements are."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import time
import urllib.request
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Bench, Unavailable, case, free_port, human

WORDCOUNT = ROOT / "apps" / "topologies" / "wordcount.yaml"
RELAY = ROOT / "perf" / "relay.yaml"
TRIAL = "200ms"

Placement = dict[str, list[int]]


def two_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise Unavailable("it needs 2 CPUs")
    return cpus


def loads(bench: Bench, spout: dict[str, Any], **bolts: dict[str, Any]) -> Path:
    """A topology of perf/loads.c: `numbers`, then each bolt behind the last unless it says."""
    sources = ["numbers", *bolts]
    path = bench.scratch / "loads.yaml"
    path.write_text(json.dumps({
        "name": "loads",
        "plugins": [str(bench.build / "perf" / "loads.so")],
        "spouts": {"numbers": {"type": "counter"} | spout},
        "bolts": {name: {"type": "load", "from": source} | bolts[name] for source, name in zip(sources, bolts)},
    }))
    return path


def overhead(bench: Bench, work: str, *arguments: object) -> None:
    """On one core, by the quickest of many short runs: noise here exceeds what is looked for."""
    bench.run("ninja", "-C", bench.build, "perf/gale-unmeasured")
    unmeasured = shutil.copy(bench.build / "perf" / "gale-unmeasured", bench.scratch)
    shutil.copy(bench.build / "gale-relay.so", bench.scratch)  # plugins are found beside it
    seconds = [
        [bench.run(gale, *arguments, cores=1).seconds for gale in (bench.build / "gale", unmeasured)]
        for _ in range(4 * bench.rounds)
    ]
    bench.run(unmeasured, *arguments, "--stats", bench.scratch / "stats.json", cores=1)
    assert not json.loads((bench.scratch / "stats.json").read_text())["lcores"][0]["busy"], "it measured"
    ours, bare = (min(pair[side] for pair in seconds) for side in (0, 1))
    bench.report(f"{work}, measured", ours, "s", versus=("unmeasured", bare), at_least=0.97)


@case
def cost_flows(bench: Bench) -> None:
    """Flows with and without measuring"""
    overhead(bench, "flows", "flows", bench.capture(), "--top", 10)


@case
def cost_words(bench: Bench) -> None:
    """Word count with and without measuring"""
    overhead(bench, "word count", "run", WORDCOUNT, "--set", f"input={bench.text()}")


@case
def cost_relay(bench: Bench) -> None:
    """The worst case: bolts that do next to nothing"""
    overhead(bench, "relay", "run", RELAY, "--set", "tuples=100000000")


def page_cost(bench: Bench, work: str, pid: int, url: str) -> None:
    """The page's requests are made in every other second of one run, so that a change in the machine's
    speed meets both sides."""
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    time.sleep(1)
    threads = Path(f"/proc/{pid}/task").iterdir()
    server = next(thread for thread in threads if (thread / "comm").read_text() == "gale-observer\n")
    shares = []

    def tuples_and_time() -> tuple[int, float]:
        stats = json.load(get(f"{url}stats.json"))
        return stats["tuples"], stats["uptime"]

    def server_seconds() -> float:
        return int((server / "schedstat").read_text().split()[0]) / 1e9

    def one_second(page_is_open: bool) -> float:
        (tuples, start), served = tuples_and_time(), server_seconds()
        if page_is_open:
            assert b'"windows":[{' in get(f"{url}view.json").read(), "there are no results"
        time.sleep(1)
        if page_is_open:
            shares.append(100 * (server_seconds() - served))
        later_tuples, end = tuples_and_time()
        return (later_tuples - tuples) / (end - start)

    watched, alone = bench.interleave(partial(one_second, True), partial(one_second, False))
    bench.report(f"{work}, page open", watched, "packets/s", versus=("closed", alone), at_least=0.95)
    bench.report(f"{work}, serving the page", statistics.median(shares), "% of a core", at_most=5)


def with_page(bench: Bench, work: str, *options: str) -> None:
    """On one core, so that the server's thread takes its time from the lcore. No browser runs."""
    cpu, url = min(os.sched_getaffinity(0)), f"127.0.0.1:{free_port()}"
    command = ["taskset", "--cpu-list", cpu, bench.build / "gale", "run", "talkers", "--http", url,
               "--set", f"input={bench.capture()}", "--set", "loop=100000", *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr and b"serving" in process.stderr.readline(), "it did not start"
            page_cost(bench, work, process.pid, f"http://{url}/")
        finally:
            process.kill()


@case
def cost_page(bench: Bench) -> None:
    """talkers with and without an open page"""
    with_page(bench, "talkers")


@case
def cost_full_page(bench: Bench) -> None:
    """The same with as many rows as the page takes: 3,000, of seven fields"""
    keys = (f"--set=by={key}" for key in ("src", "dst", "sport", "dport"))
    with_page(bench, "3,000 rows", "--set=top=50", "--set=window=100ms", *keys)


@case
def idle(bench: Bench) -> None:
    """A topology with nothing to do"""
    topology = loads(bench, {"rate": 1, "batch": 100}, work={"parallelism": 4})
    with subprocess.Popen([bench.build / "gale", "run", topology, "--duration", "4s"]) as process:

        def cpu_seconds() -> float:
            threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
            return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

        time.sleep(0.5)
        before = cpu_seconds()
        time.sleep(3)
        bench.report("idle topology", 100 * (cpu_seconds() - before) / 3, "% of a core", at_most=1)


@case
def accuracy(bench: Bench) -> None:
    """Known delays, as reported"""
    for delay in (10e-6, 200e-6, 2e-3):
        topology = loads(bench, {"tuples": 200, "batch": 1}, slow={"delay": f"{delay * 1e9:.0f}ns"})
        reported = bench.gale("run", topology, stats=True).stats["tasks"][1]["service_ns"]["p50"] / 1e9
        error = 100 * abs(reported / delay - 1)
        bench.report(f"error of a delay of {human(delay, 's')}", error, "%", at_most=10)


ON_A_CABLE = """
ip link add name rx type veth peer name tx; ip link set dev rx up; ip link set dev tx up
(sleep 0.7; tcpreplay --quiet --timer=nano --pps="$1" --duration=2 --intf1=tx "$2" >/dev/null) &
shift 2; exec "$@"
"""


@case
def arrival(bench: Bench) -> None:
    """arrival_to_sink_ns on veth, beside the time from each packet's stamp until a pipe's reader has its row"""
    if os.geteuid() != 0 or not shutil.which("tcpreplay"):
        raise Unavailable("it needs root and tcpreplay")
    topology, stats = bench.scratch / "arrival.yaml", bench.scratch / "stats.json"
    topology.write_text(json.dumps({
        "spouts": {"wire": {"type": "packets", "ports": ["rx"]}},
        "bolts": {
            "stamps": {"type": "project", "from": "wire", "compute": {"ns": "int(time)"}, "keep": ["sport"]},
            "out": {"type": "print", "from": "stamps", "format": "json"},
        },
    }))
    gale = [bench.build / "gale", "run", topology, "--duration", "3s", "--stats", stats]
    for packets in (200, 5000, 50_000):
        command = ["unshare", "--net", "sh", "-ec", ON_A_CABLE, "sh", packets, bench.capture(), *gale]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            pipe = process.stdout.fileno()
            reads = [(time.time_ns(), data) for data in iter(partial(os.read, pipe, 1 << 20), b"")]
        times = (at for at, data in reads for _ in range(data.count(b"\n")))
        lines = b"".join(data for _, data in reads).splitlines()
        outside = statistics.median(at - json.loads(line)["ns"] for at, line in zip(times, lines))
        error = 100 * abs(json.loads(stats.read_text())["arrival_to_sink_ns"]["p50"] / outside - 1)
        bench.report(f"error of {human(outside / 1e9, 's')} at {packets} packets/s", error, "%", at_most=20)


def rate(bench: Bench, arguments: list[object], placement: Placement) -> float:
    path = bench.scratch / "placement.json"
    path.write_text(json.dumps({"version": 1, "placement": placement}))
    # With an argument for EAL, the run waits for it to start, which would else skew a short one.
    options = ("--placement", path, "--duration", TRIAL, "--eal=--no-telemetry")
    stats = bench.gale("run", *arguments, *options, cores=2, stats=True).stats
    return float(stats["tuples"] / stats["seconds"])


def tune(bench: Bench, work: str, arguments: list[object]) -> Placement:
    output = bench.scratch / "tuned.json"
    run = bench.gale("tune", *arguments, "--output", output, cores=2)
    bench.report(f"{work}: tuning", run.seconds, "s", at_most=30)
    placement: Placement = json.loads(output.read_text())["placement"]
    return placement


def against_all(bench: Bench, work: str, arguments: list[object], **counts: list[int]) -> None:
    """`counts` has each component's choices of parallelism. The two CPUs are alike, and so are a
    component's tasks, so mirror images are left out."""
    cpus = two_cpus()
    tuned = tune(bench, work, arguments)
    seatings = partial(itertools.combinations_with_replacement, cpus)
    choices = [[list(seats) for n in allowed for seats in seatings(n)] for allowed in counts.values()]
    every = [dict(zip(counts, seats)) for seats in itertools.product(*choices) if seats[0][0] == cpus[0]]
    leaders = sorted(every, key=partial(rate, bench, arguments), reverse=True)[:3]
    ours, *others = bench.interleave(*(partial(rate, bench, arguments, p) for p in [tuned, *leaders]))
    # Each side's best round: a hypervisor that moves a CPU can halve a placement's rate for a while.
    versus = (f"best of {len(every)}", max(figure.high for figure in others if figure))
    bench.report(f"{work}: tuned", ours and ours.high, "tuples/s", versus=versus, at_least=0.95)


@case
def tune_chain(bench: Bench) -> None:
    """The tuner on a chain of unequal bolts"""
    bolts = {name: {"steps": steps} for name, steps in zip("abcd", (10, 45, 20, 15))}
    against_all(bench, "chain", [loads(bench, {}, **bolts)], numbers=[1], a=[1], b=[1], c=[1], d=[1])


@case
def tune_fork(bench: Bench) -> None:
    """The tuner on tracked tuples that go two ways, where one bolt may be replicated"""
    heavy, light = {"steps": 60, "replicated": True}, {"steps": 10, "from": "numbers"}
    topology = loads(bench, {"reliable": True}, heavy=heavy, light=light)
    against_all(bench, "fork", [topology], numbers=[1], heavy=[1, 2], light=[1], **{"__acker": [1]})


@case
def tune_relay(bench: Bench) -> None:
    """The tuner where edges cost more than bolts"""
    arguments: list[object] = [RELAY, "--set", "tuples=2000000000"]
    against_all(bench, "relay", arguments, numbers=[1, 2], forward=[1, 2], sink=[1, 2])


@case
def tune_recovery(bench: Bench) -> None:
    """The tuner on two heavy bolts that were pinned to one core"""
    cpu = two_cpus()[0]
    heavy = {"steps": 50, "pin": cpu}
    arguments: list[object] = [loads(bench, {"pin": cpu}, first=heavy, second=heavy)]
    tuned = tune(bench, "two heavy bolts", arguments)
    after, before = bench.interleave(*(partial(rate, bench, arguments, p) for p in (tuned, {})))
    bench.report("two heavy bolts: tuned", after, "tuples/s", versus=("pinned", before), at_least=1.6)


def live_recovery(bench: Bench, tuned_by: str) -> None:
    """The last second's rate is read before any move, and again once it has passed the target."""
    cpus = two_cpus()
    heavy = {"steps": 50, "pin": cpus[0]}
    topology = loads(bench, {"pin": cpus[0]}, first=heavy, second=heavy)
    gale, name = bench.build / "gale", f"recovery-{os.getpid()}"
    options = ["--name", name, "--cores", f"{cpus[0]},{cpus[1]}", "--duration", "20s"]

    def last_second() -> float:
        return float(json.loads(bench.gale("stats", name, keep_output=True).output.read_text())["last_second"]["rate"])

    automatic = ["--auto-pin"] if tuned_by == "--auto-pin" else []
    with subprocess.Popen([gale, "run", topology, *options, *automatic], stderr=subprocess.DEVNULL) as process:
        start = time.monotonic()
        time.sleep(2.2)
        before = last_second()
        if not automatic:
            start = time.monotonic()
            bench.gale("tune", name)
        while last_second() < 1.6 * before and time.monotonic() < start + 9:
            time.sleep(0.2)
        seconds = time.monotonic() - start
        time.sleep(1)
        after = last_second()
        process.terminate()
    bench.report(f"two heavy bolts: {tuned_by}", after, "tuples/s", versus=("pinned", before), at_least=1.6)
    bench.report(f"two heavy bolts: {tuned_by} took", seconds, "s", at_most=10)


@case
def tune_live(bench: Bench) -> None:
    """`gale tune NAME` on two heavy bolts that run on one core"""
    live_recovery(bench, "gale tune NAME")


@case
def auto_pin(bench: Bench) -> None:
    """--auto-pin on two heavy bolts that start on one core"""
    live_recovery(bench, "--auto-pin")

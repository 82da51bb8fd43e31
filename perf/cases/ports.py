# SPDX-License-Identifier: BSD-3-Clause
"""Live input: memif beside testpmd, veth beside other collectors, and an idle link.

Everything runs in a network namespace of its own, with the sender on one CPU and the receiver on
another.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

from harness import Bench, Unavailable, case

SECONDS = 2.0  # of each steady measurement
PACKETS, LOOPS = 100_000, 10
SERVER, CLIENT = "net_memif0,role=server", "net_memif0,role=client"


class Lab:
    """A namespace with a veth pair, rx and tx, and the processes in it."""

    def __init__(self, bench: Bench, stack: contextlib.ExitStack) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        if os.geteuid() != 0 or len(cpus) < 2:
            raise Unavailable("it needs root and two CPUs")
        self.bench, self.stack, self.enter = bench, stack, ["unshare", "--net"]
        self.sender, self.receiver = map(str, cpus[:2])
        self.log = bench.scratch / "receiver.log"
        script = (
            "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; ip link set dev lo up;"
            "ip link add name rx type veth peer name tx; ip link set dev rx up; ip link set dev tx up;"
            "echo ready; exec sleep 600"
        )
        holder = self.start(self.receiver, "sh", "-ec", script, ready="ready")
        self.enter = ["nsenter", "--net", f"--target={holder.pid}"]

    def start(self, cpu: str, *command: object, ready: str = "") -> "subprocess.Popen[bytes]":
        words = [str(word) for word in command]
        if not shutil.which(words[0]):
            raise Unavailable(f"{words[0]} is not installed")
        log = self.log if cpu == self.receiver else self.bench.scratch / "sender.log"
        with open(log, "wb") as out:
            pinned = [*self.enter, "taskset", "--cpu-list", cpu, *words]
            process = subprocess.Popen(pinned, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        while ready not in log.read_text(errors="replace"):
            if process.poll() is not None:
                raise Unavailable(f"{words[0]} ended: {log.read_text()[-300:]}")
            time.sleep(0.02)
        return process

    def gale(self, port: str) -> "subprocess.Popen[bytes]":
        options = ("-i", port, "--name", f"perf-{os.getpid()}")
        return self.start(
            self.receiver, self.bench.build / "gale", "flows", *options, ready="listening"
        )

    def books(self) -> dict[str, int]:
        stats = self.bench.gale("stats", f"perf-{os.getpid()}", keep_output=True).output
        return dict(json.loads(stats.read_text())["packets"])

    def text(self) -> str:
        return self.log.read_text(errors="replace")

    def testpmd(self, cpu: str, devices: Sequence[str], *options: str) -> "subprocess.Popen[bytes]":
        eal = ("--no-huge", "--no-shconf", "--no-pci", "--no-telemetry", "-m", "256")
        command = ("dpdk-testpmd", *eal, f"--lcores=(0,1)@{cpu}", *(f"--vdev={d}" for d in devices), "--")
        options = ("--total-num-mbufs=8192", "--stats-period=1", *options)
        return self.start(cpu, *command, *options, ready="EAL")

    def flood(self) -> None:
        self.testpmd(self.sender, [CLIENT], "--forward-mode=txonly", "--txonly-multi-flow")


@contextlib.contextmanager
def laboratory(bench: Bench) -> Iterator[Lab]:
    with contextlib.ExitStack() as stack:
        yield Lab(bench, stack)


def cpu_seconds(process: "subprocess.Popen[bytes]") -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def steady_rate(total: Callable[[], float]) -> float:
    before, start = total(), time.perf_counter()
    time.sleep(SECONDS)
    return (total() - before) / (time.perf_counter() - start)


@case
def memif(bench: Bench) -> None:
    """counting flows from testpmd over memif, one core each"""

    def ours() -> float:
        with laboratory(bench) as lab:
            lab.gale(SERVER)
            lab.flood()
            time.sleep(1)
            return steady_rate(lambda: lab.books()["counted"])

    def theirs() -> float:
        with laboratory(bench) as lab:
            receiver = lab.testpmd(lab.receiver, [SERVER], "--forward-mode=rxonly")
            time.sleep(0.7)
            lab.flood()
            time.sleep(2 + SECONDS)
            receiver.send_signal(signal.SIGINT)
            receiver.wait()
            rates = re.findall(r"Rx-pps: *(\d+)", lab.text())
            return (int(rates[-1]) + int(rates[-2])) / 2

    gale, rxonly = bench.interleave(ours, theirs)
    versus = ("testpmd rxonly", rxonly)
    bench.report("flows over memif, one core", gale, "packets/s", versus=versus, at_least=0.8)


def looped_device(bench: Bench) -> tuple[Path, str]:
    """A capture, and a device that gives it from memory for ever, so that the receiver is the limit."""
    capture = bench.capture("looped", "--packets", "8000")
    return capture, f"net_pcap0,rx_pcap={capture},infinite_rx=1"


def testpmd_rate(bench: Bench, mode: str, *devices: str) -> float:
    """What testpmd receives on its first device, on one core."""
    with laboratory(bench) as lab:
        options = [f"--forward-mode={mode}", "--total-num-mbufs=16384", "--no-flush-rx"]
        process = lab.testpmd(lab.receiver, devices, *options)
        while len(rates := re.findall(r"port 0 .*?Rx-pps: *(\d+)", lab.text(), re.DOTALL)) < 3:
            if process.poll() is not None:
                raise Unavailable(f"testpmd ended: {lab.text()[-300:]}")
            time.sleep(0.2)
        return (int(rates[1]) + int(rates[2])) / 2


def one_core_rate(bench: Bench, *arguments: object) -> float:
    run = bench.gale(*arguments, "--duration", f"{SECONDS}s", cores=1, stats=True)
    return float(run.stats["packets"]["received"] / run.stats["seconds"])


@case
def counting(bench: Bench) -> None:
    """what counting flows adds to a packet over testpmd rxonly, beside the yardstick's whole time"""
    capture, device = looped_device(bench)
    data = capture.read_bytes()
    repeated = bench.cached("looped-200.pcap", lambda path: path.write_bytes(data + 199 * data[24:]))

    def added() -> float:
        gale = one_core_rate(bench, "flows", "-i", device)
        return 1e9 / gale - 1e9 / testpmd_rate(bench, "rxonly", device)

    ours, yardstick = bench.interleave(added, lambda: 1e9 / bench.yardstick("flows", repeated, 8000))
    bench.report("counting, over testpmd rxonly", ours, "ns", versus=("yardstick", yardstick), at_most=1.0)


@case
def forwarding(bench: Bench) -> None:
    """from one DPDK port through a filter to another, beside testpmd's io mode"""
    _, device = looped_device(bench)
    topology = bench.scratch / "forward.yaml"
    spouts = {"in": {"type": "packets", "ports": [device]}}
    bolts = {
        "allowed": {"type": "filter", "from": "in", "where": "dport != 23"},
        "out": {"type": "transmit", "from": "allowed", "ports": ["net_null0"]},
    }
    topology.write_text(json.dumps({"name": "forward", "spouts": spouts, "bolts": bolts}))
    # With no-rx, testpmd's other direction is idle.
    ours, io = bench.interleave(
        lambda: one_core_rate(bench, "run", topology),
        lambda: testpmd_rate(bench, "io", device, "net_null0,no-rx=1"),
    )
    bench.report("forwarding through a filter", ours, "packets/s", versus=("testpmd io", io), at_least=0.7)


def pad(source: Path, target: Path) -> None:
    """Copy a capture of headers, with each frame at its length on the wire."""
    with open(source, "rb") as old, open(target, "wb") as new:
        header = old.read(24)
        new.write(header[:16] + struct.pack("<I", 65535) + header[20:])
        while record := old.read(16):
            captured, wire = struct.unpack("<II", record[8:])
            wire = min(wire, 1514)  # to fit the MTU
            new.write(
                record[:8] + struct.pack("<II", wire, wire) + old.read(captured).ljust(wire, b"\0")
            )


@case
def veth(bench: Bench) -> None:
    """tcpreplay at top speed over veth: loss, and the receiver's CPU time for a packet"""
    headers = bench.capture("short", "--packets", str(PACKETS))
    capture = bench.cached("short-padded.pcap", lambda path: pad(headers, path))
    sent, lost, rates = PACKETS * LOOPS, [], []

    def cost(lab: Lab, receiver: "subprocess.Popen[bytes]") -> float:
        time.sleep(0.3)
        before = cpu_seconds(receiver)
        lab.start(lab.sender, "tcpreplay", "-tK", f"--loop={LOOPS}", "-i", "tx", capture).wait()
        time.sleep(1.2)  # for what is still buffered, and the last window
        return (cpu_seconds(receiver) - before) / sent

    def ours() -> float:
        with laboratory(bench) as lab:
            seconds = cost(lab, lab.gale("rx"))
            lost.append(sent - lab.books()["counted"])
            rates.extend(re.findall(r"([\d.]+) pps", (bench.scratch / "sender.log").read_text()))
            return seconds

    def peer(*command: object) -> float:
        with laboratory(bench) as lab:
            return cost(lab, lab.start(lab.receiver, *command))

    gale, nfpcapd, softflowd = bench.interleave(
        ours,
        lambda: peer("nfpcapd", "-i", "rx", "-w", bench.scratch),
        lambda: peer("softflowd", "-d", "-6", "-m", 2_000_000, "-i", "rx", "-c", "none"),
    )
    bench.report(
        "veth, tcpreplay's top speed", float(max(rates, key=float)) if rates else None, "packets/s"
    )
    bench.report("veth, lost", max(lost, default=None), "packets", at_most=0)
    bench.report("veth, CPU for a packet", gale, "s", versus=("nfpcapd", nfpcapd))
    bench.report("veth, CPU for a packet", gale, "s", versus=("softflowd", softflowd))


@case
def idle(bench: Bench) -> None:
    """the share of a core that a silent link takes"""

    def share(port: str) -> float:
        with laboratory(bench) as lab:
            lab.receiver += f",{lab.sender}"  # as by default, it may use both
            process = lab.gale(port)
            time.sleep(0.5)
            return 100 * steady_rate(lambda: cpu_seconds(process))

    for name, port in (("kernel interface", "rx"), ("AF_XDP", "xdp:rx"), ("memif", SERVER)):
        (figure,) = bench.interleave(lambda: share(port), rounds=1)
        bench.report(f"idle {name}", figure, "% of a core", at_most=2)

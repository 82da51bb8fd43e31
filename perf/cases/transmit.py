# SPDX-License-Identifier: BSD-3-Clause
"""Sending on veth beside tcpreplay, and the delay from a kernel interface to a row on a pipe."""

import json
import random
import signal
import statistics
import struct
import subprocess
import time
from pathlib import Path

from cases.ports import PACKETS, Lab, laboratory, pad
from harness import Bench, case

LOOPS = 15
NANOSECOND_PCAP = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)
UDP = bytes.fromhex("020000000002020000000001 0800 4500002e00000000401100000a0000010a000002 03e80050001a0000")


def write_paced(path: Path, gaps: list[int]) -> None:
    """Frames of 60 bytes, these many microseconds apart."""
    with open(path, "wb") as file:
        file.write(NANOSECOND_PCAP)
        now = 10**18
        for gap in gaps:
            now += 1000 * gap
            file.write(struct.pack("<IIII", *divmod(now, 10**9), 60, 60) + UDP.ljust(60, b"\0"))


def stamps(path: Path) -> list[int]:
    records = struct.iter_unpack("<II68x", path.read_bytes()[24:])
    return [seconds * 10**9 + nanoseconds for seconds, nanoseconds in records]


def send(lab: Lab, *command: object) -> float:
    """Runs a sender to its end, and returns how long that took."""
    began = time.perf_counter()
    if lab.start(lab.sender, *command).wait():
        raise RuntimeError((lab.bench.scratch / "sender.log").read_text())
    return time.perf_counter() - began


@case
def top_speed(bench: Bench) -> None:
    """a capture at top speed over veth, by the whole command's time"""
    headers = bench.capture("short", "--packets", str(PACKETS))
    capture = bench.cached("short-padded.pcap", lambda path: pad(headers, path))

    def rate(*command: object) -> float:
        with laboratory(bench) as lab:
            return PACKETS * LOOPS / send(lab, *command, f"--loop={LOOPS}", capture)

    gale, tcpreplay = bench.interleave(
        lambda: rate(bench.build / "gale", "replay", "-o", "tx", "--top-speed"),
        lambda: rate("tcpreplay", "-qtK", "--no-flow-stats", "-i", "tx"),
    )
    versus = ("tcpreplay", tcpreplay)
    bench.report("replay at top speed, veth", gale, "packets/s", versus=versus, at_least=2)


@case
def timing(bench: Bench) -> None:
    """the error at the capture's own pace, by the stamps of tcpdump at the other end"""
    rng = random.Random(1)
    capture, seen = bench.scratch / "paced.pcap", bench.scratch / "seen.pcap"
    write_paced(capture, [round(rng.expovariate(1 / 500)) for _ in range(4000)])
    due = stamps(capture)
    gap_errors: dict[str, list[float]] = {}

    def p99(errors: list[float]) -> float:
        return statistics.quantiles([abs(error) for error in errors], n=100)[-1] / 1e9

    def error(name: str, *command: object) -> float:
        with laboratory(bench) as lab:
            options = ("-i", "rx", "--nano", "-Z", "root", "-c", len(due), "-w", seen)
            tcpdump = lab.start(lab.receiver, "tcpdump", *options, ready="listening")
            send(lab, *command, capture)
            tcpdump.wait(timeout=5)
        late = [actual - wanted for actual, wanted in zip(stamps(seen), due)]
        gap_errors.setdefault(name, []).append(p99([b - a for a, b in zip(late, late[1:])]))
        usual = statistics.median_low(late)
        return p99([offset - usual for offset in late])

    gale, tcpreplay = bench.interleave(
        lambda: error("gale", bench.build / "gale", "replay", "-o", "tx"),
        lambda: error("tcpreplay", "tcpreplay", "-qK", "--no-flow-stats", "-i", "tx"),
    )
    bench.report("replay, error at p99", gale, "s", versus=("tcpreplay", tcpreplay), at_least=2)
    for name, errors in gap_errors.items():
        bench.report(f"replay, error of a gap at p99, {name}", statistics.median(errors), "s")


@case
def latency(bench: Bench) -> None:
    """the median delay from the kernel's stamp to a row on a pipe"""
    topology = bench.scratch / "delay.yaml"
    topology.write_text(
        "spouts: {wire: {type: packets, ports: [rx]}}\n"
        "bolts:\n"
        "  stamp: {type: project, from: wire, keep: [sport], compute: {t: int(time)}}\n"
        "  out: {type: print, from: stamp, format: json}\n"
    )

    def delay(rate: int, *options: str) -> float:
        capture = bench.scratch / "even.pcap"
        write_paced(capture, [10**6 // rate] * rate)
        with laboratory(bench) as lab:
            command = [*lab.enter, str(bench.build / "gale"), "run", str(topology), *options]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as gale:
                assert gale.stdout and gale.stderr
                gale.stderr.readline()
                lab.start(lab.sender, "tcpreplay", "-qK", "--timer=nano", "-i", "tx", capture)
                rows = zip(range(rate), gale.stdout)
                delays = [time.time_ns() - json.loads(row)["t"] for _, row in rows]
                gale.send_signal(signal.SIGINT)
        return float(statistics.median(delays)) / 1e9

    for rate, options, limit in ((200, (), 1e-3), (200, ("--busy-poll",), 1e-4), (10_000, (), 1e-3)):
        (figure,) = bench.interleave(lambda: delay(rate, *options))
        work = " ".join((f"kernel interface to a pipe, {rate} packets/s", *options))
        bench.report(work, figure, "s", at_most=limit)

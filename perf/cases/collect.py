# SPDX-License-Identifier: BSD-3-Clause
"""IPFIX from loopback, totalled by five-tuple, beside nfacctd and nfcapd. Each collector gets the
same records at the same pace, and is judged by the CPU time of its whole life."""

import os
import random
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

from harness import Bench, Unavailable, case

KEYS, PER_MESSAGE, SECONDS = 100_000, 30, 2
# Addresses, ports, protocol, TCP flags, packets, bytes, and the first and last milliseconds.
ELEMENTS = (8, 4, 12, 4, 7, 2, 11, 2, 4, 1, 6, 1, 2, 8, 1, 8, 152, 8, 153, 8)
TEMPLATE = struct.pack("!24H", 2, 48, 256, len(ELEMENTS) // 2, *ELEMENTS)
RECORD, HEADER = struct.Struct("!IIHHBBQQQQ"), struct.Struct("!HHIII")
PACKETS = 10  # in each record
UNIT = "records/CPU-s"

Command = Callable[[int], list[object]]  # given the port


def data_sets() -> list[bytes]:
    """A record of five seconds for each key, in random order."""
    generator, now = random.Random(1), int(time.time() * 1000)
    records = [
        RECORD.pack(0x0A000000 + key, 0xC0000201, 1024 + key % 60000, 443, 6, 24, PACKETS, 5000, now - 5000, now)
        for key in generator.sample(range(KEYS), KEYS)
    ]
    records += records[: -KEYS % PER_MESSAGE]
    start = struct.pack("!HH", 256, 4 + PER_MESSAGE * RECORD.size)
    return [start + b"".join(records[at : at + PER_MESSAGE]) for at in range(0, KEYS, PER_MESSAGE)]


def queued(port: int) -> int:
    """The bytes in a UDP socket's buffer, or -1 if the port is not bound."""
    for line in Path("/proc/net/udp").read_text().splitlines()[1:]:
        if line.split()[1].endswith(f":{port:04X}"):
            return int(line.split()[4].split(":")[1], 16)
    return -1


def send(port: int, rate: int) -> None:
    sets = data_sets()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        sender.send(HEADER.pack(10, 16 + len(TEMPLATE), int(time.time()), 0, 1) + TEMPLATE)
        start = time.perf_counter()
        for index in range(rate * SECONDS // PER_MESSAGE):
            while time.perf_counter() - start < index * PER_MESSAGE / rate:
                pass
            data = sets[index % len(sets)]
            sender.send(HEADER.pack(10, 16 + len(data), int(time.time()), index * PER_MESSAGE, 1) + data)


def cpu_seconds(bench: Bench, command: Command, rate: int, settle: float = 0) -> float:
    """Run a collector on one CPU and the sender on another. Its output is left in the scratch folder."""
    cpus = sorted(os.sched_getaffinity(0))
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [str(word) for word in command(port)]
    if len(cpus) < 2 or not shutil.which(words[0]):
        raise Unavailable(f"it needs two CPUs and {words[0]}")
    with open(bench.scratch / "output", "wb") as output, open(bench.scratch / "errors", "wb") as errors:
        process = subprocess.Popen(["taskset", "-c", str(cpus[-1]), *words], stdout=output, stderr=errors, start_new_session=True)
    try:
        os.sched_setaffinity(0, cpus[:1])
        while queued(port) < 0:
            if process.poll() is not None:
                sys.exit(f"{words[0]} failed:\n{(bench.scratch / 'errors').read_text()}")
            time.sleep(0.01)
        time.sleep(settle)
        send(port, rate)
        while queued(port) > 0:
            time.sleep(0.01)
    finally:
        os.sched_setaffinity(0, cpus)
        process.send_signal(signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return float(usage.ru_utime + usage.ru_stime)


def csv_records(path: Path, column: str) -> float:
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    index = header.index(column)
    return sum(int(row[index]) for row in rows) / PACKETS


def gale(bench: Bench, rate: int, every: str = "24h") -> float:
    def command(port: int) -> list[object]:
        return [bench.build / "gale", "flows", "--collect", port, "--every", every, "--format", "csv"]

    seconds = cpu_seconds(bench, command, rate)
    records = csv_records(bench.scratch / "output", "packets")
    if records != rate * SECONDS:
        sys.exit(f"Gale counted {records} records of {rate * SECONDS}")
    return records / seconds


def nfcapd(bench: Bench, rate: int) -> float:
    folder = bench.scratch / "nfcapd"
    folder.mkdir()
    seconds = cpu_seconds(bench, lambda port: ["nfcapd", "-b", "127.0.0.1", "-p", port, "-B", 1 << 24, "-w", folder], rate)
    shutil.rmtree(folder)
    log = (bench.scratch / "errors").read_text() + (bench.scratch / "output").read_text()
    return sum(map(int, re.findall(r"Flows: (\d+)", log))) / seconds


def nfacctd(bench: Bench, rate: int) -> float:
    results, configuration = bench.scratch / "nfacctd.csv", bench.scratch / "nfacctd.conf"

    def command(port: int) -> list[object]:
        settings = {
            "nfacctd_ip": "127.0.0.1",
            "nfacctd_port": port,
            "nfacctd_pipe_size": 1 << 24,
            "plugins": "print",
            "plugin_buffer_size": 1 << 16,
            "plugin_pipe_size": 1 << 26,
            "aggregate": "src_host,dst_host,src_port,dst_port,proto",
            "print_cache_entries": 200_003,
            "print_refresh_time": 3600,
            "print_output": "csv",
            "print_output_file": results,
        }
        configuration.write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
        return ["nfacctd", "-f", configuration]

    seconds = cpu_seconds(bench, command, rate, settle=0.5)
    return csv_records(results, "PACKETS") / seconds


@case
def totals(bench: Bench) -> None:
    """gale flows --collect beside nfacctd, at a pace at which that loses little"""
    rate = 450_000
    ours, theirs = bench.interleave(lambda: gale(bench, rate), lambda: nfacctd(bench, rate))
    bench.report("IPFIX by five-tuple, 0.45 M/s", ours, UNIT, versus=("nfacctd", theirs), at_least=10)


@case
def stored(bench: Bench) -> None:
    """gale flows --collect beside nfcapd, which only stores the records"""
    rate = 3_000_000
    ours, theirs, spread = bench.interleave(lambda: gale(bench, rate), lambda: nfcapd(bench, rate), lambda: gale(bench, rate, "1s"))
    bench.report("IPFIX by five-tuple, 3 M/s", ours, UNIT, versus=("nfcapd", theirs), at_least=2)
    bench.report("the same, each record spread over 6 windows", spread, UNIT)

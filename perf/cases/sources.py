# SPDX-License-Identifier: BSD-3-Clause
"""Redis, logs, DRPC and multilang, each beside its baseline."""

import contextlib
import json
import random
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Iterator

from harness import ROOT, Bench, Unavailable, case, free_port

MESSAGE = "x" * 32
COUNT = {"type": "aggregate", "compute": {"rows": "count"}}


@contextlib.contextmanager
def background(*command: object, port: int = 0) -> Iterator[None]:
    """Run a process for the length of the block, which begins once it listens on the port."""
    if not shutil.which(str(command[0])):
        raise Unavailable(f"{command[0]} is not installed")
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        try:
            while port and process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}")


def topology(bench: Bench, spout: dict[str, Any], **bolts: dict[str, Any]) -> Path:
    """A chain of bolts behind a spout, ending in print."""
    chain, source = {}, "source"
    for name, bolt in (bolts | {"out": {"type": "print", "format": "json"}}).items():
        chain[name], source = bolt | {"from": source}, name
    path = bench.scratch / "topology.yaml"
    content = {"name": "perf", "spouts": {"source": spout}, "bolts": chain}
    path.write_text(json.dumps(content, default=str))
    return path


def output_of(bench: Bench, *command: object) -> str:
    return bench.run(*command, keep_output=True).output.read_text()


@case
def redis(bench: Bench) -> None:
    """redis-echo.yaml, until Redis holds nothing more, beside redis-benchmark"""
    port, messages = free_port(), 2_000_000
    server = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    with background(*server, "--dir", bench.scratch, port=port):
        link = socket.create_connection(("127.0.0.1", port)).makefile("rw", newline="")

        def ask(command: str) -> str:
            link.write(command + "\r\n")
            link.flush()
            return link.readline().strip()

        def fill(count: int) -> None:
            ask("FLUSHALL")
            for _ in range(count // 1000):
                ask("RPUSH jobs" + f" {MESSAGE}" * 1000)

        def spout() -> float:
            fill(messages)
            echo = ROOT / "apps" / "topologies" / "redis-echo.yaml"
            settings = ("--set", f"redis=127.0.0.1:{port}", "--set", "list=jobs")
            start = time.perf_counter()
            with background(bench.build / "gale", "run", echo, *settings):
                while ask("DBSIZE") != ":0":
                    time.sleep(0.005)
                return messages / (time.perf_counter() - start)

        def benchmark(count: int, *arguments: object) -> float:
            fill(count)
            table = output_of(bench, "redis-benchmark", "-p", port, "-n", count, "--csv", *arguments)
            return float(table.splitlines()[-1].split(",")[1].strip('"'))

        ours, loop, piped = bench.interleave(
            spout,
            lambda: benchmark(30_000, "-c", 1, "BLPOP", "jobs", 1),
            lambda: benchmark(messages, "-c", 4, "-P", 256, "LPOP", "jobs"),
        )
    work = "reliable Redis spout, whole process"
    bench.report(work, ours, "messages/s", versus=("BLPOP loop", loop), at_least=5)
    bench.report(work, ours, "messages/s", versus=("pipelined LPOP", piped), at_least=0.5)


def write_access_log(path: Path) -> None:
    dice = random.Random(1)
    block = "".join(
        f'10.0.{dice.randrange(256)}.{dice.randrange(256)} - - [02/Jan/2027:10:00:00 +0000] "GET '
        f'/{"a" * dice.randrange(60)} HTTP/1.1" 200 {dice.randrange(99999)} "-" "curl/7.88.1"\n'
        for _ in range(100_000)
    )
    with open(path, "w") as log:
        for _ in range(80):
            log.write(block)


@case
def tail(bench: Bench) -> None:
    """tail into a count, on a log of a gigabyte and on the standard text, beside wc -l"""
    positions = bench.scratch / "positions"
    access_log = bench.cached("access.log", write_access_log)
    for name, log in {"1 GB log": access_log, "standard text": bench.text()}.items():
        lines = int(output_of(bench, "wc", "-l", log).split()[0])
        spout = {"type": "tail", "files": [log], "follow": False, "positions": positions}
        path = topology(bench, spout, count=COUNT)

        def count(whole: bool) -> float:
            shutil.rmtree(positions, ignore_errors=True)
            run = bench.gale("run", path, keep_output=True, stats=True)
            assert json.loads(run.output.read_text())["rows"] == lines
            return lines / (run.seconds if whole else float(run.stats["seconds"]))

        running, whole, theirs = bench.interleave(
            lambda: count(False),
            lambda: count(True),
            lambda: lines / bench.run("wc", "-l", log).seconds,
        )
        for span, ours in (("first to last line", running), ("whole process", whole)):
            work = f"tail, {name}, {span}"
            bench.report(work, ours, "lines/s", versus=("wc -l", theirs), at_least=0.5)


@case
def drpc(bench: Bench) -> None:
    """drpc-exclaim.yaml under wrk, which shares the machine"""
    port = free_port()
    exclaim = ROOT / "apps" / "topologies" / "drpc-exclaim.yaml"

    def wrk(connections: int, pattern: str) -> tuple[str, ...]:
        url = f"http://127.0.0.1:{port}/drpc/exclaim/hello"
        report = output_of(bench, "wrk", "-t1", f"-c{connections}", "-d2s", "--latency", url)
        found = re.search(pattern, report)
        assert found and "Non-2xx" not in report and "errors" not in report, report
        return found.groups()

    def p99() -> float:
        number, unit = wrk(1, r"99%\s+([\d.]+)(us|ms|s)")
        return float(number) * {"us": 1e-6, "ms": 1e-3, "s": 1}[unit]

    with background(bench.build / "gale", "run", exclaim, "--set", f"listen={port}", port=port):
        rate, latency = bench.interleave(lambda: float(wrk(64, r"Requests/sec:\s+(\S+)")[0]), p99)
    bench.report("DRPC exclaim, 64 connections", rate, "requests/s", at_least=50_000)
    bench.report("DRPC exclaim, one connection, p99", latency, "s", at_most=300e-6)


def python_bolt(bench: Bench, mode: str, work: str, **options: object) -> None:
    count, script = 150_000, ROOT / "perf" / "multilang_echo.py"
    text, feed = bench.scratch / "lines", bench.scratch / "messages"
    text.write_text(f"{MESSAGE}\n" * count)
    message = {"id": "123456", "comp": "source", "stream": "default", "task": 1, "tuple": [MESSAGE]}
    one = json.dumps(message, separators=(",", ":")) + "\nend\n" + "[3]\nend\n" * (mode == "emit")
    feed.write_text("{}\nend\n" + one * count)
    child = {"type": "shell_bolt", "command": sys.executable, "script": script, "args": mode}
    spout = {"type": "lines", "input": text}
    path = topology(bench, spout, child=child | {"output": "text"} | options, count=COUNT)
    alone = ("sh", "-c", 'exec "$@" <"$0"', feed, sys.executable, script, mode)
    ours, theirs = bench.interleave(
        lambda: count / bench.gale("run", path).seconds, lambda: count / bench.run(*alone).seconds
    )
    bench.report(work, ours, "tuples/s", versus=("fed from a file", theirs), at_least=0.8)


@case
def multilang(bench: Bench) -> None:
    """a trivial Python bolt, beside the same script reading a file and writing to /dev/null"""
    python_bolt(bench, "ack", "Python bolt that acks")
    python_bolt(bench, "emit", "Python bolt that emits, task ids sent ahead", task_ids="ahead")
    python_bolt(bench, "emit", "Python bolt that emits, task ids on emit", task_ids="on_emit")

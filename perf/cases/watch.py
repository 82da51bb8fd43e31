# SPDX-License-Identifier: BSD-3-Clause
"""What it costs to look: `gale watch` on a terminal, and `gale peek`."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, case

ONE_CORE = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
OTHER_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
FLAT_OUT = ["--loop", "1000000", "--duration", "800ms"]


@contextlib.contextmanager
def on_terminal(*command: object) -> Iterator[int]:
    """Yields the process id, and then waits for the end. A terminal's buffer holds a few screens."""
    ours, theirs = os.openpty()
    screen = {"TERM": "xterm-256color", "LINES": "50", "COLUMNS": "120"}
    with subprocess.Popen(list(map(str, command)), stdin=theirs, stdout=theirs, env=os.environ | screen) as process:
        os.close(theirs)
        with subprocess.Popen(["cat"], stdin=ours, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            yield process.pid
    os.close(ours)


def rate_in(stats: Path) -> float:
    figures = json.loads(stats.read_text())
    return float(figures["packets"]["counted"] / figures["seconds"])


def flows_rate(bench: Bench, *options: object) -> float:
    stats = bench.scratch / "stats.json"
    bench.run(*ONE_CORE, bench.build / "gale", "flows", bench.capture(), *FLAT_OUT, "--stats", stats, *options)
    return rate_in(stats)


@case
def flat_out(bench: Bench) -> None:
    """The Zipf capture from memory, with all threads on one core"""

    def watched() -> float:
        stats = bench.scratch / "stats.json"
        command = [bench.build / "gale", "watch", bench.capture(), "--top-speed", *FLAT_OUT, "--stats", stats]
        with on_terminal(*ONE_CORE, *command):
            pass
        return rate_in(stats)

    ours, printed, ranked = bench.interleave(
        watched, lambda: flows_rate(bench, "--every", "1s"), lambda: flows_rate(bench, "--every", "1s", "--top", 10)
    )
    bench.report("watch", ours, "packets/s", versus=("its topology with print", printed), at_least=0.95)
    bench.report("watch", ours, "packets/s", versus=("flows --top 10", ranked))


def view_share(bench: Bench, name: str, at_most: float | None) -> None:
    def seconds(pid: int) -> float:
        threads = Path(f"/proc/{pid}/task").iterdir()
        view = [thread for thread in threads if (thread / "comm").read_text().strip() in ("gale-watch", "io-view")]
        assert len(view) == 2
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in view) / 1e9

    with on_terminal(bench.build / "gale", "watch", bench.capture(name), "--duration", "8500ms") as pid:
        time.sleep(3)
        before = seconds(pid)
        time.sleep(5)
        share = 100 * (seconds(pid) - before) / 5
    bench.report(f"the view's threads, {name} at 1 M packets/s", share, "% of a core", at_most=at_most)


@case
def paced(bench: Bench) -> None:
    """The Zipf capture at its own pace"""
    view_share(bench, "zipf", 5)


@case
def flood(bench: Bench) -> None:
    """630,000 flows in each second"""
    view_share(bench, "uniform", None)


@case
def peek(bench: Bench) -> None:
    """A run on one core, with and without an endless peek at its packets"""
    name = f"peeked-{os.getpid()}"

    def peeked() -> float:
        script = 'until "$0" peek "$1" packets -n 0 | grep -c . >&2; do sleep 0.05; done'
        with subprocess.Popen([*OTHER_CORE, "sh", "-c", script, bench.build / "gale", name], stderr=subprocess.DEVNULL) as process:
            rate = flows_rate(bench, "--top", 10, "--name", name)
            process.wait(5)  # it ends only if it has printed rows
        return rate

    ours, alone = bench.interleave(peeked, lambda: flows_rate(bench, "--top", 10))
    bench.report("with peek", ours, "packets/s", versus=("without", alone), at_least=0.95)

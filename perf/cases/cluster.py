# SPDX-License-Identifier: BSD-3-Clause
"""Links between workers, submitting, recovery and the scheduler, on scripts/local-cluster."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import ROOT, Bench, Unavailable, case, free_port

RELAY = ROOT / "perf" / "relay.yaml"


@contextlib.contextmanager
def local_cluster(bench: Bench, machines: int) -> Iterator[tuple[list[str], Path]]:
    """Gives the options that name the cluster, and its folder."""
    if not Path("/usr/share/java/zookeeper.jar").exists():
        raise Unavailable("ZooKeeper is not installed")
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    settings = {"GALE_BUILD": bench.build, "SUPERVISORS": machines, "ZOOKEEPER_PORT": free_port()}
    with subprocess.Popen(
        [ROOT / "scripts" / "local-cluster", folder],
        env=os.environ | {name: str(value) for name, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as script:
        try:
            assert script.stdout
            if not (flags := script.stdout.readline().split()):
                raise Unavailable("scripts/local-cluster did not start")
            yield flags, folder
        finally:
            script.terminate()


@case
def relay(bench: Bench) -> None:
    """relay.yaml on one worker and on two, of one core each, from submit to the printed result"""

    def seconds(workers: int, tuples: int, reliable: bool) -> float:
        settings = (f"--set=tuples={tuples}", f"--set=reliable={str(reliable).lower()}")
        arguments = ("submit", RELAY, *settings, f"--workers={workers}", "--wait", *flags)
        run = bench.gale(*arguments, keep_output=True)
        assert json.loads(run.output.read_text()) == {
            "tuples": tuples,
            "sum": tuples * (tuples - 1) // 2,
        }
        return run.seconds

    with local_cluster(bench, 2) as (flags, _):
        (first,) = bench.interleave(lambda: seconds(2, 1, False))
        bench.report("submit to the result of one tuple, two workers", first, "s", at_most=2)
        for tuples, reliable, unit, target in (
            (2e8, False, "tuples/s", 20e6),
            (4e7, True, "trees/s", 5e6),
        ):
            two, one = bench.interleave(
                lambda: tuples / seconds(2, int(tuples), reliable),
                lambda: tuples / seconds(1, int(tuples), reliable),
            )
            work = "reliable relay" if reliable else "relay"
            bench.report(f"{work}, two workers over TLS", two, unit, at_least=target)
            bench.report(f"{work}, one worker", one, unit)


@case
def recovery(bench: Bench) -> None:
    """from a kill -9 until a message that was pushed to Redis after it has been printed"""
    if not shutil.which("redis-server"):
        raise Unavailable("redis-server is not installed")
    port = free_port()

    def ask(*verb: str) -> Any:
        return json.loads(bench.gale(*verb, *flags, keep_output=True).output.read_text())

    def printer() -> Any:
        return next(
            each for each in ask("stats", "redis-echo")["workers"] if "out:0" in each["tasks"]
        )

    def lose_worker() -> None:
        os.kill(printer()["pid"], signal.SIGKILL)

    def lose_machine_and_leader() -> None:
        worker = printer()
        leader = next(
            log.stem for log in folder.glob("nimbus-*.log") if "leading" in log.read_text()
        )
        for daemon in (leader, worker["machine"]):
            os.kill(int((folder / f"{daemon}.pid").read_text()), signal.SIGKILL)
        os.kill(worker["pid"], signal.SIGKILL)

    def restart_zookeeper() -> None:
        pid = int((folder / "zookeeper.pid").read_text())
        command = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        os.kill(pid, signal.SIGKILL)
        servers.callback(subprocess.Popen(command, stderr=subprocess.DEVNULL).kill)
        bench.gale("list", *flags)  # returns once it is back

    def seconds_after(fault: Callable[[], None]) -> float:
        began = time.perf_counter()
        fault()
        bench.run("redis-cli", "-p", port, "RPUSH", "jobs", fault.__name__)
        outputs = "machine-*/supervisor/workers/*/*/output"
        while not any(fault.__name__ in output.read_text() for output in folder.glob(outputs)):
            assert time.perf_counter() - began < 60, "the stream never flowed again"
            time.sleep(0.02)
        return time.perf_counter() - began

    server = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with local_cluster(bench, 4) as (flags, folder), contextlib.ExitStack() as servers:
        servers.callback(subprocess.Popen(server, stdout=subprocess.DEVNULL, cwd=folder).kill)
        settings = (f"--set=redis=127.0.0.1:{port}", "--set=list=jobs", "--workers=3")
        bench.gale("submit", ROOT / "apps" / "topologies" / "redis-echo.yaml", *settings, *flags)
        for what, fault in (
            ("a worker", lose_worker),
            ("a machine and the leading nimbus", lose_machine_and_leader),
            ("ZooKeeper, started again", restart_zookeeper),
        ):
            bench.report(f"recovery, {what}", seconds_after(fault), "s", at_most=15)
        bench.gale("kill", "redis-echo", *flags)


@case
def scheduler(bench: Bench) -> None:
    """1,000 simulated machines and 100,000 tasks"""

    def seconds(line: int) -> float:
        run = bench.run(bench.build / "perf" / "schedule", 1000, 100_000, keep_output=True)
        return float(run.output.read_text().split()[line])

    first, again = bench.interleave(lambda: seconds(0), lambda: seconds(1))
    bench.report("schedule 100,000 tasks on 1,000 machines", first, "s", at_most=1)
    bench.report("the same after a machine is lost", again, "s", at_most=1)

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


class Echo:
    """redis-echo.yaml on three workers, and faults to time its recovery from."""

    def __init__(self, bench: Bench, machines: int, servers: contextlib.ExitStack) -> None:
        if not shutil.which("redis-server"):
            raise Unavailable("redis-server is not installed")
        self.bench, self.servers, self.port = bench, servers, free_port()
        self.flags, self.folder = servers.enter_context(local_cluster(bench, machines))
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        servers.callback(subprocess.Popen(redis, stdout=subprocess.DEVNULL, cwd=self.folder).kill)
        settings = (f"--set=redis=127.0.0.1:{self.port}", "--set=list=jobs", "--workers=3")
        self.gale("submit", ROOT / "apps" / "topologies" / "redis-echo.yaml", *settings)

    def gale(self, *verb: Any) -> str:
        return self.bench.gale(*verb, *self.flags, keep_output=True).output.read_text()

    def printer(self) -> Any:
        workers = json.loads(self.gale("stats", "redis-echo"))["workers"]
        return next(each for each in workers if "out:0" in each["tasks"])

    def kill_daemon(self, name: str) -> None:
        os.kill(int((self.folder / f"{name}.pid").read_text()), signal.SIGKILL)

    def lose_worker(self) -> None:
        os.kill(self.printer()["pid"], signal.SIGKILL)

    def lose_machine(self) -> None:
        worker = self.printer()
        os.kill(worker["pid"], signal.SIGSTOP)  # or it would drain when its supervisor goes
        self.kill_daemon(worker["machine"])
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker["pid"], signal.SIGKILL)

    def lose_machine_and_leader(self) -> None:
        logs = self.folder.glob("nimbus-*.log")
        self.kill_daemon(next(log.stem for log in logs if "leading" in log.read_text()))
        self.lose_machine()

    def restart_zookeeper(self) -> None:
        pid = int((self.folder / "zookeeper.pid").read_text())
        command = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        os.kill(pid, signal.SIGKILL)
        self.servers.callback(subprocess.Popen(command, stderr=subprocess.DEVNULL).kill)
        self.gale("list")  # returns once it is back

    def report(self, what: str, fault: Callable[[], None]) -> None:
        began = time.perf_counter()
        fault()
        self.bench.run("redis-cli", "-p", self.port, "RPUSH", "jobs", fault.__name__)
        outputs = "machine-*/supervisor/workers/*/*/output"
        while not any(fault.__name__ in output.read_text() for output in self.folder.glob(outputs)):
            assert time.perf_counter() - began < 60, "the stream never flowed again"
            time.sleep(0.02)
        self.bench.report(f"recovery, {what}", time.perf_counter() - began, "s", at_most=15)


@case
def recovery(bench: Bench) -> None:
    """from a kill -9 until a message that was pushed to Redis after it has been printed"""
    with contextlib.ExitStack() as servers:
        echo = Echo(bench, 4, servers)
        echo.report("a worker", echo.lose_worker)
        echo.report("a machine and the leading nimbus", echo.lose_machine_and_leader)
        echo.report("ZooKeeper, started again", echo.restart_zookeeper)
        echo.gale("kill", "redis-echo")


@case
def shrink(bench: Bench) -> None:
    """as recovery, but the lost machine's tasks have to be shared out among the other workers"""
    with contextlib.ExitStack() as servers:
        echo = Echo(bench, 3, servers)
        echo.report("a machine, with no spare core", echo.lose_machine)
        echo.gale("kill", "redis-echo")


@case
def scheduler(bench: Bench) -> None:
    """1,000 simulated machines and 100,000 tasks"""

    def seconds(line: int) -> float:
        run = bench.run(bench.build / "perf" / "schedule", 1000, 100_000, keep_output=True)
        return float(run.output.read_text().split()[line])

    first, again = bench.interleave(lambda: seconds(0), lambda: seconds(1))
    bench.report("schedule 100,000 tasks on 1,000 machines", first, "s", at_most=1)
    bench.report("the same after a machine is lost", again, "s", at_most=1)

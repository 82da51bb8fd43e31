# SPDX-License-Identifier: BSD-3-Clause
"""What a benchmark case works with. A case is a function in perf/cases/ marked with @case:

    @case
    def words(bench: Bench) -> None:
        text = bench.text()
        ours, theirs = bench.interleave(
            lambda: WORDS / bench.gale("run", ..., cores=2).seconds,
            lambda: bench.yardstick("words", text),
        )
        bench.report("word count", ours, "words/s", versus=("yardstick", theirs), at_least=1.0)

A side that cannot run here raises Unavailable; its figure is then None, and is shown as missing.
"""

import dataclasses
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

import inputs

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"

# A cache line goes to another core and back in about 100 ns within one cache, and 400 ns beyond it.
NEAR_ROUND_TRIP_NS = 200
MOVING = "moving CPUs"


class Unavailable(Exception):
    """A tool or privilege that a measurement needs is absent."""


@dataclasses.dataclass
class Run:
    """One finished process."""

    seconds: float
    peak_bytes: int
    output: Path
    stats: dict[str, Any]  # of --stats, if asked for
    cpu_seconds: float  # of all its threads, the kernel's part included


@dataclasses.dataclass
class Figure:
    """The median of some samples."""

    value: float
    low: float
    high: float


def human(value: float, unit: str) -> str:
    for scale, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "µ")):
        if abs(value) >= scale * 0.9995 and (scale >= 1 or unit == "s"):
            gap = " " if prefix and len(unit) > 3 else ""
            return f"{value / scale:.3g} {prefix}{gap}{unit}"
    return f"{value:.3g} {unit}"


@dataclasses.dataclass
class Bench:
    build: Path
    cache: Path  # inputs, kept between runs
    scratch: Path  # removed afterwards
    rounds: int
    missed: int = 0

    def capture(self, name: str = "zipf", *options: str) -> Path:
        """The standard zipf or uniform capture, or another one made with these options."""
        generator = SHARED / "tools" / "make-traffic"
        if options or not generator.exists():
            generator = self.build / "perf" / "gale-traffic"
        arguments = options or inputs.CAPTURES[name]
        return self.cached(f"{name}.pcap", lambda path: self.run(generator, path, *arguments))

    def text(self) -> Path:
        """The standard text, of inputs.WORDS words."""
        generator = SHARED / "tools" / "make-text"
        if generator.exists():
            return self.cached("text.txt", lambda path: self.run(generator, path))
        return self.cached("text.txt", inputs.write_text)

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input in the cache; make(path) writes it the first time."""
        path = self.cache / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            self.cache.mkdir(parents=True, exist_ok=True)
            partial = self.cache / f"partial-{os.getpid()}-{name}"
            make(partial)
            partial.rename(path)
        return path

    def run(self, *command: object, cores: int = 0, keep_output: bool = False) -> Run:
        """Time a process, on only so many CPUs if given. Its output goes to /dev/null or a file."""
        words = [str(word) for word in command]
        if not shutil.which(words[0]):
            raise Unavailable(f"{words[0]} is not installed")
        cpus = sorted(os.sched_getaffinity(0))
        if cores > len(cpus):
            raise Unavailable(f"it needs {cores} CPUs")
        if cores:
            words = ["taskset", "--cpu-list", ",".join(map(str, cpus[:cores])), *words]
        output = self.scratch / "output" if keep_output else Path(os.devnull)
        with open(output, "wb") as out, tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                sys.exit(f"{' '.join(words)} failed:\n{errors.read().decode(errors='replace')}")
        return Run(seconds, usage.ru_maxrss * 1024, output, {}, usage.ru_utime + usage.ru_stime)

    def gale(
        self, *arguments: object, cores: int = 0, keep_output: bool = False, stats: bool = False
    ) -> Run:
        file = self.scratch / "stats.json"
        extra = ["--stats", file] if stats else []
        run = self.run(self.build / "gale", *arguments, *extra, cores=cores, keep_output=keep_output)
        if stats:
            run.stats = json.loads(file.read_text())
        return run

    def yardstick(self, *arguments: object) -> float:
        """The rate of a hand-fused loop with no engine: flows CAPTURE MAX_FLOWS, words TEXT, trees."""
        runner = SHARED / "yardsticks" / "run"
        if not runner.exists():
            raise Unavailable(f"there are no yardsticks in {runner.parent}")
        return float(self.run(runner, *arguments, keep_output=True).output.read_text().split()[0])

    def interleave(self, *sides: Callable[[], float], rounds: int = 0) -> list[Optional[Figure]]:
        """Measure the sides in turn, so that a change in the machine's speed meets them all."""
        samples: dict[int, list[float]] = {index: [] for index in range(len(sides))}
        for _ in range(min(rounds or self.rounds, self.rounds)):
            for index in list(samples):
                try:
                    samples[index].append(sides[index]())
                except Unavailable as reason:
                    print(f"not measured: {reason}", file=sys.stderr)
                    del samples[index]
        return [median(samples.get(index, [])) for index in range(len(sides))]

    def distance(self) -> str:
        """How far apart the first two CPUs are now. A hypervisor can change that at any moment."""
        try:
            run = self.run(self.build / "perf" / "round-trip", cores=2, keep_output=True)
        except Unavailable:
            return "two CPUs"
        return "near CPUs" if int(run.output.read_text()) < NEAR_ROUND_TRIP_NS else "distant CPUs"

    def interleave_by_distance(
        self, *sides: Callable[[], float]
    ) -> list[tuple[str, list[Optional[Figure]]]]:
        """Like interleave, with figures of their own for each distance that the rounds met. Rounds
        in which it changed count only if there are no others."""
        rounds: dict[str, list[list[Optional[Figure]]]] = {}
        for _ in range(self.rounds):
            met, figures = {self.distance()}, []
            for side in sides:
                figures += self.interleave(side, rounds=1)
                met.add(self.distance())
            rounds.setdefault(met.pop() if len(met) == 1 else MOVING, []).append(figures)
        return [
            (distance, [median([figure.value for figure in side if figure]) for side in zip(*figures)])
            for distance, figures in sorted(rounds.items())
            if distance != MOVING or len(rounds) == 1
        ]

    def report(
        self,
        work: str,
        figure: Figure | float | None,
        unit: str,
        *,
        versus: Optional[tuple[str, Figure | float | None]] = None,
        at_least: Optional[float] = None,
        at_most: Optional[float] = None,
        remark: str = "",
    ) -> None:
        """Print a figure beside its target. With `versus`, the target is on the ratio to that
        other figure; for times (unit "s"), on how many times faster Gale is."""
        ours = median([figure]) if isinstance(figure, (int, float)) else figure
        judged = ours.value if ours else None
        shown = human(ours.value, unit) if ours else "-"
        if ours and ours.value and ours.high > ours.low:
            shown += f" ±{50 * (ours.high - ours.low) / ours.value:.0f}%"

        comparison = ""
        if versus:
            name, other = versus
            theirs = other.value if isinstance(other, Figure) else other
            if judged and theirs:
                judged = theirs / judged if unit == "s" else judged / theirs
                comparison = f"{judged:.2f}x {name} ({human(theirs, unit)})"
            else:
                judged, comparison = None, f"no {name}"

        target = ""
        for sign, word, bound in ((1, "at least", at_least), (-1, "at most", at_most)):
            if bound is not None:
                met = judged is not None and sign * judged >= sign * bound
                self.missed += judged is not None and not met
                verdict = "not measured" if judged is None else "met" if met else "MISSED"
                target += f"{word} {f'{bound:g}x' if versus else human(bound, unit)}: {verdict}"
        print(f"{work:<46} {shown:<22} {comparison:<40} {target or remark}".rstrip(), flush=True)


def median(samples: Sequence[float]) -> Optional[Figure]:
    return Figure(statistics.median(samples), min(samples), max(samples)) if samples else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


Case = Callable[[Bench], None]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    """Register a case as FILE.FUNCTION."""
    CASES[f"{function.__module__.split('.')[-1]}.{function.__name__}"] = function
    return function

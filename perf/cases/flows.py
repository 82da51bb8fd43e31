# SPDX-License-Identifier: BSD-3-Clause
"""`gale flows` on captures: whole runs beside nfpcapd, and one core beside the yardstick."""

import os
import tempfile
from functools import partial
from pathlib import Path

from cases.connections import mixed
from harness import Bench, Unavailable, case

MEGABYTE = 1e6


def nfpcapd(bench: Bench, capture: Path) -> float:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        return bench.run("nfpcapd", "-r", capture, "-w", folder).seconds


def to_json(bench: Bench, name: str, times_faster: float, memory: float | None) -> None:
    capture, peaks = bench.capture(name), []

    def gale() -> float:
        run = bench.gale("flows", capture, "--format", "json", keep_output=True)
        peaks.append(run.peak_bytes)
        return run.seconds

    ours, theirs = bench.interleave(gale, lambda: nfpcapd(bench, capture))
    work = f"{name} file to JSON"
    bench.report(f"{work}, whole process", ours, "s", versus=("nfpcapd", theirs), at_least=times_faster)
    bench.report(f"{work}, peak memory", max(peaks), "B", at_most=memory)


def looped(bench: Bench, name: str, flows: int, at_least: float, *options: str) -> None:
    capture = bench.capture(name)

    def gale() -> float:
        stats = bench.gale("flows", capture, "--loop", 5, *options, cores=1, stats=True).stats
        return float(stats["packets"]["counted"] / stats["seconds"])

    ours, yardstick = bench.interleave(gale, lambda: bench.yardstick("flows", capture, flows))
    work = " ".join((f"{name}, --loop", *options))
    bench.report(f"{work}, one core", ours, "packets/s", versus=("yardstick", yardstick), at_least=at_least)


@case
def zipf(bench: Bench) -> None:
    """10 M packets of 100,000 flows, from the file"""
    to_json(bench, "zipf", 8, None)


@case
def uniform(bench: Bench) -> None:
    """10 M packets of a million flows, from the file"""
    to_json(bench, "uniform", 15, 300 * MEGABYTE)


@case
def loop(bench: Bench) -> None:
    """both, from memory"""
    looped(bench, "zipf", 100_000, 1.0)
    looped(bench, "uniform", 1_000_000, 0.6)


@case
def windows(bench: Bench) -> None:
    """Zipf from memory in windows of a second, as live input is counted"""
    looped(bench, "zipf", 100_000, 0.75, "--every", "1s")


@case
def release(bench: Bench) -> None:
    """files to JSON beside another build, such as that of 0.1.0, whose folder GALE_BASE_BUILD names"""
    if "GALE_BASE_BUILD" not in os.environ:
        raise Unavailable("GALE_BASE_BUILD is not set")

    def seconds(build: Path, capture: Path) -> float:
        return bench.run(build / "gale", "flows", capture, "--format", "json", keep_output=True).seconds

    builds = (bench.build, Path(os.environ["GALE_BASE_BUILD"]))
    for name, capture in (("zipf", bench.capture()), ("mixed", mixed(bench))):
        bench.run("cat", capture)  # into the page cache
        for cpus, (ours, base) in bench.interleave_by_distance(*(partial(seconds, each, capture) for each in builds)):
            bench.report(f"{name} file to JSON, {cpus}", ours, "s", versus=("the other build", base), at_least=1.5)


@case
def small(bench: Bench) -> None:
    """a file of 100 packets"""
    capture = bench.capture("small", "--packets", "100")
    seconds, peak = bench.interleave(
        lambda: bench.gale("flows", capture).seconds, lambda: bench.gale("flows", capture).peak_bytes
    )
    bench.report("100 packets, whole process", seconds, "s", at_most=0.2)
    bench.report("100 packets, peak memory", peak, "B", at_most=60 * MEGABYTE)


def with_checkpoints(bench: Bench, cores: int, name: str) -> None:
    capture = bench.capture("uniform")

    def rate(saved: bool) -> float:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            state = ["--state", folder, "--checkpoint", "1s"] if saved else []
            stats = bench.gale("flows", capture, "--loop", 30, *state, cores=cores, stats=True).stats
        return float(stats["packets"]["counted"] / stats["seconds"])

    ours, without = bench.interleave(lambda: rate(True), lambda: rate(False))
    bench.report(f"uniform with checkpoints, {name}", ours, "packets/s", versus=("without", without), at_least=0.9)


@case
def saved_one(bench: Bench) -> None:
    """a million flows from memory on one core, with a checkpoint each second and without"""
    with_checkpoints(bench, 1, "one core")


@case
def saved_two(bench: Bench) -> None:
    """the same on two cores"""
    with_checkpoints(bench, 2, "two cores")

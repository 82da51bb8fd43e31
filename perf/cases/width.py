# SPDX-License-Identifier: BSD-3-Clause
"""Ordinary inputs and options that nothing was tuned to, each beside its nearest tuned case.
All times are of the whole process."""

import dataclasses
import functools
import random
import shutil
import subprocess
from pathlib import Path
from typing import Callable, Optional, Sequence

import inputs
from harness import ROOT, Bench, Unavailable, case, human

PACKETS = 5_000_000
WORDCOUNT = ROOT / "apps" / "topologies" / "wordcount.yaml"


@dataclasses.dataclass
class Work:
    name: str
    amount: float
    arguments: Sequence[object]
    bound: str = ""  # the extra work that may hold it under half the tuned rate


def warm(bench: Bench, work: Work) -> None:
    """Gets the inputs into the page cache."""
    paths = (str(argument).removeprefix("input=") for argument in work.arguments)
    bench.run("cat", *(path for path in paths if path.startswith(str(bench.cache))))


def compare(bench: Bench, unit: str, tuned: Work, *works: Work) -> None:
    peaks: dict[str, int] = {}

    def rate(work: Work, cpus: int) -> float:
        warm(bench, work)
        run = bench.gale(*work.arguments, cores=cpus)
        peaks[work.name] = run.peak_bytes
        return work.amount / run.seconds

    for cpus in (1, 2):
        figures = bench.interleave(*(functools.partial(rate, work, cpus) for work in (tuned, *works)))
        print(f"On {cpus} core{'s' * (cpus > 1)}:")
        for work, figure in zip((tuned, *works), figures):
            bench.report(
                f"  {work.name:<34} {human(peaks.get(work.name, 0), 'B'):>8}",
                figure,
                unit,
                versus=None if work is tuned else ("the first", figures[0]),
                at_least=None if work is tuned or work.bound else 0.5,
                remark=work.bound and f"bound by {work.bound}",
            )


def capture(bench: Bench, options: str = "", packets: int = PACKETS) -> Path:
    name = "-".join(["width", str(packets), *options.replace("--", "").split()])
    return bench.capture(name, "--packets", str(packets), *options.split())


def flows(name: str, source: Path, options: str = "", packets: int = PACKETS, bound: str = "") -> Work:
    return Work(name, packets, ("flows", source, *options.split()), bound)


def zipf(bench: Bench) -> Work:
    return flows("100,000 flows, Zipf", capture(bench))


def uniform(bench: Bench) -> Work:
    return flows("a million flows, uniform", bench.capture("uniform"), packets=inputs.PACKETS)


def churned(bench: Bench, name: str, count: int, options: str = "", bound: str = "") -> Work:
    """So many flows of two packets on average, a hundredth of them active at a time."""
    source = capture(bench, f"--flows {count // 100} --skew 0 --churn 0.5", 2 * count)
    return flows(name, source, options, 2 * count, bound)


@case
def traffic(bench: Bench) -> None:
    """other kinds of packets"""
    tunnels, few = capture(bench, "--tunnels 1"), PACKETS // 2
    mixed = capture(bench, "--pcapng --ipv6 0.4 --tunnels 0.2 --fragments 0.05 --churn 0.02")
    compare(
        bench,
        "packets/s",
        zipf(bench),
        flows("all IPv6", capture(bench, "--ipv6 1")),
        flows("one flow", capture(bench, "--flows 1")),
        flows("all VXLAN", tunnels),
        flows("all VXLAN, --inner", tunnels, "--inner"),
        flows("a third are fragments", capture(bench, "--fragments 1"), bound="a look-up for each, in order"),
        flows("whole frames", capture(bench, "--full", few), packets=few, bound="reading 5x the bytes"),
        flows("pcapng", capture(bench, "--pcapng")),
        flows("pcapng, a mixture, --inner", mixed, "--inner"),
    )


def compressed(bench: Bench, source: Path, tool: str) -> Path:
    def write(path: Path) -> None:
        if not shutil.which(tool):
            raise Unavailable(f"{tool} is not installed")
        with path.open("wb") as file:
            subprocess.run([tool, "-1", "--stdout", source], stdout=file, check=True)

    return bench.cached(f"{source.name}.{tool}", write)


@case
def compression(bench: Bench) -> None:
    """compressed captures, beside the tool that only decompresses them"""
    for tool, packets in (("zstd", PACKETS), ("gzip", PACKETS // 5), ("xz", PACKETS // 25)):
        path = compressed(bench, capture(bench, packets=packets), tool)
        bench.run("cat", path)
        ours, theirs = bench.interleave(
            lambda: packets / bench.gale("flows", path, cores=2).seconds,
            lambda: packets / bench.run(tool, "--test", path, cores=2).seconds,
        )
        bench.report(f"{tool}, two cores", ours, "packets/s", versus=(f"{tool} --test", theirs), at_least=0.5)


def rotate(source: Path, folder: Path, count: int) -> None:
    """Cuts a pcap file into so many."""
    folder.mkdir()
    with source.open("rb") as file:
        header = file.read(24)
        for number in range(count):
            with (folder / f"{number}.pcap").open("wb") as part:
                part.write(header)
                for _ in range(PACKETS // count):
                    record = file.read(16)
                    part.write(record + file.read(int.from_bytes(record[8:12], "little")))


@case
def files(bench: Bench) -> None:
    """several captures, one after another or of the same time"""

    def parts(count: int, bound: str = "") -> Work:
        options = (f"--flows {100_000 // count} --seed {seed}" for seed in range(count))
        paths = [capture(bench, each, PACKETS // count) for each in options]
        return Work(f"{count} files of the same time", PACKETS, ("flows", *paths), bound)

    folder = bench.cached("width-rotated", lambda path: rotate(capture(bench), path, 20))
    rotated = Work("20 files in succession", PACKETS, ("flows", *sorted(folder.iterdir())))
    compare(bench, "packets/s", zipf(bench), rotated, parts(2), parts(20, "merging on one thread"))


@case
def options(bench: Bench) -> None:
    """the options of `gale flows`"""
    source = capture(bench)
    plain = (
        "--format csv",
        "--format table",
        "--top 10",
        "--top 100000 --sort packets",
        "--by src --top 10",
        "--by dport",
        "--every 1s --top 10",
    )
    filters = ("tcp port 443", "not net 10.0.0.0/9")
    compare(
        bench,
        "packets/s",
        zipf(bench),
        *(flows(each, source, each) for each in plain),
        flows("--every 1s", source, "--every 1s", bound="formatting 4x the rows, in order"),
        *(Work(f"--filter '{each}'", PACKETS, ("flows", source, "--filter", each)) for each in filters),
    )


@case
def churn(bench: Bench) -> None:
    """many short flows, or short windows"""
    rows = "writing 5x the rows"
    compare(
        bench,
        "packets/s",
        uniform(bench),
        flows("Zipf, --every 10ms --top 10", capture(bench), "--every 10ms --top 10"),
        churned(bench, "1 M flows", 1_000_000, bound=rows),
        churned(bench, "1 M flows, --every 1s", 1_000_000, "--every 1s", rows),
        churned(bench, "10 M flows, --top 10", 10_000_000, "--top 10"),
    )


def write_keys(path: Path, count: int, kinds: int, template: str, per_line: int) -> None:
    """So many words, drawn evenly from so many kinds."""
    chance = random.Random(1)
    known = [template.format(chance.getrandbits(48)) for _ in range(kinds)]
    with path.open("w") as file:
        file.writelines(" ".join(chance.choices(known, k=per_line)) + "\n" for _ in range(count // per_line))


def keys(
    bench: Bench, name: str, count: int, kinds: int, template: str, per_line: int = 10, bound: str = ""
) -> Work:
    path = bench.cached(
        f"width-{count}-{kinds}-{len(template.format(2**47).encode())}-{per_line}.txt",
        lambda path: write_keys(path, count, kinds, template, per_line),
    )
    return Work(name, count, ("run", WORDCOUNT, "--set", f"input={path}"), bound)


@case
def text(bench: Bench) -> None:
    """word count on other kinds of text"""
    count, url = inputs.WORDS // 2, "https://www.example.com/catalogue/items/{:012x}?from=search"
    compare(
        bench,
        "words/s",
        Work("the standard text", inputs.WORDS, ("run", WORDCOUNT, "--set", f"input={bench.text()}")),
        keys(bench, "one word", inputs.WORDS, 1, "gale"),
        keys(bench, "a word a line", count, 5000, "{:012x}", per_line=1),
        keys(bench, "lines of 130 kB", count, 5000, "{:012x}", per_line=10_000),
        keys(bench, "words of 24 bytes, not ASCII", count, 5000, "ветров{:012x}", bound="reading 3x the bytes"),
        keys(bench, "URLs of 64 bytes", count // 2, 5000, url, bound="reading 8x the bytes"),
    )


def in_step(bench: Bench, unit: str, works: Sequence[Work]) -> None:
    """Each work is ten times the one before, and may take ten times its memory. It may take twice as
    long for each item, since its table lies in slower memory."""
    before: Optional[tuple[float, int]] = None
    for work in works:
        warm(bench, work)
        runs = [bench.gale(*work.arguments, cores=2) for _ in range(bench.rounds)]
        rate, peak = work.amount / min(run.seconds for run in runs), max(run.peak_bytes for run in runs)
        if before:
            bench.report(work.name, rate, unit, versus=("a tenth", before[0]), at_least=0.5)
            bench.report("  peak memory", peak, "B", versus=("a tenth", before[1]), at_most=10)
        else:
            bench.report(work.name, rate, unit)
            bench.report("  peak memory", peak, "B")
        before = rate, peak


@case
def growth(bench: Bench) -> None:
    """a small, a usual and ten times the usual input, on two cores"""
    sizes = (100_000, 1_000_000, 10_000_000)
    in_step(bench, "packets/s", [churned(bench, f"{size:,} flows", size) for size in sizes])
    texts = [keys(bench, f"{3 * size:,} words of {size // 10:,}", 3 * size, size // 10, "{:012x}") for size in sizes]
    in_step(bench, "words/s", texts)


@case
def verbs(bench: Bench) -> None:
    """the commands that answer at once"""

    def new() -> float:
        shutil.rmtree(bench.scratch / "plugin", ignore_errors=True)
        return bench.gale("new", bench.scratch / "plugin").seconds

    def seconds(*arguments: object) -> float:
        return bench.gale(*arguments).seconds

    name = bench.scratch.name
    command = [str(bench.build / "gale"), "run", str(WORDCOUNT), "--set=input=-", "--name", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as running:
        while running.poll() is None and name not in bench.gale("list", keep_output=True).output.read_text():
            pass
        sides: dict[str, Callable[[], float]] = {
            "check": functools.partial(seconds, "check", WORDCOUNT, "--set=input=-"),
            "components": functools.partial(seconds, "components"),
            "new": new,
            "list": functools.partial(seconds, "list"),
            "stats": functools.partial(seconds, "stats", name),
        }
        for verb, figure in zip(sides, bench.interleave(*sides.values())):
            bench.report(f"gale {verb}", figure, "s", at_most=0.2)

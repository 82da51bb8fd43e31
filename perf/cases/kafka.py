# SPDX-License-Identifier: BSD-3-Clause
"""The Kafka spout and sink beside bare librdkafka loops, which have the same allocator.

The broker is librdkafka's mock, in a process of its own whose CPU time is not counted.
"""

import contextlib
import itertools
import json
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import Bench, Run, case

MESSAGES, PARTITIONS = 1_000_000, 32  # the mock keeps only 5 MiB of each partition
UNIT = "messages/CPU-s"


def loop(bench: Bench) -> Path:
    return bench.build / "perf" / "kafka-loop"


def lines(bench: Bench) -> Path:
    return bench.cached("kafka.txt", lambda path: path.write_text("".join(f"{n:050}\n" for n in range(MESSAGES))))


@contextlib.contextmanager
def broker(bench: Bench) -> Iterator[str]:
    command = [str(loop(bench)), "serve", str(PARTITIONS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def run(bench: Bench, spout: dict[str, Any], **bolts: dict[str, Any]) -> Run:
    path = bench.scratch / "topology.yaml"
    path.write_text(json.dumps({"name": "perf", "spouts": {"source": spout}, "bolts": bolts}, default=str))
    return bench.gale("run", path, keep_output=True)


def consume(bench: Bench, address: str) -> float:
    bare = bench.run(loop(bench), "consume", address, PARTITIONS, keep_output=True)
    assert int(bare.output.read_text()) == MESSAGES
    return MESSAGES / bare.cpu_seconds


@case
def spout(bench: Bench) -> None:
    """a topic read to its end with acks, as a total, with keys and in windows, beside a bare consumer"""
    groups = itertools.count()
    with broker(bench) as address:
        bench.run(loop(bench), "produce", address, lines(bench))

        def count(**options: Any) -> float:
            source = {"type": "kafka", "brokers": [address], "topics": ["perf"], "follow": False}
            ours = run(
                bench,
                source | {"group": f"perf{next(groups)}"},
                total={"type": "aggregate", "from": "source"} | options,
                out={"type": "print", "from": "total", "format": "json"},
            )
            assert sum(json.loads(line)["count"] for line in ours.output.read_text().splitlines()) == MESSAGES
            return MESSAGES / ours.cpu_seconds

        total, windows, keyed, bare = bench.interleave(
            count,
            lambda: count(window="100ms"),
            lambda: count(compute={"count": "count", "longest": "max(length(key))"}),
            lambda: consume(bench, address),
        )
    bench.report("Kafka in, to a total", total, UNIT, versus=("a bare loop", bare), at_least=0.8)
    bench.report("Kafka in, with keys", keyed, UNIT, versus=("a bare loop", bare), at_least=0.8)
    bench.report("Kafka in, to windows", windows, UNIT, versus=("a bare loop", bare), at_least=0.8)


@case
def sink(bench: Bench) -> None:
    """the lines of a file as keys and values, beside a bare idempotent producer"""
    path = lines(bench)

    def with_gale(address: str) -> Run:
        out = {"type": "kafka_produce", "from": "source", "brokers": [address], "topic": "perf"}
        return run(bench, {"type": "lines", "input": path}, out=out | {"field": "text", "key": ["text"]})

    def measure(write: Callable[[str], Run]) -> float:
        with broker(bench) as address:
            result = MESSAGES / write(address).cpu_seconds
            consume(bench, address)
        return result

    ours, bare = bench.interleave(
        lambda: measure(with_gale),
        lambda: measure(lambda address: bench.run(loop(bench), "produce", address, path)),
    )
    bench.report("Kafka out", ours, UNIT, versus=("a bare loop", bare), at_least=0.8)

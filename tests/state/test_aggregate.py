# SPDX-License-Identifier: BSD-3-Clause
"""aggregate and top as users run them: from topology files, on captures, pipes and devices."""

import collections
import functools
import json
import operator
import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from support import frame, wait_until, write_pcap

SECOND = 10**9
START = 1_700_000_000 * SECOND
CPU = min(os.sched_getaffinity(0))


def cores(count):
    return "--cores", ",".join([str(CPU)] * count)


def chain(spout, *bolts):
    """A topology of bolts in a row, and a print after them."""
    steps = [*bolts, {"type": "print", "format": "json"}]
    return {
        "spouts": {"step0": spout},
        "bolts": {f"step{n + 1}": {"from": f"step{n}"} | bolt for n, bolt in enumerate(steps)},
    }


@pytest.fixture(scope="module")
def disorder(tmp_path_factory):
    """A capture large enough to be read in parts, with 1% of its packets seconds late."""
    chance, frames = random.Random(1), {}
    packets, totals = [], collections.Counter()
    for n in range(120_000):
        time = START + n * 100_000 - (chance.random() < 0.01) * chance.randrange(5 * SECOND)
        key = chance.randrange(20), chance.randrange(50)
        if key not in frames:
            frames[key] = frame(f"10.0.0.{key[0]}", f"10.1.0.{key[1]}", payload=bytes(key[1] * 4))
        packets.append((time, frames[key]))
        totals[time // SECOND % 60, f"10.0.0.{key[0]}"] += 28 + key[1] * 4
    return write_pcap(tmp_path_factory.mktemp("state") / "disorder.pcap", packets), totals


def test_windows_of_a_disordered_capture_are_the_same_on_any_cores(gale, disorder):
    capture, totals = disorder
    compute = {"bytes": "sum(bytes)", "peers": "distinct(dst)", "large": "quantile(bytes, 0.9)"}
    aggregate = {"type": "aggregate", "by": ["src"], "window": "1s", "compute": compute}
    topology = gale.topology(chain({"type": "packets", "input": capture}, aggregate))
    runs = [sorted(gale("run", topology, *cores(n)).stdout.splitlines()) for n in (1, 2, 3)]
    assert runs[0] == runs[1] == runs[2]

    rows, found = [json.loads(line) for line in runs[0]], collections.Counter()
    for row in rows:
        found[int(row["window"][17:19]), row["src"]] += row["bytes"]
    assert found == totals
    assert {row.get("late") for row in rows} == {None, True}
    assert max(row["peers"] for row in rows) == 50


def test_top_of_each_window_is_the_same_on_any_cores(gale, disorder):
    aggregate = {"type": "aggregate", "by": ["dst"], "window": "2s", "slide": "1s"}
    top = {"type": "top", "by": "count", "n": 3}
    topology = gale.topology(chain({"type": "packets", "input": disorder[0]}, aggregate, top))
    one, three = (gale.rows("run", topology, *cores(n)) for n in (1, 3))
    assert one == three
    punctual = [(row["window"], -row["count"]) for row in one if "late" not in row]
    assert punctual == sorted(punctual)
    assert set(collections.Counter(window for window, _ in punctual).values()) == {3}


def test_the_event_time_can_be_a_key(gale, disorder):
    slices = {"type": "aggregate", "by": ["src"], "window": "1s"}
    totals = {"type": "aggregate", "by": ["window"], "compute": {"packets": "sum(count)"}}
    topology = gale.topology(chain({"type": "packets", "input": disorder[0]}, slices, totals))
    one, three = ({row["window"]: row["packets"] for row in gale.rows("run", topology, *cores(n))} for n in (1, 3))
    assert one == three
    assert {int(window[17:19]) for window in one} == {second for second, _ in disorder[1]}


def test_a_rebalance_carries_the_counts(gale):
    count = {"type": "aggregate", "by": ["word"]}
    lines = {"type": "lines", "input": "-", "parallelism": 1}
    shuffled = [{"component": "step0", "grouping": "shuffle"}]
    split = {"type": "split", "parallelism": 2, "from": shuffled}
    topology = gale.topology(chain(lines, split, count))
    run = gale.start("run", topology, *cores(2), stdin=subprocess.PIPE)
    words = [f"word-{'x' * (n % 30)}{n}" for n in range(1000)]

    def split_so_far():
        result = gale("stats", "test", status=None)
        return result.stdout and json.loads(result.stdout)["components"]["step1"]["emitted"]

    changes = ["step2=3", "step2.partial=1", "step2=1"]
    for done, change in enumerate(changes, 1):
        run.feed("\n".join(words) + "\n")
        wait_until(lambda: split_so_far() == done * len(words))
        gale("rebalance", "test", change)
    run.feed(" ".join(words))
    assert sorted((row["word"], row["count"]) for row in run.finish().rows) == sorted(
        (word, len(changes) + 1) for word in words
    )


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def test_a_flood_of_fresh_sources_stays_inside_memory(gale, build, tmp_path):
    """A million keys would take 100 MB. A run of a thousand packets shows what all else takes."""

    def flood(packets):
        capture = tmp_path / "flood.pcap"
        options = ("--packets", str(packets), "--flows", "1000", "--churn", "1")
        subprocess.run([build / "perf" / "gale-traffic", capture, *options], check=True)
        aggregate = {
            "type": "aggregate",
            "by": ["src", "dst", "sport"],
            "compute": {"packets": "count", "first": "min(time)", "last": "max(time)"},
        }
        wire = {"type": "packets", "ports": [f"net_pcap0,rx_pcap={capture}"]}
        run = gale.start("run", gale.topology(chain(wire, aggregate)), "--memory", "16M")

        def counted():
            result = gale("stats", "test", status=None)
            return result.stdout and json.loads(result.stdout)["packets"]["counted"]

        wait_until(lambda: counted() == packets)
        return peak_bytes(run), run.stop().rows

    (idle, _), (peak, rows) = flood(1000), flood(1_000_000)
    assert peak - idle < 20 << 20
    assert sum(row["packets"] for row in rows) == 1_000_000
    assert sum(row["packets"] for row in rows if row.get("overflow")) > 700_000


@pytest.mark.parametrize("limit", ["idle", "max_age"])
def test_records_that_expire_by_the_clock_while_the_input_ends_come_out_once(gale, limit):
    """Ending so many records takes several turns. In some of these runs, others fall due between them."""
    keys = 300_000
    lines = "".join(f"{key}\n" for key in range(keys))
    records = {"type": "aggregate", "by": ["text"], limit: "100ms"}
    total = {"type": "aggregate", "compute": {"records": "count", "rows": "sum(count)"}}
    topology = gale.topology(chain({"type": "lines", "input": "-"}, records, total))
    for milliseconds in range(60, 100, 4):
        process = gale.start("run", topology, *cores(1), stdin=subprocess.PIPE)
        process.feed(lines)
        time.sleep(milliseconds / 1000)
        assert process.finish().rows == [{"records": keys, "rows": keys}]


RANGES = {"u8": (0, 2**8), "u16": (0, 2**16), "u32": (0, 2**32), "u64": (0, 2**54), "i32": (-(2**31), 2**31), "i64": (-(2**53), 2**53)}
FOLDS = {"sum": sum, "min": min, "max": max, "or": lambda values: functools.reduce(operator.or_, values)}


def test_any_list_of_counts_sums_and_extremes_agrees_with_python(gale, tmp_path, each_simd_level):
    """Some lists are folded four at a time, depending on their order and on where their fields lie."""
    rng = random.Random(5)
    for case in range(30):
        kinds = {f"f{n}": rng.choice([*RANGES, "u8", "u16", "u32", "u64"]) for n in range(rng.randrange(1, 9))}
        rows = [{"key": rng.randrange(7)} | {name: rng.randrange(*RANGES[kind]) for name, kind in kinds.items()} for _ in range(500)]
        calls = [(rng.choice([*FOLDS, "count"]), rng.choice([*kinds])) for _ in range(rng.randrange(4, 9))]
        calls = [("max" if function == "or" and kinds[name][0] == "i" else function, name) for function, name in calls]
        compute = {f"c{n}": "count" if function == "count" else f"{function}({name})" for n, (function, name) in enumerate(calls)}
        expected = []
        for key in range(7):
            own = [row for row in rows if row["key"] == key]
            values = [FOLDS.get(function, len)([row[name] for row in own]) for function, name in calls]
            expected.append({"key": key} | dict(zip(compute, values)))
        path = tmp_path / "rows"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        parse = {"type": "parse", "fields": {"key": "u64", "padding": "text", **kinds}, "defaults": {"padding": ""}}
        totals = {"type": "aggregate", "by": ["key", "padding"], "compute": compute, "parallelism": 1 + case % 2}
        found = gale.rows("run", gale.topology(chain({"type": "lines", "input": path}, parse, totals)), *cores(2 - (case % 4 == 0)))
        assert sorted(found, key=lambda row: row["key"]) == [row | {"padding": ""} for row in expected], compute


def test_a_sum_among_other_results_that_goes_past_64_bits_is_named(gale, each_simd_level):
    parse = {"type": "parse", "fields": {name: "u64" for name in "abcd"}}
    totals = {"type": "aggregate", "compute": {f"{name}s": f"sum({name})" for name in "abcd"}}
    topology = gale.topology(chain({"type": "lines", "input": "-"}, parse, totals))
    row = json.dumps({"a": 1, "b": 0, "c": 2**63, "d": 2**62}) + "\n"
    assert gale.rows("run", topology, input=row) == [{"as": 1, "bs": 0, "cs": 2**63, "ds": 2**62}]
    assert 'a sum of "c" went past 64 bits' in gale("run", topology, input=2 * row, status=1).stderr

# SPDX-License-Identifier: BSD-3-Clause
"""aggregate, top, alert and the shipped plugins across kills, stops and rebalances."""

import json
import random
import signal
import struct
import subprocess
import time

import pytest

from support import frame, json_lines, wait_until, write_pcap
from test_aggregate import SECOND, START, chain, cores
from test_functions import canonical

EVERYTHING = {
    "packets": "count",
    "bytes": "sum(bytes)",
    "spread": "stddev(bytes)",
    "peers": "distinct(dst)",
    "times": "exact_distinct(dst, time)",
    "near": "quantile(bytes, 0.5)",
    "middle": "exact_quantile(time, 0.5)",
    "last": "last(dst)",
    "largest": "max_by(payload, bytes)",
}
SLICES = {"type": "aggregate", "by": ["dst"], "window": "100ms"}
PIPELINES = {
    "totals": [{"type": "aggregate", "by": ["src"], "compute": EVERYTHING}],
    "tumbling": [{"type": "aggregate", "by": ["src"], "window": "2s", "compute": EVERYTHING}],
    "sliding": [{"type": "aggregate", "by": ["src"], "window": "3s", "slide": "1s", "compute": EVERYTHING}],
    "records": [{"type": "aggregate", "by": ["dst"], "idle": "100ms", "rows": 150, "compute": EVERYTHING}],
    "fill": [SLICES | {"fill": "300ms"}],
    "count_empty": [
        SLICES,
        {"type": "aggregate", "by": ["dst"], "window": "5s", "count_empty": True, "compute": {"m": "mean(count)"}},
    ],
    "top": [SLICES | {"by": ["src", "dst"]}, {"type": "top", "per": ["src"], "by": "count", "n": 2, "window": "2s"}],
    "top_of_all": [SLICES, {"type": "top", "by": "count", "n": 50, "ties": True, "window": "1d"}],
    "alert": [SLICES, {"type": "alert", "by": ["dst"], "when": "count > 3", "for": "300ms", "clear_after": "200ms"}],
    "peak": [
        {"type": "peak", "slot": "10ms"},
        {"type": "aggregate", "window": "1s", "compute": {"bytes": "sum(bytes)", "peak": "max(peak_bytes)"}},
    ],
    "sequence": [{"type": "sequence"}],
}


@pytest.fixture(scope="module")
def packets():
    """Twenty seconds of numbered packets, of which a few are missing and a few are seconds late."""
    chance, frames, numbers, packets = random.Random(2), {}, {}, []
    for n in range(60_000):
        key = chance.randrange(4), int(chance.expovariate(0.05)) % 200
        if key not in frames:
            frames[key] = frame(f"10.0.0.{key[0]}", f"10.1.0.{key[1]}", payload=bytes(4 + key[1]))
        numbers[key] = numbers.get(key, 0) + 1 + (chance.random() < 0.01)
        data = frames[key][:44] + struct.pack(">H", numbers[key]) + frames[key][46:]
        packets.append((START + n * 333_333 - (chance.random() < 0.002) * chance.randrange(4 * SECOND), data))
    return packets


@pytest.fixture(scope="module")
def capture(packets, tmp_path_factory):
    return write_pcap(tmp_path_factory.mktemp("saved") / "in.pcap", packets)


def topology(gale, build, capture, bolts, output, rate=None):
    plan = chain({"type": "packets", "input": capture} | ({"rate": rate} if rate else {}), *bolts)
    plan["bolts"][f"step{len(bolts) + 1}"]["file"] = output
    return gale.topology(plan | {"plugins": [build / "gale-peak.so", build / "gale-sequence.so"]})


def rows_in(path):
    return canonical(json_lines(path.read_text()))


SLOW = "totals", "tumbling", "count_empty", "top_of_all"


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in PIPELINES])
def case(request, gale, build, capture, tmp_path):
    """The pipeline's name, the rows of an undisturbed run, a file for rows, and a topology for any rate."""
    bolts, output = PIPELINES[request.param], tmp_path / "rows.json"
    gale("run", topology(gale, build, capture, bolts, output), *cores(1))
    expected = rows_in(output)
    assert len(expected) > 3
    output.unlink()
    return request.param, expected, output, lambda rate: topology(gale, build, capture, bolts, output, rate)


def test_kills_and_stops_change_no_row(gale, case, tmp_path):
    name, expected, output, paced = case
    chance, state = random.Random(name), tmp_path / "state"
    arguments = "run", paced(100_000), "--state", state, "--checkpoint", "20ms"

    def saved():
        return {(path.name, path.stat().st_mtime_ns) for path in state.glob("*") if path.stat().st_size}

    for lcores, how in (2, signal.SIGKILL), (1, signal.SIGKILL), (4, signal.SIGTERM), (3, signal.SIGKILL):
        before = saved()
        run = gale.start(*arguments, *cores(lcores))
        wait_until(lambda: saved() - before or run.poll() is not None, "a checkpoint")
        time.sleep(chance.uniform(0.03, 0.09))
        run.stop(None, how)
        assert run.returncode in (0, -signal.SIGKILL), run.errors
    gale(*arguments, *cores(2))
    assert rows_in(output) == expected


@pytest.mark.parametrize("bolt", [
    {"type": "aggregate", "idle": "20ms"},
    {"type": "alert", "when": "bytes > 40", "silence": "20ms", "clear_after": "1ms"},
], ids=["records", "alert"])
def test_rows_that_wait_for_a_merge_are_not_late_after_a_restart(gale, packets, tmp_path, bolt):
    """Each task merges two inputs, so at a checkpoint some are behind the others."""
    output, state = tmp_path / "rows.json", tmp_path / "state"
    # Now and then a stamp is ahead, and the rows behind it wait in one task while the others go on.
    stamped = [(START + (n + 2000 * (n % 2000 == 0)) * 333_333, data) for n, (_, data) in enumerate(packets)]
    spouts = {
        f"tap{n}": {"type": "packets", "input": write_pcap(tmp_path / f"{n}.pcap", stamped[n::2]), "lateness": "1ms"}
        for n in range(2)
    }
    bolts = {
        "merged": bolt | {"from": list(spouts), "by": ["dst"], "parallelism": 4},
        "out": {"type": "print", "from": "merged", "file": output},
    }
    gale("run", gale.topology({"spouts": spouts, "bolts": bolts}), *cores(1))
    expected = rows_in(output)
    output.unlink()
    paced = {name: spout | {"rate": 50_000} for name, spout in spouts.items()}
    arguments = "run", gale.topology({"spouts": paced, "bolts": bolts}), "--state", state, *cores(2)
    for _ in range(8):
        before = output.stat().st_size if output.exists() else 0
        run = gale.start(*arguments)
        wait_until(lambda: run.poll() is not None or (output.exists() and output.stat().st_size > before), "rows")
        run.stop(None, signal.SIGTERM)
    gale(*arguments)
    assert rows_in(output) == expected


def test_rebalances_change_no_row(gale, case):
    name, expected, output, paced = case
    run = gale.start("run", paced(50_000), *cores(3))
    wait_until(lambda: gale("stats", "test", status=None).returncode == 0)
    bolt = "step2" if name in ("top", "top_of_all", "alert", "count_empty") else "step1"
    changes = [f"{bolt}={1 if name in ('fill', 'count_empty', 'top_of_all') else tasks}" for tasks in (2, 4, 1)]
    for change in changes:
        time.sleep(0.1)
        result = gale("rebalance", "test", change, status=None)
        assert result.returncode == 0 or run.wait(5) == 0, result.stderr
    run.finish()
    assert rows_in(output) == expected


def test_a_checkpoint_of_other_results_is_refused(gale, build, capture, tmp_path):
    def run(status=0, **changes):
        bolt = {"type": "aggregate", "by": ["src"], "window": "1m", "compute": {"bytes": "sum(bytes)"}} | changes
        file = topology(gale, build, capture, [bolt], tmp_path / "rows.json")
        return gale("run", file, "--state", tmp_path / "state", status=status).stderr

    run()
    run(window="60s", compute={"bytes": " sum( bytes )"}, parallelism=2)
    for changes in {"by": ["dst"]}, {"window": "2m"}, {"compute": {"bytes": "max(bytes)"}}:
        assert "step1" in run(status=None, **changes)


@pytest.mark.parametrize("tasks", [1, 2])
def test_windows_by_the_clock_are_partial_across_a_restart(gale, tmp_path, tasks):
    count = {"type": "aggregate", "by": ["text"], "window": "1000mo", "parallelism": tasks}
    file = gale.topology(chain({"type": "lines", "input": "-"}, count))
    run = gale.start("run", file, "--state", tmp_path / "state", stdin=subprocess.PIPE)
    run.feed("a\nb\na\n")

    def executed():
        result = gale("stats", "test", status=None)
        return result.stdout and json.loads(result.stdout)["components"]["step0"]["emitted"]

    wait_until(lambda: executed() == 3)
    run.send_signal(signal.SIGTERM)
    run.wait(30)
    assert run.finish().rows == []
    rows = gale.rows("run", file, "--state", tmp_path / "state", input="a\n")
    assert sorted((row["text"], row["count"], row["partial"]) for row in rows) == [("a", 3, True), ("b", 1, True)]

# SPDX-License-Identifier: BSD-3-Clause
"""Random topologies, on input whose time is late, sparse or jumps, must print what the model does
on every layout. To repeat a failure, give its seed, as in -k 'tracked and 17'."""

import os
import signal
from collections import Counter

import pytest

from support import json_lines
from time_cases import Case

CPUS = sorted(os.sched_getaffinity(0))
# Lcores, rows in a batch, batches in a ring, and the most tasks of a bolt.
LAYOUTS = [(1, 1024, 64, 1), (2, 1, 64, 2), (3, 7, 1, 3), (4, 100, 4, 4)]


def seeds(quick, slow, found=()):
    """`found` has later seeds that have shown a fault, which always run."""
    rest = (pytest.param(n, marks=[pytest.mark.slow] * (n not in found)) for n in range(quick, slow))
    return pytest.mark.parametrize("seed", [*range(quick), *rest])


def arguments(gale, case, lcores, *layout):
    cores = ",".join(str(CPUS[n % len(CPUS)]) for n in range(lcores))
    return "run", gale.topology(case.topology(*layout)), "--cores", cores


def check(case, rows, errors):
    assert case.comparable(rows, True) == case.comparable(case.expected, False)
    assert ["time stepped back" in line for line in errors.splitlines()] == [True] * case.steps, errors


def check_layouts(gale, case):
    for layout in LAYOUTS:
        run = gale.start(*arguments(gale, case, *layout)).finish()
        check(case, run.rows, run.errors)


@seeds(45, 600, found=(49, 152))
def test_files(gale, tmp_path, seed):
    check_layouts(gale, Case(f"files {seed}", tmp_path))


@seeds(15, 300)
def test_captures(gale, tmp_path, seed):
    check_layouts(gale, Case(f"captures {seed}", tmp_path, captures=True))
    for capture in tmp_path.glob("input*"):
        capture.unlink()


@seeds(32, 300)
def test_tracked(gale, tmp_path, seed):
    check_layouts(gale, Case(f"tracked {seed}", tmp_path, tracked=True))


@seeds(8, 100)
def test_failures_leave_totals_exact(gale, tmp_path, seed):
    case = Case(f"failures {seed}", tmp_path, failures=True)

    def sums(rows):
        result = Counter()
        for row in map(dict, rows):
            for name in "rows", "value":
                result[row.get("window"), row.get("key"), name] += row[name]
        return result

    for layout in LAYOUTS:
        rows = gale.rows(*arguments(gale, case, *layout))
        assert sums(case.comparable(rows, True)) == sums(case.comparable(case.expected, False))


@seeds(15, 200, found=(33,))
def test_rebalances(gale, tmp_path, wait_until, seed):
    case = Case(f"rebalances {seed}", tmp_path, rebalances=True)
    run = gale.start(*arguments(gale, case, *case.rng.choice(LAYOUTS)))
    wait_until(lambda: gale("stats", "test", status=None).stdout or run.poll() is not None)
    for name in case.rng.choices(case.scalable, k=6) if case.scalable else []:
        gale("rebalance", "test", f"{name}={case.rng.randint(1, 4)}")
    run.send_signal(signal.SIGHUP)
    check(case, run.finish().rows, run.errors)


@seeds(20, 500)
def test_restarts(gale, tmp_path, seed):
    """Each run is killed or stopped after some lines, and the next has another layout."""
    case = Case(f"restarts {seed}", tmp_path, tracked=True)
    rng, out = case.rng, tmp_path / "out"
    case.bolts["out"]["file"] = out
    case.settings |= {"state": tmp_path / "state", "checkpoint": "1ms", "ackers": rng.choice([0, 1])}
    spouts = dict(case.spouts)
    for _ in range(6):
        ending = {rng.choice(["kill_after", "kill_after", "stop_after"]): rng.randint(1, 150)}
        case.spouts = {name: spout | ending for name, spout in spouts.items()}
        run = gale(*arguments(gale, case, *rng.choice(LAYOUTS)), status=None)
        assert run.returncode in (0, -signal.SIGKILL), run.stderr
    case.spouts = spouts
    for _ in range(2):  # a run that has finished can be repeated
        gale(*arguments(gale, case, *rng.choice(LAYOUTS)))
        assert case.comparable(json_lines(out.read_text()), True) == case.comparable(case.expected, False)

# SPDX-License-Identifier: BSD-3-Clause
"""Records that crash a bolt in C: what the crash reports, and what later runs do with them."""

import json
import os
import resource
import signal
import subprocess

import pytest

from outside import FRAGILE, SANITIZED, await_rows, column, printer
from support import wait_until

GOOD = [f"good {i}" for i in range(3000)]
faults = pytest.mark.skipif(SANITIZED, reason="a sanitizer keeps its own handlers for faults")


@pytest.fixture(autouse=True)
def no_core_files():
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, limits)


def topology(gale, spout, bolts=None, **options):
    field = "message" if spout["type"] == "redis" else "text"
    bolts = bolts or {"work": {"type": "fragile", "from": "source", "field": field} | options}
    return gale.topology({"plugins": [FRAGILE], "spouts": {"source": spout}, "bolts": {"out": printer("work")} | bolts})


def queue(redis, **options):
    return {"type": "redis", "redis": redis.address, "lists": ["jobs"]} | options


def restart_until(gale, path, done):
    """Runs the topology again after each crash. Returns the number of crashes and all texts printed."""
    printed = set()
    for crashes in range(12):
        process = gale.start("run", path)
        wait_until(lambda: process.poll() is not None or done(), "a crash or the end")
        crashed = process.poll() not in (None, 0)
        printed.update(column(process if crashed else process.stop()))
        if not crashed:
            return crashes, printed
    raise AssertionError("it never stopped crashing")


def only_dead_letters(redis):
    return lambda: redis("KEYS", "*") == ["jobs:dead"]


@pytest.mark.parametrize(
    "text, how",
    [
        ("assert", signal.SIGABRT),
        pytest.param("fault", signal.SIGSEGV, marks=faults),
        pytest.param("overflow", signal.SIGSEGV, marks=faults),
    ],
)
def test_a_crash_names_its_task_with_a_backtrace_and_ends_by_its_signal(gale, text, how):
    path = topology(gale, {"type": "lines", "input": "-"})
    errors = gale("run", path, input=f"a\n{text}\n", status=-how).stderr
    before, report = errors.split(f"gale: work:0 crashed with {how.name}")
    assert "fragile.so" in report
    assert ("Assertion" in before) == (text == "assert")


@faults
def test_a_crash_still_dumps_core(gale, tmp_path):
    if resource.getrlimit(resource.RLIMIT_CORE)[1] == 0 or open("/proc/sys/kernel/core_pattern").read()[0] in "|/":
        pytest.skip("cores are forbidden, or would leave the test's folder")
    (tmp_path / "in").write_text("fault\n")
    command = gale.command("run", topology(gale, {"type": "lines", "input": tmp_path / "in"}))
    process = subprocess.Popen(["prlimit", f"--core={1 << 30}", *command], cwd=tmp_path, stderr=subprocess.DEVNULL)
    assert os.WCOREDUMP(os.waitpid(process.pid, 0)[1])
    for core in tmp_path.glob("core*"):
        core.unlink()


@pytest.mark.parametrize("options", [{}, {"parallelism": 3}])
def test_only_the_messages_that_crash_become_dead_letters(gale, redis, options):
    redis("RPUSH", "jobs", *GOOD[:700], "assert 1", *GOOD[700:705], "assert 2", *GOOD[705:])
    crashes, printed = restart_until(gale, topology(gale, queue(redis), **options), only_dead_letters(redis))
    assert sorted(redis.items("jobs:dead")) == ["assert 1", "assert 2"]
    assert printed == set(GOOD)
    assert crashes in (5, 6)


def test_a_crash_is_traced_through_other_bolts_and_past_a_window_that_holds_its_neighbours(gale, redis):
    redis("RPUSH", "jobs", "a b", "c assert d", "e")
    bolts = {
        "words": {"type": "split", "from": "source", "field": "message"},
        "work": {"type": "fragile", "from": "words", "field": "word"},
        "count": {"type": "aggregate", "from": "work", "window": "24h"},
    }
    path = topology(gale, queue(redis), bolts)
    for _ in range(3):
        gale("run", path, status=-signal.SIGABRT)
    process = gale.start("run", path)
    await_rows(process, 3)
    assert column(process.stop()) == ["a", "b", "e"]
    assert redis("KEYS", "*") == ["jobs:dead"] and redis.items("jobs:dead") == ["c assert d"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGABRT])
def test_being_killed_blames_no_message(gale, redis, how):
    redis("RPUSH", "jobs", "hang")
    for _ in range(4):
        process = gale.start("run", topology(gale, queue(redis, retries=1)))
        wait_until(lambda: "hanging" in process.errors)
        process.stop(-how, how)
    assert redis("EXISTS", "jobs:dead", "jobs:gale1:crashes") == 0


def test_a_message_whose_bolt_was_repaired_is_delivered_and_forgotten(gale, redis):
    redis("RPUSH", "jobs", "assert")
    for _ in range(2):
        gale("run", topology(gale, queue(redis)), status=-signal.SIGABRT)
    process = gale.start("run", topology(gale, queue(redis), repaired=True))
    await_rows(process, 1)
    redis.await_keys()
    assert column(process.stop()) == ["assert"]


def test_recovery_needs_no_dangerous_command(gale, redis):
    redis("ACL", "SETUSER", "app", "on", ">secret", "~jobs*", "+@all", "-@dangerous")
    redis("RPUSH", "jobs", *GOOD, "assert")
    path = topology(gale, queue(redis, user="app", password="secret"))
    assert restart_until(gale, path, only_dead_letters(redis)) == (3, set(GOOD))
    assert redis("ACL", "LOG") == []


def test_tail_gives_up_only_the_line_that_crashes(gale, tmp_path):
    log, positions = tmp_path / "a.log", tmp_path / "positions"
    before = "".join(f"{line}\n" for line in GOOD[:2000])
    log.write_text(before + "assert\n" + "".join(f"{line}\n" for line in GOOD[2000:]))
    path = topology(gale, {"type": "tail", "files": [log], "follow": False, "positions": positions})

    def saved():
        return json.loads(next(positions.glob("*.json")).read_text())["files"][0]

    runs = [gale.start("run", path).finish(-signal.SIGABRT) for _ in range(3)]
    assert f"the line at byte {len(before)} of {log}" in runs[-1].errors
    assert saved()["crashes"]["version"] == 1
    runs.append(gale.start("run", path).finish())
    assert "gave up on a record" in runs[-1].errors
    assert {text for run in runs for text in column(run)} == set(GOOD)
    assert "crashes" not in saved()

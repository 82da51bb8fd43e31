# SPDX-License-Identifier: BSD-3-Clause
"""The folder of checkpoints, edits between runs, and a plugin's tables."""

import json
import os
import random
import resource
import shutil
import signal
import stat
import subprocess
from collections import Counter

import pytest

from support import BUILD, json_lines, wait_until
from test_aggregate import cores

FIELDS = {"time": "time", "word": "text", "other": "text"}


class Job:
    """Counts the words of a log with a plugin, and in windows with `aggregate`."""

    def __init__(self, gale, folder):
        self.gale, self.folder, self.rng = gale, folder, random.Random(5)
        self.log, self.state, self.records = folder / "log", folder / "state", []
        by_word = [{"component": "parse", "grouping": "fields", "fields": ["word"]}]
        self.spouts = {"log": {"type": "lines", "input": self.log}}
        self.bolts = {
            "parse": {"type": "parse", "from": "log", "fields": FIELDS, "time": "time"},
            "counts": {"type": "counts", "from": by_word, "parallelism": 2},
            "totals": {"type": "print", "from": "counts", "file": folder / "totals", "ordered": False},
            "seconds": {"type": "aggregate", "from": "parse", "by": ["other"], "window": "1s"},
            "windows": {"type": "print", "from": "seconds", "file": folder / "windows"},
        }

    def make_lines(self, count):
        first = len(self.records)
        for number in range(first, first + count):
            word = "w" * self.rng.choice([1, 30]) + str(self.rng.randrange(3000))
            self.records.append({"time": 1_700_000_000 + number // 700, "word": word, "other": "abc"[number % 3]})
        return "".join(json.dumps(record) + "\n" for record in self.records[first:])

    def grow(self, count=3000):
        with open(self.log, "a") as log:
            log.write(self.make_lines(count))

    def arguments(self, *options, lcores=2):
        plugins = [BUILD / "tests/state/counts.so"]
        path = self.gale.topology({"plugins": plugins, "spouts": self.spouts, "bolts": self.bolts})
        return "run", path, "--state", self.state, *cores(lcores), *options

    def run(self, *options, lcores=2, **how):
        return self.gale(*self.arguments(*options, lcores=lcores), **how)

    def rows(self, name):
        return [row for path in sorted(self.folder.glob(name + "*")) for row in json_lines(path.read_text())]

    def check(self):
        totals = sorted((row["word"], row["count"]) for row in self.rows("totals"))
        assert totals == sorted(Counter(record["word"] for record in self.records).items())
        windows = sorted((row["window"][14:19], row["other"], row["count"]) for row in self.rows("windows"))
        seconds = Counter(("%02d:%02d" % divmod(record["time"] % 3600, 60), record["other"]) for record in self.records)
        assert windows == sorted((*key, count) for key, count in seconds.items())

    def checkpoints(self):
        return sorted(self.state.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))


@pytest.fixture
def job(gale, tmp_path):
    job = Job(gale, tmp_path)
    job.grow()
    return job


@pytest.mark.parametrize("stored", [False, True])
def test_a_plugins_table_goes_on_with_any_number_of_tasks(job, stored):
    job.bolts["counts"]["stored"] = stored
    for tasks in 2, 5, 1, 3:
        job.bolts["counts"]["parallelism"] = tasks
        assert job.run(lcores=tasks).stderr == ""
        job.check()
        job.grow()
    assert {stat.S_IMODE(path.stat().st_mode) for path in job.state.iterdir()} == {0o600}
    assert stat.S_IMODE(job.state.stat().st_mode) == 0o700


def test_a_plugins_table_follows_rebalances_and_then_a_stop(job, gale):
    job.spouts["log"]["input"] = "-"
    job.records = []
    for _ in range(2):
        run = gale.start(*job.arguments("--checkpoint", "5ms"), stdin=subprocess.PIPE)
        wait_until(lambda: gale("stats", "test", status=None).stdout, "the run")
        for tasks in 3, 1, 4:
            run.feed(job.make_lines(2000))
            for name in "counts", "seconds":
                gale("rebalance", "test", f"{name}={tasks}")

        def parsed():
            tasks = json.loads(gale("stats", "test").stdout)["tasks"]
            return sum(task["executed"] for task in tasks if task["name"].startswith("parse:"))

        wait_until(lambda: parsed() == 6000, "all lines")
        run.stop()
    job.run()
    job.check()


def test_a_table_with_other_keys_stays_with_its_task(job):
    job.bolts["counts"]["by_other"] = True
    for _ in range(2):
        job.run()
        assert sum(row["count"] for row in job.rows("totals")) == len(job.records)
        job.grow()
    job.bolts["counts"]["parallelism"] = 3
    assert "counts: the state in" in job.run(status=1).stderr


def test_state_that_a_checkpoint_would_miss_is_refused(job):
    job.bolts["counts"]["lazy"] = True
    assert "a checkpoint would miss its state" in job.run(status=1).stderr


@pytest.mark.parametrize("call", ["ftruncate", "fdatasync", "fsync", "rename", "mmap", "truncate", "write"])
def test_a_kill_at_any_step_changes_no_row(job, gale, call):
    """strace kills the run as it enters a system call, which makes each step of writing and of
    restoring a checkpoint the last in turn."""
    if not shutil.which("strace") or subprocess.run(["strace", "-o", os.devnull, "true"]).returncode:
        pytest.skip("strace is not installed, or may not trace")
    job.bolts["windows"] |= {"rotate_size": 1024}
    kills = 0
    for attempt in range(10):
        only = ["-P", job.checkpoints()[-1]] if call == "mmap" and job.checkpoints() else []
        number = job.rng.randint(1, 4 if call == "write" else 2) if attempt else 3
        killer = ["strace", "-f", "-o", os.devnull, *only, f"--inject={call}:signal=KILL:when={number}"]
        command = gale.command(*job.arguments("--checkpoint", "1ms", lcores=job.rng.randint(1, 3)))
        status = subprocess.run([*killer, *command] if attempt % 3 or call != "mmap" else command).returncode
        assert status in (0, -signal.SIGKILL)
        kills += status != 0
        job.grow(1000)
    job.run()
    job.check()
    assert kills


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_checkpoint_falls_back_to_the_one_before(job, seed):
    for _ in range(2):
        job.run()
        job.grow()
    rng, last = random.Random(seed), job.checkpoints()[-1]
    data = bytearray(last.read_bytes())
    at = rng.randrange([16, len(data), len(data)][seed // 2])
    data[at] ^= 1 << rng.randrange(8)
    last.write_bytes(data[:at] if seed % 2 else data)
    assert f"{last} is damaged" in job.run().stderr
    job.check()


def test_without_a_whole_checkpoint_the_run_does_not_start(job):
    job.run()
    for path in job.checkpoints():
        path.write_bytes(b"")
    assert "there is no earlier checkpoint" in job.run(status=1).stderr
    job.check()


def test_a_checkpoint_that_cannot_be_written_leaves_the_last_one(job):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    job.run()
    job.grow()
    before = job.checkpoints()[-1].read_bytes()
    assert "cannot write" in job.run(status=1, preexec_fn=fill_disk, restore_signals=False).stderr
    assert job.checkpoints()[-1].read_bytes() == before
    job.run()
    job.check()


def test_two_runs_cannot_share_a_folder(job, gale):
    job.spouts["log"]["input"] = "-"
    first = gale.start(*job.arguments(), stdin=subprocess.PIPE)
    wait_until(job.checkpoints, "a checkpoint")
    assert "another run keeps its state in" in job.run(status=1).stderr
    first.finish()


def test_edits_that_leave_the_results_alone_are_taken(job):
    job.run()
    job.grow()
    job.bolts["parse"]["fields"] = {"extra": "u64"} | FIELDS
    job.bolts["parse"]["defaults"] = {"extra": 0}
    job.bolts["seconds"]["window"] = "1000ms"
    job.bolts["minutes"] = {"type": "aggregate", "from": "parse", "window": "1m"}
    job.bolts["new"] = {"type": "print", "from": "minutes"}
    result = job.run()
    job.check()
    assert "minutes starts afresh" in result.stderr
    assert [(row["count"], row["partial"]) for row in json_lines(result.stdout)] == [(3000, True)]


@pytest.mark.parametrize(
    "name, edit",
    [
        ("seconds", lambda job: job.bolts["seconds"].update(by=["word"])),
        ("seconds", lambda job: job.bolts["seconds"].update(type="filter", where="true", by=None, window=None)),
        ("counts", lambda job: job.bolts["counts"].update(by_other=True)),
        ("counts", lambda job: [job.bolts.pop(name) for name in ("counts", "totals")]),
        ("log", lambda job: job.log.write_text(job.make_lines(4000))),
        ("windows", lambda job: (job.folder / "windows").write_text("")),
    ],
)
def test_other_edits_are_refused_by_name_until_that_is_forgotten(job, name, edit):
    job.run()
    edit(job)
    job.bolts["seconds"] = {key: value for key, value in job.bolts["seconds"].items() if value}
    assert f"--forget {name}" in job.run(status=1).stderr
    job.run("--forget", name)
    job.run()


def test_a_refusal_shows_only_what_differs(job):
    job.run()
    job.bolts["seconds"]["window"] = "2s"
    assert 'it kept "windows of 1 s", and now keeps "windows of 2 s"' in job.run(status=1).stderr


def test_a_name_that_cannot_be_forgotten_is_reported(job):
    job.run()
    assert "cannot forget second:" in job.run("--forget", "second").stderr
    job.check()


@pytest.mark.parametrize("before, after", [({}, {"format": "csv"}), ({"format": "csv"}, {"fields": ["count"]})])
def test_a_file_is_not_finished_in_another_format(job, before, after):
    job.bolts["windows"] |= before
    job.run()
    written = (job.folder / "windows").read_text()
    job.bolts["windows"] |= after
    assert "in another format" in job.run(status=1).stderr
    assert (job.folder / "windows").read_text() == written


def test_a_renamed_print_does_not_replace_the_earlier_results(job):
    job.run()
    job.bolts["renamed"] = job.bolts.pop("windows")
    assert "--forget renamed" in job.run(status=1).stderr
    job.check()
    job.run("--forget", "renamed")
    assert {row["window"][14:19] for row in job.rows("windows")} == {"13:23", "13:24"}


def test_a_renamed_log_is_not_read_again(job):
    job.run()
    job.grow()
    rotated = job.log.rename(job.folder / "log.1")
    job.grow()
    job.spouts["log"]["input"] = [rotated, job.log]
    job.run()
    job.check()


@pytest.mark.parametrize("rest, warns", [("\n", False), (" \n", True)])
def test_a_last_line_that_has_grown_is_reported_once(job, rest, warns):
    job.log.write_text(job.log.read_text()[:-1])
    job.run()
    job.log.write_text(job.log.read_text() + rest)
    job.grow()
    assert ("unfinished line" in job.run().stderr) == warns
    assert job.run().stderr == ""
    job.check()


def test_new_rows_of_a_source_that_had_ended_early_are_refused(job, gale):
    job.spouts["pipe"] = {"type": "lines", "input": "-"}
    job.bolts["piped"] = {"type": "print", "from": "pipe"}
    run = gale.start(*job.arguments(), stdin=subprocess.PIPE)
    wait_until(lambda: sum(path.read_text().count("\n") for path in job.folder.glob("windows")) == 15, "all windows")
    run.finish()
    assert job.run().stderr == ""
    job.grow()
    for _ in range(2):
        assert "log: has new input, but it had ended before the other sources" in job.run(status=1).stderr
    shutil.rmtree(job.state)
    job.run()
    job.check()


def test_a_bolt_before_a_plugins_keys_can_get_more_tasks(job, gale):
    """print keeps the order of its input, but the counts have none to keep."""
    job.spouts["log"]["input"], job.records = "-", []
    del job.bolts["parse"]["time"], job.bolts["totals"]["ordered"], job.bolts["seconds"], job.bolts["windows"]
    run = gale.start(*job.arguments(lcores=1), stdin=subprocess.PIPE)
    wait_until(lambda: gale("stats", "test", status=None).stdout, "the run")
    gale("rebalance", "test", "parse=3")
    run.feed(job.make_lines(2000))
    run.finish()
    assert {row["word"]: row["count"] for row in job.rows("totals")} == Counter(row["word"] for row in job.records)


def test_tasks_that_get_no_rows_do_not_bring_back_an_old_time(job, gale):
    """With `fill`, one task does all the work. The others miss the step back in the second part."""
    del job.bolts["counts"], job.bolts["totals"]
    job.bolts["seconds"] |= {"fill": "3s", "parallelism": 3}
    job.log.write_text("")
    for start in 1_700_000_500, 1_700_000_000, 1_700_000_020:
        with open(job.log, "a") as log:
            for n in range(20):
                print(json.dumps({"time": start + n, "word": "", "other": str(n % 7)}), file=log)
        job.run()
    resumed = job.rows("windows")
    shutil.rmtree(job.state)
    job.run()
    assert sorted(map(str, resumed)) == sorted(map(str, job.rows("windows")))
    assert sum(row["count"] for row in resumed) == 60

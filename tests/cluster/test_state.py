# SPDX-License-Identifier: BSD-3-Clause
"""A topology with --state gives the results of one undisturbed run, whatever happens to it."""

import concurrent.futures
import itertools
import json
import os
import random
import signal
import threading
import time

import pytest

import rig
from jobs import disturb
from support import frame, json_lines, wait_until, write_pcap

COUNT = 10_000
TOTALS = {"type": "aggregate", "by": ["key"], "compute": {"rows": "count()", "sum": "sum(n)"}}
PARSE = {"type": "parse", "fields": {"at": "time", "key": "u64", "n": "u64"}, "time": "at"}
slow = pytest.mark.slow


def in_order(rows):
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


class Job:
    """Windows and totals of events, which come only as far as the test has allowed."""

    def __init__(self, cluster, live=False):
        self.cluster, folder = cluster, cluster.folder
        self.state, self.limit = folder / "state", folder / "limit"
        self.files = {name: folder / f"{name}.json" for name in ("windows", "totals")}
        self.limit.touch()
        self.spouts = {"in": {"type": "events", "count": COUNT, "limit": self.limit, "live": live}}
        self.bolts = {
            "windows": TOTALS | {"from": "in", "window": "1s"},
            "totals": TOTALS | {"from": "in"},
        }
        for name, file in self.files.items():
            self.bolts[f"{name}_out"] = {"type": "print", "from": name, "file": file}
        self.settings = {"plugins": [rig.PROBE], "checkpoint": "50ms"}

    def topology(self):
        content = self.settings | {"spouts": self.spouts, "bolts": self.bolts}
        return self.cluster.gale.topology(content)

    def arguments(self, *options, workers=3):
        return ["submit", self.topology(), "--state", self.state, "--workers", workers, *options]

    def submit(self, *options, workers=3, status=0):
        return self.cluster(*self.arguments(*options, workers=workers), status=status)

    def start(self, workers=3):
        submit = self.cluster.start(*self.arguments("--wait", workers=workers))
        wait_until(lambda: "has started" in submit.errors or submit.poll(), "the topology")
        assert "has started" in submit.errors
        return submit

    def allow(self, count):
        os.truncate(self.limit, count)

    def rows(self, name):
        return in_order(json_lines(self.files[name].read_text()))

    def newest(self):
        return max((int(path.name[11:]) for path in self.state.glob("checkpoint-*")), default=0)

    def await_checkpoint(self):
        number = self.newest()
        wait_until(lambda: self.newest() > number + 1, "a checkpoint")

    def advance(self, count):
        """Returns once the windows before that are printed, and a checkpoint has them."""
        self.allow(count)
        wait_until(lambda: len(self.rows("windows")) >= count // 1000 * 37, "the windows")
        self.await_checkpoint()

    def crash(self, machine):
        for pid in wait_until(lambda: self.cluster.children(machine), "a worker"):
            os.kill(pid, signal.SIGKILL)

    def assert_exact(self):
        """Compares the files with those of one run on one machine, without state."""
        got = {name: self.rows(name) for name in self.files}
        for file in self.files.values():
            file.unlink()
        self.cluster.gale("run", self.topology())
        for name, rows in got.items():
            assert rows and rows == self.rows(name)

    def finish(self):
        self.allow(COUNT)
        self.cluster.await_state("finished")
        self.assert_exact()


def windows(end, start=0):
    """The key, rows and sum of each window between these events."""
    keys = [range(at + i, at + 1000, 37) for at in range(start, end, 1000) for i in range(37)]
    return sorted((numbers[0] % 37, len(numbers), sum(numbers)) for numbers in keys)


def assert_windows(job, count):
    rows = job.rows("windows")
    assert sorted((row["key"], row["rows"], row["sum"]) for row in rows) == windows(count)
    assert not any(row.get("partial") or row.get("lossy") for row in rows)


def test_state_follows_a_crash_a_rebalance_and_a_new_submission(cluster):
    job = Job(cluster.up("abc", timeout="20s"))
    job.submit()
    job.advance(1500)
    job.allow(3500)
    job.crash("b")
    job.advance(3500)
    assert [cluster.stats()[name] for name in ("lost_workers", "lost_tuples")] == [1, 0]
    cluster("rebalance", "test", "--workers=2")
    job.advance(5500)
    cluster("kill", "test")
    assert_windows(job, 5000)
    submit = job.start()
    job.allow(7500)
    job.crash("a")
    job.allow(COUNT)
    submit.finish()
    job.assert_exact()


def test_a_new_version_replaces_a_running_one_unless_it_does_not_fit(cluster):
    job = Job(cluster.up("ab", timeout="20s"), live=True)
    job.submit(workers=2)
    job.advance(1500)
    job.bolts["windows"]["parallelism"] = 3
    job.bolts["added"] = TOTALS | {"from": "in", "window": "1s"}
    job.bolts["added_out"] = {"type": "print", "from": "added"}
    job.submit(workers=2)
    job.advance(3500)
    job.bolts["windows"]["window"] = "2s"
    pids = [worker["pid"] for worker in cluster.stats()["workers"]]
    assert "windows: the state in" in job.submit(workers=2, status=1).stderr
    assert pids == [worker["pid"] for worker in cluster.stats()["workers"]]
    job.bolts["windows"]["window"] = "1s"
    job.bolts["added_out"]["file"] = job.limit / "no folder"
    assert "the old one runs again" in job.submit(workers=2, status=1).stderr
    job.advance(5500)
    cluster("kill", "test")
    assert_windows(job, 5000)
    added = json_lines(cluster("logs", "test").stdout)
    assert len(added) == 4 * 37
    assert sum(row["rows"] for row in added if not row.get("partial")) == 3000


@slow
def test_a_stopping_supervisor_and_a_lost_machine_cut_no_window(cluster):
    job = Job(cluster.up("abc"), live=True)
    submit = job.start()
    job.advance(1500)
    cluster.supervisors.pop("c").stop()
    job.advance(2500)
    assert cluster.stats()["lost_workers"] == 0
    cluster.start_supervisor("c")
    wait_until(lambda: len(cluster.stats()["workers"]) == 3, "all workers")
    job.advance(3500)
    job.allow(5500)
    cluster.kill_machine(cluster.stats()["workers"][0]["machine"])
    job.advance(7500)
    cluster("kill", "test")
    submit.finish()
    assert_windows(job, 7000)


@slow
def test_a_worker_that_is_cut_off_changes_nothing(cluster, network):
    job = Job(cluster.up("abc"))
    job.submit(workers=2)
    job.advance(1500)
    with network.partition(cluster.stats()["workers"][0]["machine"]):
        job.advance(4500)
    job.finish()


@slow
def test_a_folder_goes_from_one_machine_to_a_cluster_and_back(cluster, gale):
    job = Job(cluster.up("abc", timeout="20s"))
    local = ["run", job.topology(), "--state", job.state]
    run = gale.start(*local)
    job.advance(1500)
    assert "another run keeps its state" in job.submit(status=1).stderr
    run.stop()
    job.submit()
    job.advance(4500)
    assert "another run keeps its state" in gale(*local, status=1).stderr
    assert "test keeps its state in" in job.submit("--name=other", status=1).stderr
    cluster("kill", "test")
    job.allow(COUNT)
    gale(*local)
    assert not list(job.state.glob("drafts-*"))
    job.assert_exact()


@slow
@pytest.mark.parametrize("damage", ["cut", "remove"])
def test_a_damaged_part_sends_all_workers_to_the_checkpoint_before(cluster, damage):
    job = Job(cluster.up("abc", timeout="20s"))
    job.settings["checkpoint"] = "1h"
    for count in (1500, 3500):
        job.submit()
        job.allow(count)
        wait_until(lambda: len(job.rows("windows")) == count // 1000 * 37)
        cluster("kill", "test")
    part = job.state / f"checkpoint-{job.newest()}" / "part-2-of-3"
    part.unlink() if damage == "remove" else os.truncate(part, part.stat().st_size - 8)
    job.allow(COUNT)
    assert "falling back to the checkpoint before it" in job.submit("--wait").stderr
    job.assert_exact()


@slow
def test_a_part_that_cannot_be_written_voids_the_checkpoint(cluster):
    job = Job(cluster.up("ab", timeout="20s"))
    job.submit(workers=2)
    job.advance(1500)
    cluster("deactivate", "test")
    (drafts,) = job.state.glob("drafts-*")
    for number in range(job.newest() + 40, job.newest() + 45):
        (drafts / str(number) / "part-2-of-2").mkdir(parents=True)
    wait_until(lambda: "again" in cluster.worker_logs(), "checkpoints to be written again")
    assert cluster.worker_logs().count("the last good one stays") == 2
    assert cluster.stats()["checkpoints"]["failed"] == 5
    cluster("activate", "test")
    job.crash("a")
    job.finish()


@slow
def test_a_folder_that_is_not_shared_is_refused(cluster):
    job = Job(cluster)
    job.state.mkdir()
    cluster.start_supervisor("b", timeout="20s", hidden=job.state)
    cluster.up("a", timeout="20s")
    assert "must mount the same folder" in job.submit(workers=2, status=1).stderr
    assert job.newest() == 0

    # A single worker must not start afresh on the other machine either.
    job.submit("--place=in=a", workers=1)
    job.advance(1500)
    assert "is not the folder in which a" in job.submit("--place=in=b", workers=1, status=1).stderr
    job.advance(2500)
    cluster("kill", "test")
    assert "is not the folder in which a" in job.submit("--place=in=b", workers=1, status=1).stderr
    job.submit("--place=in=a", workers=1)
    job.finish()


@slow
def test_a_component_is_forgotten_only_once(cluster):
    job = Job(cluster.up("ab", timeout="20s"))
    job.submit(workers=2)
    job.advance(1500)
    job.submit("--forget=totals", workers=2)
    job.advance(3500)
    job.crash("b")
    job.allow(COUNT)
    cluster.await_state("finished")
    assert sum(row["rows"] for row in job.rows("totals")) == COUNT - 1500


@slow
def test_a_spout_that_ends_early_holds_up_no_window(cluster):
    job = Job(cluster.up("ab", timeout="20s"))
    job.spouts["in"]["labels"] = ["a"]
    job.spouts["short"] = {"type": "events", "count": 500, "labels": ["b"]}
    job.bolts["windows"]["from"] = ["in", "short"]
    job.submit(workers=2)
    job.advance(3500)
    job.crash("b")
    job.finish()


@slow
@pytest.mark.parametrize("printed", ["totals", "windows"])
def test_waiting_fails_only_if_printed_rows_may_have_been_repeated(cluster, printed):
    job = Job(cluster.up("ab", timeout="20s"))
    job.bolts["shown"] = {"type": "print", "from": printed}
    submit = job.start(workers=2)
    job.advance(2500)
    job.crash("b")
    job.allow(COUNT)
    submit.finish(0 if printed == "totals" else 1)
    assert ("may have been printed twice" in submit.errors) == (printed == "windows")
    assert in_order(submit.rows) == job.rows(printed)


@slow
def test_waiting_fails_if_a_spout_cannot_go_back(cluster):
    job = Job(cluster.up("ab", timeout="20s"))
    job.spouts["in"] = {"type": "ticks"}
    job.bolts = {
        "windows": {"type": "aggregate", "from": "in", "window": "100ms"},
        "out": {"type": "print", "from": "windows", "file": job.files["windows"]},
    }
    submit = job.start(workers=2)
    wait_until(lambda: len(job.rows("windows")) > 3)
    job.await_checkpoint()
    job.crash("a")
    wait_until(lambda: cluster.stats()["lost_workers"] == 1)
    cluster.await_state("active")
    count = len(job.rows("windows"))
    wait_until(lambda: len(job.rows("windows")) > count + 3)
    cluster("kill", "test")
    assert "a spout cannot go back" in submit.finish(1).errors
    rows = job.rows("windows")
    assert all(row["count"] == 10 or row.get("partial") for row in rows)


def shake(job, chance):
    """Seeded faults, among them kills and new versions on other numbers of workers."""
    cluster = job.cluster
    job.submit()
    for _ in range(3):
        disturb(cluster, chance, lambda: f"windows={chance.randint(1, 4)}", 3, crashes=1)
        time.sleep(chance.random() * 2)
        if chance.random() < 0.5:
            cluster("kill", "test", status=None)
        job.submit(workers=chance.randint(1, 3), status=None)
    cluster.await_listed("active")


def event_lines(numbers):
    return [json.dumps({"at": n / 1000, "key": n % 37, "n": n}) for n in numbers]


@slow
@pytest.mark.parametrize("seed", range(3))
def test_lines_stay_exact_through_seeded_faults(cluster, seed):
    job = Job(cluster.up("abc", nimbuses=2))
    job.limit.write_text("\n".join(event_lines(range(1_000_000))))
    job.spouts = {"text": {"type": "lines", "input": job.limit}}
    job.bolts["slow"] = {"type": "throttle", "from": "text", "rate": 20_000, "parallelism": 1}
    job.bolts["in"] = PARSE | {"from": "slow"}
    job.settings |= {"batch": 256, "ring": 2}
    shake(job, random.Random(seed))
    job.bolts["slow"]["rate"] = 10**9
    job.submit("--wait")
    job.assert_exact()


@slow
@pytest.mark.parametrize("seed", range(3, 5))
def test_captures_stay_exact_through_seeded_faults(cluster, seed):
    job = Job(cluster.up("abc", nimbuses=2))
    packets = ((10**18 + n * 10**6, frame(sport=n % 50_000, dport=n % 37)) for n in range(100_000))
    job.spouts["in"] = {"type": "packets", "input": write_pcap(job.limit, packets), "rate": 2000}
    for name in job.files:
        job.bolts[name] |= {"by": ["dport"], "compute": {"rows": "count()", "sum": "sum(sport)"}}
    shake(job, random.Random(seed))
    job.spouts["in"]["rate"] = 10**7
    job.submit("--wait")
    job.assert_exact()


@slow
@pytest.mark.parametrize("source, seed", [("tail", 5), ("tail", 6), ("redis", 7), ("redis", 8)])
def test_queues_stay_exact_through_seeded_faults(cluster, network, source, seed):
    job, redis = Job(cluster.up("abc", nimbuses=2)), network.redis
    redis("FLUSHALL")
    job.spouts = {"queue": {"type": "tail", "files": [job.limit]}}
    job.bolts["in"] = PARSE | {"from": "queue", "lateness": 0}
    if source == "redis":
        job.spouts["queue"] = {"type": "redis", "redis": redis.address, "lists": ["in"]}
        job.bolts["in"]["field"] = "message"
    ending = threading.Event()

    def feed():
        """Returns where the last whole window ends."""
        for start in itertools.count(1000, 100):
            lines = event_lines(range(start, start + 100))
            if source == "redis":
                redis("RPUSH", "in", *lines)
            else:
                with job.limit.open("a") as log:
                    log.writelines(f"{line}\n" for line in lines)
            if ending.wait(0.02) and start % 1000 == 900 and start > 2000:
                return start // 1000 * 1000

    with concurrent.futures.ThreadPoolExecutor() as threads:
        fed = threads.submit(feed)
        try:
            shake(job, random.Random(seed))
        finally:
            ending.set()
    expected = windows(fed.result(), start=1000)
    wait_until(lambda: len(job.rows("windows")) >= len(expected), "the windows", timeout=20)
    cluster("kill", "test")
    rows = job.rows("windows")
    assert sorted((row["key"], row["rows"], row["sum"]) for row in rows) == expected
    assert not any(row.get("partial") or row.get("lossy") for row in rows if row["sum"] > 60_000)
    assert redis("KEYS", "*") == []
    # What has been confirmed cannot be read again, so the checkpoint to fall back to is a copy.
    last, before = (job.state / f"checkpoint-{job.newest() - back}" for back in (0, 1))
    assert all(part.read_bytes() == (before / part.name).read_bytes() for part in last.iterdir())


@slow
@pytest.mark.parametrize("seed", range(2))
def test_a_join_of_two_machines_stays_exact_at_full_speed(cluster, seed):
    """The inputs differ in length, time steps back in both, and workers die at checkpoints."""
    job, chance = Job(cluster.up("abc", timeout="20s")), random.Random(seed)
    job.spouts = {}
    for name, machine, count in ("left", "a", 900_000), ("right", "b", 700_000):
        rows = ({"at": 9000 + n / 1000 - n // 500_000 * 4000, "key": n, "n": n} for n in range(count))
        (path := cluster.folder / name).write_text("\n".join(map(json.dumps, rows)))
        job.spouts[f"{name}_text"] = {"type": "lines", "input": path, "labels": [machine]}
        job.bolts[name] = PARSE | {"from": f"{name}_text"}
    job.bolts["in"] = {"type": "join", "from": ["left", "right"], "by": ["key"], "window": "1s"}
    job.bolts["windows"] |= {"by": []}
    job.bolts["totals"] |= {"by": ["rest"], "from": "rests"}
    job.bolts["rests"] = {"type": "project", "from": "in", "keep": ["n"], "compute": {"rest": "key % 100000"}}
    job.settings["checkpoint"] = "10ms"
    submit = job.start()
    for _ in range(3):
        number = job.newest()
        wait_until(lambda: job.newest() > number, "a checkpoint", timeout=15)
        job.crash(chance.choice("abc"))
    submit.finish()
    assert cluster.stats()["lost_workers"] >= 3
    job.assert_exact()

# SPDX-License-Identifier: BSD-3-Clause
"""The kafka spout on librdkafka's mock cluster: rows, offsets, faults, kills and rebalances."""

import json
import random
import resource
import time

import pytest

from kafka_cluster import FETCH, METADATA, OFFSET_COMMIT, Message
from outside import FRAGILE, await_rows, await_statistic, column, printer, start
from support import free_port, json_lines, wait_until
from test_exactly_once import START, assert_exact, await_all, await_checkpoints, event, kill, saving

slow = pytest.mark.slow


def spout(cluster, **options):
    return {"type": "kafka", "brokers": cluster.brokers, "topics": ["events"]} | options


def texts(*values):
    return [Message(str(value).encode()) for value in values]


def read_to_end(gale, cluster, *arguments, status=0, **options):
    return start(gale, spout(cluster, follow=False, **options), *arguments).finish(status)


class Events:
    """Event n goes to partition n modulo their number, with its own time as the message's."""

    def __init__(self, cluster, partitions):
        cluster.create("events", partitions)
        self.cluster, self.names, self.added = cluster, range(partitions), 0

    def add(self, count):
        numbers, self.added = range(self.added, self.added + count), self.added + count
        for partition in self.names:
            own = [n for n in numbers if n % len(self.names) == partition]
            self.cluster.write("events", partition, [Message(event(n).encode(), time=START * 1000 + 50 * n) for n in own])


def plan(gale, source, folder, clock=None):
    """Prints each event and the totals by key. With a clock, also the count of each minute."""
    parse = {"type": "parse", "from": "source", "field": "message", "fields": {"t": "time", "key": "u32", "n": "u64"}}
    bolts = {
        "rows": parse | ({"time": "t"} if clock == "parse" else {}),
        "sums": {"type": "aggregate", "from": "rows", "by": ["key"], "compute": {"count": "count", "sum": "sum(n)"}},
        "totals": printer("sums", file=folder / "totals.json"),
        "events": printer("rows", file=folder / "events.json", fields=["n"]),
    }
    if clock:
        bolts["minutes"] = {"type": "aggregate", "from": "rows", "window": "1m"}
        bolts["windows"] = printer("minutes", file=folder / "windows.json")
    return gale.topology({"spouts": {"source": source}, "bolts": bolts})


def test_rows_have_all_that_a_message_has(gale, kafka):
    kafka.create("events", 2)
    kafka.create("more", 1)
    large = "x" * (3 << 20)
    kafka.write("events", 1, [Message(b"one", b"k", 1_700_000_000_123), Message(None, b"k"), Message(b"")])
    kafka.end_transaction("events", 1)
    kafka.write("events", 1, texts("after a gap"))
    kafka.end_transaction("events", 1)
    kafka.write("more", 0, texts(large))
    rows = read_to_end(gale, kafka, "--memory", "64M", topics=["events", "more"], parallelism=4).rows
    usual = {"key": "", "topic": "events", "partition": 1, "time": "2023-11-14T22:13:20.000000000Z", "tombstone": False}
    assert sorted(rows, key=lambda row: (row["topic"], row["offset"])) == [
        usual | {"message": "one", "key": "k", "offset": 0, "time": "2023-11-14T22:13:20.123000000Z"},
        usual | {"message": "", "key": "k", "offset": 1, "tombstone": True},
        usual | {"message": "", "offset": 2},
        usual | {"message": "after a gap", "offset": 4},
        usual | {"message": large, "topic": "more", "partition": 0, "offset": 0},
    ]
    assert kafka.committed("events") == [0, 6]


@pytest.mark.parametrize("reliable", [True, False])
def test_a_run_goes_on_from_its_groups_offsets(gale, kafka, reliable):
    kafka.create("events", 1)
    for values in range(3000), range(3000, 3005), ():
        if values:
            kafka.write("events", 0, texts(*values))
        assert column(read_to_end(gale, kafka, reliable=reliable), "message") == list(map(str, values))
    assert len(read_to_end(gale, kafka, group="another").rows) == 3005


def test_a_start_at_the_end_is_remembered_across_a_kill(gale, kafka):
    kafka.create("events", 1)
    kafka.write("events", 0, texts("old"))
    run = start(gale, spout(kafka, start="end"))
    wait_until(lambda: kafka.committed("events") == [1])
    kill(run)
    kafka.write("events", 0, texts("new"))
    assert column(read_to_end(gale, kafka, start="end"), "message") == ["new"]


def test_no_offset_is_committed_beyond_one_that_is_not_acked(gale, kafka):
    """The second minute's window holds its message, while those on both sides of it are acked."""
    kafka.create("events", 1)
    bolts = {"minutes": {"type": "aggregate", "from": "source", "window": "1m"}, "out": printer("minutes")}
    run = gale.start("run", gale.topology({"spouts": {"source": spout(kafka)}, "bolts": bolts}))
    for seconds in [0, 1, 2], [60], [59], [62, 63]:
        kafka.write("events", 0, [Message(b"", time=(START + second) * 1000) for second in seconds])
        await_statistic(gale, "emitted", len(kafka.read("events", 0)))
    await_rows(run, 1)
    wait_until(lambda: kafka.committed("events") != [0])
    assert (column(run, "count"), kafka.committed("events")) == ([4], [3])
    assert column(run.stop(), "count") == [4, 3]
    assert kafka.committed("events") == [7]


def test_messages_that_retention_removed_are_counted_and_fail_the_run(gale, kafka):
    kafka.create("events", 1)
    kafka.write("events", 0, texts("read"))
    read_to_end(gale, kafka)
    for letter in "abc":  # the mock keeps 5 MiB
        kafka.write("events", 0, texts(letter * (2 << 20)))
    run = read_to_end(gale, kafka, status=1)
    assert column(run, "offset") == [2, 3]
    assert "events/0" in run.errors and "offsets 1 to 1 were deleted before they were read" in run.errors
    assert column(read_to_end(gale, kafka, group="new"), "offset") == [2, 3]


def test_a_topic_that_is_shorter_than_the_checkpoint_says(gale, kafka_with, tmp_path):
    for count, status in (5, 0), (2, 1):
        kafka = kafka_with()
        kafka.create("events", 1)
        kafka.write("events", 0, texts(*range(count)))
        run = read_to_end(gale, kafka, *saving(tmp_path), status=status)
    assert "events/0 ends at offset 2, but had been read up to 5" in run.errors


@slow
def test_a_missing_topic_or_cluster_is_an_error(gale, kafka):
    kafka("deny", "events", 3)
    assert "cannot look up the topic events: Broker: Unknown topic" in start(gale, spout(kafka)).finish(1).errors
    nowhere = {"brokers": [f"127.0.0.1:{free_port()}"], "patience": "1100ms"}
    errors = read_to_end(gale, kafka, status=1, **nowhere).errors
    assert "Connection refused" in errors and "gave up waiting for Kafka" in errors


def test_a_newer_run_of_a_group_ends_the_older(gale, kafka):
    kafka.create("events", 1)
    older = start(gale, spout(kafka, group="ours"))
    wait_until(lambda: kafka.committed("events", "ours") == [0])
    newer = start(gale, spout(kafka, group="ours"), settings={"name": "second"})
    assert "a newer run has taken over events/0 in the group ours" in older.finish(1).errors
    kafka.write("events", 0, texts("one"))
    await_rows(newer, 1)
    newer.stop()


def test_a_group_that_has_members_is_refused(gale, kafka):
    kafka.create("events", 1)
    kafka("fail", OFFSET_COMMIT, 25, 5)
    assert "other consumers are using the group" in start(gale, spout(kafka)).finish(1).errors


@slow
def test_faults_of_brokers_lose_and_repeat_nothing(gale, kafka_with, tmp_path):
    kafka = kafka_with(2)
    events = Events(kafka, 2)
    run = gale.start("run", plan(gale, spout(kafka), tmp_path))
    for fault in ("fail", FETCH, 6, 1), ("fail", FETCH, -195, 1), None:
        events.add(100)
        await_all(run, tmp_path, events)
        if fault:
            kafka(*fault)
    kafka.move("events", 0, 2)
    kafka("down", 1)
    kafka.move("events", 1, 2)
    events.add(100)
    await_all(run, tmp_path, events)
    kafka("down", 2)
    assert "their messages will come again" in run.stop().errors
    assert_exact(tmp_path, 400)


@pytest.mark.parametrize("running", [True, False])
def test_added_partitions_are_read_from_their_beginning(gale, kafka_with, proxy, running):
    """The mock cannot add partitions, so a larger cluster takes its place."""
    before, after = kafka_with(), kafka_with()
    for cluster, partitions in (before, 1), (after, 3):
        cluster("cap", METADATA, 2)  # later versions would show that the topic has another id
        cluster.create("events", partitions)
        cluster.write("events", 0, texts("old"))
    front = proxy(before)
    source = spout(front, start="end", parallelism=2, properties={"topic.metadata.refresh.interval.ms": 200})
    run = start(gale, source)
    wait_until(lambda: before.committed("events") == [1])
    await_statistic(gale, "partitions", 1)
    for partition in 1, 2:
        after.write("events", partition, texts(partition))
    if not running:
        run.stop()
        after.copy_commit(before, "events", 0)
    front.switch(after)
    run = run if running else start(gale, source)
    await_rows(run, 2)
    assert sorted(column(run.stop(), "message")) == ["1", "2"]


@pytest.mark.parametrize(
    "clock, seed",
    [("message", 1), *(pytest.param(clock, seed, marks=slow) for clock in ("message", "parse") for seed in (2, 3, 4))],
)
def test_kills_change_no_total_or_window_on_any_number_of_tasks(gale, kafka, tmp_path, clock, seed):
    events, chance = Events(kafka, 3), random.Random(seed)
    for turn in range(7):
        topology = plan(gale, spout(kafka, parallelism=chance.randint(1, 3)), tmp_path, clock)
        run = gale.start("run", topology, *saving(tmp_path), "--cores", ["0", "0,1"][turn % 2])
        for _ in range(4):
            events.add(420)
            time.sleep(chance.uniform(0, 0.06))
        if turn == 6 or chance.random() < 0.7:
            await_all(run, tmp_path, events)
        if turn < 6:
            kill(run)
    windows = tmp_path / "windows.json"
    wait_until(lambda: windows.exists() and windows.read_text().count("\n") >= 9, "the windows")
    run.stop()
    assert_exact(tmp_path, events.added)
    assert [row.keys() - {"window"} for row in json_lines(windows.read_text())] == [{"count"}] * 9
    assert [row["count"] for row in json_lines(windows.read_text())] == [1200] * 9
    assert kafka.committed("events") == [events.added // 3] * 3


@slow
def test_nothing_is_committed_before_a_checkpoint_has_it(gale, kafka, tmp_path):
    events = Events(kafka, 1)
    events.add(10)
    run = gale.start("run", plan(gale, spout(kafka), tmp_path), *saving(tmp_path, "1h"))
    await_all(run, tmp_path, events)
    time.sleep(1.3)  # the period of commits
    assert kafka.committed("events") == [0]
    run.stop()
    assert kafka.committed("events") == [10]


def test_a_checkpoint_passes_over_the_messages_behind_one_that_keeps_failing(gale, kafka, tmp_path):
    kafka.create("events", 1)
    kafka.write("events", 0, texts("a", "refuse", "b", "refuse", "c"))
    source = spout(kafka, retries=1000)
    for repaired in False, False, True:
        work = {"type": "fragile", "from": "source", "field": "message", "repaired": repaired}
        bolts = {"work": work, "out": printer("work", file=tmp_path / "out.json")}
        topology = gale.topology({"plugins": [FRAGILE], "spouts": {"source": source}, "bolts": bolts})
        run = gale.start("run", topology, *saving(tmp_path))
        await_statistic(gale, "emitted", lambda count: count >= 2)
        await_checkpoints(tmp_path, 2)
        run.stop()
        assert kafka.committed("events") == [5 if repaired else 1]
    assert [row["text"] for row in json_lines((tmp_path / "out.json").read_text())] == ["a", "b", "c", "refuse", "refuse"]


def test_a_run_of_messages_that_fails_is_fetched_again_and_then_tracked_singly(gale, kafka, tmp_path):
    kafka.create("events", 1)
    values = [*range(700), "refuse", *range(700, 1400), "refuse", *range(1400, 3000)]
    kafka.write("events", 0, texts(*values))
    for repaired in False, True:
        work = {"type": "fragile", "from": "source", "field": "message", "repaired": repaired}
        topology = {"plugins": [FRAGILE], "spouts": {"source": spout(kafka)}, "bolts": {"work": work, "out": printer("work")}}
        run = gale.start("run", gale.topology(topology), *saving(tmp_path))
        if repaired:
            await_rows(run, 2)
            assert column(run.stop()) == ["refuse"] * 2
        else:
            await_statistic(gale, "failed", lambda count: count >= 8)  # two runs, and then single messages
            wait_until(lambda: kafka.committed("events") == [700])
            assert set(column(run.stop())) == set(map(str, range(3000)))
    assert kafka.committed("events") == [len(values)]


@pytest.mark.parametrize("state, clock", [(False, "message"), pytest.param(True, "parse", marks=slow)])
def test_a_rebalance_loses_and_repeats_nothing(gale, kafka, tmp_path, state, clock):
    events = Events(kafka, 3)
    run = gale.start("run", plan(gale, spout(kafka), tmp_path, clock), *(saving(tmp_path) if state else ()))
    events.add(3)
    await_all(run, tmp_path, events)
    for tasks in 3, 2, 1, 4:
        events.add(3000)
        time.sleep(0.05)
        gale("rebalance", "test", f"source={tasks}")
    events.add(300)
    await_all(run, tmp_path, events)
    windows = tmp_path / "windows.json"
    wait_until(lambda: windows.exists() and windows.read_text().count("\n") >= 10, "the windows")
    run.stop()
    assert_exact(tmp_path, events.added)
    assert [row["count"] for row in json_lines(windows.read_text())][:10] == [1200] * 10
    assert kafka.committed("events") == [events.added // 3] * 3


def test_a_message_that_crashes_a_bolt_is_given_up_alone(gale, kafka):
    kafka.create("events", 1)
    kafka.write("events", 0, texts(*range(50), "assert", *range(50, 100)))
    bolts = {"work": {"type": "fragile", "from": "source", "field": "message"}, "out": printer("work")}
    topology = gale.topology({"plugins": [FRAGILE], "spouts": {"source": spout(kafka, follow=False)}, "bolts": bolts})
    quietly = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))}
    runs = [gale("run", topology, status=status, **quietly) for status in (-6, -6, -6, 0)]
    assert "a bolt crashed on offset 50 of events/0" in runs[1].stderr
    assert {row["text"] for run in runs for row in json_lines(run.stdout)} == set(map(str, range(100)))
    assert kafka.committed("events") == [101]


def minutes(gale, source, clock, *arguments):
    """Starts a count of each minute, by the messages' own time or by that in their text."""
    bolts = {"minutes": {"type": "aggregate", "from": "source", "window": "1m"}, "out": printer("minutes")}
    if clock == "parse":
        parse = {"type": "parse", "from": "source", "field": "message", "fields": {"t": "time"}, "time": "t"}
        bolts = {"rows": parse} | bolts | {"minutes": bolts["minutes"] | {"from": "rows"}}
    return gale.start("run", gale.topology({"spouts": {"source": source}, "bolts": bolts}), *arguments)


def write_seconds(cluster, partition, seconds, clock):
    """With parse, the messages' own time says only that the partitions were loaded an hour apart."""
    stamp = (lambda t: t * 1000) if clock == "message" else (lambda _: (START + 3600 * partition) * 1000)
    messages = [Message(json.dumps({"t": START + t}).encode(), time=stamp(START + t)) for t in seconds]
    for first in range(0, len(messages), 500):
        cluster.write("events", partition, messages[first : first + 500])


def counts(run):
    assert not any(row.keys() - {"window", "count"} for row in run.rows), run.rows
    return column(run, "count")


@pytest.mark.parametrize("clock", ["message", "parse"])
@pytest.mark.parametrize("tasks, follow", [pytest.param(1, True, marks=slow), (4, True), (2, False)])
def test_windows_over_uneven_partitions_are_whole(gale, kafka, clock, tasks, follow):
    """One is dense, one sparse, one ends early and one is empty."""
    kafka.create("events", 4)
    partitions = [[t // 10 for t in range(12_050)], range(0, 1200, 7), range(100)]
    for partition, seconds in enumerate(partitions):
        write_seconds(kafka, partition, seconds, clock)
    expected = [sum(t // 60 == minute for seconds in partitions for t in seconds) for minute in range(21 - follow)]
    run = minutes(gale, spout(kafka, parallelism=tasks, follow=follow), clock)
    await_rows(run, 20) if follow else run.finish()
    assert counts(run) == expected


@slow
@pytest.mark.parametrize("clock", ["message", "parse"])
def test_windows_wait_for_a_partition_whose_broker_is_slow(gale, kafka_with, clock):
    kafka = kafka_with(2)
    kafka.create("events", 2)
    kafka.move("events", 1, 2)
    for partition in 0, 1:
        write_seconds(kafka, partition, range(185), clock)
    kafka("stall", 2, FETCH, 2500)
    run = minutes(gale, spout(kafka), clock)
    await_rows(run, 3)
    assert counts(run) == [120] * 3


def test_wrong_stamps_in_one_partition_make_no_other_row_late(gale, kafka):
    kafka.create("events", 2)
    write_seconds(kafka, 0, [*range(70), 86_400, 86_400, 86_400, *range(70, 180)], "message")
    write_seconds(kafka, 1, [*range(150), 10, *range(150, 180)], "message")
    rows = minutes(gale, spout(kafka, follow=False), "message").finish().rows
    assert sorted((row["count"], "late" in row) for row in rows) == [(1, True), (3, False)] + [(120, False)] * 3


@pytest.mark.parametrize("batches", [[range(3600, 3720), range(180)], [[*range(3600, 3720), *range(180)]]], ids=["two", "one"])
def test_windows_go_on_after_time_has_stepped_back(gale, kafka, batches):
    kafka.create("events", 1)
    for seconds in batches:
        write_seconds(kafka, 0, seconds, "message")
    run = minutes(gale, spout(kafka, follow=False), "message").finish()
    assert "time stepped back" in run.errors
    assert sum(column(run, "count")) == 300
    assert [row.keys() - {"window"} for row in run.rows[-2:]] == [{"count"}] * 2 and column(run, "count")[-2:] == [60, 60]


@slow
def test_a_filter_that_drops_the_last_rows_of_a_partition_stalls_no_window(gale, kafka):
    kafka.create("events", 2)
    for partition, seconds in enumerate([range(185), range(30)]):
        stamped = [Message(json.dumps({"t": START + t}).encode(), time=(START + t) * 1000) for t in seconds]
        kafka.write("events", partition, stamped)
    bolts = {
        "some": {"type": "filter", "from": "source", "where": "partition == 0 or offset < 10"},
        "rows": {"type": "parse", "from": "some", "field": "message", "fields": {"t": "time"}, "time": "t"},
        "minutes": {"type": "aggregate", "from": "rows", "window": "1m"},
        "out": printer("minutes"),
    }
    run = gale.start("run", gale.topology({"spouts": {"source": spout(kafka)}, "bolts": bolts}))
    await_rows(run, 3)
    assert counts(run) == [70, 60, 60]


def test_windows_around_lost_messages_are_lossy(gale, kafka, tmp_path):
    kafka.create("events", 1)
    write_seconds(kafka, 0, range(90), "message")
    minutes(gale, spout(kafka, follow=False), "message", *saving(tmp_path)).finish()
    for second in 100, 130, 200:  # the mock keeps 5 MiB
        kafka.write("events", 0, [Message(bytes(2 << 20), time=(START + second) * 1000)])
    rows = minutes(gale, spout(kafka, follow=False), "message", *saving(tmp_path)).finish(1).rows
    assert [(row["count"], "lossy" in row) for row in rows] == [(30, True), (1, True), (1, False)]


def test_a_run_that_resumes_inside_a_window_marks_it(gale, kafka):
    kafka.create("events", 1)
    for seconds, expected in (range(90), [(60, False), (30, False)]), (range(90, 180), [(30, True), (60, False)]):
        write_seconds(kafka, 0, seconds, "message")
        rows = minutes(gale, spout(kafka, follow=False), "message").finish().rows
        assert [(row["count"], "partial" in row) for row in rows] == expected


@slow
def test_with_idle_time_follows_the_clock(gale, kafka):
    kafka.create("events", 2)
    write_seconds(kafka, 0, range(5), "message")
    run = minutes(gale, spout(kafka, idle="100ms"), "message")
    await_rows(run, 1)
    assert counts(run) == [5]

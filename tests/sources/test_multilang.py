# SPDX-License-Identifier: BSD-3-Clause
"""Spouts and bolts as child processes."""

import collections
import json
import os
import signal
from pathlib import Path

import pytest

from outside import actor, await_rows, await_statistic, column, printer, start, statistics
from support import ROOT, wait_until


@pytest.fixture
def lines(tmp_path):
    def spout(*texts):
        (tmp_path / "input").write_bytes(b"".join(os.fsencode(text) + b"\n" for text in texts))
        return {"type": "lines", "input": tmp_path / "input"}

    return spout


def child_pid(gale):
    await_statistic(gale, "state", lambda text: "running" in text, "child")
    return int(statistics(gale, "child")["state"].split()[-1])


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_the_python_example_counts_words(gale, lines):
    texts = [f"a w{i % 97} é\tw{i % 13}" for i in range(5000)]
    example = ROOT / "apps" / "examples" / "python-wordcount.yaml"
    rows = gale.rows("run", example, "--set", f"input={lines(*texts)['input']}")
    assert {row["word"]: row["count"] for row in rows} == collections.Counter(" ".join(texts).split())


def test_any_text_passes_in_order(gale, lines):
    texts = [*map(str, range(3000)), "end", '"\\\x00', "\udcff", "😀" * 300_000]
    process = start(gale, lines(*texts), through="obedient").finish()
    assert column(process) == [text.replace("\udcff", "\ufffd") for text in texts]


def test_the_child_is_told_what_storm_would_tell_it(gale, lines):
    child = actor("mirror", [{"component": "source", "fields": ["text"]}], streams={"side": "a"})
    child["conf"] = {"number": 5, "word": "x"}
    side = {"type": "filter", "from": [{"component": "child", "stream": "side", "grouping": "all"}]}
    bolts = {"child": child, "out": printer("child"), "side": side | {"where": "true", "parallelism": 2}}
    (row,) = gale.rows("run", gale.topology({"spouts": {"source": lines("hi")}, "bolts": bolts}))
    told = json.loads(row["text"])
    context, message = told["setup"]["context"], told["message"]
    names = context["task->component"]
    assert told["setup"]["conf"] == {"topology.name": "test", "number": 5, "word": "x"}
    assert names[str(context["taskid"])] == context["componentid"] == "child"
    assert context["stream->outputfields"] == {"default": ["text"], "side": ["a"]}
    assert context["stream->target->grouping"]["side"] == {"side": {"type": "ALL"}}
    assert context["source->stream->grouping"]["source"]["default"] == {"type": "FIELDS", "fields": ["text"]}
    assert context["source->stream->fields"] == {"source": {"default": ["text"]}}
    assert (message["comp"], message["stream"], message["tuple"]) == ("source", "default", ["hi"])
    assert names[str(message["task"])] == "source" and isinstance(message["id"], str)
    assert sorted(told["tasks"]) == [int(id) for id in names if names[id] == "side"]


def test_direct_emits_reach_the_task_they_name(gale, lines):
    direct = [{"component": "child", "grouping": "direct"}]
    bolts = {"child": actor("director", "source"), "out": actor("whoami", direct, parallelism=2)}
    topology = {"spouts": {"source": lines(*"0123")}, "bolts": bolts | {"end": printer("out")}}
    tasks = dict(row["text"].split("@") for row in gale.rows("run", gale.topology(topology)))
    assert tasks["0"] == tasks["2"] == str(int(tasks["1"]) - 1) and tasks["1"] == tasks["3"]


def test_ticks_come_as_tuples(gale, redis):
    spout = {"type": "redis", "redis": redis.address, "lists": ["none"]}
    process = start(gale, spout, through="mirror", tick="50ms", streams={"side": "a"})
    await_rows(process, 2)
    tick = json.loads(column(process.stop())[0])["message"]
    assert (tick["comp"], tick["stream"], tick["task"], tick["tuple"]) == ("__system", "__tick", -1, [0.05])


def test_logs_errors_and_metrics(gale, lines):
    process = start(gale, lines("report"), "--stats", "-", through="obedient", metrics=["reports"]).finish()
    assert "child:0: plain \\x1b[2J text\nchild:0: Traceback\n" in process.errors
    assert "too fine" not in process.errors
    child = json.loads(process.output.split("\n", 1)[1])["components"]["child"]
    assert child["counters"]["reports"] == 5 and child["notes"]["child_error"] == "ValueError: sample"


@pytest.mark.parametrize("role", ["talker", "terse"])
def test_a_spout_hears_acks_fails_and_activation(gale, tmp_path, role):
    diary = tmp_path / "diary"
    conf = {"words": json.dumps(["a", "once", "b"]), "diary": diary}
    process = start(gale, actor(role, conf=conf), through="obedient")
    await_rows(process, 3)
    assert sorted(column(process.stop())) == ["a", "b", "once"]
    told = ["ack a", "ack b", "ack once", "activate ", "deactivate ", "fail once"]
    assert sorted(diary.read_text().splitlines()) == told


def test_a_spout_that_dies_is_restarted(gale, tmp_path):
    process = start(gale, actor("talker", conf={"words": '["a"]', "diary": tmp_path / "diary"}))
    await_rows(process, 1)
    os.kill(int(statistics(gale)["state"].split()[-1]), signal.SIGKILL)
    await_rows(process, 2)
    assert "was ended by signal 9; restarting it" in process.stop().errors


@pytest.mark.parametrize(
    "word, cause",
    [
        ("crash", "exited with status 3"),
        ("chatter", "print to stderr instead): a stray print"),
        ("misfit", "emitted 3 values for 1 fields"),
        ("hang", "neither answered nor computed"),
    ],
)
def test_a_broken_child_fails_its_tuples_and_is_restarted(gale, redis, word, cause):
    redis("RPUSH", "jobs", word)
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs"], "retries": 0}
    process = start(gale, spout, through="obedient", timeout="1s" if word == "hang" else "30s")
    redis.await_keys("jobs:dead")
    redis("RPUSH", "jobs", "fine")
    await_rows(process, 1)
    assert column(process.stop()) == ["fine"] and cause in process.errors


def test_a_stopped_child_is_noticed_long_before_its_timeout(gale, redis):
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs"]}
    redis("RPUSH", "jobs", "a")
    process = start(gale, spout, through="obedient", timeout="1h", settings={"timeout": "1h"})
    redis.await_keys()
    pid = child_pid(gale)
    os.kill(pid, signal.SIGSTOP)
    redis("RPUSH", "jobs", "b")
    await_rows(process, 2)
    assert not is_alive(pid) and "stopped by a signal" in process.errors


def test_a_busy_child_is_not_taken_for_dead(gale, lines):
    process = start(gale, lines("a", "compute", "b"), through="obedient", timeout="800ms").finish()
    assert column(process) == ["a", "compute", "b"] and "restarting" not in process.errors


def test_losing_tuples_that_cannot_be_replayed_fails_the_run(gale, lines):
    assert "cannot replay" in start(gale, lines("crash"), through="obedient").finish(1).errors


@pytest.mark.parametrize("stopped", [False, True])
def test_nothing_outlives_gale(gale, lines, stopped):
    process = start(gale, lines("a"), through="parent")
    await_rows(process, 1)
    child, grandchild, folder = column(process)[0].split()
    assert os.listdir(folder) == [child]
    if stopped:
        os.killpg(os.getpgid(int(child)), signal.SIGSTOP)
    process.kill()
    wait_until(lambda: not (is_alive(child) or is_alive(grandchild) or os.path.exists(folder)))


@pytest.mark.parametrize("command, cause", [("no-such-program", "No such file"), ("false", "status 1")])
def test_a_child_that_never_starts_fails_the_run(gale, lines, command, cause):
    assert cause in start(gale, lines("a"), through="none", command=[command]).finish(1).errors


def test_task_ids_that_are_sent_ahead_are_the_same(gale, lines):
    def answers(when):
        process = start(gale, lines(*"x" * 3000), through="asker", task_ids=when).finish()
        return json.loads(column(process)[-1])

    ahead = answers("ahead")
    assert ahead == answers("on_emit") and list(ahead.values()) == [2999] and "[]" not in ahead


def test_the_end_of_input_waits_for_a_child_that_answers_later(gale, lines):
    assert column(start(gale, lines("a"), through="late").finish()) == ["a"]


@pytest.mark.parametrize("source", ["redis", "tail"])
def test_little_is_queued_for_a_slow_child(gale, redis, lines, source):
    words = [f"slow {number:060}" for number in range(20_000)]
    redis("RPUSH", "jobs", *words)
    spouts = {
        "redis": {"type": "redis", "redis": redis.address, "lists": ["jobs"]},
        "tail": {"type": "tail", "files": [lines(*words)["input"]]},
    }
    process = start(gale, spouts[source], through="obedient")
    await_rows(process, 20)
    counts = statistics(gale)
    assert counts["emitted"] - len(process.rows) < 500 and counts["failed"] == 0


def test_a_rebalance_neither_loses_nor_repeats(gale, redis):
    expected = redis.fill("jobs", 6000)
    spout = {"type": "redis", "redis": redis.address, "lists": ["jobs"]}
    process = start(gale, spout, through="obedient", settings={"max_pending": 20})
    await_rows(process, 1)
    gale("rebalance", "test", "child=2")
    redis.await_keys()
    assert sorted(column(process.stop())) == sorted(expected)


def test_broken_text_and_large_numbers_from_a_child(gale, lines):
    process = start(gale, lines("a"), through="mangler", output=["text", "large:u64"]).finish()
    assert process.rows == [{"text": 'a\ufffd\ufffd 😀"9', "large": 2**64 - 1}]

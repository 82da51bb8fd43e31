# SPDX-License-Identifier: BSD-3-Clause
"""The C examples and relay.yaml, run as a user would."""

import collections
import json
import os
import random
import signal

import pytest


@pytest.fixture
def example(build, spawn):
    return lambda name, *arguments: spawn(build / "apps" / "examples" / name, *arguments)


@pytest.fixture
def text(tmp_path):
    rng = random.Random(1)
    words = ["".join(rng.choices("abcé", k=rng.randint(1, 30))) for _ in range(3000)]
    path = tmp_path / "text"
    lines = (" ".join(rng.choices(words, k=rng.randint(0, 12))) for _ in range(20000))
    path.write_text("\n".join(lines))
    return path


def test_wordcount_is_exact_and_short(example, text, root):
    rows = example("wordcount", text).finish().rows
    expected = collections.Counter(text.read_text().split())
    assert sorted((row["word"], row["count"]) for row in rows) == sorted(expected.items())
    assert len((root / "apps/examples/wordcount.c").read_text().splitlines()) < 100


def test_reliable_wordcount_replays_failed_lines(example, text):
    lines = example("reliable-wordcount", text).finish().output.splitlines()
    counts = {word: int(count) for count, word in map(str.split, lines)}
    assert counts == collections.Counter(text.read_text().split())


def test_reliable_replays_until_every_message_is_acked(example):
    assert example("reliable", 9900, "100ns", 100, "second").finish().output == "9900 acked, 99 replayed\n"


def test_a_bad_option_exits_2(example):
    assert "first: work must be a duration" in example("reliable", 1, "slow").finish(2).errors


@pytest.mark.parametrize("reliable", ["false", "true"])
@pytest.mark.parametrize("lcores", [1, 2, 5])
def test_relay_adds_up(gale, root, tmp_path, reliable, lcores):
    cpus, tuples = sorted(os.sched_getaffinity(0)), 1_000_003
    cores = ",".join(str(cpus[i % len(cpus)]) for i in range(lcores))
    settings = ["--set", f"tuples={tuples}", "--set", f"reliable={reliable}", "--cores", cores]
    rows = gale.rows("run", root / "perf/relay.yaml", *settings, "--stats", tmp_path / "stats")
    assert rows == [{"tuples": tuples, "sum": tuples * (tuples - 1) // 2}]
    components = json.loads((tmp_path / "stats").read_text())["components"]
    assert components["sink"]["executed"] == tuples
    assert components["numbers"]["acked"] == (tuples if reliable == "true" else 0)
    assert ("__acker" in components) == (reliable == "true")


def test_a_signal_drains_and_prints_what_is_pending(gale, root, wait_until):
    settings = ["--set", "tuples=1e15", "--set", "reliable=true", "--set", "rate=100000"]
    run = gale.start("run", root / "perf/relay.yaml", *settings)
    wait_until(lambda: '"sink"' in gale("stats", "relay", status=None).stdout)
    wait_until(lambda: json.loads(gale("stats", "relay").stdout)["components"]["sink"]["executed"])
    assert run.stop(how=signal.SIGINT).rows[0]["tuples"] > 0

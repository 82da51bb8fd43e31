# SPDX-License-Identifier: BSD-3-Clause
"""`gale tune NAME` and --auto-pin. The heavy bolts sleep, so that a loaded machine changes little."""

import json
import signal

import pytest

from loads import FIRST, LAST, chain, stats, trickle, two_cpus
from support import wait_until

pytestmark = two_cpus
CROWDED = {"numbers": [FIRST], "first": [FIRST], "second": [FIRST]}


def start_crowded(gale, *options, **spout):
    slow = {"delay": "4ms", "sleep": True, "pin": FIRST}
    topology = chain(gale, {"pin": FIRST, "batch": 1} | spout, first=slow, second=slow)
    # With one row in a batch, a bolt's time is in proportion to its rows.
    topology.write_text(json.dumps(json.loads(topology.read_text()) | {"batch": 1, "ring": 8}))
    process = gale.start("run", topology, *options)
    stats(gale)
    return process


def placement(gale):
    return json.loads(gale("placement", "test").stdout)["placement"]


def start_trial(gale):
    tuner = gale.start("tune", "test")
    wait_until(lambda: "moving" in tuner.errors, "a trial")
    assert placement(gale) != CROWDED
    return tuner


def test_heavy_bolts_are_parted(gale, tmp_path):
    start_crowded(gale)
    result = gale("tune", "test", "--trial", "200ms", "--output", output := tmp_path / "out.json")
    found = placement(gale)
    assert "keeps the new placement" in result.stdout and found["first"] != found["second"]
    assert json.loads(output.read_text())["placement"] == found


def test_a_trial_that_gains_nothing_is_undone(gale):
    """With one tree at a time, the bolts never work at once, which the model does not know."""
    slow = {"delay": "4ms", "sleep": True, "pin": FIRST}
    topology = chain(gale, {"pin": FIRST, "batch": 1, "reliable": True}, first=slow, second=slow)
    topology.write_text(json.dumps(json.loads(topology.read_text()) | {"max_pending": 1}))
    gale.start("run", topology)
    stats(gale)
    before = placement(gale)
    result = gale("tune", "test", "--trial", "100ms")
    assert "moved back" in result.stderr and "so it stays" in result.stdout
    assert placement(gale) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_tuner_leaves_the_placement_as_it_was(gale, number):
    start_crowded(gale)
    tuner = start_trial(gale)
    assert "another `gale tune`" in gale("tune", "test", status=1).stderr
    tuner.send_signal(number)
    assert tuner.wait() == (1 if number == signal.SIGINT else -number)
    if number == signal.SIGKILL:
        wait_until(lambda: placement(gale) == CROWDED, "the old placement")
    assert placement(gale) == CROWDED


def test_a_move_by_the_user_ends_tuning_and_stays(gale):
    start_crowded(gale)
    tuner = start_trial(gale)
    unmoved = next(name for name, cpus in placement(gale).items() if cpus == [FIRST])
    gale("pin", "test", unmoved, LAST)
    assert tuner.wait() == 1 and "moved meanwhile" in tuner.errors
    assert placement(gale) == CROWDED | {unmoved: [LAST]}


def test_what_cannot_be_tuned_is_refused(gale):
    assert 'no topology named "test"' in gale("tune", "test", status=1).stderr
    assert "--output is required" in gale("tune", topology := trickle(gale), status=2).stderr
    gale.start("run", topology)
    stats(gale)
    assert "for a topology file" in gale("tune", "test", "--cores", FIRST, status=2).stderr
    assert "100ms" in gale("tune", "test", "--trial", "5ms", status=2).stderr
    assert "nearly idle" in gale("tune", "test", "--trial", "100ms").stderr
    gale("deactivate", "test")
    assert "the run is paused; no task was moved" in gale("tune", "test", status=1).stderr


def test_auto_pin_parts_heavy_bolts_and_says_why(gale):
    process = start_crowded(gale, "--auto-pin")
    wait_until(lambda: "auto-pin: kept" in process.errors, "a move")
    found = placement(gale)
    assert found["first"] != found["second"] and f"CPU {FIRST}" in process.errors.split(";")[0]
    assert stats(gale)["auto_pin"] is True


@pytest.mark.slow
def test_auto_pin_leaves_a_cpu_that_is_taken_and_then_rests(gale, spawn):
    spawn("taskset", "--cpu-list", FIRST, "sh", "-c", "while :; do :; done")
    process = gale.start("run", chain(gale, {"pin": FIRST}, work={"steps": 100, "pin": FIRST}), "--auto-pin")
    wait_until(lambda: "auto-pin: kept" in process.errors, "a move")
    assert f"% of CPU {FIRST}; moving" in process.errors
    wait_until(lambda: "no move would help" in process.errors, "the next look")
    assert placement(gale)["work"] == [LAST] and process.errors.count("moving") == 1

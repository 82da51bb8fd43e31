# SPDX-License-Identifier: BSD-3-Clause
"""The verdict of real runs. tests/observe/verdicts.c has its other cases, on made-up statistics."""

import signal
import time

import pytest

from loads import FIRST, LAST, chain, final_stats, lcore, stats, task, trickle


def test_shedding_is_loss_and_drop_is_not_advised_again(gale, tmp_path):
    (flag := tmp_path / "hang").touch()
    source = {"component": "numbers", "overflow": "drop"}
    gale.start("run", chain(gale, {"rate": 1_000_000}, sink={"from": source, "hang_while": flag, "refuse": True}))
    found = stats(gale, until=lambda found: "waits for something" in found["bottleneck"]["summary"] and found["edges"][0]["shed"])
    named = found["bottleneck"]
    assert (named["kind"], named["task"]) == ("loss", "sink:0") and "numbers -> sink shed" in named["summary"]
    assert "overflow" not in named["advice"]
    assert gale("top", "--once").stdout.splitlines()[1].startswith("Loss: numbers -> sink shed")
    flag.unlink()


def test_a_deactivated_run_is_paused(gale):
    gale.start("run", trickle(gale))
    stats(gale)
    gale("deactivate", "test")
    assert stats(gale)["bottleneck"]["kind"] == "paused"
    gale("activate", "test")
    assert stats(gale)["bottleneck"]["kind"] != "paused"


def test_a_spout_without_acks_is_stalled(gale, tmp_path):
    (flag := tmp_path / "hang").touch()
    topology = chain(gale, {"reliable": True}, sink={"hang_while": flag, "refuse": True})
    topology.write_text(topology.read_text().replace("{", '{"max_pending": 2, ', 1))
    gale.start("run", topology)
    found = stats(gale, until=lambda found: "numbers:0 is stalled" in found["bottleneck"]["summary"])
    assert found["bottleneck"]["kind"] == "throttled" and task(found, "numbers:0")["last_second"]["throttled"] >= 0.5
    flag.unlink()


def test_a_shared_cpu_is_no_alarm_for_an_idle_run(gale, spawn):
    spawn("taskset", "--cpu-list", LAST, "sh", "-c", "while :; do :; done")
    topology = chain(gale, {"rate": 100, "batch": 1, "pin": LAST}, work={"pin": LAST})
    found = final_stats(gale, topology, "--cores", LAST, "--busy-poll", "--duration", "300ms")
    assert lcore(found, LAST)["preempted"] > 0.2 and found["bottleneck"]["kind"] == "none"


@pytest.mark.parametrize("work", [{}, {"steps": 100_000}], ids=["asleep", "in a callback"])
def test_a_pause_of_the_process_is_a_stall_of_no_task(gale, work):
    process = gale.start("run", chain(gale, {"rate": 10_000, "batch": 1, "pin": FIRST}, work=work))
    stats(gale, until=lambda found: found["tuples"])
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.7)
    process.send_signal(signal.SIGCONT)
    found = stats(gale, until=lambda found: found["stalls"] and found["stalls"][0]["duration_ns"] > 0.65e9)
    assert (found["stalls"][0]["cause"], found["stalls"][0]["task"]) == ("process paused", None)
    assert 0.5e9 < found["paused_ns"] <= found["stalls"][0]["duration_ns"] + 0.1e9
    assert found["bottleneck"]["kind"] == "stalls" and "whole process" in found["bottleneck"]["summary"]

# SPDX-License-Identifier: BSD-3-Clause
"""The statistics are exact, and blame what is at fault."""

import http.server
import json
import re
import statistics
import threading
import time

import pytest

from loads import FIRST, LAST, chain, final_stats, lcore, stats, task, trickle, two_cpus
from support import ROOT, frame, write_pcap


def test_counts_are_exact(gale):
    spout = {"tuples": 100_000, "batch": 100, "reliable": True}
    found = final_stats(gale, chain(gale, spout, first={"pin": LAST}, last={"parallelism": 3}))
    counts = {
        name: [component[key] for key in ("executed", "emitted", "acked", "failed")]
        for name, component in found["components"].items()
    }
    assert counts["numbers"] == [0, 100_000, 1000, 0]
    assert counts["first"][:3] == [100_000] * 3
    assert counts["last"][0] == sum(task(found, f"last:{i}")["executed"] for i in range(3)) == 100_000
    assert [(edge["from"], edge["to"], edge["tuples"]) for edge in found["edges"]] == [
        ("numbers", "first", 100_000),
        ("first", "last", 100_000),
    ]
    assert found["complete_ns"]["count"] == 1000
    assert found["state"] == "finished" and 0 < found["seconds"] <= found["uptime"]
    assert found["packets"] == dict.fromkeys(
        ["received", "malformed", "non_ip", "filtered", "counted", "dropped"], 0
    )
    assert "first:0" in lcore(found, LAST)["tasks"]
    for core in found["lcores"]:
        latency = core["latency_ns"]
        assert 0 <= core["busy"] <= 1
        assert latency["p50"] <= latency["p99"] <= latency["p999"] <= latency["max"]


def test_packet_books_are_summed(gale, tmp_path):
    frames = [frame(dport=53)] * 5 + [frame()] * 3 + [frame()[:12] + b"\x08\x06" + bytes(28)] * 2
    capture = write_pcap(tmp_path / "a.pcap", enumerate(frames + [frame()[:20]]))
    gale("flows", capture, "--filter", "port 53", "--stats", tmp_path / "stats.json")
    assert json.loads((tmp_path / "stats.json").read_text())["packets"] == {
        "received": 11, "malformed": 1, "non_ip": 2, "filtered": 3, "counted": 5, "dropped": 0
    }


def test_every_member_is_documented(gale):
    def keys(value):
        if isinstance(value, list):
            return {key for item in value for key in keys(item)}
        return set(value) | keys(list(value.values())) if isinstance(value, dict) else set()

    found = final_stats(gale, chain(gale, {"tuples": 1000}, work={"delay": "1ms"}))
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/metrics.md").read_text()))
    assert keys(found) - documented == {"numbers", "work", "reloads"}


def test_an_unwritable_file_fails_before_the_run(gale, tmp_path):
    result = gale("run", trickle(gale), "--stats", tmp_path / "no" / "stats.json", status=1)
    assert "cannot write statistics to" in result.stderr and "No such file" in result.stderr


def test_the_file_never_replaces_a_capture_or_a_log(gale, tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", [(0, frame())])
    content = capture.read_bytes()
    assert "would be lost" in gale("flows", "--stats", capture, "-", status=1).stderr
    assert capture.read_bytes() == content

    (log := tmp_path / "log").write_text("earlier\n")
    with open(log, "a") as errors:
        gale("run", chain(gale, {"tuples": 1}, work={}), "--stats", "/dev/stderr", stderr=errors)
    assert json.loads(log.read_text().removeprefix("earlier\n"))["tuples"] == 1
    assert log.read_text().startswith("earlier\n")


def test_a_failed_write_fails_the_run(gale):
    result = gale("run", chain(gale, {"tuples": 1}, work={}), "--stats", "/dev/full", status=1)
    assert "No space left" in result.stderr


@pytest.mark.parametrize("delay", [50_000, 300_000])
def test_a_known_delay_is_reported(gale, delay):
    spout = {"tuples": 300, "batch": 1, "rate": 2000}
    found = final_stats(gale, chain(gale, spout, slow={"delay": f"{delay}ns"}, after={}))
    assert task(found, "slow:0")["service_ns"]["p50"] == pytest.approx(delay, rel=0.1)
    assert task(found, "after:0")["service_ns"]["p50"] < delay / 2
    assert task(found, "numbers:0")["service_ns"]["p50"] < delay / 2


@two_cpus
@pytest.mark.parametrize("sleep, cause", [(False, "slow task"), (True, "task blocked")])
def test_a_stalling_bolt_is_named_and_its_downstream_is_not(gale, sleep, cause):
    culprit = {"delay": "2ms", "every": 1000, "sleep": sleep, "pin": LAST}
    spout = {"rate": 2_000_000, "batch": 64, "pin": FIRST}
    gale.start("run", chain(gale, spout, culprit=culprit, after={"pin": FIRST}))

    def blamed(found):
        return [stall for stall in found["stalls"] if stall["cause"] != "core taken"]

    found = stats(gale, until=lambda found: task(found, "culprit:0")["stalls"] >= 8)
    worst = [stall for stall in blamed(found) if stall["task"] == "culprit:0"]
    assert {stall["cpu"] for stall in worst} == {LAST}
    assert cause in {stall["cause"] for stall in worst}
    assert statistics.median(stall["duration_ns"] for stall in worst) >= 1_990_000
    # An interrupt's time is charged to whichever task it lands in, so one may pass for a stall.
    assert task(found, "after:0")["stalls"] < task(found, "culprit:0")["stalls"] / 2


def test_a_busy_loop_on_the_core_is_reported_as_that(gale, spawn):
    spawn("taskset", "--cpu-list", LAST, "sh", "-c", "while :; do :; done")
    gale.start("run", chain(gale, {"pin": LAST}, work={"steps": 100, "pin": LAST}))
    found = stats(
        gale,
        until=lambda found: lcore(found, LAST)["involuntary_switches"] > 20
        and found["bottleneck"].get("cpu") == LAST,
    )
    assert found["bottleneck"]["kind"] == "preempted" and lcore(found, LAST)["preempted"] > 0.2
    assert any(stall["cause"] == "core taken" and stall["cpu"] == LAST for stall in found["stalls"])


def test_the_watchdog_names_a_task_that_does_not_return(gale, tmp_path, wait_until):
    (flag := tmp_path / "hang").touch()
    process = gale.start("run", trickle(gale, hang_while=flag, pin=LAST))
    found = stats(gale, until=lambda found: found["bottleneck"]["kind"] == "stuck")
    assert (found["bottleneck"]["task"], found["bottleneck"]["cpu"]) == ("work:0", LAST)
    assert f"work:0 has not returned for a second, and holds up CPU {LAST}" in process.errors
    flag.unlink()
    stats(gale, until=lambda found: found["bottleneck"]["kind"] != "stuck")
    process.stop()


def test_a_sink_that_takes_nothing_is_blamed_and_not_those_it_holds_back(gale, tmp_path):
    (flag := tmp_path / "hang").touch()
    gale.start("run", chain(gale, {}, middle={}, sink={"hang_while": flag, "refuse": True}))
    found = stats(
        gale,
        until=lambda found: found["bottleneck"]["kind"] == "blocked"
        and task(found, "numbers:0")["backpressured"] > 0.5,
    )
    assert found["bottleneck"]["task"] == "sink:0" and task(found, "sink:0")["ring_fill"] == 1


def test_periods_follow_a_pause(gale):
    gale.start("run", trickle(gale))
    stats(gale, until=lambda found: found["tuples"] > 0)
    gale("deactivate", "test")
    found = stats(gale, until=lambda found: found["last_second"]["tuples"] == 0)
    assert found["last_minute"]["tuples"] == found["tuples"] > 0
    assert task(found, "work:0")["last_second"]["service_ns"]["count"] == 0


def test_latency_ends_with_the_write(gale):
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(0.1)
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/"}
        found = final_stats(gale, chain(gale, {"tuples": 3}, post=hook))
        server.shutdown()
    latency = found["arrival_to_sink_ns"]
    # The rows come together, and each waits for the requests before its own.
    assert latency["count"] == 3 and latency["sum"] >= 0.6e9
    assert 0.3e9 <= latency["max"] <= found["uptime"] * 1e9


def test_checkpoints_are_shown_only_where_they_are_taken(gale, tmp_path):
    (log := tmp_path / "log").write_text("one\n")
    topology = gale.topology({
        "spouts": {"text": {"type": "lines", "input": log}},
        "bolts": {"out": {"type": "print", "from": "text", "file": tmp_path / "out.json"}},
    })
    assert "checkpoints" not in final_stats(gale, topology)
    found = final_stats(gale, topology, "--state", tmp_path / "state", "--checkpoint", "2s")["checkpoints"]
    assert (found["interval_ns"], found["failed"]) == (2_000_000_000, 0)
    assert found["taken"] >= 1 and found["bytes"] > 0 and 0 < found["duration_ns"] <= found["age_ns"]

# SPDX-License-Identifier: BSD-3-Clause
"""An output that is down, stalled or full holds up neither another output nor a stop."""

import json
import os
import resource
import signal
import socket
import sys

import pytest
from support import frame, json_lines, wait_until, write_pcap

TARGETS = 6000
SEND = """
import socket, sys, time
sender = socket.socket(type=socket.SOCK_DGRAM)
for n in range(int(sys.argv[1]), int(sys.argv[2])):
    sender.sendto(b"", (f"127.1.{n // 250}.{n % 250 + 1}", 9))
    if n % 50 == 0:
        time.sleep(0.005)
"""


def counters(path, component):
    return json.loads(path.read_text())["components"][component]["counters"]


def test_ddos_goes_on_without_its_webhook(gale, netns, tmp_path):
    inside, stats = netns(), tmp_path / "stats"
    given = {"ports": "lo", "filter": "udp", "webhook": "http://127.0.0.1:8099/", "pps": 1, "for": "0s",
             "spread": 0, "clear_after": "1s", "samples": tmp_path / "samples.pcap"}
    sets = [f"--set={name}={value}" for name, value in given.items()]
    process = gale.start("run", "ddos", *sets, "--memory=32M", "--stats", stats, inside=inside)
    wait_until(lambda: "listening" in process.errors)
    for done in range(3):
        inside.run(sys.executable, "-c", SEND, done * TARGETS, (done + 1) * TARGETS)
        wait_until(lambda: process.output.count("\n") == 2 * (done + 1) * TARGETS, "every raise and clear")
    errors = process.stop(status=1).errors
    assert "dropping its rows" in errors and f"post: {6 * TARGETS} rows were not delivered" in errors
    assert "did not drain" not in errors
    assert counters(stats, "post")["undelivered"] == 6 * TARGETS


def two_outputs(gale, tmp_path, sink, count=100_000):
    (tmp_path / "in").write_text("".join(f"line {n}\n" for n in range(count)))
    return gale.topology({
        "spouts": {"in": {"type": "lines", "input": tmp_path / "in"}},
        "bolts": {"good": {"type": "print", "from": "in"}, "bad": {"from": "in", **sink}},
    })


@pytest.mark.parametrize("output", ["pipe", "server"])
def test_a_stalled_output_holds_up_no_other(gale, tmp_path, output):
    os.mkfifo(tmp_path / "pipe")
    with socket.create_server(("127.0.0.1", 0)) as silent, open(tmp_path / "pipe", "r+b", 0):
        sinks = {"pipe": {"type": "print", "file": tmp_path / "pipe"},
                 "server": {"type": "webhook", "url": f"http://127.0.0.1:{silent.getsockname()[1]}/"}}
        process = gale.start("run", two_outputs(gale, tmp_path, sinks[output], 200_000))
        wait_until(lambda: process.output.count("\n") == 200_000, "the good output")
        assert "bad: rows were not delivered" in process.stop(status=1).errors


def test_a_full_disk_leaves_a_whole_capture_and_the_other_output(gale, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    capture = write_pcap(tmp_path / "in.pcap", [(n, frame(payload=bytes(1000))) for n in range(2000)])
    out, stats = tmp_path / "out.pcap", tmp_path / "stats"
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "input": capture}}, "bolts": {
        "keep": {"type": "pcap", "from": "wire", "file": out},
        "total": {"type": "aggregate", "from": "wire"},
        "out": {"type": "print", "from": "total"},
    }})
    result = gale("run", topology, "--stats", stats, preexec_fn=limit_files, status=1)
    assert "File too large" in result.stderr and json_lines(result.stdout) == [{"count": 2000}]
    counted = counters(stats, "keep")
    assert counted["written"] + counted["not_written"] == 2000
    assert [row["packets"] for row in gale.rows("flows", out)] == [counted["written"]]


def test_a_live_run_stops_although_nobody_reads_its_output(gale, netns):
    inside, (reader, writer) = netns(), os.pipe()
    topology = gale.topology({"spouts": {"wire": {"type": "packets", "ports": "lo"}},
                              "bolts": {"out": {"type": "print", "from": "wire"}}})
    process = gale.start("run", topology, inside=inside, stdout=writer)
    wait_until(lambda: "listening" in process.errors)
    inside.run(sys.executable, "-c", SEND, 0, TARGETS)
    errors = process.stop(status=1).errors
    assert "rows were not delivered" in errors and "did not drain" not in errors
    os.close(reader), os.close(writer)

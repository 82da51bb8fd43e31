# SPDX-License-Identifier: BSD-3-Clause
"""With no option given, nothing is overwritten, lost or given away."""

import json
import os
import subprocess
import time

import pytest
from support import frame, wait_until, write_pcap

LINES = {"type": "lines", "input": "in.txt"}
TAIL = {"type": "tail", "files": ["*.txt"], "positions": "positions"}
LOOKUP = {"type": "lookup", "from": "source", "key": "text", "file": "table.csv"}


def writer(file):
    return {"type": "print", "from": "source", "file": file}


CLASHES = {
    "input": (LINES, {"out": writer("./in.txt")}, [], "out: ./in.txt is also read by source"),
    "link": (LINES, {"out": writer("link")}, [], "out: link is also read by source"),
    "stdin": (LINES | {"input": "-"}, {"out": writer("in.txt")}, [], "is also read by source"),
    "pattern": (TAIL, {"out": writer("new.txt")}, [], "out: new.txt is also read by source"),
    "capture": ({"type": "packets", "input": "in.pcap"}, {"out": writer("in.pcap")}, [], "read by source"),
    "table": (LINES, {"known": LOOKUP, "out": writer("table.csv")}, [], "is also read by known"),
    "topology": (LINES, {"out": writer("topology-1.yaml")}, [], "is also the topology file"),
    "twice": (LINES, {"a": writer("new"), "b": writer("./new")}, [], "a: new is also written by b"),
    "stats": (LINES, {"out": writer("-")}, ["--stats", "in.txt"], "stats: in.txt is also read by source"),
    "results": (LINES, {"out": writer("new")}, ["--stats", "new"], "stats: new is also written by out"),
}


@pytest.fixture
def files(tmp_path):
    """files() gives the content of each file in the test's folder."""
    (tmp_path / "in.txt").write_text("a\n")
    (tmp_path / "link").symlink_to("in.txt")
    (tmp_path / "table.csv").write_text("text,value\na,1\n")
    write_pcap(tmp_path / "in.pcap", [(0, frame())])
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("clash", CLASHES)
def test_an_output_is_no_other_file_of_the_run(gale, tmp_path, files, clash):
    spout, bolts, options, message = CLASHES[clash]
    topology = gale.topology({"spouts": {"source": spout}, "bolts": bolts})
    before = files()
    with open(tmp_path / "in.txt") as stdin:
        assert message in gale("run", topology, *options, cwd=tmp_path, stdin=stdin, status=2).stderr
    assert files() == before


def test_devices_and_streams_can_be_shared(gale, tmp_path, files):
    bolts = {"a": writer("/dev/null"), "b": writer("/dev/null"), "c": writer("-"), "d": writer("-")}
    topology = gale.topology({"spouts": {"source": LINES}, "bolts": bolts})
    assert gale.rows("run", topology, "--stats", "/dev/null", cwd=tmp_path) == [{"text": "a"}] * 2


def test_tune_replaces_only_a_placement(gale, tmp_path, files):
    before = files()
    result = gale("tune", "wordcount", "--set", "input=in.txt", "--output", "in.txt", cwd=tmp_path, status=2)
    assert "in.txt is no placement" in result.stderr and files() == before


def test_wild_times_do_not_silence_a_live_run(gale, tmp_path):
    start = int(time.time()) - 100
    times = [start, *range(4_000_000_000, 4_000_050_000), start, start + 10, start + 10]
    (tmp_path / "in.txt").write_text("".join(json.dumps({"time": at}) + "\n" for at in times))
    run = gale.start("run", gale.topology({"spouts": {"log": TAIL}, "bolts": {
        "fields": {"type": "parse", "from": "log", "fields": {"time": "time"}, "time": "time"},
        "totals": {"type": "aggregate", "from": "fields", "window": "1s"},
        "out": {"type": "print", "from": "totals"},
    }}), "--memory", "4M", cwd=tmp_path)
    wait_until(lambda: run.rows or run.poll(), "the first window")
    assert [(row["count"], "late" in row) for row in run.stop().rows] == [(2, False)] * 2
    assert "time is over a day ahead of the clock" in run.errors


@pytest.mark.parametrize("closed, input, message", [
    (0, "-", "standard input"),
    (1, "in.pcap", "standard output: Bad file descriptor"),
])
def test_a_closed_stream_fails_the_run(gale, tmp_path, files, closed, input, message):
    result = gale("flows", input, cwd=tmp_path, preexec_fn=lambda: os.close(closed), status=1)
    assert message in result.stderr


def test_a_malformed_address_is_bad_usage(gale):
    assert 'http: "x": the port is missing' in gale("flows", "-", "--http", "x", status=2).stderr


def test_a_number_that_may_have_a_thousands_point_is_refused(gale, tmp_path, files):
    (tmp_path / "table.csv").write_text("text;value\na;12.0\nb;12.000\n")
    topology = gale.topology({"spouts": {"source": LINES}, "bolts": {"known": LOOKUP | {"types": {"value": "u32"}}}})
    assert "table.csv:3: column 2" in gale("check", topology, status=2).stderr


@pytest.mark.slow
def test_a_stop_ends_a_start_that_waits_for_a_pipe(gale, runtime_folder):
    run = gale.start("flows", "-", "--loop", 2, stdin=subprocess.PIPE)
    wait_until(lambda: os.listdir(f"{runtime_folder}/gale"), "its socket")
    assert "still opening its inputs" in run.stop(status=1).errors


def test_secrets_stay_out_of_messages_and_statistics(gale, tmp_path, files, free_port):
    nobody = f"127.0.0.1:{free_port()}"
    url, headers = f"http://user:SECRET@{nobody}/path?key=SECRET", {"Authorization": "SECRET"}
    spouts = {
        "source": LINES,
        "device": {"type": "devices", "sources": [url], "headers": headers},
        "queue": {"type": "redis", "redis": nobody, "lists": ["a"], "password": "SECRET"},
    }
    hook = {"type": "webhook", "from": "source", "url": url, "headers": headers, "retries": 0}
    run = gale.start("run", gale.topology({"spouts": spouts, "bolts": {"hook": hook}}), "--stats", "-", cwd=tmp_path)
    wait_until(lambda: all(f"{name}: " in run.errors for name in ("device", "queue", "hook")), "their warnings")
    run.stop(status=1)
    assert "last_error" in run.output and "SECRET" not in run.output + run.errors

    hook["headers"] = {"Authorization SECRET": ""}
    refusal = gale("check", gale.topology({"spouts": spouts, "bolts": {"hook": hook}}), status=2).stderr
    assert "header 1 needs" in refusal and "SECRET" not in refusal

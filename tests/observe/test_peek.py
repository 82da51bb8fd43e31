# SPDX-License-Identifier: BSD-3-Clause
"""`gale peek`, and the results that a running topology keeps for its page."""

import json
import socket
import subprocess
from pathlib import Path

from loads import stats
from support import frame, json_lines, pcap_header, pcap_record, wait_until, write_pcap

SECOND = 10**9
START = 1_700_000_000 * SECOND


def ask(folder, name, **request):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(next(Path(folder).rglob(f"{name}.sock"))))
        link.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(link.makefile().readline())


def start(gale, spouts, bolts, *options):
    topology = gale.topology({"spouts": spouts, "bolts": bolts})
    run = gale.start("run", topology, *options, stdin=subprocess.PIPE)
    stats(gale, "test")
    return run


def send_second(run, second, hosts):
    """Host N sends N packets."""
    for host in hosts:
        run.feed(pcap_record(START + second * SECOND, frame(src=f"10.0.0.{host}")) * host)


def test_peek_prints_what_print_does(gale, runtime_folder):
    bolts = {"out": {"type": "print", "from": "text", "fields": ["text"]}}
    run = start(gale, {"text": {"type": "lines", "input": ["-"]}}, bolts)
    awkward = b"=1+1 \x1b[2J \xff \x00 caf\xc3\xa9"
    peeks = {
        style: gale.start("peek", "test", "out", "-n", 3, "--format", style)
        for style in ("json", "csv", "table")
    }
    wait_until(lambda: run.feed(awkward + b"\n") or all(p.poll() == 0 for p in peeks.values()))
    assert peeks["json"].rows == wait_until(lambda: run.rows[2:] and run.rows)[:3]
    assert peeks["csv"]._out.read_bytes() == b"text\n" + (b"'" + awkward + b"\n") * 3
    assert peeks["table"].output == "text\n" + "=1+1 \\x1b[2J \\xff \\x00 café\n" * 3
    assert "what it gets from text" in peeks["json"].errors

    run.feed("é" * 200 + "\n")
    wait_until(lambda: run.rows[-1]["text"].startswith("é"))
    rows = ask(runtime_folder, "test", verb="results")["outputs"][0]["rows"]
    assert rows[-2:] == [{"text": "=1+1 \x1b[2J \ufffd ␀ café"}, {"text": "é" * 128 + "…"}]

    assert 'did you mean "text"' in gale("peek", "test", "txet", status=2).stderr
    assert "default" in gale("peek", "test", "text", "--stream", "x", status=2).stderr
    waiting = gale.start("peek", "test", "out")
    wait_until(lambda: waiting.errors)
    run.finish()
    assert "after 0 rows" in waiting.finish(1).errors


def test_a_fast_stream_is_sampled_through_rebalances(gale, tmp_path):
    packets = [(START + i, frame(sport=i, payload=bytes(i % 50))) for i in range(1000)]
    wire = {"type": "packets", "input": [write_pcap(tmp_path / "a.pcap", packets)], "loop": 10**9}
    bolts = {
        "twice": {"type": "project", "from": "wire", "compute": {"double": "bytes * 2"}},
        "sum": {"type": "aggregate", "from": "twice", "by": ["sport"], "compute": {"n": "sum(double)"}},
        "out": {"type": "print", "from": "sum"},
    }
    run = start(gale, {"wire": wire | {"rate": 300_000}}, bolts)
    sample = gale("peek", "test", "wire")
    assert "not carried, because nothing reads them: src, dst, dport" in sample.stderr
    assert all(row == {"sport": row["sport"], "bytes": 28 + row["sport"] % 50} for row in json_lines(sample.stdout))
    assert len(json_lines(sample.stdout)) == 10

    peek = gale.start("peek", "test", "twice", "-n", 0)
    for tasks in (3, 1):
        gale("rebalance", "test", f"twice={tasks}")
        seen = len(peek.output)
        wait_until(lambda: len(peek.output) > seen + 100_000)  # noqa: B023
    run.stop()
    assert "some are left out" in peek.finish(1).errors
    assert all(row == {"sport": row["sport"], "double": 56 + row["sport"] % 50 * 2} for row in peek.rows)


def test_results_hold_whole_windows_and_restored_alerts(gale, runtime_folder, tmp_path):
    def results(condition):
        return wait_until(lambda: condition(reply := ask(runtime_folder, "test", verb="results")) and reply)

    spouts = {"wire": {"type": "packets", "input": ["-"], "lateness": "0s"}}
    bolts = {
        "totals": {"type": "aggregate", "from": "wire", "by": ["src"], "window": "1s"},
        "largest": {"type": "top", "from": "totals", "by": ["count"], "n": 2},
        "out": {"type": "print", "from": "largest"},
        "busy": {"type": "alert", "from": "totals", "by": ["src"], "when": "count > 3"},
        "log": {"type": "print", "from": "busy", "file": tmp_path / "log"},
    }
    run = start(gale, spouts, bolts, "--state", tmp_path / "state")
    run.feed(pcap_header())
    for second, hosts in enumerate([[2, 3, 4, 5], [2, 3, 5], [2, 5], [5]]):
        send_second(run, second, hosts)

    def top(reply):
        return next(output for output in reply["outputs"] if output["component"] == "out")

    output = top(results(lambda reply: len(top(reply)["windows"]) == 3))
    assert (output["keys"], output["ranked_by"], output["period"]) == (["src"], ["count"], SECOND)
    assert [[row["count"] for row in w["rows"]] for w in output["windows"]] == [[5, 4], [5, 3], [5, 2]]
    assert all(w["whole"] and w["start"] == w["rows"][0]["window"] for w in output["windows"])

    def raised(reply):
        return [(a["raised"], row["src"], row["state"]) for a in reply["alerts"] for row in a["rows"]]

    results(lambda reply: raised(reply) == [(1, "10.0.0.5", "raised")])
    run.stop()
    run = start(gale, spouts, bolts, "--state", tmp_path / "state")
    run.feed(pcap_header())
    results(lambda reply: raised(reply) == [(1, "10.0.0.5", "raised")])
    gale("rebalance", "test", "busy=3")
    results(lambda reply: raised(reply) == [(1, "10.0.0.5", "raised")])

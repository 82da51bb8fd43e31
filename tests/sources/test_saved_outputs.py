# SPDX-License-Identifier: BSD-3-Clause
"""Outputs and DRPC in runs that take checkpoints."""

import http.server
import json
import os
import random
import threading
import time
import urllib.request

import pytest

from outside import printer
from support import PATIENCE, frame, free_port, wait_for_port, wait_until, write_pcap
from test_exactly_once import Source, assert_exact, await_all, await_checkpoints, kill, printed, saving

ROWS = {"type": "parse", "from": "source", "fields": {"key": "u32", "n": "u64"}}
SUMS = {"type": "aggregate", "from": "rows", "by": ["key"], "compute": {"count": "count", "sum": "sum(n)"}}


@pytest.fixture
def log(tmp_path):
    return Source("tail", tmp_path, None)


def plan(gale, log, folder, **bolts):
    """Every event goes to a file, beside the bolts that are tested."""
    bolts = {"rows": ROWS, "events": printer("rows", file=folder / "events.json", fields=["n"])} | bolts
    return gale.topology({"spouts": {"source": log.spout()}, "bolts": bolts})


class Receiver(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 503 if not self.server.up else 400 if self.server.refuses(body) else 200
        if status == 200:
            self.server.received.append((self.headers["Idempotency-Key"], body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def receiver():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.up, server.received, server.url = True, [], f"http://127.0.0.1:{server.server_port}/"
    server.refuses = lambda body: False
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_webhook_that_is_down_stops_no_checkpoint_and_loses_no_row(gale, log, receiver, tmp_path, ending):
    hook = {"type": "webhook", "from": "rows", "url": receiver.url, "queue": 4, "fields": ["n"]}
    topology = plan(gale, log, tmp_path, hook=hook, sums=SUMS, totals=printer("sums", file=tmp_path / "totals.json"))
    receiver.up = False
    log.add(200)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, log)
    await_checkpoints(tmp_path, 3)
    if ending == "kill":
        kill(run)
    else:
        run.stop()
        assert "200 rows were not delivered, and are left for the next run" in run.errors

    receiver.up = True
    log.add(10)
    run = gale.start("run", topology, *saving(tmp_path))
    wait_until(lambda: len(receiver.received) >= 210)
    run.stop()
    assert [body["n"] for _, body in receiver.received] == list(range(210))
    assert_exact(tmp_path, 210)


def test_a_row_that_a_restart_repeats_keeps_its_idempotency_key(gale, log, receiver, tmp_path):
    hook = {"type": "webhook", "from": "rows", "url": receiver.url, "fields": ["key"]}
    topology = plan(gale, log, tmp_path, hook=hook)
    for ending, new, total in ("stop", 20, 20), ("kill", 20, 40), ("stop", 5, 65):
        log.add(new)
        run = gale.start("run", topology, *saving(tmp_path, "1h"))
        wait_until(lambda: len(receiver.received) >= total)
        kill(run) if ending == "kill" else run.stop()
    assert receiver.received[20:40] == receiver.received[40:60]
    assert len({key for key, _ in receiver.received}) == 45


def refuse_once(receiver):
    seen = []
    receiver.refuses = lambda body: seen.append(body) or seen.count(body) == 1


def plan_dedupe(gale, log, receiver, folder):
    hook = {"type": "webhook", "from": "new", "url": receiver.url, "fields": ["key"]}
    refuse_once(receiver)
    return plan(gale, log, folder, new={"type": "dedupe", "from": "rows", "by": ["key"]}, hook=hook)


def test_dedupe_passes_the_replay_of_a_refused_row(gale, log, receiver, tmp_path):
    log.add(21)
    run = gale.start("run", plan_dedupe(gale, log, receiver, tmp_path), *saving(tmp_path))
    wait_until(lambda: len(receiver.received) >= 7)
    run.stop()
    assert sorted(body["key"] for _, body in receiver.received) == list(range(7))


def test_a_row_that_fails_after_a_rebalance_of_dedupe_fails_the_run(gale, log, receiver, tmp_path):
    receiver.up = False
    log.add(1)
    run = gale.start("run", plan_dedupe(gale, log, receiver, tmp_path))
    wait_until(lambda: "trying again" in run.errors)
    gale("rebalance", "test", "new=3")
    receiver.up = True
    wait_until(lambda: printed(tmp_path) == [0, 0], "the replay")
    assert "before its rebalance has failed" in run.stop(1).errors


def test_a_refused_result_that_nothing_replays_fails_the_run(gale, log, receiver, tmp_path):
    records = {"type": "aggregate", "from": "rows", "rows": 10}
    hook = {"type": "webhook", "from": "records", "url": receiver.url}
    refuse_once(receiver)
    log.add(10)
    run = gale.start("run", plan(gale, log, tmp_path, records=records, hook=hook), *saving(tmp_path))
    wait_until(lambda: "gave up on" in run.errors)
    assert "rows were not delivered to" in run.stop(1).errors


def test_totals_reach_a_hash_once_however_often_the_run_stops(gale, log, redis, tmp_path):
    server = {"from": "sums", "redis": redis.address}
    add = {"type": "redis_increment", "hash": "sums", "field": "key", "amount": "count", "parallelism": 2}
    push = {"type": "redis_push", "lists": ["a"]}
    topology = plan(gale, log, tmp_path, sums=SUMS, add=add | server, push=push | server)
    for turn in 1, 2, 3:
        log.add(70)
        run = gale.start("run", topology, *saving(tmp_path))
        await_all(run, tmp_path, log)
        run.stop()
        assert redis("HVALS", "sums") == [str(10 * turn)] * 7
        assert redis.items("a") == [] and "not sent at a stop" in run.errors


def test_a_stop_leaves_totals_for_a_redis_that_is_down_to_the_next_run(gale, log, redis, tmp_path):
    add = {"type": "redis_increment", "from": "sums", "redis": redis.address, "hash": "sums", "field": "key"}
    topology = plan(gale, log, tmp_path, sums=SUMS, add=add | {"amount": "count"})
    redis.crash()
    log.add(70)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, log)
    assert "7 rows were not delivered, and are left for the next run" in run.stop().errors
    redis.start()
    log.add(70)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, log)
    run.stop()
    assert redis("HVALS", "sums") == ["20"] * 7


def test_rows_for_a_redis_that_is_down_survive_a_kill(gale, log, redis, tmp_path):
    push = {"type": "redis_push", "from": "rows", "redis": redis.address, "lists": ["a"], "field": "n"}
    topology = plan(gale, log, tmp_path, push=push)
    redis.crash()
    log.add(5000)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, log)
    await_checkpoints(tmp_path, 2)
    kill(run)
    redis.start()
    run = gale.start("run", topology, *saving(tmp_path))
    wait_until(lambda: redis("LLEN", "a") >= 5000)
    run.stop()
    assert redis.items("a") == [str(number) for number in range(5000)]


def test_a_file_that_logrotate_has_truncated_is_still_cut_back(gale, log, tmp_path):
    topology = plan(gale, log, tmp_path)
    log.add(100)
    run = gale.start("run", topology, *saving(tmp_path))
    await_all(run, tmp_path, log)
    os.truncate(tmp_path / "events.json", 0)
    log.add(10)
    await_all(run, tmp_path, log)
    run.stop()
    for end in kill, lambda run: run.stop():
        log.add(10)
        run = gale.start("run", topology, *saving(tmp_path, "1h"))
        await_all(run, tmp_path, log)
        end(run)
    assert sorted(printed(tmp_path)) == list(range(100, 130))


def test_totals_are_cut_from_a_file_whose_path_is_spelled_anew(gale, log, tmp_path):
    for path in f"{tmp_path}/totals.json", f"{tmp_path}/./totals.json":
        log.add(70)
        run = gale.start("run", plan(gale, log, tmp_path, sums=SUMS, totals=printer("sums", file=path)), *saving(tmp_path))
        await_all(run, tmp_path, log)
        run.stop()
    assert_exact(tmp_path, 140)


def test_a_stalled_pipe_stops_no_checkpoint(gale, log, tmp_path):
    """The rows fill the pipe and the sink's queue. A batch that was partly written comes again."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    topology = plan(gale, log, tmp_path, out=printer("source", file=pipe))
    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as reader:
        log.add(40_000)
        run = gale.start("run", topology, *saving(tmp_path))
        await_all(run, tmp_path, log)
        await_checkpoints(tmp_path, 2)
        kill(run)
        before = b"".join(iter(reader.read, None))
        text = bytearray(before[: before.rfind(b"\n") + 1])
        run = gale.start("run", topology, *saving(tmp_path))
        wait_until(lambda: text.extend(reader.read() or b"") or (b"39999}" in text and text.endswith(b"\n")))
        run.stop()
    assert {json.loads(json.loads(line)["text"])["n"] for line in text.splitlines()} == set(range(40_000))
    assert sorted(printed(tmp_path)) == list(range(40_000))


def test_a_counter_neither_falls_nor_counts_twice(gale, log, tmp_path):
    port = free_port()
    metrics = {"type": "prometheus", "from": "rows", "listen": port, "labels": ["key"], "counters": {"seen": "count"}}
    topology, scraped = plan(gale, log, tmp_path, metrics=metrics), []

    def scrape():
        page = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE).read().decode()
        scraped.append(sum(int(line.split()[1]) for line in page.splitlines() if line.startswith("seen")))
        return scraped[-1]

    for every in "40ms", "1h", "40ms":
        run = gale.start("run", topology, *saving(tmp_path, every))
        wait_for_port(port)
        scrape()
        log.add(100)
        await_all(run, tmp_path, log)
        wait_until(lambda: scrape() == (100 if every == "1h" else log.added))
        assert "one address" in gale("rebalance", "test", "metrics=2", status=1).stderr
        kill(run)
    assert scraped == sorted(scraped)


@pytest.mark.parametrize("sampled", [False, True])
def test_kills_change_no_byte_of_a_capture(gale, tmp_path, sampled):
    """The alert is raised in every third second, for a second."""
    packets = [
        (1_700_000_000 * 10**9 + n * 10**6, frame(sport=n, payload=bytes(100 * (n // 1000 % 3 == 1))))
        for n in range(12_000)
    ]
    source, output = {"type": "packets", "input": write_pcap(tmp_path / "in.pcap", packets)}, tmp_path / "out.pcapng"
    bolts = {"out": {"type": "pcap", "from": "source", "file": output}}
    if sampled:
        bolts["sums"] = SUMS | {"from": "source", "by": ["dst"], "window": "1s", "compute": {"b": "sum(bytes)"}}
        bolts["alarm"] = {"type": "alert", "from": "sums", "by": ["dst"], "when": "b > 100000"}
        bolts["out"] |= {"from": ["source", "alarm"], "sample": 300}
    paced = gale.topology({"spouts": {"source": source | {"rate": 15_000}}, "bolts": bolts})
    gale("run", paced, "--cores", "0")
    expected, chance = output.read_bytes(), random.Random(5)
    output.unlink()
    for _ in range(3):
        run = gale.start("run", paced, *saving(tmp_path), "--cores", "0")
        await_checkpoints(tmp_path, 2)
        time.sleep(chance.uniform(0, 0.05))
        run.kill()
        run.wait()
    gale("run", paced, *saving(tmp_path), "--cores", "0")
    assert len(expected) > 100_000 and output.read_bytes() == expected


def test_a_drpc_call_does_not_wait_for_a_checkpoint(gale, tmp_path):
    port = free_port()
    calls = {"type": "drpc", "functions": ["size"], "listen": f"127.0.0.1:{port}", "timeout": "20s"}
    inputs = [{"component": "calls"}, {"component": "calls", "stream": "stage1"}]
    bolts = {
        "total": {"type": "drpc_collect", "from": inputs, "compute": "list", "field": "args"},
        "answer": {"type": "drpc_return", "from": "total"},
    }
    topology = gale.topology({"spouts": {"calls": calls}, "bolts": bolts})
    for _ in range(2):
        run = gale.start("run", topology, *saving(tmp_path, "1h"))
        wait_for_port(port)
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/drpc/size/x", timeout=PATIENCE).read() == b'["x"]'
        assert "open requests" in gale("rebalance", "test", "total=2", status=1).stderr
        run.stop()

# SPDX-License-Identifier: BSD-3-Clause
"""The Redis spout and sinks, against a real server."""

import collections
import json
import os
import signal
import socket
import subprocess
import time

import pytest

from outside import Device, await_rows, await_statistic, column, start, statistics
from support import ROOT, certificate, free_port, wait_until

ECHO = ROOT / "apps" / "topologies" / "redis-echo.yaml"
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def echo(redis, name="jobs"):
    return "run", ECHO, "--set", f"redis={redis.address}", "--set", f"list={name}"


def spout(redis, lists=("jobs",), **options):
    return {"type": "redis", "redis": redis.address, "lists": lists} | options


def sink_topology(gale, path, lines, **sink):
    path.write_text("".join(f"{line}\n" for line in lines))
    spouts = {"source": {"type": "lines", "input": path}}
    return gale.topology({"spouts": spouts, "bolts": {"sink": {"from": "source"} | sink}})


def test_echo_prints_each_message_once_in_order_and_leaves_no_keys(gale, redis):
    expected = redis.fill("a, b: [c]", 5000)
    process = gale.start(*echo(redis, "a, b: [c]"))
    await_rows(process, 5000)
    redis("RPUSH", "a, b: [c]", "", b"\xff\x00\n\"", "é" * 500_000)
    redis.await_keys()
    expected += ["", "\ufffd\x00\n\"", "é" * 500_000]
    assert process.stop().rows == [{"message": message} for message in expected]


def test_a_clean_stop_neither_loses_nor_repeats(gale, redis):
    expected = redis.fill("jobs", 200_000)
    process = gale.start(*echo(redis))
    wait_until(lambda: process.output)
    assert column(process.stop(), "message") + redis.items("jobs") == expected
    assert redis("KEYS", "*gale*") == []


def test_only_the_failed_message_is_replayed_and_then_a_dead_letter(gale, redis):
    redis("RPUSH", "jobs", "a", "poison", "once", "x" * 101, "b")
    process = start(gale, spout(redis, retries=2, max_message=100), through="obedient")
    redis.await_keys("jobs:dead")
    await_statistic(gale, "replayed", 3)
    assert sorted(column(process.stop())) == ["a", "b", "once"]
    assert sorted(redis.items("jobs:dead")) == ["poison", "x" * 101]


def test_a_message_that_crashes_a_child_takes_no_other_along(gale, redis):
    redis("RPUSH", "jobs", "crash", "a", "b", "c")
    process = start(gale, spout(redis, retries=2, dead_letter="bad"), through="obedient")
    redis.await_keys("bad")
    assert set(column(process.stop())) == {"a", "b", "c"}
    assert redis.items("bad") == ["crash"]


@pytest.mark.parametrize("before, after", [(3, 1), (1, 2)])
def test_unacked_messages_survive_kill_and_a_new_task_count(gale, redis, before, after):
    lists = ["a", "b", "c"]
    for name in lists:
        redis("RPUSH", name, *(f"keep-{name}{i}" for i in range(50)))
    process = start(gale, spout(redis, lists, parallelism=before), through="obedient")
    wait_until(lambda: not redis("EXISTS", *lists))
    process.stop(-signal.SIGKILL, signal.SIGKILL)
    process = start(gale, spout(redis, lists, parallelism=after))
    redis.await_keys()
    for name in lists:
        taken = [row["message"] for row in process.rows if row["list"] == name]
        assert taken == [f"keep-{name}{i}" for i in range(50)]


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_second_reader_takes_over_only_when_the_first_is_dead_or_silent(gale, redis, how):
    redis("RPUSH", "jobs", "keep")
    first = start(gale, spout(redis), through="obedient")
    wait_until(lambda: not redis("EXISTS", "jobs"))
    second = gale.start(*echo(redis))
    await_statistic(gale, "state", f"connected to {redis.address}", "queue", "redis-echo")
    assert second.rows == []
    first.send_signal(how)
    redis.await_keys()
    assert second.rows == [{"message": "keep"}]


@pytest.mark.parametrize("count", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_ten_kills_lose_nothing(gale, redis, count):
    expected, printed = set(redis.fill("jobs", count)), set()
    for _ in range(10):
        # Gale cannot get far ahead of a pipe, so each kill comes in mid-stream.
        process = gale.start(*echo(redis), stdout=subprocess.PIPE)
        output = process.stdout.read(count)
        process.kill()
        lines = (output + process.stdout.read()).split(b"\n")[:-1]
        printed.update(json.loads(line)["message"] for line in lines)
        process.wait()
    assert printed != expected
    process = gale.start(*echo(redis))
    redis.await_keys()
    assert printed | set(column(process, "message")) == expected


def test_restarts_of_redis_lose_nothing(gale, redis_with):
    redis = redis_with(*DURABLE)
    expected = redis.fill("jobs", 5000)
    process = start(gale, spout(redis), through="obedient", settings={"max_pending": 50})
    for _ in range(2):
        await_rows(process, process.output.count("\n") + 1)
        redis.crash()
        await_statistic(gale, "state", f"reconnecting to {redis.address}")
        redis.start()
        expected.append(f"after {len(expected)}")
        redis("RPUSH", "jobs", expected[-1])
    redis.await_keys()
    assert set(column(process.stop())) == set(expected)


def test_messages_that_wait_for_a_stalled_output_count_against_max_pending(gale, redis, tmp_path):
    expected = [f"{n:01000}" for n in range(4000)]  # more than a pipe holds
    redis("RPUSH", "jobs", *expected)
    os.mkfifo(tmp_path / "out")
    bolts = {"out": {"type": "print", "from": "source", "file": tmp_path / "out", "format": "json"}}
    process = gale.start("run", gale.topology({"max_pending": 5, "spouts": {"source": spout(redis)}, "bolts": bolts}))
    with open(tmp_path / "out") as output:
        seen = []

        def has_stalled():
            time.sleep(0.2)
            seen.append(statistics(gale) or {"emitted": 0})
            return len(seen) > 1 and seen[-1]["emitted"] == seen[-2]["emitted"] > 0

        wait_until(has_stalled)
        assert seen[-1]["emitted"] - seen[-1]["acked"] == 5
        assert [json.loads(output.readline())["message"] for _ in expected] == expected
    redis.await_keys()
    process.stop()


def test_a_full_disk_under_the_sink_acks_nothing(gale, redis):
    expected = redis.fill("jobs", 3000)
    with open("/dev/full", "wb") as full:
        assert "No space left" in gale(*echo(redis), stdout=full, status=1).stderr
    assert redis.items("jobs") == expected


def test_a_redis_at_its_memory_limit_is_still_drained(gale, redis):
    expected = redis.fill("jobs", 2000)
    redis("CONFIG", "SET", "maxmemory", 1)
    process = gale.start(*echo(redis))
    redis.await_keys()
    assert column(process, "message") == expected


def test_deactivation_and_back_pressure_leave_messages_in_their_list(gale, redis):
    def polled():
        time.sleep(0.2)
        return "cmdstat_exists" in redis("INFO", "commandstats")

    start(gale, spout(redis), through="obedient", settings={"max_pending": 10})
    await_statistic(gale, "state", f"connected to {redis.address}")
    gale("deactivate", "test")
    wait_until(lambda: redis("CONFIG", "RESETSTAT") and not polled())
    redis("RPUSH", "jobs", *["keep"] * 50_000)
    assert statistics(gale)["emitted"] == 0 and redis("LLEN", "jobs") > 49_000
    gale("activate", "test")
    await_statistic(gale, "emitted", 10)
    assert redis("LLEN", "jobs") > 30_000


def test_password_database_and_tls(gale, redis_with, tmp_path):
    cert, port = certificate(tmp_path), free_port()
    files = ("--tls-cert-file", cert, "--tls-key-file", cert, "--tls-ca-cert-file", cert)
    redis = redis_with("--tls-port", port, *files, password="open sesame")
    redis("SELECT", 3)
    expected = redis.fill("jobs", 20_000)
    good = spout(redis, password="open sesame", database=3, tls=True, cert_file=cert, key_file=cert)
    good["redis"] = f"127.0.0.1:{port}"
    assert "self-signed" in start(gale, good).finish(1).errors
    good["ca_file"] = cert
    refused = start(gale, good | {"password": "wrong guess"}).finish(1).errors
    assert "WRONGPASS" in refused and "guess" not in refused
    process = start(gale, good)
    redis.await_keys()
    assert column(process.stop(), "message") == expected


def test_a_task_without_a_list_is_refused(gale, redis):
    errors = start(gale, spout(redis, ["a", "b"], parallelism=3)).finish(2).errors
    assert "would have no source" in errors


def test_push_deals_in_turn_or_by_hash(gale, redis, tmp_path):
    lines = [f"word{i % 30}" for i in range(9000)]
    sink = {"type": "redis_push", "redis": redis.address, "lists": ["a", "b", "c"]}
    gale("run", sink_topology(gale, tmp_path / "in", lines, field="text", **sink))
    assert [redis.items(name) for name in "abc"] == [lines[i::3] for i in range(3)]
    redis.await_keys("a", "b", "c")
    redis("FLUSHALL")
    gale("run", sink_topology(gale, tmp_path / "in", lines, by=["text"], **sink))
    parts = [[json.loads(item)["text"] for item in redis.items(name)] for name in "abc"]
    assert sorted(sum(parts, [])) == sorted(lines)
    assert all(parts) and sum(len(set(part)) for part in parts) == 30


def test_increments_are_exact_though_a_reply_is_lost(gale, redis, tmp_path):
    relay, lines = Device(), ["a", "b", "a"]
    sink = {"type": "redis_increment", "redis": relay.address, "hash": "counts", "field": "text"}
    process = gale.start("run", sink_topology(gale, tmp_path / "in", lines, **sink))
    for lose_reply in (True, False):
        with relay.accept() as client, socket.create_connection(("127.0.0.1", redis.port)) as server:
            while request := client.recv(65536):
                server.sendall(request)
                reply = server.recv(65536)
                if lose_reply and b"EVAL" in request:
                    break
                client.sendall(reply)
    relay.close()
    assert "closed the connection" in process.finish().errors
    assert {word: int(redis("HGET", "counts", word)) for word in "ab"} == collections.Counter(lines)


def test_a_sink_that_cannot_write_holds_its_messages_until_it_can(gale, redis, redis_with):
    target = redis_with("--maxmemory", 1)
    expected = redis.fill("jobs", 100)
    sink = {"type": "redis_push", "from": "source", "redis": target.address, "lists": ["out"]}
    bolts = {"sink": sink | {"field": "message"}}
    gale.start("run", gale.topology({"spouts": {"source": spout(redis)}, "bolts": bolts}))
    await_statistic(gale, "last_error", lambda text: "OOM" in text, "sink")
    assert sum(redis("LLEN", key) for key in redis("KEYS", "jobs:gale1:*:*")) + redis("LLEN", "jobs") == 100
    target("CONFIG", "SET", "maxmemory", 0)
    redis.await_keys()
    assert target.items("out") == expected


def test_increment_adds_an_amount(gale, redis, tmp_path):
    (tmp_path / "in").write_text('{"k": "a", "n": 1.5}\n{"k": "a", "n": -4}\n')
    bolts = {
        "rows": {"type": "parse", "from": "source", "fields": {"k": "text", "n": "double"}},
        "sink": {"type": "redis_increment", "from": "rows", "redis": redis.address, "hash": "h"}
        | {"field": "k", "amount": "n"},
    }
    spouts = {"source": {"type": "lines", "input": tmp_path / "in"}}
    gale("run", gale.topology({"spouts": spouts, "bolts": bolts}))
    assert redis("HGETALL", "h") == ["a", "-2.5"]


@pytest.mark.parametrize("options, settings", [({"reliable": False}, {}), ({}, {"ackers": 0})])
def test_untracked_messages_leave_redis_once_emitted(gale, redis, options, settings):
    redis("RPUSH", "jobs", "poison", "a")
    process = start(gale, spout(redis, **options), through="obedient", settings=settings)
    redis.await_keys()
    assert column(process.stop()) == ["a"]

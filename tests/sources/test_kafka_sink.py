# SPDX-License-Identifier: BSD-3-Clause
"""The kafka_produce sink on librdkafka's mock cluster, and what it shares with the spout: TLS and options."""

import json
import ssl
import subprocess

import pytest

from kafka_cluster import PRODUCE, Message
from outside import await_rows, await_statistic, column, printer, start
from support import ROOT, blocks, certificate, wait_until
from test_exactly_once import await_checkpoints, kill, saving

LINES = [f"line {number}" for number in range(200)]
TEXT = "".join(f"{line}\n" for line in LINES)


def sink(cluster, source="source", **options):
    return {"type": "kafka_produce", "from": source, "brokers": cluster.brokers, "topic": "out"} | options


def from_input(gale, **bolts):
    return gale.topology({"spouts": {"source": {"type": "lines", "input": "-"}}, "bolts": bolts})


def values(cluster):
    return [message.value.decode() for message in cluster.read_all("out")]


def test_rows_become_json_with_their_key_and_time(gale, kafka):
    """The hashes are those of the test of Java's Utils.murmur2."""
    kafka.create("out", 7)
    hashes = {"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
    rows = {"type": "parse", "from": "source", "fields": {"t": "time", "name": "text"}, "time": "t"}
    text = "".join(json.dumps({"t": "2023-11-14T22:13:20.5Z", "name": name}) + "\n" for name in hashes)
    gale("run", from_input(gale, rows=rows, out=sink(kafka, "rows", key=["name"])), input=text)
    for name, hashed in hashes.items():
        value = f'{{"t":"2023-11-14T22:13:20.500000000Z","name":"{name}"}}'
        assert Message(value.encode(), name.encode(), 1_700_000_000_500) in kafka.read("out", (hashed & 0x7FFFFFFF) % 7)
    assert len(values(kafka)) == 4


def mirror(gale, source, target, **options):
    spout = {"type": "kafka", "brokers": source.brokers, "topics": ["in"]} | options
    copy = sink(target, field="message", key=["key"], tombstone="tombstone")
    return gale.topology({"spouts": {"source": spout}, "bolts": {"copy": copy, "out": printer("source")}})


def test_a_copy_of_a_topic_has_the_same_messages(gale, kafka):
    kafka.create("in", 1)
    kafka.create("out", 1)
    messages = [Message(bytes(range(256)), b"\0\xff", 1234), Message(None, b"gone"), Message(b"")]
    kafka.write("in", 0, messages)
    gale("run", mirror(gale, kafka, kafka, follow=False))
    assert kafka.read("out", 0) == messages


@pytest.mark.parametrize("error", [6, 19, -195, 45], ids=["not leader", "too few replicas", "disconnect", "sequence"])
def test_errors_of_a_broker_lose_nothing(gale, kafka, error):
    kafka.create("out", 1)
    kafka("fail", PRODUCE, error, 1)
    gale("run", from_input(gale, out=sink(kafka, field="text")), input=TEXT)
    assert values(kafka) == LINES


def test_only_a_message_that_is_too_large_is_left_out(gale, kafka):
    kafka.create("out", 1)
    kafka("fail", PRODUCE, 10, 3)  # as a broker does whose limit is below the size of a request
    text = "x" * 2_000_000 + "\n" + TEXT
    errors = gale("run", from_input(gale, out=sink(kafka, field="text")), input=text, status=1).stderr
    assert "left out a message of 2000000 bytes for out: Broker: Message size too large" in errors
    assert values(kafka) == LINES


def test_a_topic_that_is_forbidden_ends_the_run(gale, kafka):
    kafka.create("out", 1)
    kafka("fail", PRODUCE, 29, 5)
    errors = gale("run", from_input(gale, out=sink(kafka)), input=TEXT, status=1).stderr
    assert "cannot write to the topic out: Broker: Topic authorization failed" in errors


def test_a_job_gives_up_on_brokers_and_the_next_run_goes_on(gale, kafka, tmp_path):
    kafka.create("out", 1)
    kafka("down", 1)
    (tmp_path / "lines").write_text(TEXT)

    def run(*arguments, patience="100ms", status=1):
        bolts = {"copy": sink(kafka, field="text", patience=patience), "out": printer("source")}
        topology = gale.topology({"spouts": {"source": {"type": "lines", "input": tmp_path / "lines"}}, "bolts": bolts})
        return gale("run", topology, *arguments, status=status)

    for arguments in (), saving(tmp_path):
        result = run(*arguments)
        assert "gave up on its server" in result.stderr and result.stdout.count("\n") == len(LINES)
    kafka("up", 1)
    run(*saving(tmp_path), patience="1m", status=0)
    assert values(kafka) == LINES


def test_while_it_is_down_other_branches_go_on_and_nothing_is_lost(gale, kafka):
    kafka.create("out", 1)
    kafka("down", 1)
    run = gale.start("run", from_input(gale, copy=sink(kafka, field="text"), out=printer("source")), stdin=subprocess.PIPE)
    for turn in range(1, 21):
        run.feed(TEXT)
        await_rows(run, turn * len(LINES))
    kafka("up", 1)
    run.finish()
    assert values(kafka) == LINES * 20


@pytest.mark.parametrize("ending", ["kill", *(pytest.param(how, marks=pytest.mark.slow) for how in ("stop", "stop without state"))])
def test_the_next_run_writes_what_was_waiting(gale, kafka_with, tmp_path, ending):
    source, target = kafka_with(), kafka_with()
    source.create("in", 1)
    target.create("out", 1)
    source.write("in", 0, [Message(line.encode()) for line in LINES])
    target("down", 1)
    command = "run", mirror(gale, source, target), *(() if "without" in ending else saving(tmp_path))
    run = gale.start(*command)
    await_statistic(gale, "emitted", len(LINES))
    if ending == "kill":
        await_checkpoints(tmp_path, 2)
        kill(run)
    else:
        assert "left for the next run" in run.stop().errors
    assert source.committed("in") == [0]
    target("up", 1)
    run = gale.start(*command)
    wait_until(lambda: len(values(target)) >= len(LINES))
    run.stop()
    assert values(target) == LINES
    assert source.committed("in") == [len(LINES)]


def secured(proxy, kafka, folder, name, clients=False):
    pem = certificate(folder, name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    if clients:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(pem)
    return proxy(kafka, context), pem


def test_tls_with_a_client_certificate_in_both_directions(gale, kafka, proxy, tmp_path):
    kafka.create("out", 1)
    front, pem = secured(proxy, kafka, tmp_path, "IP:127.0.0.1", clients=True)
    tls = {"tls": True, "ca_file": pem, "cert_file": pem}
    gale("run", from_input(gale, out=sink(front, field="text", **tls)), input=TEXT)
    spout = {"type": "kafka", "brokers": front.brokers, "topics": ["out"], "follow": False} | tls
    assert column(start(gale, spout).finish(), "message") == LINES


@pytest.mark.parametrize("name, trusted", [("IP:127.0.0.1", False), ("DNS:other.example", True)])
def test_a_wrong_certificate_ends_the_run_and_gets_no_password(gale, kafka, proxy, tmp_path, name, trusted):
    front, pem = secured(proxy, kafka, tmp_path, name)
    options = {"user": "ann", "password": "hunter2", "sasl": "plain"} | ({"ca_file": pem} if trusted else {})
    run = gale.start("run", from_input(gale, out=sink(front, **options)), stdin=subprocess.PIPE)
    wait_until(lambda: run.poll() is not None)
    assert "certificate verify failed" in run.finish(1).errors and "hunter2" not in run.errors


def test_secrets_are_not_shown(gale, kafka):
    secrets = {"user": "ann", "password": "hunter2", "tls": False, "properties": {"ssl.key.password": "hunter3"}}
    topology = from_input(gale, out=sink(kafka, **secrets))
    checked = gale("check", topology)
    errors = gale("run", topology, input=TEXT, status=1).stderr
    assert "SASL" in errors
    assert "hunter" not in checked.stdout + checked.stderr + errors


@pytest.mark.parametrize(
    "options, message",
    [
        ({"properties": {"request.required.acks": 1}}, "request.required.acks cannot be changed"),
        ({"properties": {"enable.idempotence": False}}, "retries would repeat and reorder"),
        ({"properties": {"lingr.ms": 5}}, 'No such configuration property: "lingr.ms"'),
        ({"tls": True, "properties": {"security.protocol": "plaintext"}}, "follows from the options tls and user"),
        ({"user": "ann"}, "give both user and password"),
        ({"brokers": ["127.0.0.1:99999"]}, "bad address of a broker"),
        ({"topic": "a b"}, "a topic's name has"),
        ({"topics": ["a"], "properties": {"enable.auto.commit": True}}, "committed once it is acked"),
        ({"topics": ["a"], "properties": {"auto.offset.reset": "latest"}}, "use the option start"),
        ({"topics": ["a"], "start": "latest"}, "expected beginning, end or a time"),
        ({"topics": ["a", "a"]}, "a is named twice"),
    ],
)
def test_wrong_options_are_refused(gale, options, message):
    common = {"brokers": ["127.0.0.1:1"]}
    if "topics" in options:
        topology = gale.topology({"spouts": {"source": {"type": "kafka"} | common | options}, "bolts": {"out": printer("source")}})
    else:
        topology = from_input(gale, out={"type": "kafka_produce", "from": "source", "topic": "out"} | common | options)
    assert message in gale("check", topology, status=2).stderr


def test_the_recipe_in_the_manual(gale, kafka):
    kafka.create("requests", 2)
    kafka.create("traffic", 1)
    for partition in 0, 1:
        lines = (json.dumps({"time": 1_700_000_040 + t, "client": "192.0.2.1", "bytes": 10}) for t in range(65))
        kafka.write("requests", partition, [Message(line.encode()) for line in lines])
    recipe = gale.topology(blocks(ROOT / "docs/reference/kafka.md", "yaml")[0])
    run = gale.start("run", recipe, "--set", f"brokers={kafka.brokers[0]}")
    wait_until(lambda: kafka.read("traffic", 0))
    (message,) = kafka.read("traffic", 0)
    assert (message.key, json.loads(message.value)["bytes"], message.time) == (b"192.0.2.1", 1200, 1_700_000_040_000)
    run.stop()

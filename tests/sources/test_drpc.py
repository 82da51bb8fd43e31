# SPDX-License-Identifier: BSD-3-Clause
"""DRPC: the HTTP interface, its limits, the client and per-request completion."""

import http.client
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from outside import actor, await_statistic
from support import PATIENCE, ROOT, free_port, wait_for_port, wait_until


def ask(port, path, body=None, **headers):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    link.request("GET" if body is None else "POST", path, body, headers)
    response = link.getresponse()
    answer = response.read()
    link.close()
    return response.status, answer


def error_of(reply):
    return reply[0], json.loads(reply[1])["error"]


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def exclaim(gale, port):
    topology = ROOT / "apps" / "topologies" / "drpc-exclaim.yaml"
    process = gale.start("run", topology, "--set", f"listen=127.0.0.1:{port}")
    wait_for_port(port)
    return process


@pytest.fixture
def serve(gale, port):
    def start(bolts, **options):
        spout = {"type": "drpc", "listen": port, "functions": ["f"]} | options
        process = gale.start("run", gale.topology({"spouts": {"source": spout}, "bolts": bolts}))
        wait_for_port(port)
        return process

    return start


def upper():
    child = actor("rpc", "source", output=["request:u64", "result"])
    return {"child": child, "reply": {"type": "drpc_return", "from": "child"}}


def collecting(**options):
    fan = actor("fan", "source", output=["request:u64", "word", "size:i32"])
    inputs = [{"component": "fan"}, {"component": "source", "stream": "stage1"}]
    collect = {"type": "drpc_collect", "from": inputs, "parallelism": 2} | options
    return {"fan": fan, "collect": collect, "reply": {"type": "drpc_return", "from": "collect"}}


def test_storms_http_interface(exclaim, port):
    assert ask(port, "/drpc/exclaim", b"hello") == (200, b"hello!")
    assert ask(port, "/drpc/exclaim", b"\xff\x00") == (200, b"\xff\x00!")
    assert ask(port, "/drpc/exclaim", b"x" * 2**20) == (200, b"x" * 2**20 + b"!")
    assert ask(port, "/drpc/exclaim/a%20b+c%2F%C3%A9?ignored") == (200, "a b+c/é!".encode())
    assert ask(port, "/drpc/exclaim") == ask(port, "/drpc/exclaim", b"") == (200, b"!")
    for path in ("/drpc/exclai", "/drpc/exclaims/x", "/drpc/", "/"):
        assert error_of(ask(port, path)) == (404, "FAILED_REQUEST")
    assert ask(port, "/drpc/exclaim", b"x" * (2**20 + 1))[0] == 413
    assert ask(port, "/drpc/exclaim", Host="elsewhere.example")[0] == 403
    assert exclaim.stop().output == ""


def test_concurrent_callers_get_their_own_answers(exclaim, port):
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda i: ask(port, f"/drpc/exclaim/{i}"), range(400)))
    assert replies == [(200, b"%d!" % i) for i in range(400)]


def test_the_client(gale, exclaim, port):
    server = ("--server", f"127.0.0.1:{port}")
    assert gale("drpc", "exclaim", "a b", *server).stdout == "a b!\n"
    assert gale("drpc", "exclaim", "-", *server, input="piped").stdout == "piped!\n"
    assert "No such function" in gale("drpc", "other", *server, status=1).stderr
    gale("deactivate", "drpc-exclaim")
    wait_until(lambda: ask(port, "/drpc/exclaim")[0] == 503)
    assert "not active (status 503)" in gale("drpc", "exclaim", *server, status=1).stderr
    exclaim.stop()
    assert "refused" in gale("drpc", "exclaim", *server, status=1).stderr


def test_a_failure_or_a_crash_is_answered_at_once(serve, port):
    serve(upper())
    for word in ("poison", "crash"):
        assert error_of(ask(port, f"/drpc/f/{word}")) == (400, "FAILED_REQUEST")
        assert ask(port, "/drpc/f/fine") == (200, b"FINE")


def test_pending_requests_are_bounded_and_answered_at_shutdown(gale, serve, port):
    dropping = {"none": {"type": "filter", "from": "source", "where": "false"}}
    process = serve(dropping, max_requests=2)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(ask, port, "/drpc/f") for _ in range(2)]
        await_statistic(gale, "pending_requests", 2)
        assert ask(port, "/drpc/f")[0] == 503
        process.stop()
        assert [error_of(each.result()) for each in waiting] == [(503, "SERVER_SHUTDOWN")] * 2


def test_an_expired_request_leaves_nothing_behind(gale, serve, port):
    serve(collecting(compute="count"), timeout="1s")
    await_statistic(gale, "state", lambda text: "running" in text, "fan")
    assert error_of(ask(port, "/drpc/f", b"a b keep")) == (504, "SERVER_TIMEOUT")
    await_statistic(gale, "pending_requests", 0)
    await_statistic(gale, "open_requests", 0, "collect")


@pytest.mark.parametrize(
    "options, whole, empty",
    [
        ({"compute": "count"}, b"3", b"0"),
        ({"compute": "distinct", "field": "word"}, b"2", b"0"),
        ({"compute": "sum", "field": "size"}, b"5", b"0"),
        ({"compute": "list", "field": "word"}, b'["ab","c","ab"]', b"[]"),
    ],
)
def test_collect_waits_for_the_whole_fan_out(serve, port, options, whole, empty):
    serve(collecting(**options))
    assert ask(port, "/drpc/f", b"ab c ab") == (200, whole)
    assert ask(port, "/drpc/f", b"") == (200, empty)
    assert ask(port, "/drpc/f", b"ab poison c")[0] == 400


def test_each_function_has_its_stream(serve, port):
    def reply(function, field):
        return {"type": "drpc_return", "from": [{"component": "source", "stream": function}], "field": field}

    serve({"a": reply("echo", "args"), "b": reply("name", "function")}, functions=["echo", "name"])
    assert [ask(port, f"/drpc/{name}/x")[1] for name in ("echo", "name")] == [b"x", b"name"]


def test_reach_agrees_with_sets(build, spawn, port, tmp_path):
    dice = random.Random(7)
    posts = {(f"url{dice.randrange(30)}", f"p{dice.randrange(300)}") for _ in range(400)}
    follows = {(f"p{dice.randrange(300)}", f"p{dice.randrange(20_000)}") for _ in range(30_000)}
    for name, edges in (("posts", posts), ("follows", follows)):
        (tmp_path / name).write_text("".join(f"{a} {b}\n" for a, b in edges))
    process = spawn(build / "apps" / "examples" / "reach", tmp_path / "posts", tmp_path / "follows", port)
    wait_for_port(port)

    def reach(url):
        posters = {person for posted, person in posts if posted == url}
        return len({follower for person, follower in follows if person in posters})

    urls = [f"url{number}" for number in range(32)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda url: ask(port, f"/drpc/reach/{url}"), urls))
    assert replies == [(200, b"%d" % reach(url)) for url in urls]
    process.stop()


def test_stages_need_an_acker(gale, port):
    spouts = {"source": {"type": "drpc", "listen": port, "functions": ["f"]}}
    topology = {"ackers": 0, "spouts": spouts, "bolts": collecting(compute="count")}
    assert "without an acker" in gale("run", gale.topology(topology), status=1).stderr

# SPDX-License-Identifier: BSD-3-Clause
"""webhook, against a local server."""

import http.server
import json
import signal
import ssl
import subprocess
import threading
import time

import pytest
import support
from chains import chain, lines


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body["text"]))
        self.server.clients.append(self.client_address)
        answer = self.server.answers.pop(0) if self.server.answers else 200
        if answer == "slow":
            time.sleep(0.05)
        if answer == "silence":
            self.rfile.read(1)
        self.close_connection = answer in ("silence", "hang up", "close", "close unannounced")
        if answer in ("1.0", "1.0 keep-alive"):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n" + b"Connection: Keep-Alive\r\n" * (answer != "1.0") + b"\r\n")
        elif answer not in ("silence", "hang up"):
            self.send_response(200 if isinstance(answer, str) else answer)
            self.send_header("Content-Length", "0")
            if answer == "close":
                self.send_header("Connection", "close")
            self.end_headers()


@pytest.fixture
def serve():
    servers = []

    def start(*answers, certificate=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.answers, server.requests, server.clients = list(answers), [], []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def post(gale, url, content, status=0, **options):
    topology = chain(gale, lines(), {"type": "webhook", "url": url, **options})
    return gale("run", topology, input=content, status=status)


def bodies(server):
    return [text for _, _, text in server.requests]


def test_rows_arrive_in_order_through_a_short_queue(gale, serve):
    server, words = serve(200, "close", 204), [f"w{i}" for i in range(200)]
    url = f"http://me:pw@127.0.0.1:{server.server_port}/hook?a=b"
    post(gale, url, "\n".join(words), queue=2, headers={"X-Token": "t"})
    assert bodies(server) == words
    path, headers, _ = server.requests[0]
    assert (path, headers["Content-Type"]) == ("/hook?a=b", "application/json")
    assert (headers["X-Token"], headers["Authorization"]) == ("t", "Basic bWU6cHc=")


@pytest.mark.parametrize("trouble", [503, 429, "hang up", "silence"])
def test_passing_trouble_is_retried(gale, serve, trouble):
    server = serve(trouble)
    timeout = "1s" if trouble == "silence" else "1m"
    post(gale, f"http://127.0.0.1:{server.server_port}/", "a\nb", timeout=timeout)
    keys = {(text, headers["Idempotency-Key"]) for _, headers, text in server.requests}
    assert bodies(server)[:2] == ["a", "a"] and bodies(server)[-1] == "b"
    assert len(keys) == len({key for _, key in keys}) == 2


def test_an_old_servers_connection_is_reused_only_if_it_says_so(gale, serve):
    server = serve("1.0", "1.0 keep-alive", 200)
    post(gale, f"http://127.0.0.1:{server.server_port}/", "a\nb\nc\nd", retries=0)
    first, *others = server.clients
    assert bodies(server) == list("abcd") and len(set(others)) == 1 and first not in others


def test_a_connection_closed_while_idle_costs_no_attempt(gale, serve, wait_until):
    server, closed = serve("close unannounced"), threading.Event()
    server.close_request = lambda request: (request.close(), closed.set())
    sink = {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/", "retries": 0}
    process = gale.start("run", chain(gale, lines(), sink), stdin=subprocess.PIPE)
    process.feed("a\n")
    wait_until(closed.is_set)
    process.feed("b\n")
    process.finish()
    assert bodies(server) == ["a", "b"]


def test_a_refusal_is_final_and_keeps_the_url_secret(gale, serve):
    server = serve(400)
    errors = post(gale, f"http://127.0.0.1:{server.server_port}/secret", "a\nb", status=1).stderr
    assert bodies(server) == ["a", "b"]
    assert "HTTP status 400" in errors and '{"text":"a"}' in errors and "secret" not in errors


def test_a_run_on_files_stops_retrying_a_server_that_stays_down(gale, serve):
    server = serve(500, 500, 500, 200, 500)
    post(gale, f"http://127.0.0.1:{server.server_port}/", "a\nb\nc\nd", status=1, retries=1)
    assert bodies(server) == ["a", "a", "b", "c", "d", "d"]


def test_an_absent_server_fails_the_run(gale, free_port):
    errors = post(gale, f"http://127.0.0.1:{free_port()}/", "a", status=1, retries=1).stderr
    assert "not delivered" in errors


@pytest.fixture
def certificate(tmp_path):
    return support.certificate(tmp_path, "DNS:localhost")


def test_https(gale, serve, certificate):
    server = serve(200, "close", "hang up", certificate=certificate)
    post(gale, f"https://localhost:{server.server_port}/", "a\nb\nc\nd", ca_file=certificate)
    assert bodies(server) == ["a", "b", "c", "c", "d"]


def test_https_checks_the_signer_and_the_name(gale, serve, certificate):
    server = serve(certificate=certificate)
    result = post(gale, f"https://localhost:{server.server_port}/", "a", status=1, retries=0)
    assert "self-signed" in result.stderr
    url = f"https://127.0.0.1:{server.server_port}/"
    assert "mismatch" in post(gale, url, "a", status=1, retries=0, ca_file=certificate).stderr
    assert not server.requests


def test_a_header_cannot_add_lines(gale):
    sink = {"type": "webhook", "url": "http://127.0.0.1/", "headers": {"A": "b\r\nC: d"}}
    assert "one line" in gale("check", chain(gale, lines(), sink), status=2).stderr


def keys(server):
    return [headers["Idempotency-Key"] for _, headers, _ in server.requests]


@pytest.fixture
def tailed(gale, tmp_path):
    """tailed(server, text) gives a topology that posts the lines of a log, which are tracked."""

    def topology(server, text, *bolts, follow=False, **options):
        (tmp_path / "log").write_text(text)
        spout = {"type": "tail", "files": [tmp_path / "log"], "follow": follow, "positions": tmp_path / "positions"}
        return chain(gale, spout, *bolts, {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/", **options})

    return topology


def test_a_key_lasts_through_replays_and_is_not_reused_after_a_restart(gale, serve, tailed, wait_until):
    server = serve(500, "silence")
    topology = tailed(server, "a\n", retries=0)
    process = gale.start("run", topology)
    wait_until(lambda: len(server.requests) == 2)
    process.kill()
    process.wait()
    gale("run", topology)
    first, replayed, restarted = keys(server)
    assert bodies(server) == ["a"] * 3 and first == replayed != restarted


def test_equal_messages_have_different_keys(gale, serve, tailed):
    server = serve()
    gale("run", tailed(server, "a\nb\na\na\n"))
    for _ in range(2):
        post(gale, f"http://127.0.0.1:{server.server_port}/", "a\na")
    assert len(set(keys(server))) == len(server.requests) == 8


def test_named_fields_decide_the_key(gale, serve):
    server, size = serve(), {"type": "project", "compute": {"size": "length(text)"}}
    sink = {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/", "key": ["size"], "fields": ["text"]}
    for text in "a\nbb\n", "c\n":
        gale("run", chain(gale, lines(), size, sink), input=text)
    first, second, third = keys(server)
    assert bodies(server) == ["a", "bb", "c"] and first == third != second


def test_a_run_on_files_ends_although_the_server_is_silent(gale, serve, tmp_path):
    server = serve(*["silence"] * 5000)
    sink = {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/", "timeout": "200ms", "retries": 0}
    gale("run", chain(gale, lines(), sink), "--stats", tmp_path / "stats", input="a\n" * 5000, status=1)
    assert json.loads((tmp_path / "stats").read_text())["components"]["webhook"]["counters"]["undelivered"] == 5000


def test_a_stop_leaves_a_slow_servers_messages_in_redis(gale, serve, spawn, free_port, wait_until):
    port, server, words = free_port(), serve(*["slow"] * 2000), [f"w{i}" for i in range(2000)]
    spawn("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    support.wait_for_port(port)

    def redis(*command):
        return subprocess.check_output(["redis-cli", "-p", str(port), *command], text=True).split()

    redis("RPUSH", "jobs", *words)
    spout = {"type": "redis", "redis": f"127.0.0.1:{port}", "lists": ["jobs"]}
    text = {"type": "project", "compute": {"text": "message"}}
    process = gale.start("run", chain(gale, spout, text, {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}/"}))
    wait_until(lambda: server.requests and int(*redis("LLEN", "jobs")) < 1500)
    assert "left for the next run" in process.stop().errors
    assert sorted(bodies(server) + redis("LRANGE", "jobs", "0", "-1")) == sorted(words)
    assert redis("LLEN", "jobs:dead") == ["0"]


def test_short_runs_post_each_line_of_a_log_once(gale, serve, tailed, wait_until):
    server, words = serve(*["slow"] * 400), [f"w{i}" for i in range(400)]
    topology = tailed(server, "\n".join(words) + "\n", follow=True)
    process = gale.start("run", topology)
    wait_until(lambda: server.requests)
    assert "left for the next run" in process.stop().errors
    server.answers.clear()
    process = gale.start("run", topology)
    wait_until(lambda: words[-1] in bodies(server))
    process.stop()
    assert bodies(server) == words


def test_a_refused_line_comes_again_without_its_neighbours(gale, serve, tailed, wait_until):
    server = serve(200, 400, 200, 200, *[400] * 1000)
    topology = tailed(server, "a\nb\r\nc\nd\n", follow=True)
    process = gale.start("run", topology)
    wait_until(lambda: len(server.requests) > 5)
    process.stop()
    assert [body for body in bodies(server) if body != "b"] == ["a", "c", "d"]
    server.answers.clear(), server.requests.clear()
    gale("run", tailed(server, "a\nb\r\nc\nd\ne\n"))
    assert bodies(server) == ["b", "e"]


def test_a_signal_that_is_repeated_at_once_counts_as_one(gale, serve, tailed, wait_until):
    server = serve(*["slow"] * 20)
    process = gale.start("run", tailed(server, "a\n" * 20, follow=True))
    wait_until(lambda: server.requests)
    process.send_signal(signal.SIGTERM)
    time.sleep(0.005)
    process.send_signal(signal.SIGTERM)
    process.finish()
    assert len(server.requests) == 20

# SPDX-License-Identifier: BSD-3-Clause
"""A run among idle clients, with a standard error that nobody reads, and without its terminal."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import termios
import time
import urllib.request

import pytest

from support import BUILD, PATIENCE, free_port, wait_for_port, wait_until

FRAGILE = BUILD / "tests" / "sources" / "fragile.so"
DESCRIPTORS = 128


def reading(gale, **bolts):
    return gale.topology({"plugins": [FRAGILE], "spouts": {"in": {"type": "lines", "input": "-"}}, "bolts": bolts})


def await_run(gale):
    wait_until(lambda: gale("stats", "test", status=None).returncode == 0, "the run")


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as reply:
        return reply.read().decode()


@pytest.mark.parametrize("sent", [b"", b"GET /metrics HT", b"GET /none HTTP/1.1\r\n\r\n"])
def test_idle_http_clients_leave_descriptors_for_all_else(gale, spawn, sent):
    web, metrics, drpc = ports = [free_port() for _ in range(3)]
    path = gale.topology({
        "spouts": {"calls": {"type": "drpc", "listen": f"127.0.0.1:{drpc}", "functions": ["echo"]}},
        "bolts": {
            "answer": {"type": "drpc_return", "from": "calls", "field": "args"},
            "out": {"type": "prometheus", "from": "calls", "counters": {"calls_total": "count"}, "listen": f"127.0.0.1:{metrics}"},
        },
    })
    process = spawn("prlimit", f"--nofile={DESCRIPTORS}", *gale.command("run", path, "--http", web))
    await_run(gale)
    with contextlib.ExitStack() as clients:
        for port in ports:
            wait_for_port(port)
            for _ in range(2 * DESCRIPTORS):
                clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(sent)
        assert json.loads(fetch(f"http://127.0.0.1:{web}/stats.json"))["name"] == "test"
        assert fetch(f"http://127.0.0.1:{drpc}/drpc/echo/hello") == "hello"
        fetch(f"http://127.0.0.1:{metrics}/metrics")
        gale("stats", "test")
        assert len(os.listdir(f"/proc/{process.pid}/fd")) < DESCRIPTORS * 7 // 8
    process.stop()


def test_idle_clients_of_the_control_socket_lock_nobody_out(gale, runtime_folder):
    process = gale.start("run", reading(gale, out={"type": "print", "from": "in"}), stdin=subprocess.PIPE)
    await_run(gale)
    with contextlib.ExitStack() as clients:
        for _ in range(300):
            client = clients.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(f"{runtime_folder}/gale/test.sock")
            client.sendall(b'{"verb": ')
        assert json.loads(gale("stats", "test").stdout)["name"] == "test"
    process.finish()


def noisy(gale):
    return reading(gale, work={"type": "fragile", "from": "in"}, out={"type": "print", "from": "work"})


def test_an_unread_stderr_holds_up_no_row_and_its_loss_is_counted(gale):
    process = gale.start("run", noisy(gale), stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.feed("noise\n" * 100)
    wait_until(lambda: len(process.rows) == 100, "all rows")
    gale("stats", "test")
    assert any(b"bytes of messages, because standard error was not read" in line for line in process.stderr)
    process.finish()


@pytest.mark.parametrize("last, status", [("end", 0), ("assert", -signal.SIGABRT)])
def test_an_unread_stderr_keeps_no_run_from_ending(gale, spawn, last, status):
    command = "prlimit", "--core=0", *gale.command("run", noisy(gale))
    process = spawn(*command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.feed("noise\n" * 100 + f"{last}\n")
    process.finish(status)


def test_an_unread_stderr_holds_up_no_child(gale, root):
    script = root / "apps" / "examples" / "split_words.py"
    command = ["sh", "-c", 'head -c 3000000 /dev/zero >&2; exec "$0" "$1"', sys.executable]
    child = {"type": "shell_bolt", "from": "in", "command": command, "script": script, "output": ["word"]}
    path = reading(gale, child=child, out={"type": "print", "from": "child"})
    process = gale.start("run", path, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.feed("a b\n")
    assert process.finish().rows == [{"word": "a"}, {"word": "b"}]


@pytest.fixture
def on_terminal(gale, spawn):
    """Starts a count of lines with a terminal of its own. Returns it and the terminal's other end."""

    def start(*prefix):
        master, slave = pty.openpty()
        bolts = {"count": {"type": "aggregate", "from": "in"}, "out": {"type": "print", "from": "count"}}
        command = *prefix, *gale.command("run", reading(gale, **bolts))
        process = spawn(
            *command, stdin=subprocess.PIPE, stderr=slave, preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0)
        )
        os.close(slave)
        process.feed("a\nb\n")
        await_run(gale)
        wait_until(lambda: json.loads(gale("stats", "test").stdout)["tuples"] == 2)
        return process, master

    return start


def goes_on(gale, process):
    time.sleep(0.3)
    return process.poll() is None and json.loads(gale("stats", "test").stdout)["state"] == "active"


def test_closing_the_terminal_drains_the_run_and_a_plain_hangup_does_not(gale, on_terminal):
    process, master = on_terminal()
    process.send_signal(signal.SIGHUP)
    assert goes_on(gale, process)
    os.close(master)
    assert process.wait(PATIENCE) == 0
    assert [row["count"] for row in process.rows] == [2]


def test_under_nohup_the_run_outlives_its_terminal(gale, on_terminal):
    process, master = on_terminal("nohup")
    os.close(master)
    process.send_signal(signal.SIGHUP)
    assert goes_on(gale, process)
    process.feed("c\n")
    assert [row["count"] for row in process.finish().rows] == [3]
